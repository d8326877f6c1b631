"""Signs that a text belongs to none of a model's classes.

A *reference* is plain data on what each class's training rows look like. A text's distance is
from the class that the model would give it, so it lies between 0 and 1, or 2 for vectors.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.preprocessing import normalize

from sktext.base.abilities import Ability, can
from sktext.base.embedded import EmbeddedDocuments
from sktext.compose.nesting import core_steps, transform_through
from sktext.features.hashing import NgramHasher
from sktext.features.vocabulary import BUCKETS_A_TERM

Reference = dict[str, Any]

FLOOR = 1e-6


def describe(model: Any, X: Any) -> tuple[str, Any]:
    """The best view of X that this fitted model allows, and its kind."""
    steps = core_steps(model)
    if can(steps[-1], Ability.FAMILIARITY):
        return "familiarity", steps[-1].familiarity(transform_through(steps[:-1], X))
    for n_before, step in enumerate(steps):
        if can(step, Ability.EMBEDS):
            return "embed", step.embed(transform_through(steps[:n_before], X))
    if sparse.issparse(X):
        # Its vocabulary has already dropped the words that would tell.
        return "familiarity", np.ones(X.shape[0])
    if not isinstance(X, EmbeddedDocuments) and _holds_numbers(X):
        return "embed", normalize(X)
    # Hashing keeps the words that training never saw, which a vocabulary would drop.
    hasher = NgramHasher(ngram_range=(1, 1), char_ngram_range=(1, 1)).fit(X)
    # Saved references count every word. `learn_reference` keeps too little of one to tell it by.
    hasher.skips_private_ = False
    return "words", hasher.transform(X).sign()


def learn_reference(kind: str, view: Any, members: Any) -> Reference:
    """`members` is a sparse matrix of classes by rows, with 1 for each row that counts."""
    if kind == "embed":
        return {"kind": kind, "centres": normalize(members @ view).astype(np.float32)}
    if kind == "familiarity":
        return {"kind": kind}
    # As in a vocabulary, few enough columns that a wrong guess at a word often finds one in use.
    width = min(BUCKETS_A_TERM * len(np.unique(view.indices)) + 1, view.shape[1])
    counts = (members @ _fold(view, width)).tocsr()
    counts.sort_indices()
    arrays = counts.data.astype(np.float32), counts.indices, counts.indptr
    return {"kind": kind, "counts": arrays, "shape": counts.shape}


def measure_signals(
    reference: Reference, view: Any, probabilities: np.ndarray, unknown: int
) -> np.ndarray:
    """For each row: the model's doubt, the distance, and the likeness to any unknown examples."""
    known = np.where(np.arange(probabilities.shape[1]) == unknown, -1, probabilities)
    odds = logit(np.clip([known.max(axis=1), probabilities[:, unknown]], FLOOR, 1 - FLOOR))
    return np.column_stack([-odds[0], _distance(reference, view, known.argmax(axis=1)), odds[1]])


def _distance(reference: Reference, view: Any, classes: np.ndarray) -> np.ndarray:
    if reference["kind"] == "familiarity":
        return 1 - view
    if reference["kind"] == "embed":
        return 1 - (view * reference["centres"][classes]).sum(axis=1)
    counts = sparse.csr_matrix(reference["counts"], reference["shape"])
    return _rarity(counts, _fold(view, counts.shape[1]), classes)


def _fold(words: Any, width: int) -> sparse.csr_matrix:
    parts = words.data, words.indices % width, words.indptr
    return sparse.csr_matrix(parts, (words.shape[0], width))


def _rarity(counts: Any, words: Any, classes: np.ndarray) -> np.ndarray:
    """How seldom a text's words occurred: in any class, and in its own.

    The first tells another subject, and the second a new class of the same subject. There, words
    that every class uses count for less.
    """
    rows = np.repeat(np.arange(len(classes)), words.getnnz(axis=1))
    if not len(rows):
        return np.ones(len(classes))
    terms, which = np.unique(words.indices, return_inverse=True)
    counts = counts[:, terms].astype(float)
    anywhere = np.asarray(counts.sum(axis=0))[0][which]
    in_class = np.asarray(counts[classes[rows], which])[0]

    def mean_rarity(seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
        usual = np.bincount(rows, weights * seen / (1 + seen), len(classes))
        return 1 - usual / np.maximum(np.bincount(rows, weights, len(classes)), FLOOR)

    telling = 1 / np.log(np.e + anywhere)
    return (mean_rarity(anywhere, np.ones(len(rows))) + mean_rarity(in_class, telling)) / 2


def _holds_numbers(X: Any) -> bool:
    if hasattr(X, "columns"):
        return all(dtype.kind in "biuf" for dtype in X.dtypes)
    first = np.asarray(next(iter(X), ""))
    return first.size > 0 and first.dtype.kind in "biuf"
