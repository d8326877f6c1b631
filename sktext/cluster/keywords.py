"""The words and phrases that tell one group of texts from the others, and a name made of them."""

from collections import Counter
from functools import cache
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from sktext.features.vocabulary import blank_private
from sktext.preprocessing.segmenter import CHINESE
from sktext.preprocessing.tokenizer import JiebaTokenizer

_MOST_CHARACTERS, _MOST_PHRASES = 2_000, 30_000
_N_KEYWORDS, _LONGEST_START = 8, 24
# A phrase is rarer than its words, and says more.
_PHRASE_BONUS = 1.5
# scikit-learn's list has these, but they are what many requests are about.
_TOPICAL = frozenset(
    """amount back bill call cry detail fire front interest move name no not off out part show side
    system top up down""".split()  # noqa: SIM905
)
_CHATTER = frozenset(
    """im ive id dont did does just like need want let know tell help thanks hi hello ok okay got
    going said says 一下 一首 一个 帮 请 想 请问 我要 我想 帮我 给我 告诉 知道""".split()  # noqa: SIM905
)


def count_phrases(texts: list[str]) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the words and pairs of words, and which texts hold each.

    As in any vocabulary, two texts must hold a phrase, outside long numbers and addresses.
    """
    starts = [blank_private(text[:_MOST_CHARACTERS]) for text in texts]
    found = [_list_phrases(words) for words in JiebaTokenizer().fit_transform(starts)]
    counts = Counter(phrase for phrases in found for phrase in phrases)
    kept = sorted((phrase for phrase, n in counts.items() if n > 1), key=lambda p: (-counts[p], p))
    columns = {phrase: column for column, phrase in enumerate(kept[:_MOST_PHRASES])}
    held = [sorted(columns[phrase] for phrase in phrases if phrase in columns) for phrases in found]
    indices = np.array([column for row in held for column in row], np.int32)
    matrix = np.ones(len(indices), np.float32), indices, np.cumsum([0, *map(len, held)])
    return np.array(list(columns), object), sparse.csr_array(matrix, (len(texts), len(columns)))


def _list_phrases(words: list[str]) -> set[str]:
    telling = [word if _is_telling(word) else "" for word in words]
    # One Chinese character is seldom a keyword, but may be half of one.
    phrases = {word for word in telling if len(word) > 1} - _TOPICAL.intersection(("no", "not"))
    for first, second in pairwise(telling):
        if first and second and first != second:
            is_chinese = CHINESE.search(first[-1]) or CHINESE.search(second[0])
            phrases.add(first + " " * (not is_chinese) + second)
    return phrases


def _is_telling(word: str) -> bool:
    is_word = any(map(str.isalpha, word)) and (len(word) > 1 or not word.isascii())
    return is_word and "'" not in word and word not in _stop_words()


@cache
def _stop_words() -> frozenset[str]:
    import stopwordsiso

    chinese = stopwordsiso.stopwords("zh") - {"不", "没", "没有"}
    return frozenset((ENGLISH_STOP_WORDS - _TOPICAL) | chinese | _CHATTER)


def find_keywords(phrases: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> list[list[str]]:
    """Each group's, the best first. `counts` has how many of its `sizes` texts hold each phrase."""
    totals, keywords = counts.sum(axis=0), []
    bonus = np.array([_PHRASE_BONUS if " " in p or _is_long_chinese(p) else 1 for p in phrases])
    for own, size in zip(counts, sizes, strict=True):
        inside, outside = own / size, (totals - own + 1) / (sizes.sum() - size + 1)
        scores = bonus * inside * np.log((inside / outside).clip(1)) * (own > 1)
        chosen: list[str] = []
        for column in np.argsort(-scores, kind="stable")[: 5 * _N_KEYWORDS]:
            if scores[column] and not any(_repeats(phrases[column], other) for other in chosen):
                chosen.append(phrases[column])
        keywords.append(chosen[:_N_KEYWORDS])
    return keywords


def _is_long_chinese(phrase: str) -> bool:
    return len(CHINESE.findall(phrase)) > 3


def _repeats(phrase: str, other: str) -> bool:
    """Whether it is part of the other, or has it as a part: "card", "cards" and "new card"."""
    if CHINESE.search(phrase + other):
        return phrase in other or other in phrase
    first, second = ({word[:5].rstrip("s") for word in each.split()} for each in (phrase, other))
    return first <= second or second <= first


def name_groups(
    keywords: list[list[str]], examples: list[list[str]], labels: list[Any]
) -> list[str]:
    """A group's label, two of its keywords, or the start of a typical text. No two are alike."""
    names, taken = [], {str(label) for label in labels if label is not None}
    for words, texts, label in zip(keywords, examples, labels, strict=True):
        words = words or [" ".join(text.split())[:_LONGEST_START].strip() for text in texts[:1]]
        mark = "、" if CHINESE.search("".join(words[:2])) else ", "
        usual = [mark.join(words[:n]) or "group" for n in (2, 3)]
        free = (
            name
            for name in chain(usual, (f"{usual[0]} {n}" for n in count(2)))
            if name not in taken
        )
        names.append(next(free) if label is None else str(label))
        taken.add(names[-1])
    return names
