"""From a command's options to an unfitted model."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import isfile
from pathlib import Path
from typing import Any

import sktext
from sktext.cli.class_lists import read_classes
from sktext.cli.model_files import load_model
from sktext.compose.nesting import keys_named
from sktext.datasets.tables import ReadOptions
from sktext.recipes import display_name, make_model, name_of, step_names, suggest

ZERO_SHOT = "ZeroShotClassifier"
_AUTO_OPTIONS = {
    "time_limit": "A network has clf__time_limit.",
    "max_latency": "To make another model quicker, use sktext distill.",
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True)
class ModelChoice:
    """Each field is the option of that name. `reading` has the levels."""

    model: str | None = None
    settings: Sequence[str] = ()
    time_limit: float | None = None
    encoder: str | None = None
    like: Path | None = None
    classes: str | None = None
    unknown_label: str | None = None
    known_recall: float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    extra_column: Sequence[str] | None = None
    max_latency: float | None = None

    def __post_init__(self) -> None:
        options = {"--model": self.model, "--like": self.like, "--classes": self.classes}
        if len(given := [name for name, value in options.items() if value is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the model. Give one of them.")
        if self.known_recall is not None and not 0 < self.known_recall < 1:
            raise ValueError("--known-recall must be between 0 and 1, such as 0.95.")
        if self.unknown_label is not None and not self.unknown_label.strip():
            raise ValueError("--unknown-label is empty. Give the answer to use, such as other.")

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
        if self.like is not None:
            return display_name(self.template)
        return ZERO_SHOT if self.classes is not None else self.model or "auto"

    def files(self) -> list[Path]:
        """What the options name that is a file to read."""
        names = [self.like, self.classes, *self._params().values()]
        return [Path(n) for n in names if isinstance(n, str | Path) and isfile(n)]  # noqa: PTH113

    def sets(self, name: str) -> bool:
        return any(key.rpartition("__")[2] == name for key in self._params())

    def build(self) -> Any:
        wrappers, core = _peel(self._make())
        self._choose_wrappers(wrappers, core)
        for name, remedy in _AUTO_OPTIONS.items():
            if (value := getattr(self, name)) is not None:
                if self.name != "auto":
                    raise ValueError(f"--{name.replace('_', '-')} is for the model auto. {remedy}")
                core.set_params(**{name: value})
        if self.encoder is not None:
            if not (keys := keys_named(core, "encoder")):
                raise ValueError(
                    f"The model {self.name} has no use for --encoder. Leave it out, or choose "
                    "--model encoder or --model auto."
                )
            core.set_params(**dict.fromkeys(keys, self.encoder))
        for wrapper in reversed(wrappers):
            core = wrapper.set_params(estimator=core)
        return core

    def name_model(self, fitted: Any) -> None:
        """A clone has lost its recipe's name."""
        from sktext.compose.nesting import unwrap

        name = name_of(self.template) if self.like else self.name
        if name is not None and hasattr(core := unwrap(fitted), "steps"):
            core.recipe_name = name

    def _params(self) -> dict[str, Any]:
        return dict(map(parse_setting, self.settings))

    def _make(self) -> Any:
        if self.like is not None:
            estimator = self._copy_template()
        elif self.classes is not None:
            classes = read_classes(self.classes, self.reading.encoding)
            estimator = sktext.ZeroShotClassifier(classes)
        else:
            return make_model(self.name, **self._params())
        for key, value in self._params().items():
            # As in a new model, a setting needn't name the wrappers around its step.
            owner = estimator if key in estimator.get_params() else _peel(estimator)[1]
            if key not in (known := list(owner.get_params())):
                raise ValueError(f"{self.name} has no parameter {key!r}. {suggest(key, known)}")
            owner.set_params(**{key: value})
        return estimator

    def _copy_template(self) -> Any:
        from sklearn.base import clone

        if not can_train_again(self.template):
            raise ValueError(
                f"{self.like} holds a fitted model that it would not train again. If it was "
                "distilled, train --like its teacher, and distil that."
            )
        estimator = clone(self.template)
        if getattr(estimator, "classes", "") is None:
            estimator.set_params(classes=self.template.classes_.tolist())
        return estimator

    def _choose_wrappers(self, wrappers: list[Any], core: Any) -> None:
        """Add to those that a template came with, or change their settings."""
        reading = self.reading
        if self.name == ZERO_SHOT and (self.extra_column or self.unknown_label):
            raise ValueError(
                "--extra-column and --unknown-label learn from labels, which --classes does "
                "without. Leave them out, or label some rows first: sktext suggest picks them."
            )
        if kinds := parse_columns(self.extra_column):
            # auto weighs the columns itself, in one fit.
            if (columns := _find([*wrappers, core], "columns")) is None:
                wrappers.append(columns := sktext.TextAndColumnsClassifier(random_state=0))
            columns.set_params(columns=kinds)
        if (reading.level_column or reading.level_separator) and self.name != ZERO_SHOT:
            if (levels := _find(wrappers, "level_separator")) is None:
                place = len(wrappers) - (_find(wrappers, "columns") is not None)
                wrappers.insert(place, levels := sktext.HierarchicalClassifier())
            levels.set_params(level_separator=reading.level_separator or levels.level_separator)
        open_set = _find(wrappers, "unknown_label")
        if self.unknown_label is not None:
            if open_set is None:
                wrappers.insert(0, open_set := sktext.OpenSetClassifier(random_state=0))
            open_set.set_params(unknown_label=self.unknown_label.strip())
        if self.known_recall is not None:
            if open_set is None:
                raise ValueError("--known-recall goes with --unknown-label. Add that too.")
            open_set.set_params(known_recall=self.known_recall)


def can_train_again(model: Any) -> bool:
    """Whether a clone would learn everything anew."""
    from sklearn.frozen import FrozenEstimator

    if not hasattr(model, "get_params"):
        return False
    return not any(isinstance(p, FrozenEstimator) for p in [model, *model.get_params().values()])


def core_of(estimator: Any) -> Any:
    """The unfitted model inside any wrappers."""
    return _peel(estimator)[1]


def parse_columns(options: Sequence[str] | None) -> dict[str, str]:
    """The kind of each column that --extra-column names, as Store or Store=category."""
    if not options:
        return {}
    from sktext.meta.column_features import KINDS

    parts = ((option, *option.rpartition("=")) for option in options)
    return dict(
        (name, kind) if name and kind in KINDS else (whole, "auto")
        for whole, name, _, kind in parts
    )


def with_columns(reading: ReadOptions, options: Sequence[str] | None) -> ReadOptions:
    """Read the columns that --extra-column names too."""
    return replace(reading, extra_column=list(parse_columns(options)) or None)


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


def _peel(estimator: Any) -> tuple[list[Any], Any]:
    """An unfitted model's wrappers, the outermost first, and the model inside them."""
    from sktext.meta.wrapper import WrapperClassifier

    if not isinstance(estimator, WrapperClassifier):
        return [], estimator
    inner = make_model("tfidf-svm") if estimator.estimator is None else estimator.estimator
    wrappers, core = _peel(estimator.set_params(estimator=inner).estimator)
    return [estimator, *wrappers], core


def _find(wrappers: list[Any], parameter: str) -> Any:
    return next((wrapper for wrapper in wrappers if hasattr(wrapper, parameter)), None)
