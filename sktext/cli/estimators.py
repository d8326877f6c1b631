"""From the options of train to an unfitted model."""

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sktext.cli.model_files import load_model
from sktext.recipes import step_names, suggest
from sktext.selection.catalogue import display_name, make_model, name_of

_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True)
class ModelChoice:
    model: str | None
    like: Path | None
    settings: list[str]
    time_limit: float | None
    encoder: str | None

    def __post_init__(self) -> None:
        if self.model is not None and self.like is not None:
            raise ValueError("--model and --like each choose the model. Leave one of them out.")

    @cached_property
    def template(self) -> Any:
        """The saved model that --like names, or None."""
        if self.like is not None and self.like.is_dir():
            raise ValueError(
                f"{self.like} is a folder, and an export has no settings to train with. Give "
                "--like the file that sktext train saved."
            )
        return None if self.like is None else load_model(self.like)

    @property
    def name(self) -> str:
        return display_name(self.template) if self.like else self.model or "auto"

    def files(self) -> list[Path]:
        """What the options name that is a file to read."""
        names = [self.encoder, *self._params().values()]
        paths = [self.like, *(Path(name) for name in names if isinstance(name, str) and name)]
        return [path for path in paths if path is not None and path.is_file()]

    def sets(self, name: str) -> bool:
        return any(key.rpartition("__")[2] == name for key in self._params())

    def build(self) -> Any:
        estimator = self._copy_template() if self.like else make_model(self.name, **self._params())
        if self.time_limit is not None:
            if self.name != "auto":
                raise ValueError(
                    "--time-limit is for the model auto. A network has clf__time_limit."
                )
            estimator.set_params(time_limit=self.time_limit)
        if self.encoder is not None:
            if not (keys := keys_named(estimator, "encoder")):
                raise ValueError(
                    f"The model {self.name} has no use for --encoder. Leave it out, or choose "
                    "--model encoder or --model auto."
                )
            estimator.set_params(**dict.fromkeys(keys, self.encoder))
        return estimator

    def name_model(self, fitted: Any) -> None:
        """A clone has lost its recipe's name."""
        name = name_of(self.template) if self.like else self.name
        if name is not None and hasattr(fitted, "steps"):
            fitted.recipe_name = name

    def _params(self) -> dict[str, Any]:
        return dict(map(parse_setting, self.settings))

    def _copy_template(self) -> Any:
        from sklearn.base import clone
        from sklearn.frozen import FrozenEstimator

        parts = [self.template, *self.template.get_params().values()]
        if any(isinstance(part, FrozenEstimator) for part in parts):
            raise ValueError(
                f"{self.like} holds a fitted model that it would not train again. If it was "
                "distilled, train --like its teacher, and distil that."
            )
        estimator = clone(self.template)
        for key, value in self._params().items():
            if key not in (known := list(estimator.get_params())):
                raise ValueError(f"{self.like} has no parameter {key!r}. {suggest(key, known)}")
            estimator.set_params(**{key: value})
        return estimator


def keys_named(estimator: Any, name: str) -> list[str]:
    """The parameters of this name, in the model and in all that it holds."""
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == name]


def parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ValueError(f"--set takes step__param=value, such as clf__C=0.5; got {setting!r}.")
    if name == "clf":
        raise ValueError(
            "Choose the classifier with --model, and set its parameters as clf__param."
        )
    if name in step_names() and value != "passthrough":
        raise ValueError(
            f"A step can only be set to passthrough. Set its parameters as {name}__param."
        )
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, _WORDS.get(value.lower(), value)
