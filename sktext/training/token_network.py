"""The base class of networks that embed tokens."""

from typing import Any, ClassVar

import numpy as np
import torch

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.params import check_counts, check_flags, check_numbers, warn_no_effect
from sktext.base.tokens import TokenIds, index_words
from sktext.features.vocabulary import as_stored, choose_words
from sktext.nn.layers import TokenEmbedding
from sktext.training.network import NetworkClassifier, network
from sktext.training.sequences import Sequences

Documents = TokenIds | EmbeddedDocuments

# Given vectors are centred and scaled to this root mean square, whatever made them.
_VECTOR_SCALE = 0.5


@network
class TokenClassifier(NetworkClassifier):
    """Owns the vocabulary, and the scaling of vectors that come with the data."""

    _parameter_docs: ClassVar[str] = """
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
    min_count : int or "auto", default="auto"
        Rarer tokens get no trained vector. "auto" is 2, or 1 in a corpus of under 500,000 tokens.
        A word of a single text is never stored: at 1 it has a hash bucket, and above 1 nothing.
    max_vocabulary : int, optional
        Train vectors for only this many of the most frequent tokens.
    embedding_dropout : float
        Dropout on the token vectors, with one mask for each distinct word of a batch.
    token_dropout : float or "auto"
        The share of tokens blanked in training. "auto" is 0.1, or 0.3 where a network reads long
        texts whole, and has more to memorise.
    """
    _attribute_docs: ClassVar[str] = """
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

    n_buckets_ = 0

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "dense_size", "max_vocabulary", also=[None])
        check_counts(self, "embedding_dim", "min_count", also=["auto"])
        check_numbers(self, "dropout", "embedding_dropout", below=1)
        check_numbers(self, "token_dropout", below=1, also=["auto"])
        check_flags(self, "tune_embeddings")

    def _reads_long_texts(self) -> bool:
        return True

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

    def _learn_tokens(self, documents: Documents) -> None:
        tokens = tokens_of(documents)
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

    def _encode_tokens(self, documents: Documents, device: torch.device) -> Sequences:
        tokens = tokens_of(documents)
        stored = as_stored(tokens, self.vocabulary_, self.n_buckets_)
        word_ids = stored.look_up(self.vocabulary_, missing=0)
        if not isinstance(documents, EmbeddedDocuments):
            return Sequences.build(tokens, word_ids, device)
        vectors = _scale(documents.vectors[documents.vector_rows], *self.vector_scaling_)
        vectors[documents.vector_rows < 0] = 0
        extra = documents.document_vectors
        if extra is not None:
            extra = _scale(extra, *self.document_scaling_)
        return Sequences.build(tokens, word_ids, device, vectors, documents.weights, extra)


def tokens_of(documents: Documents) -> TokenIds:
    return documents.tokens if isinstance(documents, EmbeddedDocuments) else documents


def take_documents(
    documents: Documents, rows: np.ndarray, max_length: int | None = None
) -> Documents:
    if isinstance(documents, EmbeddedDocuments):
        return documents.take_rows(rows, max_length)
    return documents.take(rows, max_length)[0]


def _scaling(vectors: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    if not counts.any():
        return np.zeros(vectors.shape[1], np.float32), 1.0
    mean = np.average(vectors, axis=0, weights=counts).astype(np.float32)
    spread = np.sqrt(np.average(((vectors - mean) ** 2).mean(axis=1), weights=counts))
    return mean, float(_VECTOR_SCALE / spread) if spread > 1e-6 else 1.0


def _scale(vectors: np.ndarray, mean: np.ndarray, factor: float) -> np.ndarray:
    return (vectors - mean) * np.float32(factor)
