"""Learning a linear head from unlabelled rows, by label spreading (Zhou et al. 2004)."""

from typing import Any

import numpy as np
import torch
from scipy import optimize, sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from torch import Tensor

from sktext.base.inputs import check_texts
from sktext.compose.calibration import to_probabilities
from sktext.nn.loss import CrossEntropy

# Finding neighbours takes time by the square of the rows.
_MOST_UNLABELLED = 20_000

_N_NEIGHBOURS = 7
_TRUST_IN_NEIGHBOURS = 0.85
_N_ROUNDS = 20
_SHARPENING = 4
_PULL_TO_START = 0.01

# Weights (n_classes, size) and biases.
Head = tuple[np.ndarray, np.ndarray]


def check_unlabelled(X: Any) -> list[str]:
    try:
        return [] if X is None else check_texts(X)
    except ValueError as error:
        raise ValueError(f"unlabelled: {error}") from error


def sample_distinct(texts: list[str], seed: int) -> list[str]:
    """Copies would be each other's only neighbours."""
    distinct = list(dict.fromkeys(texts))
    chosen = np.random.default_rng(seed).permutation(len(distinct))[:_MOST_UNLABELLED]
    return [distinct[row] for row in np.sort(chosen)]


def link_neighbours(vectors: np.ndarray) -> sparse.csr_array:
    """A graph between each unit vector and its nearest others, whose rows add up to 1."""
    n_rows, k = len(vectors), min(_N_NEIGHBOURS, len(vectors) - 1)
    nearest, cosines = np.empty((n_rows, k), np.int64), np.empty((n_rows, k), np.float32)
    for rows in gen_batches(n_rows, 1_024):
        block = vectors[rows] @ vectors.T
        np.fill_diagonal(block[:, rows], -np.inf)
        cosines[rows], nearest[rows] = torch.from_numpy(block).topk(k)
    links = cosines.clip(0).ravel() ** 3, nearest.ravel(), np.arange(n_rows + 1) * k
    graph = sparse.csr_array(links, shape=(n_rows, n_rows))
    return normalize(graph + graph.T, "l1")


def spread(graph: sparse.csr_array, start: np.ndarray, n_fixed: int = 0) -> np.ndarray:
    """Move each row's probabilities towards its neighbours'. The first `n_fixed` rows stay."""
    trust = _TRUST_IN_NEIGHBOURS * graph.sum(axis=1)[:, None]
    trust[:n_fixed] = 0
    probabilities = start
    for _ in range(_N_ROUNDS):
        probabilities = trust * (graph @ probabilities) + (1 - trust) * start
    return probabilities


def sharpen(probabilities: np.ndarray, multilabel: bool = False) -> np.ndarray:
    raised = probabilities.astype(float) ** _SHARPENING
    others = (1 - probabilities) ** _SHARPENING + raised
    return raised / (others if multilabel else raised.sum(axis=1, keepdims=True))


def answer(head: Head, vectors: np.ndarray, multilabel: bool = False) -> np.ndarray:
    return to_probabilities(vectors @ head[0].T + head[1], multilabel)


def refit_head(
    head: Head, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, loss: CrossEntropy
) -> Head:
    """Logistic regression on soft targets, which starts from `head` and is drawn back to it."""
    X, y, shares, start = (
        torch.tensor(part, dtype=torch.float32)
        for part in (vectors, targets, weights / weights.sum(), np.column_stack(head))
    )
    fitted = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([fitted], max_iter=30, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        total = loss(X @ fitted[:, :-1].T + fitted[:, -1], y) @ shares
        total = total + _PULL_TO_START * (fitted - start).square().sum() / len(X)
        total.backward()
        return total.detach()

    optimizer.step(evaluate)
    found = fitted.detach().numpy()
    return found[:, :-1].copy(), found[:, -1].copy()


def with_confidence(head: Head, vectors: np.ndarray, wanted: float, multilabel: bool) -> Head:
    """Scale the logits so that the mean confidence on these rows is as wanted."""
    logits = vectors @ head[0].T + head[1]

    def miss(scale: float) -> float:
        probabilities = to_probabilities(scale * logits, multilabel)
        return abs(mean_confidence(probabilities, multilabel) - wanted)

    scale = float(optimize.minimize_scalar(miss, bounds=(0.1, 2), method="bounded").x)
    return scale * head[0], scale * head[1]


def mean_confidence(probabilities: np.ndarray, multilabel: bool) -> float:
    sure = np.maximum(probabilities, 1 - probabilities) if multilabel else probabilities.max(axis=1)
    return float(sure.mean())


def learn_from_unlabelled(
    head: Head,
    labelled: tuple[np.ndarray, np.ndarray, np.ndarray],
    unlabelled: np.ndarray,
    multilabel: bool,
    class_weight: np.ndarray,
) -> Head:
    """Refit the head to its own answers, smoothed. `labelled` is vectors, targets and weights."""
    known, targets, weights = labelled
    vectors, guesses = np.vstack([known, unlabelled]), answer(head, unlabelled, multilabel)
    smoothed = spread(link_neighbours(vectors), np.vstack([targets, guesses]), len(known))
    targets = np.vstack([targets, sharpen(smoothed[len(known) :], multilabel)])
    weights = np.concatenate([2 * weights / weights.mean(), np.ones(len(unlabelled))])
    loss = CrossEntropy(multilabel, class_weight, reduction="none")
    fitted = refit_head(head, vectors, targets, weights, loss)
    # Agreeing with its own answers is no reason to be surer of them.
    return with_confidence(fitted, unlabelled, mean_confidence(guesses, multilabel), multilabel)
