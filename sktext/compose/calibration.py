"""Calibrating scores on held-out rows: temperature scaling, with or without class offsets."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.extmath import row_norms

from sktext.base.duplicates import group_copies, row_contents
from sktext.compose.regression import SoftmaxRegression
from sktext.compose.splits import MOST_HELD_OUT, hold_out

_FRACTION = 0.2
# With thousands of classes, fewer rows are held out, so that their scores stay small.
_MOST_SCORES = 4_000_000
# Among several classes, an offset from fewer held-out rows of its own is mostly noise.
_FEWEST_FOR_OFFSET = 10


def calibration_split(
    X: Any, codes: np.ndarray, weights: np.ndarray, n_classes: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows to train on, rows to calibrate on, and the weights of the latter."""
    fraction = min(_FRACTION, min(MOST_HELD_OUT, _MOST_SCORES / n_classes) / len(codes))
    groups = group_copies(row_contents(X))
    rows, held = hold_out(codes, groups, fraction, np.random.default_rng(seed))
    if codes.ndim == 2:
        return rows, held, weights[held]
    # Rounding and copies change a class's share of the held-out rows, which offsets would learn.
    totals, held_totals = np.bincount(codes, weights), np.bincount(codes[held], weights[held])
    return rows, held, weights[held] * totals[codes[held]] / held_totals[codes[held]]


def fit_scale(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, usual: float) -> float:
    """The likeliest scale, under a prior that keeps a few flawless rows from meaning certainty."""
    return _maximise_posterior(scores, codes, weights, usual, np.zeros(scores.shape[1], bool))[0]


def fit_scale_and_offsets(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, usual: float
) -> tuple[float, np.ndarray]:
    """The likeliest ``scale * scores + offsets``, with an offset for each column.

    `weights` has one for each row, or with several labels a row perhaps one for each score.
    A class with few held-out rows gets no offset, and is no reason to raise the others'.
    """
    if codes.ndim == 2 or scores.shape[1] == 1:
        present = codes.reshape(scores.shape).astype(bool)
        is_free = np.asarray(present.any(axis=0) & ~present.all(axis=0))
        return _maximise_posterior(scores, codes, weights, usual, is_free)
    offsets, (seen, codes) = np.zeros(scores.shape[1]), np.unique(codes, return_inverse=True)
    if len(seen) < 2:
        return float(usual), offsets
    is_free = np.bincount(codes) >= _FEWEST_FOR_OFFSET
    scale, offsets[seen] = _maximise_posterior(scores[:, seen], codes, weights, usual, is_free)
    return scale, offsets


def _maximise_posterior(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, usual: float, is_free: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the scale and the offsets, which stay 0 but for the columns in `is_free`."""
    if not weights.any():
        return float(usual), np.zeros(len(is_free))
    is_sigmoid = codes.ndim == 2 or scores.shape[1] == 1
    targets = codes.reshape(scores.shape) if is_sigmoid else codes
    model = SoftmaxRegression(targets, weights / weights.mean(), is_sigmoid, scores[None])

    def penalty(params: np.ndarray) -> tuple[float, np.ndarray]:
        # A normal prior on the scale's logarithm, and Cauchy priors on the offsets. Those keep
        # a class of few rows near 0, yet let many rows undo an intercept that the scale magnifies.
        away, offsets = np.log(params[0] / usual), params[1:]
        gradient = 2 * np.append(away / params[0], offsets / (1 + offsets**2))
        return away**2 + np.log1p(offsets**2).sum(), gradient

    bounds = [(1e-3, 1e3), *((None, None) if free else (0, 0) for free in is_free)]
    found, _ = model.fit(np.append(usual, np.zeros(len(is_free))), penalty, bounds)
    return float(found[0]), found[1:]


def shift_priors(logits: np.ndarray, expected: np.ndarray, strength: float) -> np.ndarray:
    """Biases that follow the sizes among these rows, or with a negative `strength` lessen them.

    At 1 this is the EM of Saerens et al. 2002.
    """
    probabilities, bias = softmax(logits, axis=1), np.zeros(logits.shape[1])
    for _ in range(10):
        odds = np.exp(bias).astype(probabilities.dtype)
        sizes = odds * (1 / (probabilities @ odds) @ probabilities) + 2
        ratios = np.log(sizes / sizes.sum()) - np.log((expected + 1) / (expected + 1).sum())
        bias = strength * (ratios - (strength < 0) * bias)
    return bias


def drop_unseen_terms(held: Any, train: Any, min_df: int) -> Any:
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
