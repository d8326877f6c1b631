"""A linear model's score, shared out exactly among the tokens of a text."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import object_array
from sktext.base.tokens import TITLE_END, WeightedSpan
from sktext.classifiers.coefficients import LinearModel
from sktext.compose.nesting import transform_through
from sktext.features.hashing import NgramHasher
from sktext.features.tfidf import TfidfWeighter
from sktext.features.word2vec import Word2VecEmbedder
from sktext.preprocessing.tokenizer import JiebaTokenizer

_LINEAR = (LinearModel, LinearSVC, LogisticRegression, SGDClassifier)
_FEATURIZERS = (
    [TfidfWeighter],
    [NgramHasher],
    [Word2VecEmbedder],
    [Word2VecEmbedder, TfidfWeighter],
)


def is_linear(steps: list[Any]) -> bool:
    tokenizer, featurizers = _split(steps)
    return (
        isinstance(tokenizer, JiebaTokenizer)
        and list(map(type, featurizers)) in _FEATURIZERS
        and isinstance(steps[-1], _LINEAR)
    )


def contributions(
    steps: list[Any], text: str, title_length: int | None, column: int
) -> list[WeightedSpan]:
    """With the intercept, the weights sum to the class's score. An n-gram's tokens share alike."""
    tokenizer, featurizers = _split(steps)
    located = _locate(tokenizer, text, title_length)
    tokens = [token for token, _, _ in located]
    features = transform_through(featurizers, object_array([tokens]))
    coef = _class_coef(steps[-1], column)
    if isinstance(features, EmbeddedDocuments):
        weights = _share_vectors(features, coef)
    else:
        columns, positions = featurizers[0].locate(tokens)
        terms, which, repeats = np.unique(columns, return_inverse=True, return_counts=True)
        shares = features[:, terms].toarray()[0] * coef[terms] / repeats
        weights = np.bincount(positions, shares[which], len(tokens))
    return [
        WeightedSpan(text[start:end], start, end, weight)
        for (_, start, end), weight in zip(located, weights.tolist(), strict=True)
    ]


def _class_coef(model: Any, column: int) -> np.ndarray:
    is_ours = isinstance(model, LinearModel)
    is_binary = len(model.intercept_ if is_ours else model.coef_) == 1
    row, sign = (0, 1 if column else -1) if is_binary else (column, 1)
    return sign * (model.class_coef(row) if is_ours else model.coef_[row])


def _split(steps: list[Any]) -> tuple[Any, list[Any]]:
    if isinstance(steps[0], JiebaTokenizer):
        return steps[0], steps[1:-1]
    return getattr(steps[0], "tokenizer_", None), steps[:-1]


def _locate(
    tokenizer: JiebaTokenizer, text: str, title_length: int | None
) -> list[tuple[str, int, int]]:
    if title_length is None or tokenizer.titles != "apart":
        return tokenizer.locate(text)
    body = title_length + bool(title_length)
    return [
        *tokenizer.locate(text[:title_length]),
        (TITLE_END, title_length, body),
        *((token, body + a, body + b) for token, a, b in tokenizer.locate(text[body:])),
    ]


def _share_vectors(document: EmbeddedDocuments, coef: np.ndarray) -> np.ndarray:
    rows = document.vector_rows[document.tokens.ids]
    shares = np.where(rows >= 0, document.vectors[rows] @ coef, 0)
    if document.weights is not None:
        shares *= document.weights
    return shares / max((rows >= 0).sum(), 1) if document.pooling == "mean" else shares
