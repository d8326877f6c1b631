"""Counting n-grams on integer arrays, with no string built for any of them.

An n-gram's key is ``index of its first n - 1 tokens * vocabulary size + its last token``, so
the n-grams of each length are one sorted array. A token id of -1 is unknown, and ends n-grams.
"""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache

import numpy as np
from scipy import sparse


def learn_ngrams(
    ids: np.ndarray, rows: np.ndarray, n_words: int, longest: int, min_count: int
) -> list[np.ndarray]:
    """Return the sorted keys of the 2-grams, the 3-grams and so on, up to `longest`."""
    tables: list[np.ndarray] = []
    shorter = ids
    for length in range(2, longest + 1):
        keys = _extend(shorter, ids, rows, n_words, length)
        distinct, counts = np.unique(keys, return_counts=True)
        tables.append(distinct[(counts >= min_count) & (distinct >= 0)])
        if length < longest:
            shorter = _find(keys, tables[-1])
    return tables


def count_ngrams(
    ids: np.ndarray, rows: np.ndarray, n_rows: int, n_words: int, tables: list[np.ndarray]
) -> sparse.csr_matrix:
    """Count each document's words, 2-grams and so on, in that order of columns."""
    blocks = []
    for indices, width in _ngram_indices(ids, rows, n_words, tables):
        known = indices >= 0
        blocks.append(count_pairs(rows[: len(indices)][known], indices[known], (n_rows, width)))
    return sparse.hstack(blocks, format="csr") if tables else blocks[0]


def list_ngrams(ids: list[int], n_words: int, tables: list[np.ndarray]) -> list[int]:
    """The column of `count_ngrams` for each n-gram of one short document, by plain Python."""
    columns, first_column = [word for word in ids if word >= 0], n_words
    shorter = ids
    for skip, table in enumerate(tables, start=1):
        if not len(table):
            break
        pairs = zip(shorter, ids[skip:], strict=False)
        keys = np.array([a * n_words + b if a >= 0 and b >= 0 else -1 for a, b in pairs], np.int64)
        places = table.searchsorted(keys)
        places[table.take(places, mode="clip") != keys] = -1
        shorter = places.tolist()
        columns += [first_column + place for place in shorter if place >= 0]
        first_column += len(table)
    return columns


def locate_ngrams(
    ids: np.ndarray, n_words: int, tables: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each token of each n-gram in one document: the column of `count_ngrams`, and where."""
    columns, positions, first_column = [], [], 0
    indexed = _ngram_indices(ids, np.zeros_like(ids), n_words, tables)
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
    matrix = copy(_empty_csr(shape))
    matrix.data, matrix.indices, matrix.indptr = data, columns, offsets
    return matrix


@lru_cache(maxsize=64)
def _empty_csr(shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix(shape)


def name_ngrams(words: list[str], tables: list[np.ndarray]) -> np.ndarray:
    """The text of each column of `count_ngrams`."""
    names = [np.array(words, dtype=object)]
    for keys in tables:
        first, last = np.divmod(keys, len(words))
        names.append(names[-1][first] + " " + names[0][last])
    return np.concatenate(names)


def _ngram_indices(
    ids: np.ndarray, rows: np.ndarray, n_words: int, tables: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, int]]:
    indices = ids
    yield indices, n_words
    for length, table in enumerate(tables, start=2):
        indices = _find(_extend(indices, ids, rows, n_words, length), table)
        yield indices, len(table)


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
