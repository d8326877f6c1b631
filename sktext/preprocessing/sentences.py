"""Cutting long texts into sentences, and into chunks that an encoder can read."""

import math
import re
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import cycle, islice, pairwise
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktext.base.estimator import TextPreprocessor
from sktext.base.inputs import check_not_empty, check_texts, object_array
from sktext.base.params import check_choice, check_counts, is_count
from sktext.base.state import public
from sktext.preprocessing.segmenter import CHINESE, IDEOGRAPHS
from sktext.system.messages import warn

Span = tuple[int, int]

_CLOSERS = "\"'”’」』）)】》\\]"
_END = re.compile(rf"[。！？!?；…｡.．]+[{_CLOSERS}]*")
_WORD_BEFORE = re.compile(r"(?:[A-Za-z]\.)*[A-Za-z]+(?:['’][A-Za-z]+)?\Z")
# These never end a sentence. The others do when a capital follows.
_TITLES = frozenset("mr mrs ms dr prof st mt sen rep gov gen lt col sgt rev vs e.g i.e cf".split())  # noqa: SIM905
_ABBREVIATIONS = frozenset(
    """etc inc ltd co corp jr sr al no vol fig eq pp approx dept ave a.m p.m ph.d
    jan feb mar apr jun jul aug sep sept oct nov dec""".split()  # noqa: SIM905
)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
_NEXT_CHARACTER = re.compile(r"\s*(.?)")
_PAUSE = re.compile(r".*[，,、：:;]|.*\s", re.DOTALL)
_WIDE = f"[{IDEOGRAPHS}\u3001-\u3011，：；！？（）]"
_BREAK = r"[ \t]*[\r\n]\s*"
_BREAK_IN_CHINESE = re.compile(f"(?<={_WIDE}){_BREAK}|(?<=\\S){_BREAK}(?={_WIDE})")
# A shorter line was ended by its writer, not by the margin. Chinese characters count double.
_NARROWEST_WRAP = 40

_TEXTS_TO_MEASURE = 2_000
_BROKEN_WORD = re.compile(r"(?<=\s)[A-Za-z]{1,20}\Z")


def split_sentences(text: str, max_length: int = 200) -> list[str]:
    """Split Chinese or English text into sentences, losing nothing but white space.

    A sentence keeps its closing quotes, and doesn't end at a decimal point, an abbreviation or
    a line that was wrapped at a margin. It does end at any other line break.

    Parameters
    ----------
    text : str
    max_length : int, default=200
        A sentence of more characters is split, at a comma or a space where it has one.

    Returns
    -------
    list of str

    See Also
    --------
    TextChunker : Cuts pieces of one length instead.

    Examples
    --------
    >>> from sktext import split_sentences
    >>> split_sentences("他说：“涨了3.5%。”Dr. Li agreed. So did I")
    ['他说：“涨了3.5%。”', 'Dr. Li agreed.', 'So did I']
    """
    if not isinstance(text, str):
        raise ValueError(f"split_sentences takes one string; got {type(text).__name__}.")
    if not is_count(max_length):
        raise ValueError(f"max_length must be an integer of at least 1; got {max_length!r}.")
    spans = sentence_spans(text, max_length)
    return [_BREAK_IN_CHINESE.sub("", text[start:end]) for start, end in spans]


def sentence_spans(text: str, max_length: int = 200) -> list[Span]:
    """Where each sentence starts and ends in `text`."""
    ends = (match.end() for match in _END.finditer(text) if _ends_sentence(text, match))
    cuts = sorted({0, len(text), *ends, *_paragraph_ends(text)})
    return [piece for span in pairwise(cuts) for piece in _fit(text, *span, max_length)]


def mend_wraps(sentence: str) -> str:
    """Rejoin Chinese words that a margin broke, with soft hyphens that keep every position."""
    return _BREAK_IN_CHINESE.sub(lambda gap: "\xad" * len(gap[0]), sentence)


def _ends_sentence(text: str, match: re.Match[str]) -> bool:
    marks, after = match[0].rstrip(_CLOSERS), text[match.end() : match.end() + 1]
    following = _NEXT_CHARACTER.match(text, match.end())[1]  # type: ignore[index]
    if not marks.isascii() and marks != "．":
        return True
    if CHINESE.match(text[match.start() - 1 : match.start()]) and marks not in ".．":
        return True
    if after.isalnum() and not CHINESE.match(after):
        return False  # 3.5, example.com, page?id=1
    if marks != match[0] and following.islower():
        return False  # "Really?" she asked.
    if marks not in ".．":
        return True
    before = text[max(match.start() - 20, 0) : match.start()]
    if re.search(r"(?:\A|\n)\s*\d{1,2}\Z", before):
        return False  # the number of a list's item
    if not (found := _WORD_BEFORE.search(before)):
        return not (after and after in ",;:，")
    word = found[0].lower()
    if word in _TITLES or (len(word) == 1 and found[0] != "I") or after in tuple(",;:，"):
        return False
    if word in _ABBREVIATIONS:
        return following.isupper()
    return "." not in word  # U.S. Army


def _paragraph_ends(text: str) -> Iterator[int]:
    """The line breaks that a writer made."""
    lines = [(match.end(), match[0].rstrip()) for match in _LINE.finditer(text) if match[0]]
    widths = [len(line) + len(CHINESE.findall(line)) for _, line in lines]
    for number, ((end, line), (_, following)) in enumerate(pairwise(lines)):
        margin = max(widths[max(number - 1, 0) : number + 2])
        is_full = widths[number] >= max(_NARROWEST_WRAP, 0.75 * margin)
        is_full |= widths[number] >= 0.75 * _NARROWEST_WRAP and following[:1].islower()
        if not (is_full and following and _indent(following) <= max(_indent(line), 1)):
            yield end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _fit(text: str, start: int, end: int, max_length: int) -> Iterator[Span]:
    end = start + len(text[start:end].rstrip())
    while start < end:
        start = _NEXT_CHARACTER.match(text, start).start(1)  # type: ignore[union-attr]
        stop = min(start + max_length, end)
        if stop < end and (pause := _PAUSE.match(text, start + max_length // 2, stop)):
            stop = pause.end()
        yield start, start + len(text[start:stop].rstrip())
        start = stop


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
        capped = [] if self.n_chunks_ is None else texts
        lost = [sum(b - a for a, b in self._all_spans(text)[self.n_chunks_ :]) for text in capped]
        if any(lost):
            warn(
                f"n_chunks={self.n_chunks_} cuts off {sum(lost) / sum(map(len, texts)):.1%} of "
                f"the text, in {np.count_nonzero(lost)} of {len(texts)} documents. "
                "n_chunks=None keeps it all."
            )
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


def join_spans(text: str, spans: list[Span]) -> str:
    return "".join(text[start:end] for start, end in spans)


def _mean_sentence_length(texts: list[str]) -> int:
    sample = texts[:: math.ceil(len(texts) / _TEXTS_TO_MEASURE)]
    lengths = [end - start for text in sample for start, end in sentence_spans(text)]
    return round(float(np.mean(lengths))) if lengths else 1
