"""The terms of a sparse matrix: choosing them, and counting them in documents and titles."""

import re
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from sktext.base.tokens import TITLE_END, TokenIds, index_words, offsets_of
from sktext.features.ngrams import (
    Layout,
    count_ngrams,
    learn_ngrams,
    list_ngrams,
    locate_ngrams,
    name_ngrams,
)
from sktext.features.vocabulary import as_stored, count_words, find_words, has_digit, number_texts
from sktext.preprocessing.segmenter import CHINESE, IDEOGRAPHS

# Plain data, since it is saved: words, ngram_keys, has_titles, columns (each n-gram's, or -1),
# frequencies (each column's number of documents), is_alphabetic, first_title_column, and the
# numbers of hash buckets: word_buckets and pair_buckets.
Terms = dict[str, Any]

_CHARACTER = re.compile(rf"[\d{IDEOGRAPHS}]|[^\d{IDEOGRAPHS}]+")


def learn_terms(
    tokens: TokenIds, ngram_range: tuple[int, int], min_df: int, limit: int | None
) -> tuple[Terms, sparse.csr_matrix]:
    """Return the terms, and their counts in `tokens`."""
    shortest, longest = ngram_range
    texts = number_texts(tokens)
    found, n_buckets = count_words(tokens, texts, min_df)
    words = index_words(sorted(found.keys() - {TITLE_END}))
    has_titles = tokens.word_counts()[tokens.words == TITLE_END].sum() >= min_df
    terms: Terms = {"words": words, "word_buckets": n_buckets, "has_titles": bool(has_titles)}
    # Pairs of digits are so few that their buckets would spell a number out.
    is_plain = np.array([not has_digit(word) for word in words], bool)
    layout = learn_ngrams(
        _word_ids(terms, tokens), tokens.token_rows(), texts, is_plain, longest, min_df
    )
    terms |= {"ngram_keys": layout.tables, "pair_buckets": layout.n_buckets}

    counts = _count_all(terms, tokens)
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    sizes = [len(words), *map(len, layout.tables)]
    lengths = np.tile(np.repeat(np.arange(len(sizes)) + 1, sizes), 1 + terms["has_titles"])
    kept = np.flatnonzero((frequencies >= min_df) & (lengths >= shortest))
    if limit is not None:
        kept = np.sort(kept[np.argsort(-frequencies[kept], kind="stable")[:limit]])
    terms["columns"] = np.full(len(frequencies), -1, np.int32)
    terms["columns"][kept] = np.arange(len(kept))
    terms["frequencies"] = frequencies[kept].astype(np.int32)
    terms["first_title_column"] = int(np.searchsorted(kept, sum(sizes)))
    terms["is_alphabetic"] = alphabetic_columns(terms)
    return terms, _keep_columns(terms, counts)


def alphabetic_columns(terms: Terms) -> np.ndarray:
    """Whether each column is a single word of letters, none of them Chinese."""
    flags = np.zeros(
        (1 + terms["has_titles"], len(terms["columns"]) // (1 + terms["has_titles"])), bool
    )
    flags[:, : len(terms["words"])] = [
        w.isalpha() and not CHINESE.search(w) for w in terms["words"]
    ]
    return flags.ravel()[terms["columns"] >= 0]


def count_terms(terms: Terms, tokens: TokenIds) -> sparse.csr_matrix:
    return _keep_columns(terms, _count_all(terms, tokens))


def count_document_terms(terms: Terms, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the counts of one row of `count_terms`."""
    ids, layout = find_words(tokens, terms["words"], terms["word_buckets"]), _layout(terms)
    indices = list_ngrams(ids, layout)
    if terms["has_titles"]:
        in_title = list_ngrams(ids[: title_length(tokens)], layout)
        indices += [index + len(terms["columns"]) // 2 for index in in_title]
    counts: dict[int, int] = {}
    for column in terms["columns"].take(sorted(indices)).tolist():
        if column >= 0:
            counts[column] = counts.get(column, 0) + 1
    return np.fromiter(counts, np.int32), np.fromiter(counts.values(), float)


def locate_terms(terms: Terms, tokens: TokenIds) -> tuple[np.ndarray, np.ndarray]:
    """For each token of each term in one document: the term's column, and the token's position."""
    ids, layout = _word_ids(terms, tokens), _layout(terms)
    indices, positions = locate_ngrams(ids, layout)
    if terms["has_titles"]:
        in_title, title_positions = locate_ngrams(ids[: title_lengths(tokens)[0]], layout)
        indices = np.concatenate([indices, in_title + len(terms["columns"]) // 2])
        positions = np.concatenate([positions, title_positions])
    columns = terms["columns"][indices]
    return columns[columns >= 0], positions[columns >= 0]


def name_terms(terms: Terms, prefix: str) -> np.ndarray:
    names = prefix + name_ngrams(list(terms["words"]), terms["ngram_keys"])
    if terms["has_titles"]:
        names = np.concatenate([names, "title: " + names])
    return names[terms["columns"] >= 0]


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
    spellings = TokenIds.from_tokens([_CHARACTER.findall(word) for word in tokens.words])
    spelt, _ = spellings.take(tokens.ids[has_chinese[rows]])
    return TokenIds(spelt.ids, spelt.offsets[offsets_of(tokens.lengths * has_chinese)], spelt.words)


def spelling_origins(tokens: list[str]) -> np.ndarray:
    """The token that each unit of `spell_chinese` comes from, in one document."""
    return np.repeat(np.arange(len(tokens)), [len(_CHARACTER.findall(token)) for token in tokens])


def _layout(terms: Terms) -> Layout:
    return Layout(len(terms["words"]), terms["ngram_keys"], terms["pair_buckets"])


def _word_ids(terms: Terms, tokens: TokenIds) -> np.ndarray:
    words = terms["words"]
    return as_stored(tokens, words, terms["word_buckets"]).look_up(words)[tokens.ids]


def _count_all(terms: Terms, tokens: TokenIds) -> sparse.csr_matrix:
    """Count every known n-gram, in whole documents and then in titles."""
    ids, rows = _word_ids(terms, tokens), tokens.token_rows()
    layout = len(tokens), _layout(terms)
    counts = count_ngrams(ids, rows, *layout)
    if not terms["has_titles"]:
        return counts
    in_title = np.arange(len(ids)) < (tokens.offsets[:-1] + title_lengths(tokens))[rows]
    return sparse.hstack([counts, count_ngrams(ids[in_title], rows[in_title], *layout)], "csr")


def _keep_columns(terms: Terms, counts: sparse.csr_matrix) -> sparse.csr_matrix:
    columns = terms["columns"][counts.indices]
    kept = columns >= 0
    offsets = offsets_of(kept)[counts.indptr]
    shape = (counts.shape[0], len(terms["frequencies"]))
    return sparse.csr_matrix((counts.data[kept], columns[kept], offsets), shape=shape)
