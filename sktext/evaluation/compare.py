"""Cross-validating several models on the same folds, without repeating any work."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

import sktext
from sktext.base.abilities import Ability, can
from sktext.base.inputs import as_pandas, check_not_empty, check_table, object_array, take_rows
from sktext.base.labels import LabelCodec
from sktext.base.params import draw_seed, is_count
from sktext.base.state import SavedByName, is_public, public
from sktext.compose.fitting import Rows, fit_clone, needs_matrix, readable_rows, without_checkpoint
from sktext.compose.pipeline import separable_steps
from sktext.compose.scores import answer, classes_of
from sktext.compose.splits import Fold, group_rows, splitter_folds, stratified_group_folds
from sktext.evaluation.scores import (
    METRICS,
    Outcomes,
    interval,
    one_hot,
    paired_p_value,
    spell_as,
    widen,
)
from sktext.evaluation.shared_steps import Features, SharedSteps
from sktext.recipes import DEFAULT_MODELS, name_models
from sktext.system.clock import shared_interruption
from sktext.system.files import named_files, saved_megabytes, stable_hash, write_atomically
from sktext.system.messages import warn


@dataclass(frozen=True, eq=False)
class Details:
    """What lies behind a comparison's table. `outcomes` has one answer for each of `rows`."""

    table: pd.DataFrame
    X: Any
    metric: str
    folds: list[Fold]
    outcomes: dict[str, Outcomes]
    _data: Rows
    _unfitted: dict[str, Any]
    _fitted: dict[str, Any]

    @cached_property
    def models(self) -> dict[str, Any]:
        """Fitted on the first of `folds`. A cache holds none, so those are fitted on demand."""
        runner = TrialRunner(self._data)
        return {
            name: runner.run(self._unfitted[name], self.folds[0]).model if model is None else model
            for name, model in self._fitted.items()
        }

    @property
    def rows(self) -> np.ndarray:
        """The positions in X of the rows that any fold held out."""
        return np.unique(np.concatenate([fold.held for fold in self.folds]))


@public
class Comparison(pd.DataFrame, metaclass=SavedByName):
    """The table that `compare` returns: a DataFrame, whose `details` `write_report` reads.

    Attributes
    ----------
    details : Details
        The folds, each model's answer for each held-out row, and the first fold's models.

    See Also
    --------
    compare : Describes the columns.

    Examples
    --------
    >>> from sktext import compare
    >>> table = compare(["好吃", "好", "难吃", "难"], [1, 1, 0, 0], ["nb-svm"], cv=2, verbose=0)
    >>> table.details.outcomes["nb-svm"].probabilities.shape
    (4, 2)
    """

    _metadata: ClassVar[list[str]] = ["details"]
    details: Details


def compare(
    X: Any,
    y: Any,
    models: Any = DEFAULT_MODELS,
    *,
    cv: Any = 5,
    groups: Any = None,
    metric: str = "accuracy",
    cache: Any = None,
    random_state: Any = 0,
    verbose: int = 1,
) -> Comparison:
    """Cross-validate models on the same folds, and rank them.

    Texts are tokenised once, and equal leading steps of pipelines are fitted once a fold. A
    model that fails gets a warning, and the others go on.

    Parameters
    ----------
    X : texts, or a DataFrame with `text` and optionally `title`
    y : labels
        One a row, or several as lists or a 0/1 matrix.
    models : list, or dict by name
        Names of recipes, "auto", or any unfitted classifiers of texts: whatever
        `AutoTextClassifier` takes as `candidates`, such as those of `list_candidates`.
    cv : int, splitter or iterable of (train, test), default=5
        A number of stratified folds, in which every row is held out once, beside its duplicates.
        A scikit-learn splitter is followed as it is, with a warning if it parts duplicates.
        Scores are over the held-out rows of all folds together.
    groups : array of shape (n_rows,), optional
        Rows of one group, such as an author's, stay in one fold. A splitter is given them;
        without them, one that needs groups is given those of duplicates.
    metric : {"accuracy", "balanced_accuracy", "macro_f1", "micro_f1"}, default="accuracy"
        What ranks the models, and what the test compares.
    cache : path, optional
        A folder that keeps each finished fold, so that the same call resumes after an
        interruption. It knows a model by its parameters and the files that they name. It holds
        answers and times, and neither texts nor models, and only its owner can read it.
    random_state : int or RandomState, default=0
        Seeds the folds and the resampling.
    verbose : int, default=1
        If not 0, print a line on standard error for each model and fold.

    Returns
    -------
    Comparison
        A DataFrame with a row for each model, the best first. Each score has a 95% interval, as
        ``_low`` and ``_high``. `p_value` is a paired test against the best. `fit_seconds` is for
        one fold, and like `rows_per_second` of prediction counts shared steps in full.
        `megabytes` is the saved size, and `error` says why a model failed.

    See Also
    --------
    write_report : Turns the table into a page for others to read.
    AutoTextClassifier : Blends the models, where this ranks them.

    Examples
    --------
    >>> from sktext import compare
    >>> texts = [f"{word} {n}" for n in range(10) for word in ("好吃", "难吃")]
    >>> compare(texts, [1, 0] * 10, ["tfidf-svm", "nb-svm"], verbose=0)["accuracy"].tolist()
    [1.0, 1.0]
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {', '.join(METRICS)}; got {metric!r}.")
    named, X = name_models(models), check_table(X)
    check_not_empty(len(X))
    codec = LabelCodec.learn(y := as_pandas(y))
    codes = codec.encode(y, len(X))
    seed, linked = draw_seed(random_state), group_rows(X, groups)
    if is_count(cv, minimum=2):
        folds = stratified_group_folds(cv, codes, linked, np.random.default_rng(seed))
    else:
        folds = splitter_folds(cv, X, codes if codec.multilabel else codec.decode(codes), groups)
    _check_classes(folds, codec, codes)
    held = np.concatenate([fold.held for fold in folds])
    # A row that is held out several times is resampled as one.
    groups = pd.factorize(linked[np.sort(held)])[0]
    data = Rows(X, y if isinstance(y, pd.DataFrame) else codec.decode(codes), codec=codec)
    # A search that Ctrl-C had cut short would be cached, and scored, as a whole one.
    with shared_interruption(is_caught=False):
        trials, errors = _run_trials(named, data, folds, cache, verbose)

    in_order, once_each = np.argsort(held, kind="stable"), np.unique(held, return_index=True)[1]
    joined = _join_folds(trials, codec, codes[held])
    outcomes = {name: each.take(in_order) for name, each in joined.items()}
    ranked = sorted(outcomes, key=lambda name: -outcomes[name].score(metric))
    metrics = dict.fromkeys(["accuracy", "macro_f1", *["micro_f1"] * codec.multilabel, metric])
    rows: dict[str, dict[str, Any]] = {}
    for name in ranked:
        rng, row = np.random.default_rng(seed), {}
        for each in metrics:
            row[each] = outcomes[name].score(each)
            row[f"{each}_low"], row[f"{each}_high"] = interval(outcomes[name], each, groups, rng)
        rows[name] = row | {
            "p_value": paired_p_value(outcomes[name], outcomes[ranked[0]], metric, groups, rng),
            "fit_seconds": np.mean([trial.fit_seconds for trial in trials[name]]),
            "rows_per_second": len(held) / sum(trial.predict_seconds for trial in trials[name]),
            "megabytes": trials[name][0].megabytes,
            "error": "",
        }
    rows |= {name: {"error": error} for name, error in errors.items()}
    columns = [f"{each}{end}" for each in metrics for end in ("", "_low", "_high")]
    columns += ["p_value", "fit_seconds", "rows_per_second", "megabytes", "error"]
    table = Comparison(list(rows.values()), pd.Index(list(rows), name="model"), columns)
    outcomes = {name: joined[name].take(once_each) for name in ranked}
    fitted = {name: trials[name][0].model for name in ranked}
    plain = pd.DataFrame(table, copy=True)
    table.details = Details(plain, X, metric, folds, outcomes, data, named, fitted)
    return table


def _check_classes(folds: list[Fold], codec: LabelCodec, codes: np.ndarray) -> None:
    for fold in folds:
        if not codec.multilabel and len(np.unique(codes[fold.train])) < 2:
            absent = codec.classes.tolist()[np.setdiff1d(codes, codes[fold.train])[0]]
            raise ValueError(
                f"A fold trains on no row of the class {absent!r}, which leaves it one class. Give "
                "that class more distinct texts or groups, and let cv be a number."
            )


class Trial(NamedTuple):
    """A model's answers on a fold's held-out rows. Times include those of shared steps.

    `chosen` is boolean. It and `probabilities` have a column for each of the model's `classes`,
    which may lack some of the data's, or have one more, such as an open set's "other".
    """

    chosen: np.ndarray
    probabilities: Any
    classes: list[str]
    fit_seconds: float
    predict_seconds: float
    megabytes: float = 0.0
    model: Any = None

    @classmethod
    def load(cls, file: Path) -> Self | None:
        # Missing or damaged, it is only work to do again.
        with suppress(Exception), file.open("rb") as stream:
            saved = {k: v if v.ndim == 2 else v.tolist() for k, v in np.load(stream).items()}
            return cls(probabilities=saved.pop("probabilities", None), **saved)
        return None

    def save(self, file: Path) -> None:
        parts = self._replace(model=None)._asdict().items()
        try:
            with write_atomically(file) as stream:
                Path(stream.name).chmod(0o600)
                np.savez(stream, **{name: part for name, part in parts if part is not None})
        except OSError as error:
            warn(f"A fold could not be cached ({error}). Free some space.")


def _run_trials(
    models: dict[str, Any], data: Rows, folds: list[Fold], cache: Any, verbose: int
) -> tuple[dict[str, list[Trial]], dict[str, str]]:
    """Return the trials of the models that worked, and the errors of the others."""
    runner, errors = TrialRunner(data, cache), {}
    trials: dict[str, list[Trial]] = {name: [] for name in models}
    for number, fold in enumerate(folds, start=1):
        waiting = {name: _shareable_steps(models[name]).values() for name in trials}
        for name in list(waiting):
            try:
                trial, is_cached = runner.resume(models[name], fold, is_first=number == 1)
            except Exception as error:
                errors[name] = f"{type(error).__name__}: {' '.join(str(error).split())}"
                del trials[name]
                warn(f"{name} failed, and is left out. {errors[name]}")
                continue
            finally:
                del waiting[name]
                runner.steps.keep_for(waiting.values())
            trials[name].append(trial)
            if verbose:
                held = _join_folds({name: [trial]}, runner.codec, runner.codes[fold.held])[name]
                line = f"accuracy {held.right.mean():.4f}, fit in {trial.fit_seconds:.1f} s"
                line += " (cached)" * is_cached
                print(f"fold {number} of {len(folds)}, {name}: {line}", file=sys.stderr)
    return trials, errors


def _join_folds(
    trials: dict[str, list[Trial]], codec: LabelCodec, codes: np.ndarray
) -> dict[str, Outcomes]:
    """Each model's folds end to end, as `codes` are, with the same classes for all models."""
    known = {name for done in trials.values() for trial in done for name in trial.classes}
    more = sorted(known - set(map(str, codec.classes)))
    classes = object_array([*codec.classes.tolist(), *more]) if more else codec.classes
    truth, joined = widen(one_hot(codes, len(codec.classes)), codec.classes, classes), {}
    for name, done in trials.items():
        chosen, shares = np.vstack([widen(t.chosen, t.classes, classes) for t in done]), None
        if all(trial.probabilities is not None for trial in done):
            shares = np.vstack([widen(t.probabilities, t.classes, classes) for t in done])
        joined[name] = Outcomes(classes, codec.multilabel, truth, chosen, shares)
    return joined


class TrialRunner:
    """Runs models fold by fold. Equal leading steps are fitted once a fold, tokenizers once."""

    def __init__(self, data: Rows, cache: Any = None) -> None:
        self._data, self.codes, self.codec = data, data.codes, LabelCodec.learn(data.y)
        self.steps = SharedSteps()
        self._tokenised: dict[str | None, tuple[Any, Any, float]] = {}
        self._folder = None if cache is None else Path(cache).expanduser()
        if self._folder is not None:
            if self._folder.is_file():
                raise ValueError(f"The cache must be a folder, but {cache} is a file.")
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        corpus = data.X, self.codes, self.codec.classes, self.codec.form
        self._corpus = self._folder and stable_hash(sktext.__version__, *corpus)

    def resume(self, model: Any, fold: Fold, is_first: bool) -> tuple[Trial, bool]:
        """A trial, and whether the cache had it. Only the first fold's model is kept."""
        key = self._corpus and stable_hash(self._corpus, tuple(fold), model, _file_versions(model))
        file = self._folder / f"{key}.trial" if self._folder and key else None
        cached = None if file is None else Trial.load(file)
        # Only that one is weighed, too, and another seed can reorder the folds.
        if cached is not None and (cached.megabytes or not is_first):
            return cached, True
        trial = self.run(model, fold)
        megabytes = saved_megabytes(trial.model) if is_first else 0.0
        trial = trial._replace(model=trial.model if is_first else None, megabytes=megabytes)
        if file is not None:
            trial.save(file)
        return trial, False

    def run(self, model: Any, fold: Fold) -> Trial:
        """`steps` must hold no other fold's."""
        model, codec = without_checkpoint(model), self.codec
        data, shared = readable_rows(model, self._data), _shareable_steps(model)
        steps, y = list(shared.values()), take_rows(data.y, fold.train)
        features = self.steps.find(steps, self._start(steps, data.X, fold))
        features = self.steps.fit(steps, features, map(clone, steps[len(features.steps) :]), y)
        rest = clone(model).set_params(**dict.fromkeys(shared, "passthrough")) if shared else model
        started = time.perf_counter()
        model = fit_clone(rest, Rows(features.train, y))
        fitted = time.perf_counter()
        chosen, probabilities, _ = answer(model, features.validation)
        predict_seconds = features.predict_seconds + time.perf_counter() - fitted
        is_numbered = codec.form == "matrix" or needs_matrix(model, codec)
        classes = spell_as(codec.classes if is_numbered else classes_of(model), codec.classes)
        if shared:
            model.set_params(**dict(zip(shared, features.steps, strict=True)))
        fit_seconds = features.fit_seconds + fitted - started
        return Trial(chosen, probabilities, classes, fit_seconds, predict_seconds, model=model)

    def _start(self, steps: list[Any], X: Any, fold: Fold) -> Features:
        """A first step that learns nothing from the rows needs one pass for all the folds."""
        if not (steps and can(steps[0], Ability.STATELESS) and is_public(type(steps[0]))):
            return Features(take_rows(X, fold.train), take_rows(X, fold.held))
        if (key := stable_hash(steps[0])) not in self._tokenised:
            step = clone(steps[0]).fit(X)
            # Its dictionary loads on first use, which is no part of its speed.
            step.transform(["中文"])
            started = time.perf_counter()
            output = step.transform(X)
            self._tokenised[key] = step, output, (time.perf_counter() - started) / len(output)
        step, output, per_row = self._tokenised[key]
        train, held = (take_rows(output, rows) for rows in fold)
        fitting, predicting = per_row * len(train), per_row * len(held)
        return Features(train, held, steps=(step,), fit_seconds=fitting, predict_seconds=predicting)


def _shareable_steps(model: Any) -> dict[str, Any]:
    """The leading steps that can be fitted apart, and told from others by their parameters."""
    steps = [pair for pair in separable_steps(model) if pair[1] not in (None, "passthrough")]
    params = model.get_params() if steps else {}
    # A step that works in place would change what other models share.
    if any(v is False for k, v in params.items() if k.endswith(("__copy", "__copy_X"))):
        return {}
    return dict(takewhile(stable_hash, steps))


def _file_versions(model: Any) -> list[tuple[int, int]]:
    """The size and time of each word list or vector file that a parameter names."""
    values = model.get_params().values() if hasattr(model, "get_params") else []
    paths = [Path(v).expanduser() for v in values if isinstance(v, str | os.PathLike)]
    return [(p.stat().st_size, p.stat().st_mtime_ns) for p in named_files(*paths)]
