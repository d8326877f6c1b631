"""The base class of networks that embed tokens."""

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
from sktext.features.vocabulary import as_stored, choose_words
from sktext.nn.layers import TokenEmbedding
from sktext.nn.models import Head, SequenceModel
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens
from sktext.system.messages import warn
from sktext.training.batching import Inputs, Sequences
from sktext.training.network import NetworkClassifier, network

Documents = TokenIds | EmbeddedDocuments

# Given vectors are centred and scaled to this root mean square, whatever made them.
_VECTOR_SCALE = 0.5
_SHORTEST_AUTO_LENGTH, _USUAL_LENGTH = 256, 512
_MOST_TO_LOSE = 0.2


@network
class SequenceClassifier(NetworkClassifier):
    """Reads raw texts, tokens or `EmbeddedDocuments`. A subclass fills in `build_layers`.

    It owns the vocabulary, and the scaling of vectors that come with the data.
    """

    _parameter_docs: ClassVar[str] = """
    max_length : int, "auto" or None, default="auto"
        Tokens past this many are cut off, with a warning if that loses over a fifth of the
        corpus. "auto" covers 99% of the documents, within 256 to 512 tokens; a TextCNN reads
        up to 4,096 if it would otherwise lose that much. None cuts nothing.
    fusion : {"row", "columns"}, default="row"
        Where the document vectors of `EmbeddedDocuments` go: after the last token as one more
        row (resized by a linear layer if their width differs), or beside every token.
    dense_size : int or None
        The width of a ReLU layer before the output; None has no such layer.
    dropout : float
        Dropout before the output, and between recurrent layers.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`.
    embedding_dim : int or "auto", default="auto"
        The width of token vectors. "auto" is that of a `Word2VecEmbedder`'s, or else 100.
    tune_embeddings : bool, default=True
        Whether to train a `Word2VecEmbedder`'s vectors further, or leave them frozen.
    min_count, max_vocabulary
        Which tokens get a trained vector, as in `Word2VecEmbedder`.
    embedding_dropout : float
        Dropout on the token vectors, with one mask for each distinct word of a batch.
    token_dropout : float or "auto"
        The share of tokens blanked in training. "auto" is 0.1, or 0.3 where a network reads long
        texts whole, and has more to memorise.
    """
    _attribute_docs: ClassVar[str] = """
    max_length_ : int or None
        Where documents are cut off.
    vocabulary_ : dict from str to int
        The tokens whose vectors are trained, and their rows in the embedding.
    embedding_dim_ : int
    """

    dense_size: int | None = None
    dropout: float = 0.5
    tokenizer: Any = None
    embedding_dim: int | str = "auto"
    tune_embeddings: bool = True
    min_count: int | str = "auto"
    max_vocabulary: int | None = None
    embedding_dropout: float = 0.1
    token_dropout: float | str = 0.1
    max_length: int | str | None = "auto"
    fusion: str = "row"

    # For long texts. A recurrent network's cost is too high for it to read further unasked.
    _longest_auto_length: ClassVar[int] = _USUAL_LENGTH
    n_buckets_ = 0

    def build_layers(self, input_size: int) -> Sequence[nn.Module]:
        """Return any encoders, then a pooler, for token vectors of `input_size`.

        Each is called with ``(x, mask)``, and the pooler has an ``output_size``.
        """
        raise NotImplementedError

    def build_module(self) -> nn.Module:
        document_size = self.input_shape_[2] if self.input_shape_ else 0
        embedding = self._build_embedding(document_size=document_size, fusion=self.fusion)
        *encoders, pooler = self.build_layers(embedding.output_size)
        size: Any = pooler.output_size
        head = Head(size, len(self.classes_), self.dense_size, self.dropout)
        return SequenceModel(embedding, encoders, pooler, head)

    def _build_embedding(self, **options: Any) -> TokenEmbedding:
        token_dropout = self.token_dropout
        if token_dropout == "auto":
            token_dropout = 0.3 if self._reads_long_texts() else 0.1
        return TokenEmbedding(
            len(self.vocabulary_) + 1 if self.vocabulary_ else 0,
            self.embedding_dim_,
            from_scratch=self.vector_scaling_ is None,
            dropout=self.embedding_dropout,
            token_dropout=float(token_dropout),
            **options,
        )

    def _reads_long_texts(self) -> bool:
        reads_on = self.max_length_ is None or self.max_length_ > _USUAL_LENGTH
        return reads_on and self.has_long_texts_

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "dense_size", "max_vocabulary", also=[None])
        check_counts(self, "embedding_dim", "min_count", also=["auto"])
        check_numbers(self, "dropout", "embedding_dropout", below=1)
        check_numbers(self, "token_dropout", below=1, also=["auto"])
        check_flags(self, "tune_embeddings")
        check_counts(self, "max_length", also=["auto", None])
        check_choice(self, "fusion", ("row", "columns"))

    def _read(self, X: Any, *, fitting: bool) -> Any:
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

    def _contents(self, documents: Any) -> Iterable[bytes]:
        return _tokens_of(documents).contents()

    def _learn_inputs(self, documents: Any) -> None:
        lengths = _tokens_of(documents).lengths
        limit: Any = self.max_length
        self.has_long_texts_ = _lost_share(lengths, _USUAL_LENGTH) > _MOST_TO_LOSE
        if limit == "auto":
            longest = self._longest_auto_length if self.has_long_texts_ else _USUAL_LENGTH
            wanted = np.ceil(np.quantile(lengths, 0.99))
            limit = int(np.clip(wanted, _SHORTEST_AUTO_LENGTH, longest))
        self.max_length_: int | None = limit
        if (lost := _lost_share(lengths, limit)) > _MOST_TO_LOSE:
            warn(
                f"max_length={limit} cuts off {lost:.0%} of the tokens, in "
                f"{np.mean(lengths > limit):.0%} of the documents. To read more, raise "
                "max_length or set it to None, or use HANClassifier."
            )
        self._learn_tokens(self._cut(documents))

    def _learn_tokens(self, documents: Documents) -> None:
        tokens = _tokens_of(documents)
        words, self.n_buckets_ = choose_words(tokens, self.min_count, self.max_vocabulary)
        self.vocabulary_ = index_words(list(words), start=1)
        self.vector_scaling_: Any = None
        if not isinstance(documents, EmbeddedDocuments):
            self.embedding_dim_ = 100 if self.embedding_dim == "auto" else int(self.embedding_dim)
            if not self.tune_embeddings:
                warn_no_effect(self, "tune_embeddings", "without the vectors of a Word2VecEmbedder")
            return
        self.embedding_dim_ = width = documents.vectors.shape[1]
        if self.embedding_dim not in ("auto", width):
            warn_no_effect(self, "embedding_dim", f"on given vectors of width {width}")
        if not self.tune_embeddings:
            self.vocabulary_ = {}
        counts = documents.tokens.word_counts() * (documents.vector_rows >= 0)
        self.vector_scaling_ = _scaling(documents.vectors[documents.vector_rows], counts)
        if documents.document_vectors is not None:
            self.document_scaling_ = _scaling(documents.document_vectors, np.ones(len(documents)))

    def _encode(self, documents: Any, device: torch.device) -> Inputs:
        return self._encode_tokens(self._cut(documents), device)

    def _encode_tokens(self, documents: Documents, device: torch.device) -> Sequences:
        tokens = _tokens_of(documents)
        stored = as_stored(tokens, self.vocabulary_, self.n_buckets_)
        word_ids = stored.look_up(self.vocabulary_, missing=0)
        if not isinstance(documents, EmbeddedDocuments):
            return Sequences(tokens, word_ids, device)
        vectors = _scale(documents.vectors[documents.vector_rows], *self.vector_scaling_)
        vectors[documents.vector_rows < 0] = 0
        extra = documents.document_vectors
        if extra is not None:
            extra = _scale(extra, *self.document_scaling_)
        return Sequences(tokens, word_ids, device, vectors, documents.weights, extra)

    def _cut(self, documents: Documents) -> Documents:
        if self.max_length_ is None or not (_tokens_of(documents).lengths > self.max_length_).any():
            return documents
        if isinstance(documents, EmbeddedDocuments):
            return documents.take_rows(np.arange(len(documents)), self.max_length_)
        return documents.take(np.arange(len(documents)), self.max_length_)[0]


def _tokens_of(documents: Documents) -> TokenIds:
    return documents.tokens if isinstance(documents, EmbeddedDocuments) else documents


def _scaling(vectors: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    if not counts.any():
        return np.zeros(vectors.shape[1], np.float32), 1.0
    mean = np.average(vectors, axis=0, weights=counts).astype(np.float32)
    spread = np.sqrt(np.average(((vectors - mean) ** 2).mean(axis=1), weights=counts))
    return mean, float(_VECTOR_SCALE / spread) if spread > 1e-6 else 1.0


def _scale(vectors: np.ndarray, mean: np.ndarray, factor: float) -> np.ndarray:
    return (vectors - mean) * np.float32(factor)


def _lost_share(lengths: np.ndarray, limit: int | None) -> float:
    if limit is None:
        return 0.0
    return float(np.maximum(lengths - limit, 0).sum() / max(lengths.sum(), 1))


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
