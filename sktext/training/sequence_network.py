"""The base class of networks that read a document as one sequence of tokens."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.params import (
    check_choice,
    check_counts,
    check_flags,
    check_numbers,
    warn_no_effect,
)
from sktext.base.tokens import TokenIds, index_words
from sktext.nn.embedding import TokenEmbedding
from sktext.nn.models import Head, SequenceModel
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens
from sktext.training.network import NetworkClassifier, network
from sktext.training.sequences import Sequences

Documents = TokenIds | EmbeddedDocuments

_DEFAULT_EMBEDDING_DIM = 128
_AUTO_LENGTHS = (256, 512)
_LOST_SHARE_TO_WARN = 0.2
# Given vectors are centred and scaled to this root mean square, whatever made them.
_VECTOR_SCALE = 0.5


@network
class SequenceClassifier(NetworkClassifier):
    """Reads raw texts, tokens or `EmbeddedDocuments`. A subclass fills in `build_layers`."""

    _parameter_docs: ClassVar[str] = """
    dense_size : int or None
        The width of a ReLU layer before the output; None has no such layer.
    dropout : float
        Dropout before the output, and between recurrent layers.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`.
    max_length : int, "auto" or None, default="auto"
        Tokens past this many are cut off, with a warning if that loses over a fifth of the
        corpus. "auto" covers 99% of the documents, within 256 to 512 tokens. None cuts nothing.
    embedding_dim : int or "auto", default="auto"
        The width of token vectors. "auto" is that of `EmbeddedDocuments`, or else 128.
    tune_embeddings : bool, default=True
        Whether to train the vectors of `EmbeddedDocuments` further, or leave them frozen.
    min_count : int or "auto", default="auto"
        Rarer tokens get no trained vector. "auto" is 2, or 1 in a corpus of under 10,000 tokens.
    max_vocabulary : int, optional
        Train vectors for only this many of the most frequent tokens.
    embedding_dropout : float
        Dropout on the token vectors.
    token_dropout : float
        The share of tokens blanked in training.
    fusion : {"row", "columns"}, default="row"
        Where the document vectors of `EmbeddedDocuments` go: after the last token as one more
        row (resized by a linear layer if their width differs), or beside every token.
    """

    dense_size: int | None = None
    dropout: float = 0.5
    tokenizer: Any = None
    max_length: int | str | None = "auto"
    embedding_dim: int | str = "auto"
    tune_embeddings: bool = True
    min_count: int | str = "auto"
    max_vocabulary: int | None = None
    embedding_dropout: float = 0.1
    token_dropout: float = 0.1
    fusion: str = "row"

    def build_layers(self, input_size: int) -> Sequence[nn.Module]:
        """Return any encoders, then a pooler, for token vectors of `input_size`.

        Each is called with ``(x, mask)``, and the pooler has an ``output_size``.
        """
        raise NotImplementedError

    def build_module(self) -> nn.Module:
        embedding = TokenEmbedding(
            len(self.vocabulary_) + 1 if self.vocabulary_ else 0,
            self.embedding_dim_,
            from_scratch=self.input_shape_ is None,
            dropout=self.embedding_dropout,
            token_dropout=self.token_dropout,
            document_size=self.input_shape_[2] if self.input_shape_ else 0,
            fusion=self.fusion,
        )
        *encoders, pooler = self.build_layers(embedding.output_size)
        size: Any = pooler.output_size
        head = Head(size, len(self.classes_), self.dense_size, self.dropout)
        return SequenceModel(embedding, encoders, pooler, head)

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "dense_size", "max_vocabulary", also=[None])
        check_counts(self, "max_length", also=["auto", None])
        check_counts(self, "embedding_dim", "min_count", also=["auto"])
        check_numbers(self, "dropout", "embedding_dropout", "token_dropout", below=1)
        check_flags(self, "tune_embeddings")
        check_choice(self, "fusion", ("row", "columns"))

    def _read(self, X: Any, *, fitting: bool) -> Documents:
        shape = _input_shape(X)
        if fitting:
            self.tokenizer_ = fit_tokenizer(self.tokenizer, X)
            self.input_shape_ = shape
        documents = X if shape else read_tokens(X, self.tokenizer_)
        if shape != self.input_shape_:
            raise ValueError(
                f"This {type(self).__name__} was fitted on {_describe(self.input_shape_)}, but "
                f"got {_describe(shape)}. Pass documents through the same steps as in training."
            )
        return documents

    def _contents(self, documents: Documents) -> Iterable[bytes]:
        tokens = _tokens(documents)
        return (ids.tobytes() for ids in tokens.split(tokens.ids))

    def _take(self, documents: Documents, rows: np.ndarray, max_length: int | None = None) -> Any:
        if isinstance(documents, EmbeddedDocuments):
            return documents.take_rows(rows, max_length)
        return documents.take(rows, max_length)[0]

    def _cut(self, documents: Documents) -> Documents:
        if self.max_length_ is None or not (_tokens(documents).lengths > self.max_length_).any():
            return documents
        return self._take(documents, np.arange(len(documents)), self.max_length_)

    def _learn_inputs(self, documents: Documents) -> None:
        self._learn_max_length(_tokens(documents).lengths)
        documents = self._cut(documents)
        words = _tokens(documents).choose_words(self.min_count, self.max_vocabulary)
        if isinstance(documents, EmbeddedDocuments):
            self._learn_scales(documents)
        else:
            is_auto = self.embedding_dim == "auto"
            self.embedding_dim_ = _DEFAULT_EMBEDDING_DIM if is_auto else int(self.embedding_dim)
            if not self.tune_embeddings:
                warn_no_effect(self, "tune_embeddings", "without the vectors of a Word2VecEmbedder")
        is_frozen = self.input_shape_ and not self.tune_embeddings
        self.vocabulary_ = {} if is_frozen else index_words(words, start=1)

    def _learn_max_length(self, lengths: np.ndarray) -> None:
        limit: Any = self.max_length
        if limit == "auto":
            limit = int(np.clip(np.ceil(np.quantile(lengths, 0.99)), *_AUTO_LENGTHS))
        self.max_length_: int | None = limit
        lost = 0 if limit is None else np.maximum(lengths - limit, 0).sum() / max(lengths.sum(), 1)
        if lost > _LOST_SHARE_TO_WARN:
            warnings.warn(
                f"max_length={limit} cuts off {lost:.0%} of the tokens, in "
                f"{np.mean(lengths > limit):.0%} of the documents. To read more, at a cost in "
                "time, raise max_length or set it to None.",
                stacklevel=4,
            )

    def _learn_scales(self, documents: EmbeddedDocuments) -> None:
        self.embedding_dim_ = documents.vectors.shape[1]
        if self.embedding_dim not in ("auto", self.embedding_dim_):
            warn_no_effect(
                self, "embedding_dim", f"on given vectors of width {self.embedding_dim_}"
            )
        counts = documents.tokens.word_counts() * (documents.vector_rows >= 0)
        self.vector_scaling_ = _scaling(documents.vectors[documents.vector_rows], counts)
        if documents.document_vectors is not None:
            self.document_scaling_ = _scaling(documents.document_vectors, np.ones(len(documents)))

    def _encode(self, documents: Documents, device: torch.device) -> Sequences:
        documents = self._cut(documents)
        tokens = _tokens(documents)
        word_ids = tokens.look_up(self.vocabulary_, missing=0)
        if not isinstance(documents, EmbeddedDocuments):
            return Sequences.build(tokens, word_ids, device)
        vectors = _scale(documents.vectors[documents.vector_rows], *self.vector_scaling_)
        vectors[documents.vector_rows < 0] = 0
        extra = documents.document_vectors
        if extra is not None:
            extra = _scale(extra, *self.document_scaling_)
        return Sequences.build(tokens, word_ids, device, vectors, documents.weights, extra)


def _tokens(documents: Documents) -> TokenIds:
    return documents.tokens if isinstance(documents, EmbeddedDocuments) else documents


def _input_shape(X: Any) -> tuple[int, bool, int] | None:
    """The width of token vectors, whether they are weighted, and the width of document vectors."""
    if not isinstance(X, EmbeddedDocuments):
        return None
    return X.vectors.shape[1], X.weights is not None, X.shape[1] - X.vectors.shape[1]


def _describe(shape: tuple[int, bool, int] | None) -> str:
    if shape is None:
        return "texts or tokens"
    width, weighted, extra = shape
    described = f"EmbeddedDocuments of {'weighted ' * weighted}{width}-wide vectors"
    return described + (f" with {extra}-wide document vectors" if extra else "")


def _scaling(vectors: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    if not counts.any():
        return np.zeros(vectors.shape[1], np.float32), 1.0
    mean = np.average(vectors, axis=0, weights=counts).astype(np.float32)
    spread = np.sqrt(np.average(((vectors - mean) ** 2).mean(axis=1), weights=counts))
    return mean, float(_VECTOR_SCALE / spread) if spread > 1e-6 else 1.0


def _scale(vectors: np.ndarray, mean: np.ndarray, factor: float) -> np.ndarray:
    return (vectors - mean) * np.float32(factor)
