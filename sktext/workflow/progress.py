"""Knowing when to stop labelling: when to ask a test row, and what the test says."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from scipy.special import betaincinv

from sktext.workflow.held_out import FEWEST_TEST_ROWS

# Each row's classes.
Labels = Mapping[int, tuple[int, ...]]

_USEFUL_TEST, _AMPLE_TEST = 100, 300
_WIDEST_TO_ADVISE, _FEWEST_TO_STOP, _LEAST_GAIN = 0.3, 50, 0.02


def is_test_due(n_labelled: int, n_test: int, n_since_test: int) -> bool:
    """One row in four. Every other one if screenfuls have run ahead, and fewer once ample."""
    if n_test < min(n_labelled // 5, _USEFUL_TEST):
        return n_since_test >= 1
    return n_since_test >= (3 if n_test < _AMPLE_TEST else 9)


def measure(truth: Labels, answers: Labels) -> dict[str, Any] | None:
    """Accuracy on the rows that have an answer, with the exact 95% interval of Clopper and Pearson.

    Narrower ones miss too often on the few rows of a young test.
    """
    right = [answers[row] == classes for row, classes in truth.items() if row in answers]
    if (n := len(right)) < FEWEST_TEST_ROWS:
        return None
    low = float(betaincinv(k, n - k + 1, 0.025)) if (k := sum(right)) else 0.0
    high = float(betaincinv(k + 1, n - k, 0.975)) if k < n else 1.0
    return {"accuracy": k / n, "low": low, "high": high, "rows": n}


def report(
    truth: Labels, answers: Mapping[int, Labels], learnt: Labels, names: Mapping[int, Any]
) -> dict[str, Any] | None:
    """`answers` are by the number of labels that their model had. The present one has `learnt`."""
    if not (score := measure(truth, answers[len(learnt)])):
        return None
    points = ((n, measure(truth, answers[n])) for n in sorted(answers) if n <= len(learnt))
    curve = [point | {"labels": n} for n, point in points if point]
    earlier = [point["accuracy"] for point in curve if 2 * point["labels"] <= len(learnt)]
    is_flat = bool(earlier) and score["accuracy"] - earlier[-1] < _LEAST_GAIN
    advice = "stop" if is_flat else "label"
    if score["high"] - score["low"] > _WIDEST_TO_ADVISE or (
        is_flat and score["rows"] < _FEWEST_TO_STOP
    ):
        advice = "test"
    weak = _find_weak_classes(truth, answers[len(learnt)], learnt, names)
    return score | {"curve": curve, "advice": advice, "weak_classes": weak}


def _find_weak_classes(
    truth: Labels, answers: Labels, learnt: Labels, names: Mapping[int, Any]
) -> list[dict[str, Any]]:
    """The classes that the model missed on some test rows, those with the most misses first."""
    sizes, found = Counter(number for classes in learnt.values() for number in classes), []
    for number, name in names.items():
        rows = [row for row, classes in truth.items() if number in classes and row in answers]
        if missed := [row for row in rows if number not in answers[row]]:
            others = Counter(n for row in missed for n in answers[row] if n not in truth[row])
            taken_for = next((names.get(n) for n, _ in others.most_common(1)), None)
            counts = {"tested": len(rows), "right": len(rows) - len(missed)}
            found.append({"name": name, **counts, "labels": sizes[number], "taken_for": taken_for})
    return sorted(found, key=lambda each: (each["right"] - each["tested"], each["tested"]))
