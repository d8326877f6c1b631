"""Character n-grams over the ids of a ``tokenizer.json``, in sums that an ONNX graph can repeat.

An n-gram's *code* is the number whose digits are its characters' ids, the first being the lowest.
No id is 0, so no two n-grams share a code, and a longer one has a higher code.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy import sparse
from tokenizers import Regex, Tokenizer, models, normalizers

from sktext.runtime.tokens import encode_texts

# A space also stands at each end of a text, and pads it in a batch. No n-gram holds two spaces
# in a row, and one alone is no n-gram, so padding adds nothing.
SPACE = 1
# What the longest n-grams should tell apart: three Chinese characters, or six English letters.
_NGRAM_BITS = 24
_CHUNK_CHARACTERS = 500_000
_MOST_CANDIDATES = 8_000_000


def build_tokenizer(texts: list[str], max_length: int) -> tuple[Tokenizer, int]:
    """Return a tokenizer with an id for each character, and the longest n-gram that suits them.

    It has no pre-tokenizer: cutting a text into words would take most of a prediction's time.
    """
    normalizer = normalizers.Sequence(
        [
            normalizers.NFKC(),
            # Drops invisible characters, makes all white space a space, and lower-cases.
            normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=False),
            normalizers.Replace(Regex(" {2,}"), " "),
        ]
    )
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(normalizer.normalize_str(text[:max_length].encode(errors="replace").decode()))
    alphabet = ["[UNUSED]", " ", "[UNK]", *sorted(counts.keys() - {" "})]
    vocabulary = {character: number for number, character in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[], unk_token="[UNK]"))
    tokenizer.normalizer = normalizer
    tokenizer.enable_truncation(max_length)
    total = counts.total()
    entropy = sum(count / total * math.log2(total / count) for count in counts.values())
    return tokenizer, math.ceil(_NGRAM_BITS / max(entropy, 4))


def place_values(tokenizer: Tokenizer, longest: int) -> np.ndarray:
    """What each digit of a code counts for, for as many of `longest` digits as 63 bits hold."""
    base = tokenizer.get_vocab_size()
    return np.array([base**n for n in range(min(longest, 63)) if base ** (n + 1) < 2**63], np.int64)


def select_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, min_df: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest n-grams' codes in order, and how many texts hold each.

    An n-gram's prefixes are at least as common and win a tie, so they are kept with it.
    """
    codes, counts = np.zeros((2, 0), np.int64)
    for n_rows, rows, found in _encode_chunks(tokenizer, texts, longest):
        found, columns = np.unique(found, return_inverse=True)
        matrix = _count(rows, columns, (n_rows, len(found)))
        codes, places = np.unique(np.append(codes, found), return_inverse=True)
        counts = np.bincount(places, np.append(counts, matrix.getnnz(axis=0)))
        if len(codes) > max(_MOST_CANDIDATES, 4 * limit):
            codes, counts = _commonest(codes, counts, len(codes) // 2)
    return _commonest(codes[counts >= min_df], counts[counts >= min_df], limit)


def count_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, codes: np.ndarray
) -> Iterator[sparse.csr_matrix]:
    """Count n-grams, some texts at a time, in the columns that `find_ngrams` gives."""
    for n_rows, rows, found in _encode_chunks(tokenizer, texts, longest):
        # A search in order is several times as quick, as it stays in the processor's cache.
        found, places = np.unique(found, return_inverse=True)
        yield _count(rows, find_ngrams(found, codes)[places], (n_rows, 1 + len(codes)))


def find_ngrams(wanted: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each one's place among `codes`, from 1, or else 0."""
    places = np.searchsorted(codes, wanted, side="right")
    return places * (codes[places - 1] == wanted)


def _encode_chunks(
    tokenizer: Tokenizer, texts: list[str], longest: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For some texts at a time: their number, and each n-gram's text and code."""
    sizes = np.cumsum([len(text) + 10 for text in texts]) // _CHUNK_CHARACTERS
    starts = [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist()]
    values = place_values(tokenizer, longest)[:, None]
    for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
        spaced = [[SPACE, *ids, SPACE] for ids in encode_texts(tokenizer, texts[start:end])]
        rows = np.repeat(np.arange(len(spaced)), [len(ids) for ids in spaced])
        ids = np.fromiter(chain(*spaced, [SPACE] * longest), np.int64)
        windows = np.stack([ids[shift : shift + len(rows)] for shift in range(longest)])
        is_space = windows == SPACE
        is_ngram = ~np.logical_or.accumulate(is_space[1:] & is_space[:-1])
        is_ngram = np.vstack([~is_space[0], is_ngram])
        rows = np.broadcast_to(rows, is_ngram.shape)
        yield len(spaced), rows[is_ngram], (windows * values).cumsum(axis=0)[is_ngram]


def _count(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _commonest(codes: np.ndarray, counts: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    kept = np.sort(np.argsort(-counts, kind="stable")[:limit])
    return codes[kept], counts[kept]
