"""Topics: trained by tomotopy, and folded in by EM."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.params import (
    check_counts,
    check_numbers,
    count_workers,
    draw_seed,
    is_count,
    refuse,
)
from sktext.base.state import public
from sktext.base.tokens import TokenIds, index_words
from sktext.features.base import VocabularyTransformer, count_epochs
from sktext.features.ngrams import count_pairs
from sktext.features.vocabulary import as_stored, choose_words, is_bucket
from sktext.preprocessing.tokenizer import read_tokens
from sktext.system.extras import import_quietly

_EM_STEPS = 20
_MOST_TOPICS = 32_767


@public
@dataclass(eq=False, repr=False)
class LDATopics(VocabularyTransformer):
    """Describe each document by its shares of LDA topics.

    Texts or tokens become an ``(n_documents, n_topics)`` array. `EmbeddedDocuments` come back
    with the shares attached as their document vectors.

    Topics are learnt by collapsed Gibbs sampling. Every document, in training too, then gets its
    shares from 20 steps of EM, which unlike sampling give the same answer each time. A document
    with no known word gets equal shares.

    Parameters
    ----------
    n_topics : int, default=100
    alpha : float or "auto", default="auto"
        The prior on a document's topics, which stays fixed. "auto" is ``1 / n_topics``.
    beta : float, default=0.01
        The prior on a topic's words.
    n_iterations : int or "auto", default="auto"
        Sweeps of the sampler. "auto" is 200, falling to 30 for a large corpus. The WTL-BiLSTM
        paper has 1,000, and the default priors.
    min_count, max_vocabulary, n_jobs
        As in `Word2VecEmbedder`.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`; topics are clearer without stop words.
    random_state : int or RandomState, optional
        Seeds the sampler.

    Attributes
    ----------
    vocabulary_ : dict from str to int
        Each word's column in `components_`.
    components_ : ndarray of shape (n_topics, n_words)
        Each topic's distribution over words.

    See Also
    --------
    Word2VecEmbedder : Makes the documents that the shares can be attached to.

    Examples
    --------
    >>> from sktext import LDATopics
    >>> texts = ["goal goal team", "team goal", "bank bank loan", "loan bank"]
    >>> lda = LDATopics(2, random_state=0).fit(texts * 10)
    >>> sorted(lda.top_words(2))
    [['bank', 'loan'], ['goal', 'team']]
    >>> lda.transform([""]).tolist()
    [[0.5, 0.5]]
    """

    _abilities = Ability.UNSUPERVISED

    n_topics: int = 100
    _: KW_ONLY
    alpha: float | str = "auto"
    beta: float = 0.01
    n_iterations: int | str = "auto"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the topics."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray | EmbeddedDocuments:
        """Fit and transform, reading the documents once."""
        return self._attach(X, self._fold_in(self._fit(X)))

    def transform(self, X: Any) -> np.ndarray | EmbeddedDocuments:
        """Return the topic shares, or `EmbeddedDocuments` that carry them."""
        check_is_fitted(self)
        return self._attach(X, self._fold_in(read_tokens(X, self.tokenizer_)))

    def top_words(self, n_words: int = 10) -> list[list[str]]:
        """Return each topic's likeliest words, the likeliest first."""
        check_is_fitted(self)
        if not is_count(n_words):
            raise ValueError(f"n_words must be an integer of at least 1; got {n_words!r}.")
        words = np.array(list(self.vocabulary_), dtype=object)
        named = np.array([not is_bucket(word) for word in words])
        order = np.argsort(-self.components_[:, named], kind="stable")
        return words[named][order[:, :n_words]].tolist()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the topics' names, after those of any pooled columns that pass through."""
        check_is_fitted(self)
        if input_features is None or not self.n_pooled_columns_:
            input_features = [f"x{column}" for column in range(self.n_pooled_columns_)]
        topics = [f"topic{topic}" for topic in range(len(self.components_))]
        return np.array([*input_features, *topics], dtype=object)

    def _check_params(self) -> None:
        super()._check_params()
        if not (is_count(self.n_topics) and self.n_topics <= _MOST_TOPICS):
            raise refuse(self, "n_topics", f"an integer from 1 to {_MOST_TOPICS}")
        check_numbers(self, "alpha", positive=True, also=["auto"])
        check_numbers(self, "beta", positive=True)
        check_counts(self, "n_iterations", also=["auto"])

    def _fit(self, X: Any) -> TokenIds:
        tokenizer, tokens, _ = self._read_corpus(X)
        counts, self.n_buckets_ = choose_words(tokens, self.min_count, self.max_vocabulary)
        vocabulary = index_words(list(counts))
        alpha = 1 / self.n_topics if self.alpha == "auto" else float(self.alpha)
        stored = as_stored(tokens, vocabulary, self.n_buckets_)
        self.components_ = self._sample_topics(stored, vocabulary, alpha)
        self.tokenizer_, self.vocabulary_, self.alpha_ = tokenizer, vocabulary, alpha
        self.n_pooled_columns_ = X.shape[1] if isinstance(X, EmbeddedDocuments) else 0
        return tokens

    def _sample_topics(
        self, tokens: TokenIds, vocabulary: dict[str, int], alpha: float
    ) -> np.ndarray:
        tomotopy = import_quietly("tomotopy")
        seed, beta = draw_seed(self.random_state), float(self.beta)
        model = tomotopy.LDAModel(k=int(self.n_topics), alpha=alpha, eta=beta, seed=seed)
        model.optim_interval = 0
        # Words go in as their numbers, which tomotopy cannot fail to encode.
        names = np.array([str(column) for column in range(len(vocabulary))], dtype=object)
        for columns in tokens.split(tokens.look_up(vocabulary)[tokens.ids]):
            if words := names[columns[columns >= 0]].tolist():
                model.add_doc(words)
        n_sweeps = count_epochs(self.n_iterations, tokens, budget=300_000_000, fewest=30, most=200)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The training result may differ")
            # In short runs, since Ctrl-C is heard only between them.
            for done in range(0, n_sweeps, 10):
                model.train(min(10, n_sweeps - done), workers=count_workers(self))
        # In Fortran order, each word's topics lie side by side.
        components = np.empty((self.n_topics, len(vocabulary)), np.float32, order="F")
        columns = np.array([int(name) for name in model.used_vocabs])
        for topic in range(self.n_topics):
            components[topic, columns] = model.get_topic_word_dist(topic)
        return components

    def _attach(self, X: Any, topics: np.ndarray) -> np.ndarray | EmbeddedDocuments:
        if not isinstance(X, EmbeddedDocuments):
            return self._indexed_like(X, topics)
        earlier = [] if X.document_vectors is None else [X.document_vectors]
        return replace(X, document_vectors=np.hstack([*earlier, topics]))

    def _fold_in(self, tokens: TokenIds) -> np.ndarray:
        tokens = as_stored(tokens, self.vocabulary_, self.n_buckets_)
        columns = tokens.look_up(self.vocabulary_)[tokens.ids]
        known = columns >= 0
        shape = (len(tokens), len(self.vocabulary_))
        counts = count_pairs(tokens.token_rows()[known], columns[known], shape)
        by_word, alpha = self.components_.T, np.float32(self.alpha_)
        shares = np.ones((len(tokens), len(self.components_)), np.float32)
        # One document at a time: its words' rows stay in the processor's cache, and its result
        # cannot depend on its batch.
        for weights, (start, end) in zip(shares, pairwise(counts.indptr.tolist()), strict=True):
            likelihoods = by_word[counts.indices[start:end]]  # (n_distinct_words, n_topics)
            repeats = counts.data[start:end].astype(np.float32)
            for _ in range(_EM_STEPS if end > start else 0):
                weights *= (repeats / likelihoods.dot(weights)).dot(likelihoods)
                weights += alpha
        return shares / shares.sum(axis=1, keepdims=True)
