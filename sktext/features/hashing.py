"""N-gram features with no vocabulary, for corpora that don't fit in memory."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32

from sktext.base.abilities import Ability
from sktext.base.estimator import TextTransformer, check_fitted
from sktext.base.params import check_counts, check_ngram_ranges
from sktext.base.state import public
from sktext.base.tokens import TITLE_END, TokenIds
from sktext.features.ngrams import count_pairs, spell_chinese, spelling_origins, title_lengths
from sktext.features.vocabulary import find_private
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens

# Part of the saved format: another multiplier would move every feature.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@public
@dataclass(eq=False, repr=False)
class NgramHasher(TextTransformer):
    """Count n-grams into a fixed number of columns, chosen by a hash.

    Nothing is learnt, so a token that first appears late in a stream has a column like any other.
    Counts are sublinear and normalised, with no idf. As in `TfidfWeighter`, titles that are kept
    apart count again as features of their own. Long numbers and email addresses are skipped, since
    their hashes would give them away.

    Parameters
    ----------
    n_features : int, default=2**20
        Fewer columns make a smaller model, in which more n-grams share a weight.
    ngram_range, char_ngram_range, tokenizer
        As in `TfidfWeighter`, but pairs of tokens are counted by default too.

    Attributes
    ----------
    tokenizer_ : transformer
        The fitted copy of `tokenizer`.

    See Also
    --------
    OnlineLogisticClassifier : Learns from a stream of these features.
    TfidfWeighter : Learns a vocabulary and an idf.

    Examples
    --------
    >>> from sktext import NgramHasher
    >>> NgramHasher().fit(["any text"]).transform(["never seen"]).nnz
    3
    """

    _abilities = Ability.UNSUPERVISED

    # False in a model that was saved before they were skipped.
    skips_private_ = False

    n_features: int = 2**20
    _: KW_ONLY
    ngram_range: tuple[int, int] = (1, 2)
    char_ngram_range: tuple[int, int] | None = None
    tokenizer: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters."""
        check_counts(self, "n_features")
        check_ngram_ranges(self)
        self.tokenizer_, self.skips_private_ = fit_tokenizer(self.tokenizer, X), True
        return self

    def transform(self, X: Any) -> sparse.csr_matrix:
        """Return a sparse matrix of shape (n_documents, n_features)."""
        check_fitted(self)
        tokens = read_tokens(X, self.tokenizer_)
        matrix = sparse.csr_matrix((len(tokens), self.n_features))
        for part, sizes, seed in self._parts(tokens):
            rows, counts = part.token_rows(), sparse.csr_matrix(matrix.shape)
            for starts, _, columns in self._hash(part, sizes, seed):
                counts += count_pairs(rows[starts], columns, counts.shape)
            counts.data = 1 + np.log(counts.data)
            matrix += normalize(counts, copy=False)
        return matrix

    def locate(self, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each token of each n-gram in one document: the matrix's column, and which token."""
        check_fitted(self)
        all_columns, positions = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for part, sizes, seed in self._parts(TokenIds.from_tokens([tokens])):
            for starts, length, columns in self._hash(part, sizes, seed):
                units = (starts[:, None] + np.arange(length)).ravel()
                all_columns.append(np.repeat(columns, length))
                positions.append(units if seed < 2 else spelling_origins(tokens)[units])
        return np.concatenate(all_columns), np.concatenate(positions)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns, which say nothing of their n-grams."""
        check_fitted(self)
        return np.array([f"hash{column}" for column in range(self.n_features)], dtype=object)

    def _parts(self, tokens: TokenIds) -> Iterator[tuple[TokenIds, tuple[int, int], int]]:
        """Documents and titles as words (seeds 0 and 1), and then as characters (2 and 3)."""
        analyses = [(tokens, self.ngram_range)]
        if self.char_ngram_range is not None:
            analyses.append((spell_chinese(tokens), self.char_ngram_range))
        for number, (units, sizes) in enumerate(analyses):
            titles, _ = units.take(np.arange(len(units)), title_lengths(units))
            for seed, part in enumerate([units, titles], start=2 * number):
                if len(part.ids):
                    yield part, sizes, seed

    def _hash(
        self, tokens: TokenIds, sizes: tuple[int, int], seed: int
    ) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
        """For each length of n-gram, yield where they start, that length, and their columns."""
        encoded = (word.encode(errors="surrogatepass") for word in tokens.words)
        by_word = np.array(
            [murmurhash3_32(word, seed, positive=True) for word in encoded], np.uint64
        )
        is_word = (tokens.words != TITLE_END)[tokens.ids]
        if self.skips_private_:
            is_word &= ~find_private(tokens)
        hashes, rows = by_word[tokens.ids], tokens.token_rows()
        keys, is_whole = np.zeros_like(hashes), is_word
        for skip in range(min(sizes[1], len(hashes))):
            n = len(hashes) - skip
            keys = ((keys[:n] ^ (keys[:n] >> np.uint64(29))) + hashes[skip:]) * _MULTIPLIER
            is_whole = is_whole[:n] & is_word[skip:] & (rows[:n] == rows[skip:])
            if skip + 1 >= sizes[0]:
                columns = (keys[is_whole] >> np.uint64(32)).astype(np.int64) % self.n_features
                yield np.flatnonzero(is_whole), skip + 1, columns
