"""How well predictions match labels."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktext.base.inputs import check_labels_match
from sktext.base.labels import read_labels
from sktext.base.nesting import last_step
from sktext.classifiers.contest import readable_X
from sktext.selection.outcomes import Outcomes

_CALIBRATION_BINS = 15


class Answers(NamedTuple):
    """`chosen` is boolean. It and `probabilities` have a column for each of the model's classes."""

    chosen: np.ndarray
    probabilities: np.ndarray | None
    multilabel: bool


def answer(model: Any, X: Any) -> Answers:
    X, classes = readable_X(model, X), np.asarray(model.classes_)
    if not hasattr(model, "predict_proba"):
        predictions = np.asarray(model.predict(X))
        multilabel = predictions.ndim == 2
        return Answers(
            predictions > 0 if multilabel else predictions[:, None] == classes, None, multilabel
        )
    probabilities = np.asarray(model.predict_proba(X))
    if is_multilabel(model):
        return Answers(probabilities > 0.5, probabilities, True)
    return Answers(
        probabilities.argmax(axis=1)[:, None] == range(len(classes)), probabilities, False
    )


def is_multilabel(model: Any) -> bool:
    classifier = last_step(model)
    is_ours = getattr(classifier, "label_form_", "single") != "single"
    return is_ours or bool(getattr(classifier, "multilabel_", False))


def judge(model: Any, X: Any, y: Any) -> Outcomes:
    """Labels are compared as text. Those that the model never saw follow its own classes."""
    check_labels_match(X, y)
    chosen, probabilities, multilabel = answer(model, X)
    columns = {str(label): column for column, label in enumerate(model.classes_)}
    form, labels = read_labels(
        y, prefer_lists=getattr(last_step(model), "label_form_", "") == "lists"
    )
    if form == "matrix":
        is_named = isinstance(y, pd.DataFrame) and set(map(str, y.columns)) == set(columns)
        if labels.shape[1] != len(columns):
            raise ValueError(f"y has {labels.shape[1]} columns, for {len(columns)} classes.")
        names = np.asarray(y.columns if is_named else model.classes_)
        rows = [names[row] for row in labels]
    else:
        rows = labels.tolist() if form == "lists" else [[label] for label in labels]
    codes = [[columns.setdefault(str(label), len(columns)) for label in row] for row in rows]
    truth = np.zeros((len(codes), len(columns)), bool)
    for row, own in zip(truth, codes, strict=True):
        row[own] = True
    unseen = [(0, 0), (0, len(columns) - chosen.shape[1])]
    probabilities = None if probabilities is None else np.pad(probabilities, unseen)
    classes = np.array(list(columns), dtype=object)
    return Outcomes(classes, multilabel, truth, np.pad(chosen, unseen), probabilities)


def score_model(model: Any, X: Any, y: Any) -> dict[str, Any]:
    return tabulate(judge(model, X, y))


def tabulate(outcomes: Outcomes) -> dict[str, Any]:
    """Return accuracy, and precision, recall and F1 for each class and on average.

    Classes that are neither present nor predicted are left out of the macro averages. A row with
    several labels is accurate if all of them are right.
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
    for rate in ("precision", "recall", "f1"):
        scores[f"macro_{rate}"] = sum(c[rate] for c in classes.values()) / max(len(classes), 1)
    if outcomes.multilabel or (truth.sum(axis=1) != 1).any():
        scores["micro_f1"] = outcomes.score("micro_f1")
    if outcomes.probabilities is not None:
        bins = calibration_bins(outcomes)
        gaps = abs(bins["confidence"] - bins["accuracy"])
        scores["calibration_error"] = float(np.average(gaps, weights=bins["rows"]))
    return {**scores, "classes": classes}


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
