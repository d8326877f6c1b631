"""Cutting normalised text into words.

Private instances of jieba or rjieba cut the runs of Chinese characters, and patterns cut the rest.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from itertools import groupby
from typing import Any

import rjieba

from sktext.system.extras import import_quietly, package_folder

# The characters that both engines segment.
HAN = "\u4e00-\u9fd5"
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

# A word, its frequency and its part of speech.
UserWord = tuple[str, int | None, str | None]


class Segmenter:
    """Cuts text with one engine and one user dictionary."""

    def __init__(self, engine: str, user_words: tuple[UserWord, ...]) -> None:
        self._engine = engine
        self._han_words = [(w, count) for w, count, _ in user_words if _HAN_WORD.fullmatch(w)]
        # The engines never see spaces, signs or accents, so such words are found beforehand.
        literal = [w for w, count, _ in user_words if count != 0 and not _HAN_WORD.fullmatch(w)]
        self._literal = re.compile(f"({_any_of(literal)})") if literal else None

    @cached_property
    def _cut_run(self) -> Callable[[str], list[str]]:
        """A new engine's, which also knows the user's words."""
        engine = rjieba.Jieba() if self._engine == "rjieba" else _Jieba()
        for word, count in _mixed_dictionary_words().items():
            if not engine.has_word(word):
                engine.add_word(word, count, None)
        # Short words first: a longer one has to outweigh those that it contains.
        for word, frequency in sorted(self._han_words, key=lambda entry: len(entry[0])):
            if frequency != 0:
                frequency = max(frequency or 0, engine.suggest_freq(word))
            engine.add_word(word, frequency, None)
        if not (deleted := {word for word, count in self._han_words if count == 0}):
            return engine.cut
        # The search for unknown words can put a deleted word together again.
        return lambda run: [p for w in engine.cut(run) for p in (w if w in deleted else [w])]

    def cut(self, text: str, keep_spaces: bool = False) -> list[str]:
        """Return the words of a text."""
        if self._literal is None:
            return self._cut_plain(text, keep_spaces)
        words = []
        for position, part in enumerate(self._literal.split(text)):
            is_literal = position % 2
            words += [" ".join(part.split())] if is_literal else self._cut_plain(part, keep_spaces)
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
    return _any_of(word for word in _mixed_dictionary_words() if word.isascii())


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
    mixed = _any_of(word for word in _mixed_dictionary_words() if not word.isascii())
    han = f"[{HAN}]{{1,{_LONGEST_RUN}}}"
    return re.compile(f"({han}|{mixed}(?:{han})?)|({_other_token(keep_spaces)})")


@cache
def _mixed_dictionary_words() -> dict[str, int]:
    """The frequencies of dictionary words that are not all Chinese, such as T恤, in both cases."""
    entries = (package_folder("jieba") / "dict.txt").read_text(encoding="utf-8")
    found = re.findall(rf"^([{HAN}]*[^\s{HAN}]\S*) (\d+)", entries, re.MULTILINE)
    return {form: int(count) for word, count in found for form in (word, word.lower())}


class _Jieba:
    """jieba with rjieba's interface, and none of its process-wide state.

    Its own loader trusts a cache in the temp folder and logs, and its own `cut` obeys words that
    any other tokenizer in the process has deleted.
    """

    def __init__(self) -> None:
        jieba = import_quietly("jieba")
        self._hmm = jieba.finalseg
        self.tokenizer = jieba.Tokenizer()
        dictionary = self.tokenizer.get_dict_file()
        self.tokenizer.FREQ, self.tokenizer.total = self.tokenizer.gen_pfdict(dictionary)
        self.tokenizer.initialized = True

    def has_word(self, word: str) -> bool:
        return bool(self.tokenizer.FREQ.get(word))

    def suggest_freq(self, word: str) -> int:
        return self.tokenizer.suggest_freq(word)

    def add_word(self, word: str, frequency: int, tag: None) -> None:
        if frequency:
            self.tokenizer.add_word(word, frequency)
        elif word in self.tokenizer.FREQ:
            self.tokenizer.FREQ[word] = 0

    def cut(self, run: str) -> list[str]:
        words: list[str] = []
        known = self.tokenizer.cut(run, HMM=False)
        for is_loose, group in groupby(known, lambda word: len(word) == 1 and word >= "\u4e00"):
            pieces = list(group)
            if is_loose and len(pieces) > 1 and not self.has_word("".join(pieces)):
                pieces = self._guess_words("".join(pieces))
            words += pieces
        return words

    def _guess_words(self, characters: str) -> list[str]:
        hmm = self._hmm
        _, states = hmm.viterbi(characters, "BMES", hmm.start_P, hmm.trans_P, hmm.emit_P)
        return [characters[slice(*word.span())] for word in re.finditer("BM*E|.", "".join(states))]


@cache
def _tagger() -> Any:
    return import_quietly("jieba.posseg").POSTokenizer(_Jieba().tokenizer)


@lru_cache(maxsize=100_000)
def part_of_speech(word: str) -> str:
    """jieba's tag for a word: the dictionary's, or else its guess for the word's last part."""
    tagger = _tagger()
    tag = tagger.word_tag_tab.get(word) or tagger.lcut(word)[-1].flag
    if tag != "zg":
        return tag
    # The dictionary files thousands of characters, 很 and 啊 among them, under this one tag.
    hmm = import_quietly("jieba.posseg")
    _, states = hmm.viterbi(word, hmm.char_state_tab_P, hmm.start_P, hmm.trans_P, hmm.emit_P)
    return states[-1][1]


def common_chinese_words() -> list[str]:
    """Those of jieba's dictionary, the commonest first."""
    lines = (package_folder("jieba") / "dict.txt").read_text(encoding="utf-8").splitlines()
    entries = sorted(map(str.split, lines), key=lambda entry: -int(entry[1]))
    return [word for word, *_ in entries if _HAN_WORD.fullmatch(word)]
