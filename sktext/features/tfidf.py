"""TF-IDF, as a sparse matrix or as weights on word vectors."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import check_not_empty
from sktext.base.params import (
    check_choice,
    check_counts,
    check_flags,
    is_count,
    refuse,
    warn_no_effect,
)
from sktext.base.state import public
from sktext.base.tokens import TITLE_END, TokenIds, index_words
from sktext.base.transformer import TextTransformer
from sktext.features.ngrams import count_ngrams, count_pairs, learn_ngrams, name_ngrams
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens

# The "small constant" in the paper's idf, log(N / (df + c)).
_PAPER_OFFSET = 0.01
# In a corpus this large, terms of a single document are most of the features and of little use.
_ROWS_TO_PRUNE = 20_000


@public
class TfidfWeighter(TextTransformer):
    """Weigh terms by TF-IDF.

    Texts or tokens become a sparse matrix. `EmbeddedDocuments` come back with a weight on each
    token, and there a word that training never saw counts as the rarest.

    Titles that `JiebaTokenizer` has kept apart count as part of their document, and once more
    in columns of their own, which are normalised separately.

    Parameters
    ----------
    ngram_range : (int, int), default=(1, 1)
        The shortest and longest runs of tokens to count. For matrices only.
    min_df : int or "auto", default=1
        Leave out terms in fewer documents than this. "auto" is 2 from 20,000 documents up, and
        1 below. For matrices only.
    max_features : int, optional
        Keep this many terms, those in the most documents. For matrices only.
    sublinear_tf : bool, default=False
        Use ``1 + log(count)`` for the count.
    binary : bool, default=False
        Use 1 for any count.
    idf : {"smooth", "paper", None}, default="smooth"
        "smooth" is scikit-learn's ``1 + log((1 + N) / (1 + df))``, and "paper" is WTL-BiLSTM's
        ``log(N / (df + 0.01))``.
    norm : {"auto", "l2", "mean", "length", None}, default="auto"
        How each document is scaled: to unit length, to a mean weight of 1 a token, or by its
        number of tokens (the paper's tf, whose small weights starve an LSTM). "auto" is "l2"
        for a matrix and "mean" for token weights.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_terms,)
        The idf of each term of `get_feature_names_out`.

    Examples
    --------
    >>> from sktext import TfidfWeighter
    >>> tfidf = TfidfWeighter(ngram_range=(1, 2)).fit(["not good", "good"])
    >>> tfidf.get_feature_names_out().tolist()
    ['good', 'not', 'not good']
    >>> tfidf.transform(["good"]).toarray()
    array([[1., 0., 0.]])
    """

    def __init__(
        self,
        *,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: int | str = 1,
        max_features: int | None = None,
        sublinear_tf: bool = False,
        binary: bool = False,
        idf: str | None = "smooth",
        norm: str | None = "auto",
        tokenizer: Any = None,
    ) -> None:
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_features = max_features
        self.sublinear_tf = sublinear_tf
        self.binary = binary
        self.idf = idf
        self.norm = norm
        self.tokenizer = tokenizer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the terms and their document frequencies."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix | EmbeddedDocuments:
        """Fit and transform, reading the documents once."""
        tokens, counts = self._fit(X)
        return self._weigh_tokens(X) if self.weighs_tokens_ else self._weigh_terms(tokens, counts)

    def transform(self, X: Any) -> sparse.csr_matrix | EmbeddedDocuments:
        """Return a sparse matrix, or `EmbeddedDocuments` with token weights."""
        check_is_fitted(self, "idf_")
        if isinstance(X, EmbeddedDocuments) != self.weighs_tokens_:
            form = "EmbeddedDocuments" if self.weighs_tokens_ else "texts or tokens"
            raise ValueError(f"This TfidfWeighter was fitted on {form}. Give it the same form.")
        if self.weighs_tokens_:
            return self._weigh_tokens(X)
        tokens = read_tokens(X, self.tokenizer_)
        return self._weigh_terms(tokens, self._count(tokens))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the matrix's terms, or the names of the pooled columns that pass through."""
        check_is_fitted(self, "idf_")
        if self.weighs_tokens_:
            if input_features is None:
                input_features = [f"x{column}" for column in range(self.n_pooled_columns_)]
            return np.asarray(input_features, dtype=object)
        names = name_ngrams(list(self.words_), self.ngram_keys_)
        if self.reads_titles_:
            names = np.concatenate([names, "title: " + names])
        return names[self.columns_ >= 0]

    def _check_params(self) -> None:
        sizes = self.ngram_range
        is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
        if not (is_pair and is_count(sizes[0]) and is_count(sizes[1], minimum=sizes[0])):
            raise refuse(self, "ngram_range", "a pair (shortest, longest), such as (1, 2)")
        check_counts(self, "min_df", also=["auto"])
        check_counts(self, "max_features", also=[None])
        check_flags(self, "sublinear_tf", "binary")
        check_choice(self, "idf", ("smooth", "paper", None))
        check_choice(self, "norm", ("auto", "l2", "mean", "length", None))

    def _fit(self, X: Any) -> tuple[TokenIds, sparse.csr_matrix]:
        self._check_params()
        vars(self).pop("idf_", None)
        self.tokenizer_ = fit_tokenizer(self.tokenizer, X)
        tokens = read_tokens(X, self.tokenizer_)
        check_not_empty(len(tokens))
        self.n_documents_ = len(tokens)
        self.weighs_tokens_ = isinstance(X, EmbeddedDocuments)
        (shortest, longest), limit = self.ngram_range, self.max_features
        min_df = 1 + (len(tokens) >= _ROWS_TO_PRUNE) if self.min_df == "auto" else int(self.min_df)
        if self.weighs_tokens_:
            self._warn_of_matrix_params()
            self.n_pooled_columns_ = X.shape[1]
            shortest, longest, min_df, limit = 1, 1, 1, None

        words = tokens.most_frequent(min_df)
        self.reads_titles_ = TITLE_END in words and not self.weighs_tokens_
        self.words_ = index_words(sorted(set(words) - {TITLE_END}))
        ids = tokens.look_up(self.words_)[tokens.ids]
        self.ngram_keys_ = learn_ngrams(ids, tokens.token_rows(), len(self.words_), longest, min_df)
        counts = self._count(tokens)
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        kept = self._select_terms(frequencies, shortest, min_df, limit)
        self.columns_ = np.full(len(frequencies), -1, np.int32)
        self.columns_[kept] = np.arange(len(kept))
        self.idf_ = self._idf(frequencies[kept])
        return tokens, counts

    def _warn_of_matrix_params(self) -> None:
        for name, is_set in [
            ("ngram_range", tuple(self.ngram_range) != (1, 1)),
            ("min_df", self.min_df not in (1, "auto")),
            ("max_features", self.max_features is not None),
        ]:
            if is_set:
                warn_no_effect(self, name, "on EmbeddedDocuments, where each token gets a weight")

    def _select_terms(
        self, frequencies: np.ndarray, shortest: int, min_df: int, limit: int | None
    ) -> np.ndarray:
        sizes = [len(self.words_), *map(len, self.ngram_keys_)]
        lengths = np.tile(np.repeat(np.arange(len(sizes)) + 1, sizes), 1 + self.reads_titles_)
        kept = np.flatnonzero((frequencies >= min_df) & (lengths >= shortest))
        if not len(kept):
            raise ValueError(
                "TfidfWeighter found no terms. The documents may be empty or all stop words; "
                f"otherwise lower min_df ({self.min_df}) or ngram_range ({self.ngram_range})."
            )
        return np.sort(kept[np.argsort(-frequencies[kept], kind="stable")[:limit]])

    def _count(self, tokens: TokenIds) -> sparse.csr_matrix:
        """Count every known n-gram, in whole documents and then in titles."""
        ids, rows = tokens.look_up(self.words_)[tokens.ids], tokens.token_rows()
        layout = (len(tokens), len(self.words_), self.ngram_keys_)
        counts = count_ngrams(ids, rows, *layout)
        if not self.reads_titles_:
            return counts
        in_title = np.arange(len(ids)) < (tokens.offsets[:-1] + _title_lengths(tokens))[rows]
        in_titles = count_ngrams(ids[in_title], rows[in_title], *layout)
        return sparse.hstack([counts, in_titles], format="csr")

    def _weigh_terms(self, tokens: TokenIds, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        columns = self.columns_[counts.indices]
        kept = columns >= 0
        offsets = np.concatenate([[0], np.cumsum(kept)])[counts.indptr]
        weights = self._tf(counts.data[kept]) * self.idf_[columns[kept]]
        parts, lengths = np.repeat(np.arange(len(tokens)), np.diff(offsets)), tokens.lengths
        if self.reads_titles_:
            parts += len(tokens) * (counts.indices[kept] >= counts.shape[1] // 2)
            lengths = np.concatenate([lengths, _title_lengths(tokens)])
        norm = "l2" if self.norm == "auto" else self.norm
        weights /= _scales(norm, weights, parts, lengths)[parts]
        shape = (len(tokens), len(self.idf_))
        return sparse.csr_matrix((weights, columns[kept], offsets), shape=shape)

    def _weigh_tokens(self, documents: EmbeddedDocuments) -> EmbeddedDocuments:
        tokens = documents.tokens
        idf = np.append(self.idf_, self._idf(np.ones(1)))[tokens.look_up(self.words_)]
        rows = tokens.token_rows()
        counts = count_pairs(rows, tokens.ids, (len(tokens), len(tokens.words)))
        repeats = np.asarray(counts[rows, tokens.ids]).ravel() if len(rows) else np.ones(0)
        weights = self._tf(repeats) * idf[tokens.ids]
        norm = "mean" if self.norm == "auto" else self.norm
        # The Euclidean length is that of the matrix's row, where a repeated word stands once.
        sizes = weights / np.sqrt(repeats) if norm == "l2" else weights
        weights /= _scales(norm, sizes, rows, tokens.lengths)[rows]
        return replace(documents, weights=weights.astype(np.float32))

    def _tf(self, counts: np.ndarray) -> np.ndarray:
        if self.binary:
            return np.ones_like(counts)
        return 1 + np.log(counts) if self.sublinear_tf else counts

    def _idf(self, frequencies: np.ndarray) -> np.ndarray:
        if self.idf == "smooth":
            return 1 + np.log((1 + self.n_documents_) / (1 + frequencies))
        if self.idf == "paper":
            return np.log(self.n_documents_ / (frequencies + _PAPER_OFFSET))
        return np.ones(len(frequencies))


def _title_lengths(tokens: TokenIds) -> np.ndarray:
    ends = np.flatnonzero((tokens.words == TITLE_END)[tokens.ids])
    rows = np.searchsorted(tokens.offsets, ends, side="right") - 1
    lengths = np.zeros(len(tokens), np.int64)
    lengths[rows] = ends - tokens.offsets[rows]
    return lengths


def _scales(
    norm: str | None, weights: np.ndarray, parts: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """What to divide each part's weights by. A part is a document or a title."""
    if norm == "l2":
        scales = np.sqrt(np.bincount(parts, weights**2, len(lengths)))
    elif norm == "mean":
        scales = np.bincount(parts, np.abs(weights), len(lengths)) / np.maximum(lengths, 1)
    else:
        scales = lengths if norm == "length" else np.ones(len(lengths))
    return np.where(scales > 0, scales, 1)
