"""Confidence thresholds: how each does on some rows, and one whose accuracy holds on new rows."""

from itertools import takewhile
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom, nbinom, norm, poisson

from sktext.base.duplicates import group_duplicates
from sktext.base.inputs import check_table
from sktext.base.labels import cut_paths
from sktext.base.record import fingerprint_of
from sktext.evaluation.report.wording import ENGLISH, Wording
from sktext.evaluation.scores import Outcomes, evaluate, find_overlap
from sktext.evaluation.triage import check_share, empty_rows, sure_paths, triage_columns
from sktext.meta.wrapper import fill_missing_texts
from sktext.system.messages import warn

# Thresholds have four decimals, so that a printed one selects exactly the rows that it stood for.
_THRESHOLDS = np.arange(10_001) / 10_000
# The first test takes between these shares of the rows, and never needs room for more mistakes.
_FIRST_SHARES, _FIRST_MISTAKES = (0.05, 0.3), 10
_MOST_TESTS = 400
# More rows are worth labelling for a threshold that answers so much, and is this likely to pass.
_USEFUL_SHARES, _POWER = np.linspace(0.2, 1, 17), 0.8


def coverage_curve(model: Any, X: Any, y: Any) -> pd.DataFrame:
    """Accuracy against the share of rows answered, on rows that the model was not trained on.

    Parameters
    ----------
    model : fitted classifier
    X : texts, or a DataFrame with `text` and optionally `title`
    y : labels

    Returns
    -------
    DataFrame
        For each `threshold`, from the highest down: the share of rows `answered` with that
        `min_confidence`, and the `accuracy` on them.

    See Also
    --------
    find_threshold : Picks a threshold whose accuracy holds on new rows.
    triage : Applies a threshold.

    Examples
    --------
    >>> from sktext import coverage_curve, make_recipe
    >>> model = make_recipe("tfidf-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> coverage_curve(model, ["很好吃", "难"], ["good", "good"])["accuracy"].tolist()
    [1.0, 0.5]
    """
    return trace_coverage(evaluate(model, X, y))


def _round_down(confidence: np.ndarray) -> np.ndarray:
    """The highest threshold at which each row is answered."""
    return _THRESHOLDS[np.searchsorted(_THRESHOLDS, confidence, side="right") - 1]


def trace_coverage(outcomes: Outcomes) -> pd.DataFrame:
    steps = _round_down(outcomes.confidence)
    sums = pd.Series(outcomes.right).groupby(steps).agg(["sum", "size"])[::-1].cumsum()
    curve = {"threshold": sums.index, "answered": sums["size"] / len(steps)}
    return pd.DataFrame({**curve, "accuracy": sums["sum"] / sums["size"]}).reset_index(drop=True)


def landmarks(curve: pd.DataFrame) -> list[dict[str, float]]:
    """A few points of the curve, from all of the rows down to a quarter."""
    rows = np.searchsorted(curve["answered"], [1, 0.9, 0.75, 0.5, 0.25])
    return curve.iloc[pd.unique(rows)].to_dict("records")


class Target(NamedTuple):
    """An accuracy on the rows answered, and how sure it must be."""

    accuracy: float = 0.95
    confidence: float = 0.9

    def check(self, accuracy: str = "accuracy", confidence: str = "confidence") -> None:
        """The arguments are what the caller knows the two by."""
        check_share(accuracy, self.accuracy)
        if not (isinstance(self.confidence, Real) and 0.5 <= self.confidence < 1):
            wanted = "at least 0.5 and below 1, such as 0.9"
            raise ValueError(f"{confidence} must be {wanted}; got {self.confidence!r}.")

    def is_shown_by(self, right: np.ndarray) -> bool:
        """An exact binomial test: a lower accuracy would seldom get so many right."""
        return bool(binom.sf(right.sum() - 1, len(right), self.accuracy) <= 1 - self.confidence)

    def fewest_rows(self, mistakes: Any) -> Any:
        """The fewest rows that show it, if they hold so many mistakes."""
        return nbinom.ppf(self.confidence, mistakes + 1, 1 - self.accuracy) + mistakes + 1

    def likely_rows(self, true_accuracy: float) -> float:
        """The rows that will probably show it, by the usual sample size for a proportion."""
        if true_accuracy <= self.accuracy:
            return np.inf
        rates = np.array([self.accuracy, true_accuracy])
        spread = norm.ppf([self.confidence, _POWER]) @ np.sqrt(rates * (1 - rates))
        return max((spread / (true_accuracy - self.accuracy)) ** 2, self.fewest_rows(0))


class Guarantee(NamedTuple):
    """What `rows` distinct rows show of a target.

    `point` has the `threshold`, and the share `answered` and the `accuracy` on those rows. Where
    there is none, `rows_needed` estimates how many would give one, if more rows would help.
    """

    target: Target
    rows: int
    point: dict[str, float] | None = None
    rows_needed: int | None = None

    def describe(self, say: Wording = ENGLISH) -> str:
        values = {name: f"{100 * share:g}%" for name, share in self.target._asdict().items()}
        if self.point:
            return say("threshold.found", **values, here=self.point)
        if self.rows_needed:
            return say("threshold.too_few", **values, rows=self.rows, needed=self.rows_needed)
        return say("threshold.out_of_reach", **values)


def find_threshold(
    model: Any,
    X: Any,
    y: Any,
    accuracy: float = 0.95,
    confidence: float = 0.9,
    *,
    level_separator: str | None = None,
) -> float | None:
    """A `min_confidence` at which the answers to new rows reach `accuracy`.

    With the default `confidence`, at most one sample of rows in ten gives a threshold that falls
    short. If the rows are too few to show that, a warning says how many are needed.

    Parameters
    ----------
    model : fitted classifier
    X : texts, or a DataFrame with `text` and optionally `title`
        A random sample of the rows to come, which the model was not trained on. Duplicates count
        as one row's evidence.
    y : labels
    accuracy : float, default=0.95
        From 0 to 1. With several labels a row, an answer is right only if the whole set is.
    confidence : float, default=0.9
        At least 0.5, and below 1.
    level_separator : str, optional
        As you will give it to `triage`, so that its shorter paths are covered too.

    Returns
    -------
    float or None
        It has four decimals. None if these rows guarantee no threshold.

    See Also
    --------
    coverage_curve : Every threshold, with its accuracy on these rows.
    triage : Applies the threshold.

    Examples
    --------
    >>> from sktext import find_threshold, make_recipe
    >>> model = make_recipe("tfidf-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> texts = [f"{n}号{words}" for n in range(50) for words in ("很好吃", "难")]
    >>> find_threshold(model, texts, ["good"] * 100, accuracy=0.9) > 0.7
    True
    """
    (target := Target(accuracy, confidence)).check()
    triage_columns(model, None, 1, level_separator)
    X = check_table(fill_missing_texts(X))
    outcomes = evaluate(model, X, y)
    seen = find_overlap(model, X).rows
    warn_if_memorised(model, outcomes)
    found = guarantee(outcomes, target, number_evidence(model, X, seen), level_separator)
    if found.rows_needed:
        warn(found.describe())
    return None if found.point is None else found.point["threshold"]


def number_evidence(model: Any, X: Any, seen: np.ndarray) -> np.ndarray:
    """Duplicates share a number. Training rows get -1, as do those that `triage` always marks."""
    return np.where(seen | empty_rows(model, X), -1, group_duplicates(X))


def looks_memorised(model: Any, outcomes: Outcomes) -> bool:
    """A model with no record of its training rows gives them away by hardly ever erring."""
    n_wrong, expected = int((~outcomes.right).sum()), (1 - outcomes.confidence).sum()
    is_too_good = n_wrong < expected / 4 and poisson.cdf(n_wrong, expected) < 1e-4
    return is_too_good and fingerprint_of(model) is None


def warn_if_memorised(model: Any, outcomes: Outcomes) -> None:
    if looks_memorised(model, outcomes):
        n_wrong, expected = int((~outcomes.right).sum()), (1 - outcomes.confidence).sum()
        warn(
            f"The model gets {n_wrong:,} of these rows wrong, where its own probabilities expect "
            f"{expected:,.0f}. If it was trained on them, a threshold from them guarantees "
            "nothing: use rows that it has not seen."
        )


def guarantee(
    outcomes: Outcomes, target: Target, groups: np.ndarray, separator: str | None = None
) -> Guarantee:
    """Lower the threshold until a test fails. `groups` is from `number_evidence`.

    The thresholds to test are chosen without the labels, and the first failure ends the search, so
    each test may take the whole risk. This is the fixed sequence of Learn then Test (Angelopoulos
    et al. 2021).
    """
    outcomes, groups = outcomes.take(groups >= 0), groups[groups >= 0]
    is_first = np.isin(np.arange(len(groups)), np.unique(groups, return_index=True)[1])
    n_rows, scores, right = int(is_first.sum()), _round_down(outcomes.confidence), outcomes.right
    if target.accuracy == 1:
        return Guarantee(target, n_rows)
    if n_rows < (fewest := int(target.fewest_rows(0))):
        return Guarantee(target, n_rows, rows_needed=fewest)
    ranked = np.sort(scores[is_first])[::-1]

    def samples(threshold: float) -> list[np.ndarray]:
        """Whether each answer is right, in every way of counting that must reach the target."""
        ways = [(scores >= threshold, right)]
        if separator and not outcomes.multilabel:
            ways.append(_answers_by_level(outcomes, separator, threshold))
        # Copies are no fresh evidence, but a mistake that recurs here will recur on new rows.
        return [marks[rows & kept] for rows, marks in ways for kept in (is_first, True)]

    steps = np.unique(ranked[_sizes_to_test(target, ranked) - 1])[::-1]
    if passed := list(takewhile(lambda step: all(map(target.is_shown_by, samples(step))), steps)):
        rows = scores >= passed[-1]
        point = {"threshold": passed[-1], "answered": rows.mean(), "accuracy": right[rows].mean()}
        return Guarantee(target, n_rows, {name: float(value) for name, value in point.items()})
    needed = min(
        target.likely_rows(min(marks.mean() for marks in samples(step))) / (ranked >= step).mean()
        for step in np.quantile(ranked, 1 - _USEFUL_SHARES, method="lower")
    )
    if np.isinf(needed):
        return Guarantee(target, n_rows)
    # These rows have just failed, so a few more are unlikely to do.
    return Guarantee(target, n_rows, rows_needed=int(float(f"{max(needed, 1.5 * n_rows):.2g}")))


def _sizes_to_test(target: Target, scores: np.ndarray) -> np.ndarray:
    """The numbers of surest rows at which one more mistake is allowed. Scores fall.

    A first test of few rows fails by a stray mistake, and one of many fails a weak model. So it is
    the widest that the model, by its own probabilities, expects to pass.
    """
    mistakes = np.unique(np.geomspace(1, len(scores) + 1, _MOST_TESTS).astype(int)) - 1
    sizes = np.minimum(target.fewest_rows(mistakes), len(scores)).astype(int)
    bounds = np.searchsorted(sizes, np.multiply(_FIRST_SHARES, len(scores)))
    earliest, latest = np.minimum(bounds, _FIRST_MISTAKES)
    hopeful = np.flatnonzero(np.cumsum(1 - scores)[sizes - 1] <= mistakes)
    return sizes[hopeful[hopeful <= latest].max(initial=earliest) :]


def _answers_by_level(
    outcomes: Outcomes, separator: str, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that `triage` answers with some path, and whether the label lies under it."""
    shares, labels = np.asarray(outcomes.probabilities), outcomes.truth.argmax(axis=1)
    paths, _, lengths = sure_paths(outcomes.classes, shares, separator, threshold)
    levels = cut_paths(outcomes.classes, separator)
    return lengths > 0, np.any([names[above[labels]] == paths for names, above in levels], axis=0)
