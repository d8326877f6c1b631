"""How well predictions match labels."""

from typing import Any

import numpy as np
import pandas as pd

from sktext.base.inputs import as_pandas, check_labels_match, object_array
from sktext.base.labels import find_classes, read_labels
from sktext.reporting.answers import answer, classes_of, label_form
from sktext.selection.outcomes import Outcomes
from sktext.system.warning import warn
from sktext.validation.splits import group_copies, row_contents

_CALIBRATION_BINS = 15


def judge(model: Any, X: Any, y: Any) -> Outcomes:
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
    return tabulate(judge(model, X, y))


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
