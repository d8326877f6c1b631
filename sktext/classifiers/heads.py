"""A linear head for unit vectors: from the classes' centres and names, and by label spreading.

The spreading is that of Zhou et al. 2004.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import optimize, sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from sktext.base.inputs import object_array
from sktext.base.labels import find_classes
from sktext.base.params import refuse
from sktext.compose.regression import SoftmaxRegression, ridge, to_probabilities

# How many labelled rows a class's name may count for.
_NAME_WEIGHTS = (0.0, 1.0, 2.0, 4.0)
# Finding neighbours takes time by the square of the rows.
MOST_UNLABELLED = 20_000

_N_NEIGHBOURS = 7
_TRUST_IN_NEIGHBOURS = 0.85
_N_ROUNDS = 20
_SHARPENING = 4
_PULL_TO_START, _N_STEPS = 0.01, 30

_CATCH_ALLS = {
    *("other", "others", "misc", "miscellaneous", "none", "unknown", "oos", "out of scope"),
    *("none of these", "none of the above", "something else", "anything else", "everything else"),
    *("其他", "其它", "其他类", "其他问题", "其余", "未知", "无关", "都不是", "以上都不是"),
}

# Weights (n_classes, size) and biases.
Head = tuple[np.ndarray, np.ndarray]


def check_descriptions(estimator: Any) -> None:
    given = {} if estimator.descriptions is None else estimator.descriptions
    if not (isinstance(given, Mapping) and all(isinstance(d, str) for d in given.values())):
        raise refuse(estimator, "descriptions", "None or a dict from label to text")


def describe_classes(classes: np.ndarray, descriptions: Mapping[Any, str] | None) -> list[str]:
    """Each class's description, or else its name as words: "CardArrival" is "card arrival"."""
    given = descriptions or {}
    by_code = dict(
        zip(find_classes(object_array(list(given)), classes), given.values(), strict=True)
    )
    return [by_code.get(n) or _as_words(str(label)) for n, label in enumerate(classes.tolist())]


def unmatched_labels(descriptions: Mapping[Any, str], classes: np.ndarray) -> list[Any]:
    """The described labels that are none of these classes, in any spelling."""
    described = object_array(list(descriptions))
    return described[find_classes(described, classes) < 0].tolist()


def find_catch_alls(classes: np.ndarray, descriptions: list[str]) -> np.ndarray:
    """Whether each class is for the texts that fit no other."""
    pairs = zip(map(str, classes.tolist()), descriptions, strict=True)
    return np.array([not _CATCH_ALLS.isdisjoint(map(_as_words, pair)) for pair in pairs])


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1, or 0. There may be none."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _as_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[_/]+", " ", name.removeprefix("__label__"))
    return " ".join(spaced.split()).lower()


def weigh_names(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, names: np.ndarray
) -> np.ndarray:
    """The names' vectors, times the number of rows that they are worth. Misleading ones get 0."""
    shares = _shares(targets, weights)
    return names * max(_NAME_WEIGHTS, key=lambda w: _left_out_accuracy(vectors, shares, w * names))


def centroid_head(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, names: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights and biases whose scores are the cosines to the classes' centres.

    `targets` has a column for each class. Without `names`, which are those of `weigh_names`, a row
    has several labels.
    """
    sums = _shares(targets, weights).T @ vectors
    if names is not None:
        return normalize(sums + names), np.zeros(len(sums))
    centres = normalize(sums)
    cosines = vectors @ centres.T
    # Midway between the rows that have a label and those that don't.
    means = [(cosines * side).sum(0) / side.sum(0).clip(1e-9) for side in (targets, 1 - targets)]
    return centres, np.where(targets.any(axis=0), -(means[0] + means[1]) / 2, -1.0)


def _shares(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return targets * (weights / weights.mean())[:, None]


def _left_out_accuracy(vectors: np.ndarray, shares: np.ndarray, names: np.ndarray) -> float:
    """The nearest centre's leave-one-out accuracy, as a weighted count of rows."""
    sums = shares.T @ vectors + names
    dots = vectors @ sums.T
    squares = np.square(sums).sum(axis=1) - 2 * shares * dots + np.square(shares)
    cosines = (dots - shares) / np.sqrt(squares.clip(1e-6))
    return float(shares[np.arange(len(shares)), cosines.argmax(axis=1)].sum())


def sample_distinct(texts: list[str], seed: int) -> list[str]:
    """Copies would be each other's only neighbours."""
    distinct = list(dict.fromkeys(texts))
    chosen = np.random.default_rng(seed).permutation(len(distinct))[:MOST_UNLABELLED]
    return [distinct[row] for row in np.sort(chosen)]


def find_neighbours(vectors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit vector's `k` nearest others, the nearest first, and their cosines."""
    n_rows, k = len(vectors), min(k, len(vectors) - 1)
    nearest, cosines = np.empty((n_rows, k), np.int64), np.empty((n_rows, k), np.float32)
    for rows in gen_batches(n_rows, 1_024):
        block = vectors[rows] @ vectors.T
        np.fill_diagonal(block[:, rows], -np.inf)
        nearest[rows] = np.argpartition(block, -k, axis=1)[:, -k:]
        cosines[rows] = np.take_along_axis(block, nearest[rows], axis=1)
    order = np.argsort(-cosines, axis=1, kind="stable")
    return np.take_along_axis(nearest, order, axis=1), np.take_along_axis(cosines, order, axis=1)


def link_neighbours(vectors: np.ndarray) -> sparse.csr_array:
    """A graph between each unit vector and its nearest others, whose rows add up to 1."""
    nearest, cosines = find_neighbours(vectors, _N_NEIGHBOURS)
    n_rows, k = nearest.shape
    links = cosines.clip(0).ravel() ** 3, nearest.ravel(), np.arange(n_rows + 1) * k
    graph = sparse.csr_array(links, shape=(n_rows, n_rows))
    return normalize(graph + graph.T, "l1")


def spread(graph: sparse.csr_array, start: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Move each row's probabilities towards its neighbours'. The `fixed` rows stay."""
    trust = _TRUST_IN_NEIGHBOURS * graph.sum(axis=1)[:, None]
    trust[fixed] = 0
    probabilities = start
    for _ in range(_N_ROUNDS):
        probabilities = trust * (graph @ probabilities) + (1 - trust) * start
    return probabilities


def sharpen(probabilities: np.ndarray, multilabel: bool = False) -> np.ndarray:
    raised = probabilities.astype(float) ** _SHARPENING
    others = (1 - probabilities) ** _SHARPENING + raised
    return raised / (others if multilabel else raised.sum(axis=1, keepdims=True) + 1e-300)


def answer(head: Head, vectors: np.ndarray, multilabel: bool = False) -> np.ndarray:
    return to_probabilities(vectors @ head[0].T + head[1], multilabel)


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
    smoothed = spread(
        link_neighbours(vectors), np.vstack([targets, guesses]), np.arange(len(known))
    )
    targets = np.vstack([targets, sharpen(smoothed[len(known) :], multilabel)])
    weights = np.concatenate([2 * weights / weights.mean(), np.ones(len(unlabelled))])
    # Logistic regression on those targets, which starts from the head and is drawn back to it.
    inputs = np.column_stack([vectors, np.ones(len(vectors))]).astype(np.float32)
    model = SoftmaxRegression(
        targets, weights / weights.mean(), multilabel, None, inputs, class_weight
    )
    start = np.column_stack(head).T.ravel().astype(float)
    coef = model.split(model.fit(start, ridge(start, _PULL_TO_START), maxiter=_N_STEPS)[0])[1]
    fitted = coef[:-1].T.astype(np.float32), coef[-1].astype(np.float32)
    # Agreeing with its own answers is no reason to be surer of them.
    return with_confidence(fitted, unlabelled, mean_confidence(guesses, multilabel), multilabel)
