"""The base class of networks that read a document as one sequence of tokens."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.params import check_choice, check_counts
from sktext.nn.models import Head, SequenceModel
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens
from sktext.system.messages import warn
from sktext.training.network import network
from sktext.training.sequences import Sequences
from sktext.training.token_network import Documents, TokenClassifier, take_documents, tokens_of

_SHORTEST_AUTO_LENGTH, _USUAL_LENGTH = 256, 512
_MOST_TO_LOSE = 0.2


@network
class SequenceClassifier(TokenClassifier):
    """Reads raw texts, tokens or `EmbeddedDocuments`. A subclass fills in `build_layers`."""

    _parameter_docs: ClassVar[str] = """
    max_length : int, "auto" or None, default="auto"
        Tokens past this many are cut off, with a warning if that loses over a fifth of the
        corpus. "auto" covers 99% of the documents, within 256 to 512 tokens; a TextCNN reads
        up to 4,096 if it would otherwise lose that much. None cuts nothing.
    fusion : {"row", "columns"}, default="row"
        Where the document vectors of `EmbeddedDocuments` go: after the last token as one more
        row (resized by a linear layer if their width differs), or beside every token.
    """
    _attribute_docs: ClassVar[str] = """
    max_length_ : int or None
        Where documents are cut off.
    """

    # For long texts. A recurrent network's cost is too high for it to read further unasked.
    _longest_auto_length: ClassVar[int] = _USUAL_LENGTH

    max_length: int | str | None = "auto"
    fusion: str = "row"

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

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "max_length", also=["auto", None])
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
        return tokens_of(documents).contents()

    def _take(self, documents: Documents, rows: np.ndarray) -> Documents:
        return take_documents(documents, rows)

    def _learn_inputs(self, documents: Documents) -> None:
        lengths = tokens_of(documents).lengths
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

    def _reads_long_texts(self) -> bool:
        reads_on = self.max_length_ is None or self.max_length_ > _USUAL_LENGTH
        return reads_on and self.has_long_texts_

    def _encode(self, documents: Documents, device: torch.device) -> Sequences:
        return self._encode_tokens(self._cut(documents), device)

    def _cut(self, documents: Documents) -> Documents:
        if self.max_length_ is None or not (tokens_of(documents).lengths > self.max_length_).any():
            return documents
        return take_documents(documents, np.arange(len(documents)), self.max_length_)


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
