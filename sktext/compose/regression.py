"""The one solver of penalised softmax regression: for calibrating, blending and stacking."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# From the parameters to a cost and its gradient.
Penalty = Callable[[np.ndarray], tuple[float, np.ndarray]]


def to_probabilities(scores: np.ndarray, multilabel: bool) -> np.ndarray:
    if multilabel:
        return expit(scores)
    # scipy's softmax spends longer on choosing an array library than on one row's sums.
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def ridge(centre: Any, strength: Any) -> Penalty:
    """A normal prior on each parameter, against the summed log loss."""

    def penalty(params: np.ndarray) -> tuple[float, np.ndarray]:
        pull = strength * (params - centre)
        return pull @ (params - centre), 2 * pull

    return penalty


class SoftmaxRegression:
    """The logits are ``sum(scale * score) + inputs @ coef``. With `multilabel`, of sigmoids.

    `targets` are class numbers, or have a column for each class. `weights` are each row's, or each
    logit's. `scores` are (n_models, n_rows, n_classes). `inputs` may be sparse, and are by default
    a column of ones, whose `coef` are then offsets. The parameters are the scales, then `coef`.
    """

    def __init__(
        self,
        targets: np.ndarray,
        weights: np.ndarray,
        multilabel: bool,
        scores: np.ndarray | None = None,
        inputs: Any = None,
        class_weight: Any = 1,
    ) -> None:
        self.multilabel = multilabel
        self._inputs = np.ones((len(targets), 1)) if inputs is None else inputs
        if targets.ndim == 1 and scores is not None:
            targets = targets[:, None] == np.arange(scores.shape[2])
        self._scores = (np.zeros(0) if scores is None else scores).reshape(-1, targets.size)
        weights = weights.reshape(len(targets), -1)
        self._present = targets * weights * class_weight
        absent = (1 - targets) * weights
        self._total = self._present + absent if multilabel else self._present.sum(1, keepdims=True)

    def split(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_scales = len(self._scores)
        return params[:n_scales], params[n_scales:].reshape(-1, self._present.shape[1])

    def logits(self, params: np.ndarray) -> np.ndarray:
        scales, coef = self.split(params)
        weighed = (scales @ self._scores).reshape(self._present.shape)
        return weighed + self._inputs @ coef.astype(self._inputs.dtype, copy=False)

    def loss(self, params: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss, and its gradient."""
        logits = self.logits(params)
        if self.multilabel:
            normalisers, probabilities = np.logaddexp(0, logits), expit(logits)
        else:
            logits -= logits.max(axis=1, keepdims=True)
            sums = (powers := np.exp(logits)).sum(axis=1, keepdims=True)
            normalisers, probabilities = np.log(sums), powers / sums
        errors = probabilities * self._total - self._present
        loss = np.vdot(self._total, normalisers) - np.vdot(self._present, logits)
        by_input = self._inputs.T @ errors.astype(self._inputs.dtype, copy=False)
        return float(loss), np.append(self._scores @ errors.ravel(), by_input)

    def fit(
        self,
        start: np.ndarray,
        penalty: Penalty,
        bounds: Any = None,
        units: Any = 1.0,
        **options: Any,
    ) -> tuple[np.ndarray, float]:
        """Return the best parameters and their cost. The solver steps in `units` of each."""

        def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
            (loss, slope), (extra, pull) = self.loss(steps * units), penalty(steps * units)
            return loss + extra, (slope + pull) * units

        found = minimize(cost, start / units, (), "L-BFGS-B", True, bounds=bounds, options=options)
        return found.x * units, float(found.fun)
