"""Sentences of Chinese and English text."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sktext.base.params import is_count
from sktext.preprocessing.segmenter import CHINESE, IDEOGRAPHS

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
