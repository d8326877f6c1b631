"""Fitting and timing one model on one fold, without repeating work that is done already."""

import os
import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn import pipeline
from sklearn.base import clone

import sktext
from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import object_array
from sktext.base.labels import LabelCodec, find_classes
from sktext.classifiers.contest import Rows, member_probabilities, readable_rows
from sktext.compose.fit_params import fit_clone, take_rows
from sktext.compose.nesting import last_step
from sktext.compose.pipeline import separable_steps
from sktext.compose.splits import Fold
from sktext.preprocessing.cleaner import TextCleaner
from sktext.preprocessing.tokenizer import JiebaTokenizer
from sktext.system.files import write_atomically
from sktext.system.messages import warn

# What pickle raises for a lambda or a local class.
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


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
        X, y = readable_rows(model, self._data, self._codec)
        y_train, keys = take_rows(y, fold.train), _prefix_keys(model)
        stage = _Stage([], take_rows(X, fold.train), take_rows(X, fold.held))
        for position, key in enumerate(keys):
            if key not in self._stages:
                name, step = model.steps[position]
                self._stages[key] = (
                    self._tokenise(key, name, step, X, fold)
                    if position == 0 and type(step) in (JiebaTokenizer, TextCleaner)
                    else _advance(stage, name, step, y_train)
                )
            stage = self._stages[key]

        started = time.perf_counter()
        rest = fit_clone(model[len(keys) :] if keys else model, stage.train, y_train)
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
        codec, probabilities, own = self._codec, None, []
        is_ours = isinstance(last_step(model), LabelledClassifier)
        if not codec.multilabel or (is_ours and codec.form == "lists"):
            known = object_array(np.asarray(getattr(model, "classes_", [])).tolist())
            own = known[find_classes(known, codec.classes) < 0].tolist()
        if own:
            codec = LabelCodec(object_array([*codec.classes.tolist(), *own]), codec.form)
        if hasattr(model, "predict_proba"):
            probabilities = member_probabilities(model, X, codec)
        if probabilities is not None and is_ours:
            codes = codec.choose(probabilities)
        else:
            # Another library's predict need not be its likeliest class.
            predictions = model.predict(X)
            codes = codec.encode(predictions, predictions.shape[0])
        chosen = codes if codec.multilabel else codes[:, None] == np.arange(len(codec.classes))
        return chosen, probabilities, list(map(str, own))


def fingerprint(*objects: Any) -> str | None:
    """A hash that is the same in every process, or None if the objects cannot be pickled."""
    try:
        return joblib.hash(objects)
    except _UNPICKLABLE:
        return None


class _ByteCounter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes


def saved_megabytes(model: Any) -> float:
    """Its size in a file, or NaN if it cannot be saved."""
    try:
        pickle.dump(model, counter := _ByteCounter(), pickle.HIGHEST_PROTOCOL)
    except _UNPICKLABLE:
        return float("nan")
    return counter.size / 1e6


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
        if (key := fingerprint(keys[-1:], name, step)) is None:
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
        self._corpus = self._folder and fingerprint(sktext.__version__, *corpus)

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
        key = self._corpus and fingerprint(self._corpus, tuple(fold), model, _file_versions(model))
        return self._folder / f"{key}.trial" if self._folder and key else None


def _file_versions(model: Any) -> list[tuple[int, int]]:
    """The size and time of each word list or vector file that a parameter names."""
    values = model.get_params().values() if hasattr(model, "get_params") else []
    paths = [Path(v).expanduser() for v in values if isinstance(v, str | os.PathLike)]
    return [(p.stat().st_size, p.stat().st_mtime_ns) for p in paths if os.path.isfile(p)]  # noqa: PTH113
