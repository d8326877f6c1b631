"""How well predictions match labels, and how far such a score can be trusted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import binomtest

from sktext.base.duplicates import document_digests, group_copies, row_contents
from sktext.base.inputs import as_pandas, check_labels_match, object_array
from sktext.base.labels import find_classes, read_labels
from sktext.base.levels import add_up, check_separator, cut_paths
from sktext.base.record import fingerprint_of
from sktext.compose.scores import answer, classes_of, label_form
from sktext.evaluation.outcomes import Outcomes, measure
from sktext.system.messages import warn

_CALIBRATION_BINS = 15
_DRAWS = 2_000
_DRAWS_AT_ONCE = 100
# Short texts recur by chance in any honest split, and so few move a score by under a point.
_HARMLESS_SHARE = 0.01


def evaluate(model: Any, X: Any, y: Any) -> Outcomes:
    """Labels match as in `find_classes`. Those that the model never saw follow its own classes."""
    check_labels_match(X, y := as_pandas(y))
    chosen, probabilities, multilabel = answer(model, X)
    known = classes_of(model)
    columns = {str(label): column for column, label in enumerate(known.tolist())}
    form, labels = read_labels(y, prefer_lists=label_form(model) == "lists")
    if form == "matrix":
        is_named = isinstance(y, pd.DataFrame) and set(map(str, y.columns)) == set(columns)
        if labels.shape[1] != len(columns):
            raise ValueError(f"y has {labels.shape[1]} columns, for {len(columns)} classes.")
        names = np.asarray(y.columns if is_named else known)
        rows = [names[row] for row in labels]
    else:
        rows = labels.tolist() if form == "lists" else [[label] for label in labels]
    found = iter(find_classes(object_array([label for row in rows for label in row]), known))
    codes = [
        [
            code if (code := next(found)) >= 0 else columns.setdefault(str(n), len(columns))
            for n in row
        ]
        for row in rows
    ]
    truth = np.zeros((len(codes), len(columns)), bool)
    for row, own in zip(truth, codes, strict=True):
        row[own] = True
    if new := list(columns)[len(known) :]:
        listed = ", ".join(f"{n!r} ({truth[:, columns[n]].sum()} rows)" for n in new[:10])
        warn(f"The model never saw {len(new)} labels, which count as errors: {listed}")
    unseen = [(0, 0), (0, len(columns) - chosen.shape[1])]
    probabilities = None if probabilities is None else np.pad(probabilities, unseen)
    classes = np.array(list(columns), dtype=object)
    return Outcomes(classes, multilabel, truth, np.pad(chosen, unseen), probabilities)


def score_model(model: Any, X: Any, y: Any) -> dict[str, Any]:
    return tabulate(evaluate(model, X, y))


def tabulate(outcomes: Outcomes) -> dict[str, Any]:
    """Return accuracy, and precision, recall and F1 for each class and on average.

    Macro averages are over the classes that the rows hold. A row with several labels is accurate
    if all of them are right.
    """
    truth, chosen = outcomes.truth, outcomes.chosen
    counts = np.stack([truth & chosen, chosen, truth], axis=-1).sum(axis=0).tolist()
    classes = {
        label: {**_rates(right, claimed, support), "support": support}
        for label, (right, claimed, support) in sorted(
            zip(map(str, outcomes.classes), counts, strict=True)
        )
        if claimed or support
    }
    scores: dict[str, Any] = {"rows": len(truth), "accuracy": outcomes.score("accuracy")}
    held = [figures for figures in classes.values() if figures["support"]]
    for rate in ("precision", "recall"):
        scores[f"macro_{rate}"] = sum(figures[rate] for figures in held) / max(len(held), 1)
    scores["macro_f1"] = outcomes.score("macro_f1")
    if outcomes.multilabel or (truth.sum(axis=1) != 1).any():
        scores["micro_f1"] = outcomes.score("micro_f1")
    if outcomes.probabilities is not None:
        bins = calibration_bins(outcomes)
        gaps = abs(bins["confidence"] - bins["accuracy"])
        scores["calibration_error"] = float(np.average(gaps, weights=bins["rows"]))
    return {**scores, "classes": classes}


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


def _rates(right: int, claimed: int, support: int) -> dict[str, float]:
    return {
        "precision": right / max(claimed, 1),
        "recall": right / max(support, 1),
        "f1": 2 * right / max(claimed + support, 1),
    }


def interval(
    outcomes: Outcomes, metric: str, groups: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """A 95% interval, by the Bayesian bootstrap.

    It weighs the groups at random where the plain one draws them, so no rare class goes missing
    from a macro average.
    """
    patterns, repeats = _distinct_groups(outcomes.counts(), groups)
    scores = np.concatenate(
        [
            measure(rng.gamma(repeats, size=(_DRAWS_AT_ONCE, len(repeats))) @ patterns, metric)
            for _ in range(_DRAWS // _DRAWS_AT_ONCE)
        ]
    )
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


def _distinct_groups(
    counts: sparse.csr_matrix, groups: np.ndarray
) -> tuple[sparse.csr_matrix, np.ndarray]:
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


def find_overlap(model: Any, X: Any) -> Overlap:
    """The rows that are training rows, or near copies of them. Warn if they flatter a score."""
    if (fingerprint := fingerprint_of(model)) is None:
        return Overlap(np.zeros(len(X), bool))
    if not (share := fingerprint.share_of(digests := document_digests(X))):
        return Overlap(np.zeros(len(X), bool))
    # An empty text has no hash, but among nothing but training rows it is one too.
    found = Overlap(fingerprint.passes(digests) | (share == 1), round(share * len(X)))
    if found.is_flattering:
        warn(
            f"The model was trained on {'about ' * (share < 1)}{found.n_rows:,} of these "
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
