"""Private instances of jieba and rjieba, which cut runs of Chinese characters into words."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import rjieba

from sktext.system.extras import import_quietly, package_folder

# The characters that both engines segment.
HAN = "\u4e00-\u9fd5"

Cut = Callable[[str], list[str]]


@cache
def mixed_dictionary_words() -> dict[str, int]:
    """The frequencies of dictionary words that are not all Chinese, such as T恤, in both cases."""
    entries = (package_folder("jieba") / "dict.txt").read_text(encoding="utf-8")
    found = re.findall(rf"^([{HAN}]*[^\s{HAN}]\S*) (\d+)", entries, re.MULTILINE)
    return {form: int(count) for word, count in found for form in (word, word.lower())}


def load_engine(name: str, words: Iterable[tuple[str, int | None]]) -> Cut:
    """Return the cutting function of a new engine that also knows `words`."""
    engine = rjieba.Jieba() if name == "rjieba" else _Jieba()
    for word, count in mixed_dictionary_words().items():
        if not engine.has_word(word):
            engine.add_word(word, count, None)
    # Short words first: a longer one has to outweigh those that it contains.
    for word, frequency in sorted(words, key=lambda entry: len(entry[0])):
        if frequency != 0:
            frequency = max(frequency or 0, engine.suggest_freq(word))
        engine.add_word(word, frequency, None)
    return engine.cut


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
        for is_loose, group in groupby(self.tokenizer.cut(run, HMM=False), _is_lone_character):
            pieces = list(group)
            if is_loose and len(pieces) > 1 and not self.has_word("".join(pieces)):
                pieces = self._guess_words("".join(pieces))
            words += pieces
        return words

    def _guess_words(self, characters: str) -> list[str]:
        hmm = self._hmm
        _, states = hmm.viterbi(characters, "BMES", hmm.start_P, hmm.trans_P, hmm.emit_P)
        return [characters[slice(*word.span())] for word in re.finditer("BM*E|.", "".join(states))]


def _is_lone_character(word: str) -> bool:
    return len(word) == 1 and word >= "\u4e00"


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
