"""Character n-grams over the ids of a ``tokenizer.json``, in sums that an ONNX graph can repeat."""

import hashlib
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
UNKNOWN, SPACE = 0, 1
LONGEST_NGRAM = 8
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
    alphabet = ["[UNK]", " ", *sorted(counts.keys() - {" "})]
    vocabulary = {character: number for number, character in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[], unk_token="[UNK]"))
    tokenizer.normalizer = normalizer
    tokenizer.enable_truncation(max_length)
    total = counts.total()
    entropy = sum(count / total * math.log2(total / count) for count in counts.values())
    return tokenizer, math.ceil(_NGRAM_BITS / max(entropy, 4))


def hash_multipliers(longest: int) -> np.ndarray:
    """Row n - 1, times the ids from a position on, is the hash of the n-gram that starts there.

    Ids have at most 21 bits and these 39, so that no sum of eight overflows.
    """
    digest = hashlib.shake_128(b"sktext").digest(8 * LONGEST_NGRAM**2)
    numbers = (np.frombuffer(digest, "<u8") >> 25).astype(np.int64)
    return np.tril(numbers.reshape(LONGEST_NGRAM, -1)[:longest, :longest])


def select_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, min_df: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest n-grams' hashes in order, and how many texts hold each."""
    hashes, counts = np.zeros((2, 0), np.int64)
    for n_rows, rows, found in _hash_chunks(tokenizer, texts, longest):
        found, columns = np.unique(found, return_inverse=True)
        matrix = _count(rows, columns, (n_rows, len(found)))
        hashes, places = np.unique(np.append(hashes, found), return_inverse=True)
        counts = np.bincount(places, np.append(counts, matrix.getnnz(axis=0)))
        if len(hashes) > max(_MOST_CANDIDATES, 4 * limit):
            hashes, counts = _commonest(hashes, counts, len(hashes) // 2)
    return _commonest(hashes[counts >= min_df], counts[counts >= min_df], limit)


def count_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, hashes: np.ndarray
) -> Iterator[sparse.csr_matrix]:
    """Count n-grams, some texts at a time. Column 0 is for all that are not among `hashes`."""
    for n_rows, rows, found in _hash_chunks(tokenizer, texts, longest):
        # A search in order is several times as quick, as it stays in the processor's cache.
        found, places = np.unique(found, return_inverse=True)
        columns = np.searchsorted(hashes, found, side="right")
        columns *= hashes[columns - 1] == found
        yield _count(rows, columns[places], (n_rows, 1 + len(hashes)))


def _hash_chunks(
    tokenizer: Tokenizer, texts: list[str], longest: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For some texts at a time: their number, and each n-gram's text and hash."""
    sizes = np.cumsum([len(text) + 10 for text in texts]) // _CHUNK_CHARACTERS
    starts = [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist()]
    multipliers = hash_multipliers(longest)
    for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
        spaced = [[SPACE, *ids, SPACE] for ids in encode_texts(tokenizer, texts[start:end])]
        rows = np.repeat(np.arange(len(spaced)), [len(ids) for ids in spaced])
        ids = np.fromiter(chain(*spaced, [SPACE] * longest), np.int64)
        windows = np.stack([ids[shift : shift + len(rows)] for shift in range(longest)])
        is_space = windows == SPACE
        is_ngram = ~np.logical_or.accumulate(is_space[1:] & is_space[:-1])
        is_ngram = np.vstack([~is_space[0], is_ngram])
        rows = np.broadcast_to(rows, is_ngram.shape)
        yield len(spaced), rows[is_ngram], (multipliers @ windows)[is_ngram]


def _count(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _commonest(hashes: np.ndarray, counts: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    kept = np.sort(np.argsort(-counts, kind="stable")[:limit])
    return hashes[kept], counts[kept]
