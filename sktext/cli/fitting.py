"""Fitting a model for train, with settings that serve one fit and are not saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sktext.cli.corpora import training_labels
from sktext.cli.estimators import core_of
from sktext.cli.model_files import model_input
from sktext.cli.unlabelled import vector_settings
from sktext.compose.nesting import keys_named


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits clones of the estimator. `unlabelled` is a corpus, or None.

    Of a model that reads a table by its columns' names, only the fitted `template` knows them.
    """

    estimator: Any
    unlabelled: Any = None
    shows_progress: bool = True
    template: Any = None

    def fit(self, corpus: Any, validation: Any = None, checkpoint: Path | None = None) -> Any:
        """Fit the model that will be saved."""
        passing: dict[str, Any] = {}
        if self.shows_progress and (key := _progress_key(self.estimator)):
            passing[key] = 1
        if checkpoint is not None:
            keys = keys_named(self.estimator, "checkpoint")
            passing |= {key: str(checkpoint / key if keys[1:] else checkpoint) for key in keys}
        return self._fit(corpus, validation, self.unlabelled, passing)

    def fit_copy(self, corpus: Any, share: float, seconds: float) -> Any:
        """Fit a model that is only scored, on a `share` of the data, in about `seconds` at most."""
        params = self.estimator.get_params()
        keys = keys_named(self.estimator, "time_limit")
        passing = {key: min(share * (params[key] or float("inf")), seconds) for key in keys}
        passing |= dict.fromkeys(keys_named(self.estimator, "checkpoint"))  # type: ignore[arg-type]
        more = self.unlabelled
        more = more if more is None else more.sample(int(share * len(more)) + 1, random_state=0)
        return self._fit(corpus, None, more, passing)

    def _fit(self, corpus: Any, validation: Any, more: Any, passing: dict[str, Any]) -> Any:
        from sklearn.base import clone

        from sktext.cli.time_limits import share_time
        from sktext.compose.fit_params import fit_clone
        from sktext.compose.nesting import last_step, refiners, unwrap

        estimator, rows = clone(self.estimator), dict[str, Any]()
        reader = self.template if hasattr(self.template, "feature_names_in_") else estimator
        if validation is not None:
            rows |= {"X_val": model_input(reader, validation), "y_val": validation["label"]}
        if more is not None:
            rows["unlabelled"] = more
            passing = passing | vector_settings(estimator, more)
        params = estimator.get_params()
        shared = share_time(
            estimator.set_params(**passing), corpus["label"], validation is not None
        )
        usual = {key: params[key] for key in passing | shared}
        labels = training_labels(corpus)
        X = model_input(reader, corpus)
        fitted = fit_clone(estimator.set_params(**shared), X, labels, **rows)
        _restore(fitted, usual)
        if labels.ndim == 2:
            for part in (*refiners(fitted), last_step(unwrap(fitted))):
                part.label_form_ = "lists"
        return fitted


def check_checkpoint(estimator: Any, name: str, folder: Path | None, data: Path) -> None:
    if folder is None:
        return
    if not keys_named(estimator, "checkpoint"):
        raise ValueError(
            f"--checkpoint is for networks, and the model {name} has none to resume. Leave it "
            "out, or choose a network, as with --model textcnn."
        )
    if folder.is_file() or folder.resolve().is_relative_to(data.resolve()):
        raise ValueError(f"--checkpoint takes a folder apart from {data}; got {folder}.")


def _progress_key(estimator: Any) -> str | None:
    """The classifier's `verbose`, if it is one of ours and is off."""
    from sktext.base.state import is_public
    from sktext.compose.nesting import last_step

    classifier, params = last_step(core_of(estimator)), estimator.get_params()
    owners = {"verbose": estimator} | {f"{key}__verbose": part for key, part in params.items()}
    keys = (key for key, part in owners.items() if part is classifier and params.get(key) == 0)
    return next(keys, None) if is_public(type(classifier)) else None


def _restore(fitted: Any, usual: dict[str, Any]) -> None:
    """Wrappers and ensembles have fitted copies of their parts, which have the settings too."""
    from sktext.compose.nesting import Refiner, fitted_members, fitted_parts

    fitted.set_params(**usual)
    if isinstance(fitted, Refiner):
        inner = {key.removeprefix("estimator__"): value for key, value in usual.items()}
        for clone in fitted_members(fitted).values():
            _restore(clone, inner)
        return
    by_name = {key.rpartition("__")[2]: value for key, value in usual.items()}
    for name in by_name.keys() & {"checkpoint", "unlabelled"}:
        for _, part in fitted_parts(fitted):
            part.set_params(**dict.fromkeys(keys_named(part, name), by_name[name]))
