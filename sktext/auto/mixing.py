"""Matrix scaling (Guo et al. 2017): each class's score is corrected by those of the others.

A one-vs-rest model scores each class alone. It cannot know that a text between two grades has
the middle one, or that one class is often taken for another. Its held-out scores show both.
"""

from itertools import permutations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# The prior's strength against the summed log loss. It pulls towards no correction.
_PRIOR = 10.0
_MOST_STEPS = 50


def mix(scores: np.ndarray, mixing: np.ndarray | None) -> np.ndarray:
    """`mixing` has a row for each class, and a last one of offsets."""
    return scores if mixing is None else scores @ mixing[:-1] + mixing[-1]


def fit_mixing(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the matrix, or None if it does not help; and the scores as it would give new rows'.

    Each half of the rows is corrected as suits the other, so none is flattered.
    """
    n_rows, n_classes = scores.shape
    if codes.ndim == 2 or n_classes < 3 or n_rows < n_classes**2:
        return None, scores
    # It would learn that a class which these rows lack never occurs.
    if len(np.unique(codes)) < n_classes:
        return None, scores
    weights, crossed = weights / weights.mean(), np.empty_like(scores)
    for own, other in permutations([halves, ~halves]):
        crossed[own] = mix(scores[own], _fit(scores[other], codes[other], weights[other]))
    before, after = (
        -log_softmax(each, axis=1)[np.arange(n_rows), codes] @ weights for each in (scores, crossed)
    )
    return (_fit(scores, codes, weights), crossed) if after < before else (None, scores)


def _fit(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_classes = scores.shape[1]
    truth = codes[:, None] == np.arange(n_classes)
    # A constant added to a row's scores means nothing, and must change nothing.
    centring = np.eye(n_classes + 1)
    centring[:-1, :-1] -= 1 / n_classes
    inputs = np.column_stack([scores, np.ones(len(scores))]) @ centring

    def cost(params: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(scores + inputs @ params.reshape(-1, n_classes), axis=1)
        gradient = inputs.T @ ((np.exp(logs) - truth) * weights[:, None])
        loss = -logs[truth] @ weights + _PRIOR * params @ params
        return loss, gradient.ravel() + 2 * _PRIOR * params

    start, options = np.zeros((n_classes + 1) * n_classes), {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    return np.eye(n_classes + 1, n_classes) + centring @ found.x.reshape(-1, n_classes)
