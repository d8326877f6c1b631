"""The container that lets one pipeline feed an SVM or a network."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sktext.base.state import SavedByName, public
from sktext.base.tokens import TokenIds


@public
@dataclass(frozen=True, eq=False, repr=False)
class EmbeddedDocuments(metaclass=SavedByName):
    """Documents as sequences of word vectors, which also act as a 2-D array.

    To scikit-learn this is an ``(n_documents, n_features)`` array: each document's weighted
    word vectors pooled, then its document vector. A network reads the token ids instead. The
    documents x tokens x width tensor is never built. Selecting rows gives `EmbeddedDocuments`;
    any other indexing acts on the pooled array.

    Attributes
    ----------
    tokens : TokenIds
        Every token of every document, whether it has a vector or not.
    vectors : ndarray of shape (n_vectors, width)
        The embedder's table, shared and not copied.
    vector_rows : ndarray of shape (len(tokens.words),)
        Each word's row in `vectors`, or -1 if it has none.
    pooling : {"mean", "sum"}
        The mean is over the tokens that have a vector.
    weights : ndarray of shape (len(tokens.ids),), optional
        A factor for each token's vector.
    document_vectors : ndarray of shape (n_documents, n_extra), optional
        Features of whole documents, such as topics.

    See Also
    --------
    Word2VecEmbedder : Makes them.

    Examples
    --------
    >>> import numpy as np
    >>> from sktext import Word2VecEmbedder
    >>> documents = Word2VecEmbedder(vector_size=8).fit_transform(["a cat", "a dog", "a cow"])
    >>> np.asarray(documents[:2]).shape
    (2, 8)
    >>> documents[[2]].tokens.to_tokens()
    [['a', 'cow']]
    """

    tokens: TokenIds
    vectors: np.ndarray
    vector_rows: np.ndarray
    pooling: str = "mean"
    weights: np.ndarray | None = None
    document_vectors: np.ndarray | None = None

    ndim = 2
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        extra = 0 if self.document_vectors is None else self.document_vectors.shape[1]
        return len(self), self.vectors.shape[1] + extra

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"<EmbeddedDocuments: {len(self)} documents, {self.shape[1]} features>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("EmbeddedDocuments are pooled on request, which makes a copy.")
        rows = self.vector_rows[self.tokens.ids]
        known = rows >= 0
        offsets = np.concatenate([[0], np.cumsum(known)])[self.tokens.offsets]
        weights = np.ones(offsets[-1], np.float32) if self.weights is None else self.weights[known]
        shape = (len(self), len(self.vectors))
        pooled = sparse.csr_array((weights, rows[known], offsets), shape=shape) @ self.vectors
        if self.pooling == "mean":
            pooled /= np.maximum(np.diff(offsets), 1)[:, None]
        if self.document_vectors is not None:
            pooled = np.hstack([pooled, self.document_vectors])
        return pooled.astype(dtype or self.dtype, copy=False)

    def __mul__(self, factor: Any) -> np.ndarray:
        """For the ``transformer_weights`` of a FeatureUnion or ColumnTransformer."""
        return np.asarray(self) * factor

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            is_slice = isinstance(key[-1], slice)
            if len(key) != 2 or not (key[1] is Ellipsis or (is_slice and key[1] == slice(None))):
                return np.asarray(self)[key]
            key = key[0]
        rows = np.arange(len(self))[key]
        if rows.ndim == 0:
            return np.asarray(self.take_rows(rows[None]))[0]
        return self.take_rows(rows) if rows.ndim == 1 else np.asarray(self)[key]

    def take_rows(self, rows: np.ndarray, max_length: int | None = None) -> "EmbeddedDocuments":
        """Return the chosen documents, each cut to its first `max_length` tokens."""
        tokens, positions = self.tokens.take(rows, max_length)
        return replace(
            self,
            tokens=tokens,
            weights=None if self.weights is None else self.weights[positions],
            document_vectors=None if self.document_vectors is None else self.document_vectors[rows],
        )
