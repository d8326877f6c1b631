"""User dictionaries and stop words, read once at fit into plain data."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from sktext.base.normalize import normalize

_DICTIONARY_LINE = re.compile(r"(.+?)(?:[ \t]+(\d+)(?:[ \t]+([a-z]+))?|[ \t]+([a-z]+))?")

# jieba's parts of speech. Only these end a dictionary line, so "machine learning" is one word.
POS_TAGS = frozenset(
    """a ad ag an b c d df dg e eng f g h i j k l m mg mq n ng nr nrfg nrt ns nt nz o p q r rg rr
    rz s t tg u ud ug uj ul uv uz v vd vg vi vn vq w x y z zg""".split()  # noqa: SIM905
)

# Public stop lists drop negations and verdicts, which are what a review's label hangs on.
_NEGATION = re.compile(r"[不没无非未别莫勿否甭毋]|n't$")
_MEANINGFUL = frozenset(
    """no not never none nor neither nobody nothing nowhere noone no-one cannot without hardly
    barely scarcely against aint arent cant couldnt darent didnt doesnt dont hadnt hasnt havent
    isnt maynt mightnt mustnt neednt oughtnt shant shouldnt wasnt werent wont wouldnt
    good goods better best great greater greatest well like likely interesting important useful
    unfortunately awfully sorry problem problems 好 大 小 多 少 快 难""".split()  # noqa: SIM905
)

UserWord = tuple[str, int | None, str | None]


def read_user_words(source: Any, lowercase: bool) -> tuple[UserWord, ...]:
    """Return ``(word, frequency, tag)`` for words, or for the lines of a jieba dictionary."""
    if source is None:
        return ()
    entries: list[UserWord] = [(word, None, None) for word in _read_words(source, "user_words")]
    if isinstance(source, str | os.PathLike):
        entries = [_parse_entry(line) for line, _, _ in entries]
    by_word = {_tidy(word, lowercase): rest for word, *rest in entries}
    return tuple((word, *by_word[word]) for word in sorted(by_word) if word)  # type: ignore[misc]


def read_stop_words(source: Any) -> frozenset[str]:
    """Return stop words in lower case, which is how tokens are compared with them."""
    if source is None:
        return frozenset()
    if isinstance(source, str) and source == "builtin":
        return _builtin_stop_words()
    return frozenset(_tidy(word, lowercase=True) for word in _read_words(source, "stop_words"))


@cache
def _builtin_stop_words() -> frozenset[str]:
    import stopwordsiso

    words = (_tidy(word, lowercase=True) for word in stopwordsiso.stopwords(["zh", "en"]))
    return frozenset(word for word in words if not _NEGATION.search(word)) - _MEANINGFUL


def _tidy(word: str, lowercase: bool) -> str:
    return " ".join(normalize(word, lowercase).split())


def _parse_entry(line: str) -> UserWord:
    match = _DICTIONARY_LINE.fullmatch(line)
    assert match is not None
    word, frequency, tag, lone_tag = match.groups()
    if lone_tag and lone_tag not in POS_TAGS:
        return line, None, None
    return word, None if frequency is None else int(frequency), tag or lone_tag


def _read_words(source: Any, parameter: str) -> list[str]:
    """A list's words, or a file's lines."""
    if not isinstance(source, str | os.PathLike):
        words = list(source) if isinstance(source, Iterable) else [source]
        if odd := [word for word in words if not isinstance(word, str)]:
            raise ValueError(f"{parameter} must be a file or a list of strings; found {odd[0]!r}.")
        return words
    path = Path(source)
    if not path.is_file():
        builtin = ", 'builtin'" if parameter == "stop_words" else ""
        raise ValueError(
            f"{parameter}={str(source)!r} is not a file. Give a list of words{builtin}, "
            "or the path of a file with one word a line."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(
            f"{parameter}: {path} is not UTF-8. Save it as UTF-8, or pass the words as a list."
        ) from None
    return [line.strip() for line in lines if line.strip()]
