"""How well predictions match labels."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sktext.base.classifier import LabelledClassifier
from sktext.base.inputs import check_labels_match, object_array
from sktext.base.labels import find_classes, read_labels
from sktext.classifiers.contest import probabilities_of, readable_X
from sktext.compose.nesting import last_step
from sktext.selection.outcomes import Outcomes
from sktext.validation.splits import group_copies, row_contents

_CALIBRATION_BINS = 15


class Answers(NamedTuple):
    """`chosen` is boolean. It and `probabilities` have a column for each of the model's classes."""

    chosen: np.ndarray
    probabilities: np.ndarray | None
    multilabel: bool


def answer(model: Any, X: Any) -> Answers:
    classes, multilabel = classes_of(model), is_multilabel(model)
    probabilities = probabilities_of(model, X) if hasattr(model, "predict_proba") else None
    if probabilities is not None and isinstance(last_step(model), LabelledClassifier):
        likeliest = probabilities.argmax(axis=1)[:, None] == range(len(classes))
        return Answers(probabilities > 0.5 if multilabel else likeliest, probabilities, multilabel)
    # Another library's predict need not be its likeliest class.
    predictions = np.asarray(model.predict(readable_X(model, X)))
    if predictions.ndim == 2:
        return Answers(predictions > 0, probabilities, True)
    return Answers(predictions[:, None] == classes, probabilities, False)


def classes_of(model: Any) -> np.ndarray:
    """The name of each column of the answers. A multi-output forest has only their numbers."""
    check_is_fitted(model)
    classes = model.classes_
    return np.arange(len(classes)) if isinstance(classes, list) else np.asarray(classes)


def is_multilabel(model: Any) -> bool:
    classifier = last_step(model)
    if isinstance(classifier, LabelledClassifier):
        return classifier.label_form_ != "single"
    has_sigmoids = getattr(classifier, "out_activation_", "") == "logistic"
    return (
        bool(getattr(classifier, "multilabel_", False))
        or isinstance(model.classes_, list)
        or (has_sigmoids and classifier.n_outputs_ > 1)
    )


def judge(model: Any, X: Any, y: Any) -> Outcomes:
    """Labels match as in `find_classes`. Those that the model never saw follow its own classes."""
    check_labels_match(X, y)
    chosen, probabilities, multilabel = answer(model, X)
    known = classes_of(model)
    columns = {str(label): column for column, label in enumerate(known.tolist())}
    form, labels = read_labels(
        y, prefer_lists=getattr(last_step(model), "label_form_", "") == "lists"
    )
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
        warnings.warn(
            f"The model never saw {len(new)} labels, which count as errors: {listed}", stacklevel=3
        )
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
    for rate in ("precision", "recall"):
        scores[f"macro_{rate}"] = sum(c[rate] for c in classes.values()) / max(len(classes), 1)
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
