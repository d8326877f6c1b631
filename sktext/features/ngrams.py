"""Counting n-grams on integer arrays, with no string built for any of them.

An n-gram's key is ``index of its first n - 1 tokens * vocabulary size + its last token``, so
the n-grams of each length are one sorted array. A token id of -1 is unknown, and ends n-grams.
The table of 2-grams may start with hash buckets, whose keys go down from -2.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sktext.features.vocabulary import BUCKETS_A_TERM, split_shared

# Among fewer words, so few wrong pairs would pass for a word's own that a text could be followed.
_WORDS_TO_HASH_PAIRS = 256


class Layout(NamedTuple):
    """The number of words, the sorted keys of each longer n-gram, and the 2-grams' buckets."""

    n_words: int
    tables: list[np.ndarray]
    n_buckets: int


def learn_ngrams(
    ids: np.ndarray,
    rows: np.ndarray,
    texts: np.ndarray,
    is_plain: np.ndarray,
    longest: int,
    min_count: int,
) -> Layout:
    """Choose the n-grams, up to `longest`, that several of the `texts` hold.

    If `min_count` is 1, a single text's pair of words gets a bucket, if both are `is_plain`.
    """
    tables: list[np.ndarray] = []
    shorter = ids = np.where(texts >= 0, ids, -1)
    n_words, n_buckets = len(is_plain), 0
    for length in range(2, longest + 1):
        keys = _extend(shorter, ids, rows, n_words, length)
        known = keys >= 0
        distinct, which, counts = np.unique(keys[known], return_inverse=True, return_counts=True)
        is_shared, is_rare = split_shared(which, texts[: len(keys)][known], len(distinct))
        table = distinct[is_shared & (counts >= min_count)]
        if length == 2 and min_count == 1 and is_plain.sum() >= _WORDS_TO_HASH_PAIRS:
            rare = distinct[is_rare & is_plain[distinct // n_words] & is_plain[distinct % n_words]]
            n_buckets = BUCKETS_A_TERM * len(rare) + 1
            table = np.append(np.unique(_bucket_keys(rare, n_buckets)), table)
        tables.append(table)
        if length < longest:
            shorter = _find(keys, table)
    return Layout(n_words, tables, n_buckets)


def count_ngrams(
    ids: np.ndarray, rows: np.ndarray, n_rows: int, layout: Layout
) -> sparse.csr_matrix:
    """Count each document's words, 2-grams and so on, in that order of columns."""
    blocks = []
    for indices, width in _ngram_indices(ids, rows, layout):
        known = indices >= 0
        blocks.append(count_pairs(rows[: len(indices)][known], indices[known], (n_rows, width)))
    return sparse.hstack(blocks, format="csr") if layout.tables else blocks[0]


def list_ngrams(ids: list[int], layout: Layout) -> list[int]:
    """The column of `count_ngrams` for each n-gram of one short document, by plain Python."""
    n_words, tables, n_buckets = layout
    columns, first_column = [word for word in ids if word >= 0], n_words
    shorter = ids
    for skip, table in enumerate(tables, start=1):
        if not len(table):
            break
        pairs = zip(shorter, ids[skip:], strict=False)
        wanted = [a * n_words + b if a >= 0 and b >= 0 else -1 for a, b in pairs]
        n = len(wanted)
        if skip == 1 and n_buckets:
            wanted += [-1 if key < 0 else -2 - key % n_buckets for key in wanted]
        keys = np.array(wanted, np.int64)
        places = table.searchsorted(keys)
        places[table.take(places, mode="clip") != keys] = -1
        shorter = places.tolist()
        if len(shorter) > n:
            # Buckets come first in the table, so a pair's own place is the greater.
            shorter = [a if a > b else b for a, b in zip(shorter, shorter[n:], strict=False)]
        columns += [first_column + place for place in shorter if place >= 0]
        first_column += len(table)
    return columns


def locate_ngrams(ids: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """For each token of each n-gram in one document: the column of `count_ngrams`, and where."""
    columns, positions, first_column = [], [], 0
    indexed = _ngram_indices(ids, np.zeros_like(ids), layout)
    for length, (indices, width) in enumerate(indexed, start=1):
        starts = np.flatnonzero(indices >= 0)
        columns.append(np.repeat(first_column + indices[starts], length))
        positions.append((starts[:, None] + np.arange(length)).ravel())
        first_column += width
    return np.concatenate(columns), np.concatenate(positions)


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Count how often each (row, column) occurs. `rows` is in rising order."""
    offsets = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype))
    counts = sparse.csr_matrix((np.ones(len(rows)), columns, offsets), shape=shape, copy=True)
    counts.sum_duplicates()
    return counts


def unchecked_csr(
    data: np.ndarray, columns: np.ndarray, offsets: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_matrix:
    """A small matrix from valid int32 indices. scipy's checks take longer than one text's sums."""
    matrix = sparse.csr_matrix.__new__(sparse.csr_matrix)
    vars(matrix).update(vars(_empty_csr(shape)), data=data, indices=columns, indptr=offsets)
    return matrix


@lru_cache(maxsize=64)
def _empty_csr(shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix(shape)


def name_ngrams(words: list[str], tables: list[np.ndarray]) -> np.ndarray:
    """The text of each column of `count_ngrams`."""
    names = [np.array(words, dtype=object)]
    for keys in tables:
        first, last = np.divmod(keys[keys >= 0], len(words))
        buckets = np.array([f"<rare pair {-2 - key}>" for key in keys[keys < 0]], dtype=object)
        names.append(np.append(buckets, names[-1][first] + " " + names[0][last]))
    return np.concatenate(names)


def _ngram_indices(
    ids: np.ndarray, rows: np.ndarray, layout: Layout
) -> Iterator[tuple[np.ndarray, int]]:
    indices = ids
    yield indices, layout.n_words
    for length, table in enumerate(layout.tables, start=2):
        keys = _extend(indices, ids, rows, layout.n_words, length)
        indices = _find(keys, table)
        if length == 2 and layout.n_buckets:
            rare = (indices < 0) & (keys >= 0)
            indices[rare] = _find(_bucket_keys(keys[rare], layout.n_buckets), table)
        yield indices, len(table)


def _bucket_keys(keys: np.ndarray, n_buckets: int) -> np.ndarray:
    return -2 - keys % n_buckets


def _extend(
    shorter: np.ndarray, ids: np.ndarray, rows: np.ndarray, n_words: int, length: int
) -> np.ndarray:
    """The key of the n-gram of `length` tokens that starts at each position, or -1."""
    last = ids[length - 1 :]
    first = shorter[: len(last)].astype(np.int64)
    whole = (first >= 0) & (last >= 0) & (rows[: len(last)] == rows[length - 1 :])
    return np.where(whole, first * n_words + last, -1)


def _find(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    if not len(table):
        return np.full(len(keys), -1, np.int32)
    places = np.minimum(np.searchsorted(table, keys), len(table) - 1).astype(np.int32)
    return np.where(table[places] == keys, places, np.int32(-1))
