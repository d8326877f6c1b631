"""Several models on the same folds, with honest uncertainty."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sktext.base.inputs import as_pandas, check_not_empty, check_table, object_array
from sktext.base.labels import LabelCodec
from sktext.base.params import draw_seed, is_count
from sktext.base.state import SavedByName, public
from sktext.compose.fitting import Rows
from sktext.compose.splits import Fold, group_rows, splitter_folds, stratified_group_folds
from sktext.evaluation.outcomes import METRICS, Outcomes
from sktext.evaluation.scores import interval, paired_p_value
from sktext.evaluation.trials import Trial, TrialCache, TrialRunner
from sktext.recipes import DEFAULT_MODELS, name_models
from sktext.system.clock import shared_interruption
from sktext.system.files import saved_megabytes
from sktext.system.messages import warn


@dataclass(frozen=True, eq=False)
class Details:
    """What lies behind a comparison's table.

    `outcomes` has one answer for each of `rows`.
    """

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
        runner = TrialRunner(self._data, LabelCodec.learn(self._data.y))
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
    data = Rows(X, y if isinstance(y, pd.DataFrame) else codec.decode(codes))
    # A search that Ctrl-C had cut short would be cached, and scored, as a whole one.
    with shared_interruption(is_caught=False):
        trials, errors = _run_trials(named, data, codec, folds, cache, verbose)

    in_order, once_each = np.argsort(held, kind="stable"), np.unique(held, return_index=True)[1]
    joined = _gather(trials, codec, codes[held])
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
    table.details = Details(
        pd.DataFrame(table, copy=True),
        X,
        metric,
        folds,
        {name: joined[name].take(once_each) for name in ranked},
        data,
        named,
        {name: trials[name][0].model for name in ranked},
    )
    return table


def _check_classes(folds: list[Fold], codec: LabelCodec, codes: np.ndarray) -> None:
    for fold in folds:
        if not codec.multilabel and len(np.unique(codes[fold.train])) < 2:
            absent = codec.classes.tolist()[np.setdiff1d(codes, codes[fold.train])[0]]
            raise ValueError(
                f"A fold trains on no row of the class {absent!r}, which leaves it one class. Give "
                "that class more distinct texts or groups, and let cv be a number."
            )


def _run_trials(
    models: dict[str, Any],
    data: Rows,
    codec: LabelCodec,
    folds: list[Fold],
    cache: Any,
    verbose: int,
) -> tuple[dict[str, list[Trial]], dict[str, str]]:
    """Return the trials of the models that worked, and the errors of the others."""
    runner, codes = TrialRunner(data, codec), codec.encode(data.y, len(data.X))
    store = TrialCache(cache, data.X, codes, codec.classes, codec.form)
    trials: dict[str, list[Trial]] = {name: [] for name in models}
    errors = {}
    for number, fold in enumerate(folds, start=1):
        waiting = {name: models[name] for name in trials}
        for name in list(waiting):
            model = waiting.pop(name)
            try:
                trial = cached = store.load(model, fold)
                # Only a first fold's model is weighed, and another seed can reorder the folds.
                if trial is None or (number == 1 and not trial.megabytes):
                    cached = None
                    trial = runner.run(model, fold)
                    kept = trial.model if number == 1 else None
                    size = 0.0 if kept is None else saved_megabytes(kept)
                    trial = replace(trial, model=kept, megabytes=size)
                    store.save(model, fold, trial)
            except Exception as error:
                errors[name] = f"{type(error).__name__}: {' '.join(str(error).split())}"
                del trials[name]
                warn(f"{name} failed, and is left out. {errors[name]}")
                continue
            runner.keep_for(waiting.values())
            trials[name].append(trial)
            if verbose:
                held = _gather({name: [trial]}, codec, codes[fold.held])[name]
                line = f"accuracy {held.right.mean():.4f}, fit in {trial.fit_seconds:.1f} s"
                line += " (cached)" * (cached is not None)
                print(f"fold {number} of {len(folds)}, {name}: {line}", file=sys.stderr)
    return trials, errors


def _gather(
    trials: dict[str, list[Trial]], codec: LabelCodec, codes: np.ndarray
) -> dict[str, Outcomes]:
    """Join each model's folds end to end, as `codes` are, with the same classes for all models."""
    own = sorted({name for done in trials.values() for t in done for name in t.own_classes})
    classes = object_array([*codec.classes.tolist(), *own]) if own else codec.classes
    n_held = len(codec.classes)

    def widen(part: np.ndarray, own_classes: list[str]) -> np.ndarray:
        wide = np.zeros((len(part), len(classes)), part.dtype)
        wide[:, [*range(n_held), *(n_held + own.index(name) for name in own_classes)]] = part
        return wide

    truth, outcomes = widen(codes if codec.multilabel else codes[:, None] == range(n_held), []), {}
    for name, done in trials.items():
        chosen = np.concatenate([widen(t.chosen, t.own_classes) for t in done])
        shares = [
            widen(t.probabilities, t.own_classes) for t in done if t.probabilities is not None
        ]
        probabilities = np.concatenate(shares) if len(shares) == len(done) else None
        outcomes[name] = Outcomes(classes, codec.multilabel, truth, chosen, probabilities)
    return outcomes
