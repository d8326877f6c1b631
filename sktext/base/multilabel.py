"""Several labels a row: which of them some probabilities give, and the threshold to learn."""

import numpy as np

_THRESHOLDS = np.linspace(0.02, 0.9, 45)
# What a threshold must gain for each unit that it is from one half, times the root of the rows.
_CAUTION = 0.2


def choose_labels(probabilities: np.ndarray, threshold: float, min_labels: int) -> np.ndarray:
    """Those above the threshold. With `min_labels` 1, a row's likeliest is always among them."""
    chosen = probabilities > threshold
    if min_labels:
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
    return chosen


def learn_threshold(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray, min_labels: int
) -> float:
    """The best for the mean of micro-F1, macro-F1 and the share of rows that are wholly right.

    One threshold serves all the labels, since a rare label has too few rows to choose its own.
    """
    truth = truth.astype(bool)
    if not (present := weights @ truth).any():
        return 0.5

    def score(threshold: float) -> float:
        chosen = choose_labels(probabilities, threshold, min_labels)
        hits, sizes = 2 * weights @ (chosen & truth), weights @ chosen + present
        macro = (hits[present > 0] / sizes[present > 0]).mean()
        exact = np.average((chosen == truth).all(axis=1), weights=weights)
        return float(hits.sum() / sizes.sum() + macro + exact) / 3

    # A lone peak is luck, so each threshold is judged together with its neighbours.
    scores = np.pad([score(threshold) for threshold in _THRESHOLDS], 2, mode="edge")
    gains = np.convolve(scores, np.array([1, 2, 3, 2, 1]) / 9, "valid")
    costs = _CAUTION * abs(_THRESHOLDS - 0.5) / np.sqrt(len(truth))
    return round(float(_THRESHOLDS[(gains - costs).argmax()]), 2)
