"""Active learning: which rows are most worth labelling next."""

import heapq
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import same_text_keys
from sktext.base.inputs import check_table, check_texts, take_rows
from sktext.base.params import draw_seed, is_count
from sktext.classifiers.evidence import Pool
from sktext.compose.nesting import core_steps, find
from sktext.compose.scores import is_multilabel, label_rule, predict_scores
from sktext.encoders import fit_embedder
from sktext.features.letters import fit_ngrams

# A larger sample would take longer, and hold no better rows.
_MOST_TO_READ = 20_000
_MOST_LABELLED = 5_000
# How many of a model's least sure rows there are to choose from, for each that is asked for.
_CANDIDATES_PER_ROW = 6
_WEIGHT_OF_SUREST = 0.25
_MOST_NEIGHBOURS = 1_000


def suggest_rows(
    model: Any,
    texts: Any,
    n_rows: int = 100,
    *,
    labelled: Any = None,
    encoder: Any = None,
    random_state: Any = 0,
) -> np.ndarray:
    """Choose the rows to label next: typical of many others, and unlike each other.

    With a model, they are chosen among the rows that it is least sure of; a zero-shot model's
    doubts only add weight. No empty text is suggested, and no copy of a text that is labelled or
    chosen already.

    Parameters
    ----------
    model : fitted classifier of texts, or None
    texts : texts, or a DataFrame with `text` and whatever else the model reads
        A sample of 20,000 stands in for more.
    n_rows : int, default=100
    labelled : texts, optional
        Those that have labels already, so that the choice is unlike them too.
    encoder : "auto", str, path or BertEmbedder, optional
        A sentence encoder to judge likeness by. None downloads nothing: it takes the model's own
        vectors if it has an encoder, and otherwise shared n-grams.
    random_state : int or RandomState, default=0

    Returns
    -------
    ndarray of int
        Positions in `texts`, the most useful first. They are fewer than `n_rows` only if there are
        no more.

    See Also
    --------
    ZeroShotClassifier : A model for before there are labels.

    Examples
    --------
    >>> from sktext import suggest_rows
    >>> texts = ["late parcel", "my parcel is late", "refund please", "a refund, please!", ""]
    >>> [row] = suggest_rows(None, texts, 1, labelled=["late parcel"])
    >>> "refund" in texts[row]
    True
    """
    if not is_count(n_rows):
        raise ValueError(f"n_rows must be an integer of at least 1; got {n_rows!r}.")
    can_score = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
    if not (model is None or can_score):
        raise ValueError(
            "suggest_rows takes a fitted classifier that has predict_proba or decision_function, "
            "or None, and then the texts."
        )
    X, rng = check_table(texts), np.random.default_rng(draw_seed(random_state))
    wholes, known = check_texts(X), _check_labelled(labelled)
    rows = rng.permutation(_new_rows(wholes, known))[: max(_MOST_TO_READ, 2 * n_rows)]
    if not len(rows):
        return rows
    weights = np.ones(len(rows))
    if model is not None:
        rows = rows[np.argsort(-_least_margin(model, take_rows(X, rows)), kind="stable")]
        # What a zero-shot model is sure of has no labels either, and some of it is wrong.
        if not find(model, Ability.ZERO_SHOT, main_only=True):
            rows = rows[: _CANDIDATES_PER_ROW * n_rows]
        weights = np.linspace(1, _WEIGHT_OF_SUREST, len(rows))
    known = [known[row] for row in rng.permutation(len(known))[:_MOST_LABELLED]]
    vectors = _embed([wholes[row] for row in rows] + known, model, encoder)
    return rows[facility_location(vectors[: len(rows)], vectors[len(rows) :], weights, n_rows)]


def _check_labelled(labelled: Any) -> list[str]:
    try:
        return [] if labelled is None else check_texts(labelled)
    except ValueError as error:
        raise ValueError(
            f"labelled takes the texts that have labels, not their positions or labels. {error}"
        ) from error


def _new_rows(texts: list[str], known: list[str]) -> np.ndarray:
    keys = same_text_keys([*known, *texts])
    firsts = np.unique(keys, return_index=True)[1]
    return np.sort(firsts[(firsts >= len(known)) & (keys[firsts] != 0)]) - len(known)


def _least_margin(model: Any, X: Any) -> np.ndarray:
    """Minus the margin: between the two likeliest classes, or of the least sure label."""
    scores = predict_scores(model, X)
    if is_multilabel(model):
        return -np.abs(scores - label_rule(model)[0] * hasattr(model, "predict_proba")).min(axis=1)
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return second - first


def _embed(texts: list[str], model: Any, encoder: Any) -> np.ndarray:
    """Unit vectors, whose cosine is high for texts that are alike."""
    reader = core_steps(model)[0] if encoder is None else fit_embedder(encoder, texts)
    # The vectors of a model with no encoder hold little but its classes' scores.
    if not can(reader, Ability.EMBEDS):
        terms = fit_ngrams(texts)[1]
        return normalize(terms @ Pool([terms], ["n-grams"]).components)
    vectors = reader.embed(texts)
    return normalize(vectors - vectors.mean(axis=0)).astype(np.float32)


def facility_location(
    vectors: np.ndarray, known: np.ndarray, weights: np.ndarray, n_rows: int
) -> list[int]:
    """Greedy facility location: each pick most raises all rows' likeness to their nearest pick."""
    n_rows = min(n_rows, len(vectors))
    k = min(max(4 * len(vectors) // n_rows, 32), _MOST_NEIGHBOURS, len(vectors))
    nearest = np.empty((len(vectors), k), np.int32)
    cosines, covered = np.empty(nearest.shape, np.float32), np.empty(len(vectors), np.float32)
    for rows in gen_batches(len(vectors), 1_024):
        block = vectors[rows] @ vectors.T
        nearest[rows] = np.argpartition(-block, k - 1, axis=1)[:, :k]
        cosines[rows] = np.take_along_axis(block, nearest[rows], axis=1)
        covered[rows] = (vectors[rows] @ known.T).max(axis=1, initial=0)

    def gain(row: int) -> float:
        others = nearest[row]
        return float(weights[others] @ (cosines[row] - covered[others]).clip(0))

    # A gain can only fall, so a stale one is a bound, and most need never be computed again.
    queue, picks = sorted((-gain(row), row) for row in range(len(vectors))), list[int]()
    while len(picks) < n_rows:
        _, row = heapq.heappop(queue)
        if queue and (entry := (-gain(row), row)) > queue[0]:
            heapq.heappush(queue, entry)
        else:
            picks.append(row)
            covered[nearest[row]] = np.maximum(covered[nearest[row]], cosines[row])
    return picks
