"""TF-IDF, as a sparse matrix or as weights on word vectors."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy import sparse

from sktext.base.abilities import Ability
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.estimator import TextTransformer, check_fitted
from sktext.base.inputs import check_not_empty
from sktext.base.params import (
    check_choice,
    check_counts,
    check_flags,
    check_ngram_ranges,
    check_numbers,
    warn_no_effect,
)
from sktext.base.state import public
from sktext.base.tokens import TokenIds
from sktext.features.ngrams import (
    Terms,
    count_pairs,
    spell_chinese,
    spell_document,
    spelling_origins,
    title_length,
    title_lengths,
)
from sktext.preprocessing.tokenizer import fit_tokenizer, read_token_lists, read_tokens

# The "small constant" in the paper's idf, log(N / (df + c)).
_PAPER_OFFSET = 0.01
# In a corpus this large, terms of a single document are most of the features and of little use.
_ROWS_TO_PRUNE = 20_000
# Up to these sizes, a loop over documents costs less than setting up arrays for them all.
_FEW_DOCUMENTS, _FEW_TOKENS = 8, 400


@public
@dataclass(eq=False, repr=False, kw_only=True)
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
    char_ngram_range : (int, int), optional
        Also count runs of Chinese characters, which cross the tokens' boundaries and so survive
        mistakes of segmentation. They get columns of their own, normalised separately. A word in
        an alphabet counts as one character, and a document without Chinese has none of them. For
        matrices only.
    char_share : float, default=0.5
        The characters' share of a Chinese document's squared length; its words have the rest.
        Characters recur more than words do, so a model learns more from them. Words in an
        alphabet keep their weight.
    min_df : int or "auto", default=1
        Leave out terms in fewer documents than this. "auto" is 2 from 20,000 documents up, and
        1 below. A term of a single text, or of its copies, is never stored: at 1, words and pairs
        of words have hash buckets, with names such as ``<rare 12>``. For matrices only.
    max_features : int, optional
        Keep this many terms, those in the most documents, and as many again of characters. For
        matrices only.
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

    See Also
    --------
    NgramHasher : Needs no vocabulary, and so suits a stream.
    LinearSVMClassifier : Learns from the matrix.

    Examples
    --------
    >>> from sktext import TfidfWeighter
    >>> tfidf = TfidfWeighter(ngram_range=(1, 2)).fit(["not good", "not good enough"])
    >>> tfidf.get_feature_names_out().tolist()
    ['<rare 2>', 'good', 'not', 'not good']
    >>> tfidf.transform(["good"]).toarray()
    array([[0., 1., 0., 0.]])
    """

    _abilities = Ability.UNSUPERVISED

    ngram_range: tuple[int, int] = (1, 1)
    char_ngram_range: tuple[int, int] | None = None
    char_share: float = 0.5
    min_df: int | str = 1
    max_features: int | None = None
    sublinear_tf: bool = False
    binary: bool = False
    idf: str | None = "smooth"
    norm: str | None = "auto"
    tokenizer: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the terms and their document frequencies."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix | EmbeddedDocuments:
        """Fit and transform, reading the documents once."""
        self._check_params()
        self.__dict__.pop("terms_", None)
        self.tokenizer_ = fit_tokenizer(self.tokenizer, X)
        tokens = read_tokens(X, self.tokenizer_)
        check_not_empty(len(tokens))
        self.n_documents_ = len(tokens)
        self.n_pooled_columns_ = X.shape[1] if isinstance(X, EmbeddedDocuments) else 0
        if self.n_pooled_columns_:
            self._warn_of_matrix_params()
            # A word of a single text weighs as an unknown one does, and needs no bucket.
            self.terms_ = [Terms.learn(tokens, (1, 1), 2, None)[0]]
            return self._weigh_tokens(X)

        min_df = 1 if self.min_df == "auto" else int(self.min_df)
        if self.min_df == "auto" and len(tokens) >= _ROWS_TO_PRUNE:
            # Many copies of a few texts are still a small corpus.
            min_df += len(set(tokens.contents())) >= _ROWS_TO_PRUNE // 2
        learnt, blocks = [], []
        for is_spelt, sizes in enumerate([self.ngram_range, self.char_ngram_range]):
            if sizes is not None:
                units = spell_chinese(tokens) if is_spelt else tokens
                terms, counts = Terms.learn(units, sizes, min_df, self.max_features)
                learnt.append(terms)
                blocks.append(self._weigh_terms(terms, units, counts))
        if not any(block.shape[1] for block in blocks):
            raise ValueError(
                "TfidfWeighter found no terms. The documents may be empty or all stop words. If "
                "no two different ones share a term, "
                f"lower min_df ({self.min_df}) or ngram_range ({self.ngram_range})."
            )
        self.terms_ = learnt
        return self._join(blocks)

    def transform(self, X: Any) -> sparse.csr_matrix | EmbeddedDocuments:
        """Return a sparse matrix, or `EmbeddedDocuments` with token weights."""
        check_fitted(self)
        if isinstance(X, EmbeddedDocuments) != bool(self.n_pooled_columns_):
            form = "EmbeddedDocuments" if self.n_pooled_columns_ else "texts or tokens"
            raise ValueError(f"This TfidfWeighter was fitted on {form}. Give it the same form.")
        if self.n_pooled_columns_:
            return self._weigh_tokens(X)
        if not isinstance(X, TokenIds):
            rows = read_token_lists(X, self.tokenizer_)
            if 0 < len(rows) <= _FEW_DOCUMENTS and sum(map(len, rows)) <= _FEW_TOKENS:
                return self._transform_each(rows)
            X = TokenIds.from_tokens(rows)
        blocks = []
        for is_spelt, terms in enumerate(self.terms_):
            units = spell_chinese(X) if is_spelt else X
            blocks.append(self._weigh_terms(terms, units, terms.count(units)))
        return self._join(blocks)

    def locate(self, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each token of each term in one document: the matrix's column, and which token."""
        check_fitted(self)
        document = TokenIds.from_tokens([tokens])
        columns, positions = self.terms_[0].locate(document)
        if len(self.terms_) == 1:
            return columns, positions
        more_columns, units = self.terms_[1].locate(spell_chinese(document))
        return (
            np.concatenate([columns, more_columns + len(self.terms_[0].frequencies)]),
            np.concatenate([positions, spelling_origins(tokens)[units]]),
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the matrix's terms, or the names of the pooled columns that pass through."""
        check_fitted(self)
        if not self.n_pooled_columns_:
            return np.concatenate(list(map(Terms.names, self.terms_, ("", "chars: "))))
        if input_features is None:
            input_features = [f"x{column}" for column in range(self.n_pooled_columns_)]
        return np.asarray(input_features, dtype=object)

    @property
    def idf_(self) -> np.ndarray:
        return self._idf(np.concatenate([terms.frequencies for terms in self.terms_]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "terms_")

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        return state | {"terms_": list(map(vars, self.terms_))} if "terms_" in state else state

    def _import_state(self, state: dict[str, Any]) -> None:
        if "terms_" in state:
            state["terms_"] = [Terms(**terms) for terms in state["terms_"]]
        super()._import_state(state)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        state.setdefault("char_share", 0.5)
        for terms in state.get("terms_", []) if saved_format < 3 else ():
            terms |= {"word_buckets": 0, "pair_buckets": 0}
            if saved_format < 2:
                terms["is_alphabetic"] = Terms(**terms).find_alphabetic()

    def _check_params(self) -> None:
        check_ngram_ranges(self)
        check_numbers(self, "char_share", positive=True, below=1)
        check_counts(self, "min_df", also=["auto"])
        check_counts(self, "max_features", also=[None])
        check_flags(self, "sublinear_tf", "binary")
        check_choice(self, "idf", ("smooth", "paper", None))
        check_choice(self, "norm", ("auto", "l2", "mean", "length", None))

    def _warn_of_matrix_params(self) -> None:
        for name, is_set in [
            ("ngram_range", tuple(self.ngram_range) != (1, 1)),
            ("char_ngram_range", self.char_ngram_range is not None),
            ("min_df", self.min_df not in (1, "auto")),
            ("max_features", self.max_features is not None),
        ]:
            if is_set:
                warn_no_effect(self, name, "on EmbeddedDocuments, where each token gets a weight")

    def _weigh_terms(
        self, terms: Terms, tokens: TokenIds, counts: sparse.csr_matrix
    ) -> sparse.csr_matrix:
        weights = self._tf(counts.data) * self._idf(terms.frequencies[counts.indices])
        parts, lengths = np.repeat(np.arange(len(tokens)), np.diff(counts.indptr)), tokens.lengths
        if terms.has_titles:
            parts += len(tokens) * (counts.indices >= terms.first_title_column)
            lengths = np.concatenate([lengths, title_lengths(tokens)])
        counts.data = weights / self._scales(weights, parts, lengths)
        return counts

    def _join(self, blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
        """Put the columns of words and of characters side by side, each with its share."""
        if len(blocks) == 2 and self.char_share != 0.5:
            is_chinese = np.diff(blocks[1].indptr) > 0
            for is_spelt, block in enumerate(blocks):
                among = np.repeat(is_chinese, np.diff(block.indptr))
                self._apply_share(is_spelt, block.indices, block.data, among)
        return sparse.hstack(blocks, "csr")

    def _transform_each(self, rows: list[list[str]]) -> sparse.csr_matrix:
        """The same matrix as `_weigh_terms` and `_join` give, a document at a time."""
        widths = [len(terms.frequencies) for terms in self.terms_]
        blocks, offsets = [], [0]
        for tokens in rows:
            own = [self._weigh_document(self.terms_[0], tokens)]
            if len(widths) == 2 and (units := spell_document(tokens)):
                columns, weights = self._weigh_document(self.terms_[1], units)
                if len(columns) and self.char_share != 0.5:
                    self._apply_share(False, *own[0])
                    self._apply_share(True, columns, weights)
                own.append((columns + widths[0], weights))
            blocks += own
            offsets.append(offsets[-1] + sum(len(columns) for columns, _ in own))
        columns, weights = map(np.concatenate, zip(*blocks, strict=True))
        shape = len(rows), sum(widths)
        return _unchecked_csr(weights, columns, np.array(offsets, np.int32), shape)

    def _weigh_document(self, terms: Terms, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
        columns, counts = terms.count_document(tokens)
        weights = self._tf(counts) * self._idf(terms.frequencies.take(columns))
        if self._norm == "l2" and not terms.has_titles:
            return columns, weights / (math.sqrt(weights.dot(weights)) or 1)
        parts = (columns >= terms.first_title_column).astype(np.intp)
        lengths = np.array([len(tokens), title_length(tokens)])
        return columns, weights / self._scales(weights, parts, lengths)

    def _scales(self, weights: np.ndarray, parts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """What to divide each weight by. Its part, which has a length, is a document or a title."""
        if self._norm == "l2":
            scales = np.sqrt(np.bincount(parts, weights**2, len(lengths)))
        elif self._norm == "mean":
            scales = np.bincount(parts, np.abs(weights), len(lengths)) / np.maximum(lengths, 1)
        else:
            scales = lengths if self._norm == "length" else np.ones(len(lengths))
        return np.where(scales > 0, scales, 1)[parts]

    @property
    def _norm(self) -> str | None:
        usual = "mean" if self.n_pooled_columns_ else "l2"
        return usual if self.norm == "auto" else self.norm

    def _apply_share(self, is_spelt: int, columns: Any, weights: Any, among: Any = True) -> None:
        """Scale the weights of words, or of characters, in place."""
        share = self.char_share if is_spelt else 1 - self.char_share
        # A word in an alphabet weighs the same among Chinese as in a text without any.
        weights[among & ~self.terms_[is_spelt].is_alphabetic[columns]] *= math.sqrt(2 * share)

    def _weigh_tokens(self, documents: EmbeddedDocuments) -> EmbeddedDocuments:
        tokens = documents.tokens
        found = tokens.look_up(self.terms_[0].words)
        frequencies = np.ones(len(found))
        frequencies[found >= 0] = self.terms_[0].frequencies[found[found >= 0]]
        idf = self._idf(frequencies)
        rows = tokens.token_rows()
        counts = count_pairs(rows, tokens.ids, (len(tokens), len(tokens.words)))
        repeats = np.asarray(counts[rows, tokens.ids]).ravel() if len(rows) else np.ones(0)
        weights = self._tf(repeats) * idf[tokens.ids]
        # The Euclidean length is that of the matrix's row, where a repeated word stands once.
        sizes = weights / np.sqrt(repeats) if self._norm == "l2" else weights
        weights /= self._scales(sizes, rows, tokens.lengths)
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


def _unchecked_csr(
    data: np.ndarray, columns: np.ndarray, offsets: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_matrix:
    """A small matrix from valid int32 indices. scipy's checks take longer than one text's sums."""
    matrix = sparse.csr_matrix.__new__(sparse.csr_matrix)
    vars(matrix).update(vars(_empty_csr(shape)), data=data, indices=columns, indptr=offsets)
    return matrix


@lru_cache(maxsize=64)
def _empty_csr(shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix(shape)
