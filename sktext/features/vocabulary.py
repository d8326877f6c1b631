"""What a vocabulary may store of its training texts. Every vocabulary follows this one rule.

A term is stored as text only if two different texts hold it, outside any long number or email
address. A password has no shape to know it by, but a single text holds it.

A small corpus cannot spare the words of a single text, so there they are stored as the numbers of
hash buckets. One in sixteen of all other words falls in those buckets too.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from zlib import crc32

import numpy as np

from sktext.base.inputs import object_array
from sktext.base.normalize import normalize
from sktext.base.tokens import TITLE_END, TokenIds, offsets_of

BUCKETS_A_TERM = 16
# Short numbers are few enough to try them all, so they get few buckets however large the corpus.
_NUMBER_BUCKETS = 32
# In this many tokens, the words of a single text add nothing.
_TOKENS_TO_PRUNE = 500_000
_LONG_NUMBER_DIGITS = 7

# Both allow for the spaces of a text that has been cut into tokens and joined again.
_LONG_NUMBER = re.compile(rf"\d(?:[ ().,+\u2010-\u2015-]{{0,4}}\d){{{_LONG_NUMBER_DIGITS - 1},}}")
_LETTER = "[0-9A-Za-z\xc0-\u052f]"
_NAME = rf"{_LETTER}+(?: ?[._+%-] ?{_LETTER}+){{0,5}}"
_ADDRESS = re.compile(rf"(?<!{_LETTER}){_NAME} ?@ ?{_LETTER}+(?: ?[.-] ?{_LETTER}+){{1,5}}")
_DIGIT = re.compile(r"\d")
_PUNCTUATION = re.compile(r"\W+")


def find_private(tokens: TokenIds) -> np.ndarray:
    """Whether each token is part of a long number or an email address."""
    clues = [len(_DIGIT.findall(w)) + _LONG_NUMBER_DIGITS * ("@" in w) for w in tokens.words]
    is_private = np.zeros(len(tokens.ids), bool)
    if not any(clues):
        return is_private
    totals = np.diff(offsets_of(np.array(clues, np.int32)[tokens.ids])[tokens.offsets])
    # Single characters join up, since they may be the spelling of a word or a number.
    spaced = np.array([w + " " * (len(w) > 1 and w.isalpha()) for w in tokens.words], object)
    sizes = np.fromiter(map(len, spaced), np.int64)
    for row in np.flatnonzero(totals >= _LONG_NUMBER_DIGITS):
        span = slice(*tokens.offsets[row : row + 2])
        text, ends = "".join(spaced[tokens.ids[span]]), sizes[tokens.ids[span]].cumsum()
        for found in (m for pattern in _patterns_for(text) for m in pattern.finditer(text)):
            first, last = ends.searchsorted([found.start(), found.end() - 1], side="right")
            is_private[span][first : last + 1] = True
    return is_private


def blank_private(text: str) -> str:
    """The text with a space for each long number and email address."""
    for pattern in _patterns_for(text):
        text = pattern.sub(" ", text)
    return text


def _patterns_for(text: str) -> list[re.Pattern[str]]:
    return [_ADDRESS, _LONG_NUMBER] if "@" in text else [_LONG_NUMBER]


def distinct_texts(texts: Iterable[str]) -> list[str]:
    """What a vocabulary of raw text may learn from: one copy of each, without what is private."""
    distinct: dict[str, str] = {}
    for text in texts:
        plain = normalize(text, lowercase=True)
        distinct.setdefault(_PUNCTUATION.sub("", plain) or plain, blank_private(plain))
    return list(distinct.values())


def number_texts(tokens: TokenIds) -> np.ndarray:
    """For each token, the number of its text, or -1 if it is private.

    Copies of a text share a number, whatever their case and punctuation.
    """
    plain: dict[str, int] = {"": 0}
    keys = (_PUNCTUATION.sub("", word).lower() * (word != TITLE_END) for word in tokens.words)
    ids = np.fromiter((plain.setdefault(key, len(plain)) for key in keys), np.int32)[tokens.ids]
    words = TokenIds(ids[ids > 0], offsets_of(ids > 0)[tokens.offsets], tokens.words)
    texts: dict[bytes, int] = {}
    numbers = np.fromiter((texts.setdefault(key, len(texts)) for key in words.contents()), np.int32)
    return np.where(find_private(tokens), np.int32(-1), numbers.repeat(tokens.lengths))


def split_shared(terms: np.ndarray, texts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Given each occurrence's term and text: which terms several texts hold, and which just one."""
    terms, texts = terms[texts >= 0], texts[texts >= 0]
    one_text, is_shared = np.full(size, -1, np.int32), np.zeros(size, bool)
    one_text[terms] = texts
    is_shared[terms[texts != one_text[terms]]] = True
    return is_shared, (one_text >= 0) & ~is_shared


def count_words(tokens: TokenIds, texts: np.ndarray, min_count: int) -> tuple[dict[str, int], int]:
    """Return the count of each word or bucket to store, and the number of buckets.

    `texts` is from `number_texts`. There are buckets only if `min_count` is 1.
    """
    is_shared, is_rare = split_shared(tokens.ids, texts, len(tokens.words))
    counts = tokens.word_counts()
    kept = is_shared & (counts >= min_count)
    stored = dict(zip(tokens.words[kept], counts[kept].tolist(), strict=True))
    is_rare &= tokens.words != TITLE_END
    if min_count > 1 or not is_rare.any():
        return stored, 0
    rare = tokens.words[is_rare]
    # A tiny corpus may hang on two words, so it takes the size that parts the most.
    sizes = range(BUCKETS_A_TERM * len(rare), BUCKETS_A_TERM * len(rare) + 1 + 100 // len(rare))
    n_buckets = max(sizes, key=lambda size: len({bucket_of(word, size) for word in rare}))
    for word, count in zip(rare, counts[is_rare].tolist(), strict=True):
        bucket = bucket_of(word, n_buckets)
        stored[bucket] = stored.get(bucket, 0) + count
    return stored, n_buckets


def choose_words(
    tokens: TokenIds, min_count: int | str, limit: int | None
) -> tuple[dict[str, int], int]:
    """`count_words` for vectors: the commonest first, and ties by name, whatever the row order."""
    if not len(tokens.ids):
        raise ValueError("All the training documents are empty. Check X, and the tokenizer.")
    texts, is_auto = number_texts(tokens), min_count == "auto"
    least = 1 + (len(tokens.ids) >= _TOKENS_TO_PRUNE) if is_auto else int(min_count)
    counts, n_buckets = count_words(tokens, texts, least)
    if is_auto and not counts:
        counts, n_buckets = count_words(tokens, texts, least := 1)
    if not counts:
        raise ValueError(
            f"No token occurs min_count={min_count} times, and in two different texts. Lower "
            "min_count."
            if least > 1
            else "The texts hold only long numbers and email addresses, which no model stores."
        )
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit]), n_buckets


def bucket_of(word: str, n_buckets: int) -> str:
    """What stands for a word that is not stored as text. Part of the saved format."""
    if word == TITLE_END:
        return word
    code = crc32(word.encode(errors="surrogatepass"))
    if word.isalpha() or not _DIGIT.search(word):
        return f"<rare {code % n_buckets}>"
    return f"<number {code % min(n_buckets, _NUMBER_BUCKETS)}>"


def is_bucket(word: str) -> bool:
    return word.startswith(("<rare ", "<number "))


def has_digit(stored: str) -> bool:
    """Whether a stored word has a digit, or a bucket's words have."""
    return not stored.startswith("<rare ") and bool(_DIGIT.search(stored))


def stored_names(words: Iterable[str], vocabulary: Mapping[str, int], n_buckets: int) -> list[str]:
    """The words, with each that the vocabulary lacks renamed as its bucket, if there are any."""
    return [w if not n_buckets or w in vocabulary else bucket_of(w, n_buckets) for w in words]


def as_stored(tokens: TokenIds, vocabulary: Mapping[str, int], n_buckets: int) -> TokenIds:
    return replace(tokens, words=object_array(stored_names(tokens.words, vocabulary, n_buckets)))
