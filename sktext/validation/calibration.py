"""Turning scores into honest probabilities, by one scale that keeps their order."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.utils.extmath import row_norms


def to_probabilities(scores: np.ndarray, multilabel: bool) -> np.ndarray:
    return expit(scores) if multilabel else softmax(scores, axis=1)


def fit_scale(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, usual: float) -> float:
    """The likeliest scale, under a prior that keeps a few flawless rows from meaning certainty."""
    weights = weights / weights.mean() if len(weights) else weights

    def cost(log_scale: float) -> float:
        scaled = scores * np.exp(log_scale)
        if codes.ndim == 2 or scores.shape[1] == 1:
            signs = np.where(codes.reshape(scores.shape), -1, 1)
            losses = np.logaddexp(0, signs * scaled).sum(axis=1)
        else:
            losses = -log_softmax(scaled, axis=1)[np.arange(len(codes)), codes]
        return losses @ weights + (log_scale - np.log(usual)) ** 2

    return float(np.exp(minimize_scalar(cost, bounds=(-7, 7), method="bounded").x))


def as_if_new(held: Any, train: Any, min_df: int) -> Any:
    """Drop the terms that only these rows put in the vocabulary, and restore each row's length.

    A new text has no such terms, so with them its confidence would be judged wrongly.
    """
    is_known = np.bincount(train.indices, minlength=train.shape[1]) >= min_df
    before = row_norms(held)
    held.data *= is_known[held.indices]
    held.data *= np.repeat(before / np.maximum(row_norms(held), 1e-12), np.diff(held.indptr))
    return held


def confidence(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    """The probability of the likeliest class, or of the likeliest set of labels."""
    if multilabel:
        return np.maximum(probabilities, 1 - probabilities).prod(axis=-1)
    return probabilities.max(axis=-1)
