"""Making text that looks the same be the same."""

import re
import unicodedata
from collections.abc import Iterator

# Controls other than white space, and lone surrogates, which cannot be encoded.
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
# Soft hyphens, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_WIDE_MARKS = [(mark, unicodedata.normalize("NFKC", mark)) for mark in "，：；！？（）…\u3000\xa0"]
_WIDE_RUN = re.compile("[\uff01-\uff5e]+")


def drop_unprintable(text: str) -> str:
    return text if text.isprintable() else _INVISIBLE.sub("", _CONTROLS.sub(" ", text))


def fold_width(text: str) -> str:
    """Apply NFKC, which turns full-width letters, digits and punctuation into ASCII."""
    if text.isascii():
        return text
    # NFKC is ten times as fast on a text that it need not change, and most need only these.
    for mark, narrow in _WIDE_MARKS:
        text = text.replace(mark, narrow)
    text = _WIDE_RUN.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFKC", text)


def normalize(text: str, lowercase: bool) -> str:
    """The form in which the tokenizer sees texts, user words and stop words alike."""
    text = fold_width(drop_unprintable(text)).replace("’", "'")
    return text.lower() if lowercase else text


def locate_words(text: str, words: list[str], lowercase: bool) -> Iterator[list[tuple[int, int]]]:
    """For each of the words cut from ``normalize(text)``, yield its characters' spans in `text`."""
    normal = normalize(text, lowercase)
    # Normalising can change the number of characters, as in "…" to "...".
    origins: list[tuple[int, int]] = []
    start = 0
    for end in range(1, len(text) + 1):
        if end == len(text) or not _joins_previous(text[end]):
            origins += [(start, end)] * len(normalize(text[start:end], lowercase))
            start = end
    position = 0
    for word in words:
        spans = []
        for character in word:
            if character != " " or word == " ":
                position = normal.index(character, position) + 1
            spans.append(origins[min(position, len(origins)) - 1])
        yield spans


def _joins_previous(character: str) -> bool:
    """Accents, half-width voicing marks, and the later letters of a Hangul syllable."""
    first = unicodedata.normalize("NFKD", character)[0]
    return bool(unicodedata.combining(first)) or "\u1160" <= first <= "\u11ff"
