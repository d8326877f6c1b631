"""Correcting each member by its held-out scores, and weighing the members by theirs."""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logit

from sktext.compose.regression import SoftmaxRegression, ridge
from sktext.evaluation.outcomes import Outcomes

# The prior's strength against the summed log loss. It spreads weight over members that agree.
_WEIGHT_PRIOR = 10.0
_OFFSET_PRIOR = 20.0
# A member stays if leaving it out raises the summed loss by more than this, as in Akaike's rule.
_AIC_PENALTY = 1.0
# Of matrix scaling, which it pulls towards no correction.
_MATRIX_PRIOR = 10.0
_MOST_STEPS = 50


class Blend(NamedTuple):
    """A weight for each member, and an offset for each class."""

    weights: np.ndarray
    offsets: np.ndarray

    def apply(self, scores: list[np.ndarray]) -> np.ndarray:
        return sum((w * s for w, s in zip(self.weights, scores, strict=True)), self.offsets)


def fit_blend(
    scores: list[np.ndarray],
    codes: np.ndarray,
    row_weights: np.ndarray,
    has_time: Callable[[], bool],
) -> Blend:
    """Blend members that have scored the first rows of `codes`, some more rows than others.

    Those with the most rows are blended first. That blend is then one member among the next.
    """
    weights, offsets = np.zeros(len(scores)), np.zeros(scores[0].shape[1])
    for n_rows in sorted({len(own) for own in scores}, reverse=True):
        joining = [member for member, own in enumerate(scores) if len(own) == n_rows]
        inputs = [scores[member] for member in joining]
        prior_mean = np.zeros(len(inputs) + 1)
        if weights.any():
            earlier = np.flatnonzero(weights)
            inputs.append(
                Blend(weights[earlier], offsets).apply([scores[m][:n_rows] for m in earlier])
            )
            prior_mean[-1] = 1
        else:
            prior_mean = np.full(len(inputs), 1 / len(inputs))
        stage = _fit_and_prune(
            np.stack(inputs), codes[:n_rows], row_weights[:n_rows], prior_mean, has_time
        )
        carried = stage.weights[-1] if weights.any() else 0
        weights, offsets = weights * carried, offsets * carried + stage.offsets
        weights[joining] = stage.weights[: len(joining)]
    return Blend(weights, offsets)


def cross_blend(
    metric: str,
    scores: list[np.ndarray],
    codes: np.ndarray,
    row_weights: np.ndarray,
    halves: np.ndarray,
) -> np.ndarray:
    """Blended scores that flatter no row, since each half is blended as suits the other."""
    blended = np.empty_like(scores[0])
    for own, other in permutations([halves, ~halves]):
        seen, labelled = [each[other] for each in scores], (codes[other], row_weights[other])
        blend = fit_blend(seen, *labelled, has_time=lambda: False)
        offsets = tune_offsets(metric, blend.apply(seen), *labelled)
        blended[own] = blend.apply([each[own] for each in scores]) + offsets
    return blended


def tune_offsets(
    metric: str, scores: np.ndarray, codes: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Offsets that favour rare classes, or all labels, as far as that raises the metric."""
    classes, multilabel = np.arange(scores.shape[1]), codes.ndim == 2
    if not multilabel and metric in ("accuracy", "micro_f1"):
        return np.zeros(len(classes))
    present = codes if multilabel else codes[:, None] == classes
    shares = (row_weights @ present + 1) / (row_weights.sum() + 2)
    rarity = -logit(shares) if multilabel else -np.log(shares)
    shifts = (0, 0.25, 0.5, 1, -0.25) if multilabel and metric != "accuracy" else (0,)
    tilts = (0, 0.1, 0.25, 0.5, 0.75, 1) if metric != "accuracy" else (0,)

    def score(offsets: np.ndarray) -> float:
        chosen = scores + offsets > 0 if multilabel else (scores + offsets).argmax(axis=1)
        return Outcomes.from_codes(classes, codes, chosen).score(metric, row_weights)

    return max((tilt * rarity + shift for tilt in tilts for shift in shifts), key=score)


def _fit_and_prune(
    inputs: np.ndarray,
    codes: np.ndarray,
    row_weights: np.ndarray,
    prior_mean: np.ndarray,
    has_time: Callable[[], bool],
) -> Blend:
    """Try to do without each member, from the lightest up."""
    kept = np.ones(len(inputs), bool)
    blend, cost = _fit(
        inputs, codes, row_weights, prior_mean, Blend(prior_mean, np.zeros(inputs.shape[2]))
    )
    weights = blend.weights.copy()
    for member in np.argsort(weights):
        others = kept & (np.arange(len(inputs)) != member)
        if not (others.any() and has_time()):
            break
        start = Blend(weights[others], blend.offsets)
        smaller, its_cost = _fit(inputs[others], codes, row_weights, prior_mean[others], start)
        its_cost += _WEIGHT_PRIOR * (prior_mean[~others] ** 2).sum()
        if its_cost < cost + _AIC_PENALTY:
            kept, blend, cost = others, smaller, its_cost
            weights[member], weights[kept] = 0, smaller.weights
    # On labels that are pure noise, some member must still be there to give the answer.
    weights[kept] = np.maximum(weights[kept], 1e-3)
    return Blend(weights, blend.offsets)


def _fit(
    inputs: np.ndarray,
    codes: np.ndarray,
    row_weights: np.ndarray,
    prior_mean: np.ndarray,
    start: Blend,
) -> tuple[Blend, float]:
    n_members, _, n_classes = inputs.shape
    model = SoftmaxRegression(codes, row_weights / row_weights.mean(), codes.ndim == 2, inputs)
    strengths = np.repeat([_WEIGHT_PRIOR, _OFFSET_PRIOR], [n_members, n_classes])
    prior = ridge(np.append(prior_mean, np.zeros(n_classes)), strengths)
    bounds = [(0, None)] * n_members + [(None, None)] * n_classes
    found, cost = model.fit(np.concatenate(start), prior, bounds, ftol=1e-6)
    return Blend(found[:n_members], found[n_members:]), cost


def scale_by_matrix(scores: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    """`matrix` has a row for each class, and a last one of offsets."""
    return scores if matrix is None else scores @ matrix[:-1] + matrix[-1]


def fit_matrix_scaling(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Matrix scaling (Guo et al. 2017), in which each class's score is corrected by the others'.

    A one-vs-rest model cannot know that a text between two grades has the middle one, or that one
    class is often taken for another. Its held-out scores show both.

    Return the matrix, or None if it does not help; and the scores as it would give new rows'.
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
        crossed[own] = scale_by_matrix(
            scores[own], _fit_matrix(scores[other], codes[other], weights[other])
        )
    before, after = (
        -log_softmax(each, axis=1)[np.arange(n_rows), codes] @ weights for each in (scores, crossed)
    )
    return (_fit_matrix(scores, codes, weights), crossed) if after < before else (None, scores)


def _fit_matrix(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_classes = scores.shape[1]
    # A constant added to a row's scores means nothing, and must change nothing.
    centring = np.eye(n_classes + 1)
    centring[:-1, :-1] -= 1 / n_classes
    inputs = np.column_stack([scores, np.ones(len(scores))]) @ centring
    model = SoftmaxRegression(codes, weights, False, scores[None], inputs)
    start = np.append(1, np.zeros((n_classes + 1) * n_classes))
    bounds = [(1, 1)] + [(None, None)] * (len(start) - 1)
    found, _ = model.fit(start, ridge(start, _MATRIX_PRIOR), bounds, maxiter=_MOST_STEPS, ftol=1e-6)
    return np.eye(n_classes + 1, n_classes) + centring @ model.split(found)[1]
