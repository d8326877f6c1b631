"""Cutting long texts into chunks that an encoder can read."""

import math
import re
from dataclasses import KW_ONLY, dataclass
from itertools import cycle, islice
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktext.base.estimator import TextPreprocessor
from sktext.base.inputs import check_not_empty, check_texts, object_array
from sktext.base.params import check_choice, check_counts
from sktext.base.state import public
from sktext.preprocessing.sentences import Span, sentence_spans
from sktext.system.messages import warn

_TEXTS_TO_MEASURE = 2_000
_BROKEN_WORD = re.compile(r"(?<=\s)[A-Za-z]{1,20}\Z")


@public
@dataclass(eq=False, repr=False)
class TextChunker(TextPreprocessor):
    """Cut each text into pieces of L characters, and group K pieces into a chunk.

    Parameters
    ----------
    piece_length : int or "auto", default="auto"
        L. "auto" is the corpus's mean sentence length.
    pieces_per_chunk : int or "auto", default="auto"
        K. "auto" is as many as fit in `max_characters`.
    n_chunks : int, "auto" or None, default=None
        N, the number of chunks to keep, with a warning if text is lost. None keeps all, and
        "auto" is enough for 95% of the corpus's texts.
    padding : {"mask", "repeat"}, default="mask"
        What fills a short text. "mask" adds nothing, and leaves the network to mask what is
        absent; it also moves an English word that a chunk would break into the next. "repeat"
        starts the text again, as the paper does, until its N chunks (or its last) are full.
    max_characters : int, default=510
        The longest chunk: BERT's 512 tokens, less its two markers.

    Attributes
    ----------
    piece_length_, pieces_per_chunk_ : int
    n_chunks_ : int or None

    See Also
    --------
    BertChunkClassifier : Takes one as its `chunker`.
    split_sentences : Cuts at the ends of sentences instead.

    Examples
    --------
    >>> from sktext import TextChunker
    >>> TextChunker(2, 2).fit_transform(["一二三四五"])[0]
    ['一二三四', '五']
    >>> TextChunker(2, 2, 3, padding="repeat").fit_transform(["一二三四五"])[0]
    ['一二三四', '五一二', '三四五']
    """

    piece_length: int | str = "auto"
    pieces_per_chunk: int | str = "auto"
    n_chunks: int | str | None = None
    _: KW_ONLY
    padding: str = "mask"
    max_characters: int = 510

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle L, K and N."""
        check_counts(self, "piece_length", "pieces_per_chunk", also=["auto"])
        check_counts(self, "n_chunks", also=["auto", None])
        check_counts(self, "max_characters")
        check_choice(self, "padding", ("mask", "repeat"))
        texts = check_texts(X)
        check_not_empty(len(texts))
        length: Any = self.piece_length
        count: Any = self.pieces_per_chunk
        if length == "auto":
            room = self.max_characters // (1 if count == "auto" else count)
            length = max(min(_mean_sentence_length(texts), room), 1)
        if count == "auto":
            count = max(self.max_characters // length, 1)
        if length * count > self.max_characters:
            raise ValueError(
                f"TextChunker: {count} pieces of {length} characters are over max_characters="
                f"{self.max_characters}, the encoder's limit. Lower piece_length or "
                "pieces_per_chunk."
            )
        self.piece_length_, self.pieces_per_chunk_ = length, count
        self.n_chunks_: Any = self.n_chunks
        if self.n_chunks == "auto":
            needed = [len(self._all_spans(text)) for text in texts]
            self.n_chunks_ = max(math.ceil(np.quantile(needed, 0.95)), 1)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a 1-D array with a list of chunks for each text."""
        check_is_fitted(self)
        texts = check_texts(X)
        self._warn_of_loss(texts)
        chunks = [[join_spans(text, spans) for spans in self.locate(text)] for text in texts]
        return self._indexed_like(X, object_array(chunks))

    def locate(self, text: str) -> list[list[Span]]:
        """Return the spans of `text` that make up each of its chunks."""
        if self.padding == "mask" or not text:
            return [[span] for span in self._all_spans(text)[: self.n_chunks_]]
        length, count = self.piece_length_, self.pieces_per_chunk_
        pieces = [(start, min(start + length, len(text))) for start in range(0, len(text), length)]
        endless = cycle(pieces)
        n_chunks = self.n_chunks_ or math.ceil(len(pieces) / count)
        return [list(islice(endless, count)) for _ in range(n_chunks)]

    def _all_spans(self, text: str) -> list[Span]:
        spans, start = [], 0
        while start < len(text):
            end = min(start + self.piece_length_ * self.pieces_per_chunk_, len(text))
            breaks_word = (
                self.padding == "mask" and text[end : end + 1].encode(errors="ignore").isalpha()
            )
            if breaks_word and (word := _BROKEN_WORD.search(text, max(start + 1, end - 20), end)):
                end = word.start()
            spans.append((start, end))
            start = end
        return spans

    def _warn_of_loss(self, texts: list[str]) -> None:
        if self.n_chunks_ is None:
            return
        lost = [sum(b - a for a, b in self._all_spans(text)[self.n_chunks_ :]) for text in texts]
        if any(lost):
            warn(
                f"n_chunks={self.n_chunks_} cuts off {sum(lost) / sum(map(len, texts)):.1%} of "
                f"the text, in {np.count_nonzero(lost)} of {len(texts)} documents. "
                "n_chunks=None keeps it all."
            )


def join_spans(text: str, spans: list[Span]) -> str:
    return "".join(text[start:end] for start, end in spans)


def _mean_sentence_length(texts: list[str]) -> int:
    sample = texts[:: math.ceil(len(texts) / _TEXTS_TO_MEASURE)]
    lengths = [end - start for text in sample for start, end in sentence_spans(text)]
    return round(float(np.mean(lengths))) if lengths else 1
