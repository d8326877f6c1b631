"""Fitting and timing one model on one fold, without repeating work that is done already."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import pipeline
from sklearn.base import clone

import sktext
from sktext.base.abilities import Ability, can
from sktext.base.inputs import object_array, take_rows
from sktext.base.labels import LabelCodec, find_classes
from sktext.base.state import is_public
from sktext.compose.fitting import Rows, fit_clone, needs_matrix, readable_rows, without_checkpoint
from sktext.compose.pipeline import separable_steps
from sktext.compose.scores import answer, classes_of
from sktext.compose.splits import Fold
from sktext.system.files import stable_hash, write_atomically
from sktext.system.messages import warn


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's answers on a fold's held-out rows. Times include those of shared steps.

    `chosen` is boolean. It and `probabilities` have a column for each of the data's classes, and
    then for each of the model's `own_classes`, which no row holds, such as an open set's "other".
    """

    chosen: np.ndarray
    probabilities: np.ndarray | None
    own_classes: list[str]
    fit_seconds: float
    predict_seconds: float
    megabytes: float = 0.0
    model: Any = None


class _Stage(NamedTuple):
    """A fold's two sides after some fitted steps, and the time that each side has taken."""

    steps: list[tuple[str, Any]]
    train: Any
    held: Any
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0


class TrialRunner:
    """Runs models fold by fold. Equal leading steps are fitted once a fold, tokenizers once."""

    def __init__(self, data: Rows, codec: LabelCodec) -> None:
        self._data, self._codec = data, codec
        self._fold: Fold | None = None
        self._stages: dict[str, _Stage] = {}
        self._tokenised: dict[str, tuple[Any, Any, float]] = {}

    def run(self, model: Any, fold: Fold) -> Trial:
        if fold is not self._fold:
            self._fold, self._stages = fold, {}
        data = readable_rows(
            model := without_checkpoint(model), replace(self._data, codec=self._codec)
        )
        X, y_train, keys = data.X, take_rows(data.y, fold.train), _prefix_keys(model)
        stage = _Stage([], take_rows(X, fold.train), take_rows(X, fold.held))
        for position, key in enumerate(keys):
            if key not in self._stages:
                name, step = model.steps[position]
                self._stages[key] = (
                    self._tokenise(key, name, step, X, fold)
                    if position == 0 and can(step, Ability.STATELESS) and is_public(type(step))
                    else _advance(stage, name, step, y_train)
                )
            stage = self._stages[key]

        started = time.perf_counter()
        rest = fit_clone(model[len(keys) :] if keys else model, Rows(stage.train, y_train))
        fitted = time.perf_counter()
        answers = self._answer(rest, stage.held)
        seconds = fitted - started, time.perf_counter() - fitted
        whole = type(model)([*stage.steps, *rest.steps]) if keys else rest
        return Trial(
            *answers,
            stage.fit_seconds + seconds[0],
            stage.predict_seconds + seconds[1],
            model=whole,
        )

    def keep_for(self, models: Iterable[Any]) -> None:
        """Free this fold's shared steps, except those that these models will use."""
        wanted = {key for model in models for key in _prefix_keys(model)}
        self._stages = {key: stage for key, stage in self._stages.items() if key in wanted}

    def _tokenise(self, key: str, name: str, step: Any, X: Any, fold: Fold) -> _Stage:
        """These steps learn nothing from the rows, so one pass serves every fold."""
        if key not in self._tokenised:
            step = clone(step).fit(X)
            # Its dictionary loads on first use, which is no part of its speed.
            step.transform(["中文"])
            started = time.perf_counter()
            output = step.transform(X)
            self._tokenised[key] = step, output, (time.perf_counter() - started) / len(output)
        step, output, per_row = self._tokenised[key]
        train, held = (take_rows(output, rows) for rows in fold)
        return _Stage([(name, step)], train, held, per_row * len(train), per_row * len(held))

    def _answer(self, model: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
        (chosen, probabilities, _), codec = answer(model, X), self._codec
        if codec.form == "matrix" or needs_matrix(model, codec):
            return chosen, probabilities, []
        known = object_array(classes_of(model).tolist())
        places = find_classes(known, codec.classes)
        own = list(map(str, known[places < 0]))
        places[places < 0] = len(codec.classes) + np.arange(len(own))

        def widen(part: np.ndarray) -> np.ndarray:
            wide = np.zeros((len(part), len(codec.classes) + len(own)), part.dtype)
            wide[:, places] = part
            return wide

        return widen(chosen), None if probabilities is None else widen(probabilities), own


def _prefix_keys(model: Any) -> list[str]:
    """A key for each leading step that can be fitted apart, which covers the steps before it."""
    if not (steps := separable_steps(model)):
        return []
    copies = [v for k, v in model.get_params().items() if k.endswith(("__copy", "__copy_X"))]
    if any(value is False for value in copies):
        # A step that works in place would change what other models share.
        return []
    keys: list[str] = []
    for name, step in steps:
        if (key := stable_hash(keys[-1:], name, step)) is None:
            break
        keys.append(key)
    return keys


def _advance(stage: _Stage, name: str, step: Any, y: Any) -> _Stage:
    if step in (None, "passthrough"):
        return stage._replace(steps=[*stage.steps, (name, step)])
    started = time.perf_counter()
    fitted = pipeline.Pipeline([(name, clone(step)), ("_end", "passthrough")])
    train = fitted.fit_transform(stage.train, y)
    middle = time.perf_counter()
    held = fitted[0].transform(stage.held)
    return _Stage(
        [*stage.steps, fitted.steps[0]],
        train,
        held,
        stage.fit_seconds + middle - started,
        stage.predict_seconds + time.perf_counter() - middle,
    )


class TrialCache:
    """Without a `folder`, it keeps nothing. `corpus` is whatever identifies the data."""

    def __init__(self, folder: Any, *corpus: Any) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        if self._folder is not None:
            if self._folder.is_file():
                raise ValueError(f"The cache must be a folder, but {folder} is a file.")
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._corpus = self._folder and stable_hash(sktext.__version__, *corpus)

    def load(self, model: Any, fold: Fold) -> Trial | None:
        if (file := self._file(model, fold)) is None:
            return None
        try:
            with file.open("rb") as stream:
                saved: dict[str, Any] = dict(np.load(stream))
            figures = {name: part.tolist() for name, part in saved.items() if part.ndim < 2}
            return Trial(probabilities=saved.pop("probabilities", None), **saved | figures)
        except Exception:
            # Missing or damaged, it is only work to do again.
            return None

    def save(self, model: Any, fold: Fold, trial: Trial) -> None:
        if (file := self._file(model, fold)) is None:
            return
        parts = vars(replace(trial, model=None)).items()
        try:
            with write_atomically(file) as stream:
                Path(stream.name).chmod(0o600)
                np.savez(stream, **{name: part for name, part in parts if part is not None})
        except OSError as error:
            warn(f"A fold could not be cached ({error}). Free some space.")

    def _file(self, model: Any, fold: Fold) -> Path | None:
        key = self._corpus and stable_hash(self._corpus, tuple(fold), model, _file_versions(model))
        return self._folder / f"{key}.trial" if self._folder and key else None


def _file_versions(model: Any) -> list[tuple[int, int]]:
    """The size and time of each word list or vector file that a parameter names."""
    values = model.get_params().values() if hasattr(model, "get_params") else []
    paths = [Path(v).expanduser() for v in values if isinstance(v, str | os.PathLike)]
    return [(p.stat().st_size, p.stat().st_mtime_ns) for p in paths if os.path.isfile(p)]  # noqa: PTH113
