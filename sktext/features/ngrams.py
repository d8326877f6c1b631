"""The terms of a sparse matrix, counted on integer arrays with no string built for any n-gram.

An n-gram's key is ``place of its first n - 1 tokens * vocabulary size + its last token``, so
the n-grams of each length are one sorted array. A token id of -1 is unknown, and ends n-grams.
The table of 2-grams may start with hash buckets, whose keys go down from -2.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from sktext.base.tokens import TITLE_END, TokenIds, index_words, offsets_of
from sktext.features.vocabulary import (
    BUCKETS_A_TERM,
    as_stored,
    count_words,
    has_digit,
    number_texts,
    split_shared,
    stored_names,
)
from sktext.preprocessing.segmenter import CHINESE, IDEOGRAPHS

_CHARACTER = re.compile(rf"[\d{IDEOGRAPHS}]|[^\d{IDEOGRAPHS}]+")
# Among fewer words, so few wrong pairs would pass for a word's own that a text could be followed.
_WORDS_TO_HASH_PAIRS = 256


@dataclass(eq=False)
class Terms:
    """A vocabulary of words and n-grams, in whole documents and perhaps again in titles.

    Every term has an *index*: the words come first, then the 2-grams and so on, and then all of
    them once more for titles. The terms that are kept also have a column.
    """

    words: dict[str, int]
    word_buckets: int
    has_titles: bool
    ngram_keys: list[np.ndarray] = field(default_factory=list)  # sorted, for each length from 2
    pair_buckets: int = 0
    columns: Any = None  # by index, or -1
    frequencies: Any = None  # by column: its number of documents
    is_alphabetic: Any = None  # by column
    first_title_column: int = 0

    @classmethod
    def learn(
        cls, tokens: TokenIds, ngram_range: tuple[int, int], min_df: int, limit: int | None
    ) -> tuple[Self, sparse.csr_matrix]:
        """Return the terms, and their counts in `tokens`."""
        shortest, longest = ngram_range
        texts = number_texts(tokens)
        found, n_buckets = count_words(tokens, texts, min_df)
        has_titles = bool(tokens.word_counts()[tokens.words == TITLE_END].sum() >= min_df)
        terms = cls(index_words(sorted(found.keys() - {TITLE_END})), n_buckets, has_titles)
        terms._learn_ngrams(tokens, texts, longest, min_df)

        counts = terms._count_by_index(tokens)
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        sizes = [len(terms.words), *map(len, terms.ngram_keys)]
        lengths = np.tile(np.repeat(np.arange(len(sizes)) + 1, sizes), 1 + has_titles)
        kept = np.flatnonzero((frequencies >= min_df) & (lengths >= shortest))
        if limit is not None:
            kept = np.sort(kept[np.argsort(-frequencies[kept], kind="stable")[:limit]])
        terms.columns = np.full(len(frequencies), -1, np.int32)
        terms.columns[kept] = np.arange(len(kept))
        terms.frequencies = frequencies[kept].astype(np.int32)
        terms.first_title_column = int(np.searchsorted(kept, sum(sizes)))
        terms.is_alphabetic = terms.find_alphabetic()
        return terms, terms._keep_columns(counts)

    def find_alphabetic(self) -> np.ndarray:
        """Whether each column is a single word of letters, none of them Chinese."""
        flags = np.zeros(len(self.columns), bool).reshape(1 + self.has_titles, -1)
        flags[:, : len(self.words)] = [w.isalpha() and not CHINESE.search(w) for w in self.words]
        return flags.ravel()[self.columns >= 0]

    def count(self, tokens: TokenIds) -> sparse.csr_matrix:
        return self._keep_columns(self._count_by_index(tokens))

    def count_document(self, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The columns and the counts of one short document's row, by plain Python."""
        ids = [self.words.get(w, -1) for w in stored_names(tokens, self.words, self.word_buckets)]
        indices = self._list_indices(ids)
        if self.has_titles:
            in_title = self._list_indices(ids[: title_length(tokens)])
            indices += [index + len(self.columns) // 2 for index in in_title]
        counts: dict[int, int] = {}
        for column in self.columns.take(sorted(indices)).tolist():
            if column >= 0:
                counts[column] = counts.get(column, 0) + 1
        return np.fromiter(counts, np.int32), np.fromiter(counts.values(), float)

    def locate(self, tokens: TokenIds) -> tuple[np.ndarray, np.ndarray]:
        """For each token of each term in one document: the term's column, and which token."""
        blocks, positions, first_index = [], [], 0
        for length, _, places, width in self._blocks(tokens):
            starts = np.flatnonzero(places >= 0)
            blocks.append(np.repeat(first_index + places[starts], length))
            positions.append((starts[:, None] + np.arange(length)).ravel())
            first_index += width
        columns = self.columns[np.concatenate(blocks)]
        return columns[columns >= 0], np.concatenate(positions)[columns >= 0]

    def names(self, prefix: str) -> np.ndarray:
        """The text of each column."""
        blocks = [np.array(list(self.words), dtype=object)]
        for keys in self.ngram_keys:
            first, last = np.divmod(keys[keys >= 0], len(self.words))
            buckets = np.array([f"<rare pair {-2 - key}>" for key in keys[keys < 0]], dtype=object)
            blocks.append(np.append(buckets, blocks[-1][first] + " " + blocks[0][last]))
        names = prefix + np.concatenate(blocks)
        if self.has_titles:
            names = np.concatenate([names, "title: " + names])
        return names[self.columns >= 0]

    def _word_ids(self, tokens: TokenIds) -> np.ndarray:
        return as_stored(tokens, self.words, self.word_buckets).look_up(self.words)[tokens.ids]

    def _learn_ngrams(self, tokens: TokenIds, texts: np.ndarray, longest: int, min_df: int) -> None:
        """Choose those that several `texts` hold. At a `min_df` of 1, other pairs get buckets."""
        # Pairs of digits are so few that their buckets would spell a number out.
        is_plain = np.array([not has_digit(word) for word in self.words], bool)
        shorter = ids = np.where(texts >= 0, self._word_ids(tokens), -1)
        rows, n_words = tokens.token_rows(), len(self.words)
        for length in range(2, longest + 1):
            keys = _extend(shorter, ids, rows, n_words, length)
            known = keys >= 0
            found, which, counts = np.unique(keys[known], return_inverse=True, return_counts=True)
            is_shared, is_rare = split_shared(which, texts[: len(keys)][known], len(found))
            table = found[is_shared & (counts >= min_df)]
            if length == 2 and min_df == 1 and is_plain.sum() >= _WORDS_TO_HASH_PAIRS:
                rare = found[is_rare & is_plain[found // n_words] & is_plain[found % n_words]]
                self.pair_buckets = BUCKETS_A_TERM * len(rare) + 1
                table = np.append(np.unique(-2 - rare % self.pair_buckets), table)
            self.ngram_keys.append(table)
            if length < longest:
                shorter = _find(keys, table)

    def _blocks(self, tokens: TokenIds) -> Iterator[tuple[int, np.ndarray, np.ndarray, int]]:
        """Yield each length of term, in documents and then in titles, with three more things.

        They are each position's document, the term that starts there (by its place among those of
        its length, or -1), and the number of terms of that length.
        """
        parts = [(self._word_ids(tokens), tokens.token_rows())]
        if self.has_titles:
            titles, positions = tokens.take(np.arange(len(tokens)), title_lengths(tokens))
            parts.append((parts[0][0][positions], titles.token_rows()))
        for ids, rows in parts:
            places = ids
            yield 1, rows, places, len(self.words)
            for length, table in enumerate(self.ngram_keys, start=2):
                keys = _extend(places, ids, rows, len(self.words), length)
                places = _find(keys, table)
                if length == 2 and self.pair_buckets:
                    rare = (places < 0) & (keys >= 0)
                    places[rare] = _find(-2 - keys[rare] % self.pair_buckets, table)
                yield length, rows[: len(places)], places, len(table)

    def _count_by_index(self, tokens: TokenIds) -> sparse.csr_matrix:
        blocks = [
            count_pairs(rows[places >= 0], places[places >= 0], (len(tokens), width))
            for _, rows, places, width in self._blocks(tokens)
        ]
        return sparse.hstack(blocks, "csr") if len(blocks) > 1 else blocks[0]

    def _keep_columns(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        columns = self.columns[counts.indices]
        kept = columns >= 0
        parts = counts.data[kept], columns[kept], offsets_of(kept)[counts.indptr]
        return sparse.csr_matrix(parts, (counts.shape[0], len(self.frequencies)))

    def _list_indices(self, ids: list[int]) -> list[int]:
        n_words, n_buckets = len(self.words), self.pair_buckets
        indices, first_index = [word for word in ids if word >= 0], n_words
        shorter = ids
        for skip, table in enumerate(self.ngram_keys, start=1):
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
            indices += [first_index + place for place in shorter if place >= 0]
            first_index += len(table)
        return indices


def title_lengths(tokens: TokenIds) -> np.ndarray:
    ends = np.flatnonzero((tokens.words == TITLE_END)[tokens.ids])
    rows = np.searchsorted(tokens.offsets, ends, side="right") - 1
    lengths = np.zeros(len(tokens), np.int64)
    lengths[rows] = ends - tokens.offsets[rows]
    return lengths


def title_length(tokens: list[str]) -> int:
    """One document's `title_lengths`."""
    return len(tokens) - 1 - tokens[::-1].index(TITLE_END) if TITLE_END in tokens else 0


def spell_document(tokens: list[str]) -> list[str]:
    """One document's `spell_chinese`."""
    if not CHINESE.search("".join(tokens)):
        return []
    return list(chain.from_iterable(map(_CHARACTER.findall, tokens)))


def spell_chinese(tokens: TokenIds) -> TokenIds:
    """Part Chinese characters and digits. Documents without Chinese come back empty."""
    is_chinese = np.array([bool(CHINESE.search(word)) for word in tokens.words], dtype=bool)
    rows = tokens.token_rows()
    has_chinese = np.bincount(rows[is_chinese[tokens.ids]], minlength=len(tokens)) > 0
    ids = tokens.ids[has_chinese[rows]]
    words = zip(tokens.words, np.bincount(ids, minlength=len(tokens.words)).tolist(), strict=True)
    spellings = TokenIds.from_tokens([_CHARACTER.findall(word) if n else [] for word, n in words])
    spelt, _ = spellings.take(ids)
    return TokenIds(spelt.ids, spelt.offsets[offsets_of(tokens.lengths * has_chinese)], spelt.words)


def spelling_origins(tokens: list[str]) -> np.ndarray:
    """The token that each unit of `spell_chinese` comes from, in one document."""
    return np.repeat(np.arange(len(tokens)), [len(_CHARACTER.findall(token)) for token in tokens])


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Count how often each (row, column) occurs. `rows` is in rising order."""
    offsets = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype))
    counts = sparse.csr_matrix((np.ones(len(rows)), columns, offsets), shape=shape, copy=True)
    counts.sum_duplicates()
    return counts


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
