"""Where tokens stand in the text that they came from."""

import unicodedata
from collections.abc import Iterator

from sktext.preprocessing.normalize import normalize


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
