"""A model's answers beside the right ones, their scores, and how far those can be trusted."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import binom, binomtest, false_discovery_control

from sktext.base.duplicates import document_digests, group_copies, row_contents
from sktext.base.inputs import as_pandas, check_labels_match, object_array
from sktext.base.labels import add_up, check_separator, cut_paths, find_classes, read_labels
from sktext.base.record import fingerprint_of
from sktext.compose.scores import answer, classes_of, label_form
from sktext.evaluation.triage import confidence_in
from sktext.system.messages import warn

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "micro_f1")

_CALIBRATION_BINS = 15
_DRAWS = 2_000
_DRAWS_AT_ONCE = 100
# Short texts recur by chance in any honest split, and so few move a score by under a point.
_HARMLESS_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`truth` and `chosen` are boolean, with a column for each class, however many a row has."""

    classes: np.ndarray
    multilabel: bool
    truth: np.ndarray
    chosen: np.ndarray
    probabilities: np.ndarray | None = None

    @classmethod
    def from_codes(
        cls, classes: np.ndarray, truth: np.ndarray, chosen: np.ndarray, probabilities: Any = None
    ) -> Self:
        n, multilabel = len(classes), truth.ndim == 2
        return cls(classes, multilabel, one_hot(truth, n), one_hot(chosen, n), probabilities)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Some folds' rows, end to end. The folds may know different classes."""
        classes = np.unique(np.concatenate([part.classes for part in parts]))
        truth = np.vstack([widen(part.truth, part.classes, classes) for part in parts])
        chosen = np.vstack([widen(part.chosen, part.classes, classes) for part in parts])
        if any(part.probabilities is None for part in parts):
            return cls(classes, parts[0].multilabel, truth, chosen)
        shares = [widen(np.asarray(part.probabilities), part.classes, classes) for part in parts]
        return cls(classes, parts[0].multilabel, truth, chosen, np.vstack(shares))

    @property
    def right(self) -> np.ndarray:
        """Whether each row has exactly its labels."""
        return (self.truth == self.chosen).all(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        """The probability that the model gives to each row's answer."""
        if self.probabilities is None:
            raise ValueError("This model has no predict_proba, so its confidence is unknown.")
        return confidence_in(self.chosen, self.probabilities, self.multilabel)

    def take(self, rows: np.ndarray) -> Self:
        shares = None if self.probabilities is None else self.probabilities[rows]
        return replace(self, truth=self.truth[rows], chosen=self.chosen[rows], probabilities=shares)

    def among(self, classes: np.ndarray, every_row: bool = False) -> Self:
        """With a column for each of these classes only, and by default without any other's rows."""
        places = find_classes(object_array(list(self.classes)), classes)

        def move(columns: Any) -> Any:
            kept = places >= 0
            return None if columns is None else widen(columns[:, kept], self.classes[kept], classes)

        parts = map(move, (self.truth, self.chosen, self.probabilities))
        found = type(self)(classes, self.multilabel, *parts)
        return found if self.multilabel or every_row else found.take(found.truth.sum(axis=1) == 1)

    def counts(self) -> sparse.csr_matrix:
        """What each row adds to the sums that `measure` reads."""
        rows = np.column_stack([np.ones(len(self.truth), bool), self.right])
        parts = [rows, self.truth & self.chosen, self.chosen, self.truth]
        return sparse.hstack([sparse.csr_matrix(part) for part in parts], "csr", dtype=float)

    def score(self, metric: str, weights: np.ndarray | None = None) -> float:
        weights = np.ones(len(self.truth)) if weights is None else weights
        return float(measure(weights @ self.counts(), metric))


def measure(sums: np.ndarray, metric: str) -> np.ndarray:
    """A metric from sums of `Outcomes.counts`, which lie along the last axis.

    A macro average is over the classes that the rows hold. Answering with another class costs the
    row's own class its recall.
    """
    right, claimed, support = np.split(sums[..., 2:], 3, axis=-1)
    if metric == "accuracy":
        return _ratio(sums[..., 1], sums[..., 0])
    if metric == "micro_f1":
        return _ratio(2 * right.sum(axis=-1), (claimed + support).sum(axis=-1))
    rate = "recall" if metric == "balanced_accuracy" else metric.removeprefix("macro_")
    return _ratio(_class_rates(sums, rate).sum(axis=-1), (support > 0).sum(axis=-1))


def _class_rates(sums: np.ndarray, rate: str) -> np.ndarray:
    right, claimed, support = np.split(sums[..., 2:], 3, axis=-1)
    wholes = {"precision": claimed, "recall": support, "f1": (claimed + support) / 2}
    return _ratio(right, wholes[rate])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def one_hot(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """A boolean column for each class, which the codes of several labels a row have already."""
    return codes if codes.ndim == 2 else codes[:, None] == np.arange(n_classes)


def spell_as(labels: Any, classes: np.ndarray) -> list[str]:
    """Each label as a text: that of the class which it matches, or else its own."""
    places = zip(labels, find_classes(object_array(list(labels)), classes), strict=True)
    return [str(label if place < 0 else classes[place]) for label, place in places]


def widen(columns: np.ndarray, own: Any, classes: np.ndarray) -> np.ndarray:
    """From a column for each of the `own` classes to one for each of `classes`, which has them."""
    wide = np.zeros((len(columns), len(classes)), columns.dtype)
    wide[:, find_classes(object_array(list(own)), classes)] = columns
    return wide


def evaluate(model: Any, X: Any, y: Any, warns: bool = True) -> Outcomes:
    """Labels match as in `find_classes`. Those that the model never saw follow its own classes."""
    check_labels_match(X, y := as_pandas(y))
    chosen, probabilities, multilabel = answer(model, X)
    known = classes_of(model)
    names = list(map(str, known.tolist()))
    form, labels = read_labels(y, prefer_lists=label_form(model) == "lists")
    if form == "matrix":
        if labels.shape[1] != len(known):
            raise ValueError(f"y has {labels.shape[1]} columns, for {len(known)} classes.")
        is_named = isinstance(y, pd.DataFrame) and set(map(str, y.columns)) == set(names)
        rows = [np.asarray(y.columns if is_named else known)[row] for row in labels]
    else:
        rows = labels.tolist() if form == "lists" else [[label] for label in labels]
    given = spell_as([label for row in rows for label in row], known)
    classes = object_array(list(dict.fromkeys(names + given)))
    truth = np.zeros((len(rows), len(classes)), bool)
    row_numbers = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    truth[row_numbers, find_classes(object_array(given), classes)] = True
    if warns and (new := list(zip(classes, truth.sum(axis=0), strict=True))[len(known) :]):
        listed = ", ".join(f"{label!r} ({n_rows} rows)" for label, n_rows in new[:10])
        warn(f"The model never saw {len(new)} labels, which count as errors: {listed}")
    probabilities = None if probabilities is None else widen(probabilities, names, classes)
    return Outcomes(classes, multilabel, truth, widen(chosen, names, classes), probabilities)


def tabulate(outcomes: Outcomes) -> dict[str, Any]:
    """Accuracy, and precision, recall and F1 for each class and on average."""
    n_rows, rates = len(outcomes.truth), ("precision", "recall", "f1")
    sums = np.ones(n_rows) @ outcomes.counts()
    metrics = ["accuracy", *(f"macro_{rate}" for rate in rates)]
    if outcomes.multilabel or (outcomes.truth.sum(axis=1) != 1).any():
        metrics.append("micro_f1")
    scores = {"rows": n_rows} | {metric: float(measure(sums, metric)) for metric in metrics}
    if outcomes.probabilities is not None:
        bins = calibration_bins(outcomes)
        gaps = abs(bins["confidence"] - bins["accuracy"])
        scores["calibration_error"] = float(np.average(gaps, weights=bins["rows"]))
    table = pd.DataFrame({rate: _class_rates(sums, rate) for rate in rates})
    figures = table.assign(support=outcomes.truth.sum(axis=0)).to_dict("records")
    occurring = np.flatnonzero((outcomes.truth | outcomes.chosen).any(axis=0))
    classes = {str(outcomes.classes[n]): figures[n] for n in occurring}
    return {**scores, "classes": dict(sorted(classes.items()))}


def majority_baseline(outcomes: Outcomes) -> tuple[list[str], float]:
    """The commonest label, or set of labels, and the accuracy of always answering so."""
    groups = group_copies(row_contents(outcomes.truth))
    is_commonest = groups == np.bincount(groups).argmax()
    labels = outcomes.classes[outcomes.truth[is_commonest.argmax()]]
    return list(map(str, labels)), float(is_commonest.mean())


def calibration_bins(outcomes: Outcomes) -> pd.DataFrame:
    """The mean confidence, accuracy and number of rows, in bins of equal width."""
    rows = pd.DataFrame({"confidence": outcomes.confidence, "accuracy": outcomes.right})
    numbers = np.minimum(rows["confidence"] * _CALIBRATION_BINS // 1, _CALIBRATION_BINS - 1)
    bins = rows.groupby(numbers.to_numpy())
    return bins.mean().assign(rows=bins.size())


def interval(
    outcomes: Outcomes, metric: str, groups: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """A 95% interval, by the Bayesian bootstrap.

    It weighs the groups at random where the plain one draws them, so no rare class goes missing
    from a macro average.
    """
    patterns, repeats = _distinct_groups(outcomes.counts(), groups)
    shape, n_batches = (_DRAWS_AT_ONCE, len(repeats)), _DRAWS // _DRAWS_AT_ONCE
    sums = (rng.gamma(repeats, size=shape) @ patterns for _ in range(n_batches))
    scores = np.concatenate([measure(batch, metric) for batch in sums])
    # Resampling biases a small class's F1, and over many classes that would outgrow the spread.
    bias = scores.mean() - outcomes.score(metric)
    low, high = np.quantile(scores - bias, [0.025, 0.975]).clip(0, 1)
    if metric == "accuracy":
        # Resampling a few flawless rows would show no doubt at all.
        wilson = binomtest(int(outcomes.right.sum()), len(groups)).proportion_ci(method="wilson")
        low, high = min(low, wilson.low), max(high, wilson.high)
    return float(low), float(high)


def paired_p_value(
    first: Outcomes, second: Outcomes, metric: str, groups: np.ndarray, rng: np.random.Generator
) -> float:
    """How often the gap is as wide when each group's two answers swap at random.

    For accuracy on ungrouped rows this is McNemar's exact test.
    """
    patterns, repeats = _distinct_groups(first.counts() - second.counts(), groups)
    a, b = (np.ones(len(groups)) @ outcomes.counts() for outcomes in (first, second))
    gap, n_as_wide = abs(measure(a, metric) - measure(b, metric)), 0
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        swapped = rng.binomial(repeats, 0.5, (_DRAWS_AT_ONCE, len(repeats))) @ patterns
        gaps = abs(measure(a - swapped, metric) - measure(b + swapped, metric))
        n_as_wide += int((gaps >= gap - 1e-12).sum())
    return (n_as_wide + 1) / (_DRAWS + 1)


def contrast(new: Outcomes, old: Outcomes, groups: np.ndarray) -> dict[str, Any]:
    """Two models' answers for the same rows and classes, overall and where the new one is worse."""
    rng, moves = np.random.default_rng(0), new.right.astype(int) - old.right
    by_group = np.bincount(groups, moves - moves.mean())
    margin = 1.96 * np.linalg.norm(by_group) / len(moves)
    sums = [np.ones(len(groups)) @ outcomes.counts() for outcomes in (old, new)]
    (was, now), support = (_class_rates(each, "f1") for each in sums), new.truth.sum(axis=0)
    # For each class, a sign test of the groups on which one model errs less about it.
    gains = (old.chosen != old.truth).astype(int) - (new.chosen != new.truth)
    signs = np.sign(pd.DataFrame(gains).groupby(groups).sum().to_numpy())
    lost, changed = (signs < 0).sum(axis=0), (signs != 0).sum(axis=0)
    p_values = false_discovery_control(binom.sf(lost - 1, changed, 0.5).clip(0, 1))
    figures = {"rows": support, "old_f1": was, "new_f1": now, "p_value": p_values}
    table = pd.DataFrame({"label": pd.Series(new.classes, dtype=object), **figures})
    worse = table.iloc[np.lexsort([now - was, p_values])].query("new_f1 < old_f1")
    return {
        "rows": len(moves),
        "old": {metric: old.score(metric) for metric in ("accuracy", "macro_f1")},
        "new": {metric: new.score(metric) for metric in ("accuracy", "macro_f1")},
        "difference": float(moves.mean()),
        "interval": [float(moves.mean() - margin), float(moves.mean() + margin)],
        "p_value": paired_p_value(new, old, "accuracy", groups, rng),
        "fixed": int((moves > 0).sum()),
        "broken": int((moves < 0).sum()),
        "worse": worse.to_dict("records"),
    }


def _distinct_groups(counts: Any, groups: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Each distinct sum of a group's counts, and how many groups have it. There are few."""
    membership = sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    sums = membership @ counts
    sums.sort_indices()
    patterns = group_copies(row_contents(sums))
    _, first, repeats = np.unique(patterns, return_index=True, return_counts=True)
    return sums[first], repeats


class Overlap(NamedTuple):
    """About `n_rows` were trained on. `rows` marks them all, and one in sixteen of the others."""

    rows: np.ndarray
    n_rows: int = 0

    @property
    def is_flattering(self) -> bool:
        return self.n_rows >= _HARMLESS_SHARE * len(self.rows)


def find_overlap(model: Any, X: Any, name: str = "The model") -> Overlap:
    """The rows that are training rows, or near copies of them. Warn if they flatter a score."""
    fingerprint = fingerprint_of(model)
    if fingerprint is None or not (share := fingerprint.share_of(digests := document_digests(X))):
        return Overlap(np.zeros(len(X), bool))
    # An empty text has no hash, but among nothing but training rows it is one too.
    found = Overlap(fingerprint.passes(digests) | (share == 1), round(share * len(X)))
    if found.is_flattering:
        warn(
            f"{name} was trained on {'about ' * (share < 1)}{found.n_rows:,} of these "
            f"{len(X):,} rows, or on their duplicates, so the scores are too high. Score it on "
            "rows that it has not seen."
        )
    return found


def score_levels(model: Any, X: Any, y: Any, level_separator: str = "/") -> pd.DataFrame:
    """Score a model's answers down to each level, on rows that it was not trained on.

    A path that ends sooner counts whole at the levels below.

    Parameters
    ----------
    model : fitted classifier
    X : texts, or a DataFrame with `text` and optionally `title`
    y : labels
        Paths, such as "billing/refund".
    level_separator : str, default="/"

    Returns
    -------
    DataFrame
        For each `level`, from 1: the number of `classes`, the `accuracy` and the `macro_f1`.

    See Also
    --------
    HierarchicalClassifier : Learns a model for each level.
    triage : Answers with a shorter path when unsure.

    Examples
    --------
    >>> from sktext import make_recipe, score_levels
    >>> labels = ["billing/refund", "billing/invoice", "parcel/late"]
    >>> model = make_recipe("tfidf-svm").fit(["my refund", "my invoice", "late parcel"], labels)
    >>> score_levels(model, ["refund", "refund"], labels[:2])["accuracy"].tolist()
    [1.0, 0.5]
    """
    return pd.DataFrame(tabulate_levels(evaluate(model, X, y), level_separator)).set_index("level")


def tabulate_levels(outcomes: Outcomes, separator: str) -> list[dict[str, Any]]:
    check_separator(outcomes.classes, separator)
    rows = list[dict[str, Any]]()
    for names, parents in cut_paths(outcomes.classes, separator):
        truth, chosen = (add_up(part, parents) > 0 for part in (outcomes.truth, outcomes.chosen))
        level = Outcomes(names, outcomes.multilabel, truth, chosen)
        scores = {metric: level.score(metric) for metric in ("accuracy", "macro_f1")}
        rows.append({"level": len(rows) + 1, "classes": len(names), **scores})
    return rows
