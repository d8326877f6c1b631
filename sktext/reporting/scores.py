"""How well predictions match labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sktext.base.nesting import last_step


def predict_labels(model: Any, X: Any) -> tuple[list[list[str]], list[list[float]], bool]:
    """Return each row's labels as text, their probabilities, and whether a row may have several.

    A model without probabilities gives an empty list of them for each row.
    """
    classes = np.array([str(label) for label in model.classes_], dtype=object)
    multilabel = _is_multilabel(model)
    if not hasattr(model, "predict_proba"):
        predictions = np.asarray(model.predict(X))
        if predictions.ndim == 2:
            return [classes[row > 0].tolist() for row in predictions], [[]] * len(predictions), True
        return [[str(label)] for label in predictions], [[]] * len(predictions), False
    probabilities = np.asarray(model.predict_proba(X))
    order = np.argsort(-probabilities, axis=1, kind="stable")
    chosen = [
        ranks[row[ranks] > 0.5] if multilabel else ranks[:1]
        for row, ranks in zip(probabilities, order, strict=True)
    ]
    shares = [row[ranks].tolist() for row, ranks in zip(probabilities, chosen, strict=True)]
    return [classes[ranks].tolist() for ranks in chosen], shares, multilabel


def _is_multilabel(model: Any) -> bool:
    classifier = last_step(model)
    is_ours = getattr(classifier, "label_form_", "single") != "single"
    return is_ours or bool(getattr(classifier, "multilabel_", False))


def score_model(model: Any, X: Any, labels: Sequence[Any]) -> dict[str, Any]:
    """Return accuracy, and precision, recall and F1 for each class and on average.

    Labels are compared as text. Classes that are neither present nor predicted are left out of
    the macro averages. A row with several labels is accurate if all of them are right.
    """
    predicted, _, multilabel = predict_labels(model, X)
    truth = [set(map(str, row if isinstance(row, list) else [row])) for row in labels]
    pairs = list(zip(truth, map(set, predicted), strict=True))
    support = Counter(label for true, _ in pairs for label in true)
    claimed = Counter(label for _, guess in pairs for label in guess)
    right = Counter(label for true, guess in pairs for label in true & guess)
    classes = {
        label: {**_rates(right[label], claimed[label], support[label]), "support": support[label]}
        for label in sorted(support | claimed)
    }
    known = {str(label) for label in model.classes_}
    scores: dict[str, Any] = {
        "rows": len(pairs),
        "accuracy": sum(true == guess for true, guess in pairs) / len(pairs),
    }
    for rate in ("precision", "recall", "f1"):
        scores[f"macro_{rate}"] = sum(c[rate] for c in classes.values()) / max(len(classes), 1)
    if multilabel or any(len(true) != 1 for true in truth):
        scores["micro_f1"] = _rates(right.total(), claimed.total(), support.total())["f1"]
    unseen = {label: support[label] for label in sorted(support) if label not in known}
    return {**scores, "classes": classes, "unseen_labels": unseen}


def _rates(right: int, claimed: int, support: int) -> dict[str, float]:
    return {
        "precision": right / max(claimed, 1),
        "recall": right / max(support, 1),
        "f1": 2 * right / max(claimed + support, 1),
    }
