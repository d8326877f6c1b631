"""Logistic regression on models' scores and on groups of features, each with its own penalty."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

_ROUNDS = 8
_PENALTIES = (1e-2, 1e7)
# Few rows should not talk the stack out of the text model's own scale.
_SCALE_PENALTY = 4.0


def fit_stack(
    scores: np.ndarray, groups: list[Any], codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Fit ``sum(scale * score) + sum(group @ coef)``, and return the scales and the coefs.

    `scores` is (n_models, n_rows, n_classes), and the first model is trusted until the rows say
    otherwise. Each group's L2 penalty maximises the evidence (MacKay 1992), which needs no
    further folds, and leaves a group of noise with next to no weight.
    """
    n_models, _, n_classes = scores.shape
    is_multilabel = codes.ndim == 2
    truth = codes if is_multilabel else codes[:, None] == np.arange(n_classes)
    weights = (weights / weights.mean())[:, None]
    X, sizes = sparse.hstack(groups, "csr"), [group.shape[1] for group in groups]
    squares, flat_scores = X.multiply(X).T.tocsr(), scores.reshape(n_models, -1)
    prior = np.append(np.eye(n_models)[0], np.zeros(X.shape[1] * n_classes))

    def split(params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return params[:n_models], params[n_models:].reshape(-1, n_classes)

    def predict(params: np.ndarray) -> tuple[float, np.ndarray]:
        scales, coef = split(params)
        logits = (scales @ flat_scores).reshape(truth.shape) + X @ coef
        if is_multilabel:
            losses = np.logaddexp(0, np.where(truth, -logits, logits))
            return (weights * losses).sum(), expit(logits)
        logs = log_softmax(logits, axis=1)
        return -logs[truth] @ weights[:, 0], np.exp(logs)

    def cost(steps: np.ndarray, units: np.ndarray, penalty: np.ndarray) -> tuple[float, np.ndarray]:
        away = steps * units
        loss, probabilities = predict(prior + away)
        errors = (probabilities - truth) * weights
        gradient = np.append(flat_scores @ errors.ravel(), X.T @ errors) + penalty * away
        return loss + penalty @ away**2 / 2, gradient * units

    params, penalties = prior, np.full(len(groups), 4.0)
    for round_ in range(_ROUNDS):
        probabilities = predict(params)[1]
        curvature = weights * probabilities * (1 - probabilities)
        if round_:
            coefs = np.split(split(params)[1], np.cumsum(sizes)[:-1])
            for n, (group, coef) in enumerate(zip(groups, coefs, strict=True)):
                penalties[n] = _update_penalty(group, coef, curvature, penalties[n], is_multilabel)
        penalty = np.repeat(
            [_SCALE_PENALTY, *penalties], [n_models, *np.multiply(sizes, n_classes)]
        )
        # Measuring each parameter by its own curvature saves most of the solver's steps.
        hessian = np.append(flat_scores**2 @ curvature.ravel(), squares @ curvature) + penalty
        units = 1 / np.sqrt(hessian)
        steps = (params - prior) / units
        options = {"maxiter": 100, "ftol": 1e-6}
        found = minimize(cost, steps, (units, penalty), "L-BFGS-B", jac=True, options=options)
        params = prior + found.x * units
    scales, coef = split(params)
    return scales, np.split(coef, np.cumsum(sizes)[:-1])


def _update_penalty(
    group: Any, coef: np.ndarray, curvature: np.ndarray, penalty: float, is_multilabel: bool
) -> float:
    """The number of weights that the rows determine, over the weights' squared length."""
    by_row, by_class = curvature.sum(axis=1), curvature.sum(axis=0)
    gram = group.T @ sparse.diags(by_row) @ group
    is_diagonal = gram.nnz == np.count_nonzero(gram.diagonal())
    spectrum = gram.diagonal() if is_diagonal else np.linalg.eigvalsh(gram.toarray()).clip(0)
    # A softmax ignores what all classes share, so it has one direction fewer than classes.
    free = 1 if is_multilabel else 1 - 1 / len(by_class)
    strengths = np.outer(spectrum, by_class / max(by_class.sum(), 1e-12)) / free
    determined = free * (strengths / (strengths + penalty)).sum()
    return float(np.clip(determined / max((coef**2).sum(), 1e-12), *_PENALTIES))
