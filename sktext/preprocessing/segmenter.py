"""Cutting normalised text into words. Everything but Chinese is cut here, outside the engine."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache

from sktext.preprocessing.engines import HAN, Cut, load_engine, mixed_dictionary_words
from sktext.preprocessing.word_lists import UserWord

# Every ideograph, with the rare ones that the engines don't know.
IDEOGRAPHS = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
CHINESE = re.compile(f"[{IDEOGRAPHS}]")

# The engines' search for unknown words is quadratic in the length of a run.
_LONGEST_RUN = 500
_ALPHANUMERIC = rf"[^\W_{IDEOGRAPHS}]"
_LETTER = rf"[^\W\d_{IDEOGRAPHS}]"
_EMOJI_MODIFIERS = "\ufe0e\ufe0f\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f"
_SYMBOL = (
    "[\U0001f1e6-\U0001f1ff]{2}"
    rf"|[^\s\u200c\u200d](?:[{_EMOJI_MODIFIERS}]|\u200d[^\w\s])*"
)
_SPACE_IN_CHINESE = f"|(?<=[{HAN}]) |(?<![{HAN} ]) (?= *[{HAN}])"
_HAN_WORD = re.compile(f"[{HAN}]+")


class Segmenter:
    """Cuts text with one engine and one user dictionary."""

    def __init__(self, engine: str, user_words: tuple[UserWord, ...]) -> None:
        self._engine = engine
        self._han_words = [(w, count) for w, count, _ in user_words if _HAN_WORD.fullmatch(w)]
        self._deleted = {word for word, count in self._han_words if count == 0}
        # The engines never see spaces, signs or accents, so such words are found beforehand.
        literal = [w for w, count, _ in user_words if count != 0 and not _HAN_WORD.fullmatch(w)]
        self._literal = re.compile(f"({_any_of(literal)})") if literal else None

    @cached_property
    def _cut_run(self) -> Cut:
        cut = load_engine(self._engine, self._han_words)
        if not self._deleted:
            return cut
        # The search for unknown words can put a deleted word together again.
        return lambda run: [p for w in cut(run) for p in (w if w in self._deleted else [w])]

    def cut(self, text: str, keep_spaces: bool = False) -> list[str]:
        """Return the words of a text."""
        if self._literal is None:
            return self._cut_plain(text, keep_spaces)
        words = []
        for position, part in enumerate(self._literal.split(text)):
            words += (
                [" ".join(part.split())] if position % 2 else self._cut_plain(part, keep_spaces)
            )
        return words

    def _cut_plain(self, text: str, keep_spaces: bool) -> list[str]:
        if text.isascii():
            return _ascii_pattern().findall(text)
        words: list[str] = []
        for run, other in _run_pattern(keep_spaces).findall(text):
            if run:
                words += self._cut_run(run)
            else:
                words.append(other)
        return words


@lru_cache(maxsize=8)
def get_segmenter(engine: str, user_words: tuple[UserWord, ...]) -> Segmenter:
    """Engines are slow to build and cannot be pickled, so a process builds each once."""
    return Segmenter(engine, user_words)


def cut_characters(text: str, keep_spaces: bool = False) -> list[str]:
    """Return each Chinese character apart, and other words whole, with no engine."""
    return (_ascii_pattern() if text.isascii() else _character_pattern(keep_spaces)).findall(text)


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of `words` that doesn't start or end inside a Latin word."""
    ordered = sorted(words, key=lambda word: (-len(word), word))
    choices = "|".join(r"\s+".join(map(re.escape, word.split())) for word in ordered)
    starts = re.escape("".join(sorted({word[0] for word in ordered})))
    inside = rf"(?<={_ALPHANUMERIC}){_ALPHANUMERIC}|(?<=\d)\.\d|(?<=\d\.)\d|(?<={_LETTER})'t\b"
    edge = f"(?!{inside})"
    return f"(?=[{starts}]){edge}(?:{choices}){edge}"


def _word(alphanumerics: str) -> str:
    """A pattern for a word or number, which keeps don't, 3.5 and 1,000 whole."""
    joint = rf"(?<=\d)(?:\.(?=\d)|,(?=\d{{3}}(?!\d)))|(?<={_LETTER})'(?={_LETTER})"
    return rf"{alphanumerics}(?:(?=[.,'])(?:{joint}){alphanumerics})*"


def _latin_terms() -> str:
    """C++, C# and the other dictionary words without Chinese."""
    return _any_of(word for word in mixed_dictionary_words() if word.isascii())


@cache
def _other_token(keep_spaces: bool) -> str:
    marks = "".join(c for c in map(chr, range(0x300, 0xFE30)) if unicodedata.category(c)[0] == "M")
    word = _word(f"{_ALPHANUMERIC}+(?:[{marks}]+{_ALPHANUMERIC}*)*")
    return f"{_latin_terms()}|{word}|{_SYMBOL}" + _SPACE_IN_CHINESE * keep_spaces


@cache
def _ascii_pattern() -> re.Pattern[str]:
    return re.compile(rf"{_latin_terms()}|{_word('[a-zA-Z0-9]+')}|\S")


@cache
def _character_pattern(keep_spaces: bool) -> re.Pattern[str]:
    return re.compile(f"[{HAN}]|{_other_token(keep_spaces)}")


@cache
def _run_pattern(keep_spaces: bool) -> re.Pattern[str]:
    mixed = _any_of(word for word in mixed_dictionary_words() if not word.isascii())
    han = f"[{HAN}]{{1,{_LONGEST_RUN}}}"
    return re.compile(f"({han}|{mixed}(?:{han})?)|({_other_token(keep_spaces)})")
