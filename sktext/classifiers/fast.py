"""A bag of character n-grams: the model to deploy, and the default student."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted
from tokenizers import Tokenizer

from sktext.base.abilities import Ability
from sktext.base.estimator import LabelledClassifier, check_fitted, check_validation_pair
from sktext.base.inputs import check_not_empty, check_sample_weight, check_texts
from sktext.base.labels import check_soft_targets, classes_named_by
from sktext.base.params import check_counts, check_flags, check_numbers, draw_seed, refuse
from sktext.base.state import public
from sktext.compose.calibration import calibration_split, fit_scale
from sktext.compose.regression import to_probabilities
from sktext.features.characters import (
    build_tokenizer,
    count_ngrams,
    find_ngrams,
    list_codes,
    place_values,
    select_ngrams,
)
from sktext.features.vocabulary import distinct_texts
from sktext.runtime.model import Encode, encode_texts, with_ascii_table

_BATCH_SIZE = 64
_FEWEST_STEPS = 400
_EPSILON = 1e-3
_INTERCEPT_LR, _HEAD_LR = 0.5, 0.05
# With fewer texts than this, a character of a single text is worth keeping.
_FEW_TEXTS = 2_000
_SHORT_TEXT = 2_000


@public
@dataclass(eq=False, repr=False, kw_only=True)
class FastClassifier(LabelledClassifier, BaseEstimator):
    """A linear model of low rank on character n-grams, which `export_model` can export.

    As in fastText, each n-gram has a short vector, and a text's vector is their sum. Here they
    are weighted by idf, and trained by AdaGrad. It needs no dictionary, download or torch.

    Parameters
    ----------
    max_ngram : int or "auto", default="auto"
        The longest n-grams. "auto" goes by the characters' entropy, which gives 3 in Chinese and
        6 in English. An n-gram must fit in 63 bits: 9 of 127 different characters, or 4 of 50,000.
    vector_size : int, default=32
        The length of an n-gram's vector. With no more classes than this, it is a weight for each.
    max_weights : int, default=4_000_000
        Keep as many of the commonest n-grams as this many weights allow, of four bytes each.
    min_df : int or "auto", default="auto"
        Leave out n-grams that fewer different texts hold. "auto" is 2, or 1 with under 2,000
        texts. Of what a single text holds, only single characters are ever stored.
    max_length : int, optional
        Read only this many characters of a text, its title included.
    lr : float, default=0.5
        The length of an n-gram's first step.
    max_epochs : int, default=5
        Passes over the rows, and more if that takes under 400 steps.
    dropout : float, default=0.3
        The share of a text's n-grams that each training step leaves out.
    calibrate : bool, default=True
        Fit a scale for the scores, and with several labels a row a threshold. Neither is fitted to
        soft targets.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence.
    random_state : int or RandomState, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    tokenizer_json_ : str
        The text of a Hugging Face ``tokenizer.json``.
    max_ngram_ : int
    ngrams_ : ndarray of shape (n_ngrams,)
        Each n-gram as a number, whose digits are its ids.
    idf_ : ndarray of shape (1 + n_ngrams,)
    vectors_ : ndarray of shape (1 + n_ngrams, min(vector_size, n_classes))
        In both, the first row is zero, and stands for every other n-gram.
    head_ : ndarray of shape (min(vector_size, n_classes), n_classes)
    intercept_ : ndarray of shape (n_classes,)

    See Also
    --------
    DistilledClassifier : Teaches it what a slower model knows.

    Examples
    --------
    >>> from sktext import FastClassifier
    >>> model = FastClassifier(random_state=0).fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> model.predict(["好吃"]).tolist()
    ['good']
    """

    _abilities = Ability.FAMILIARITY | Ability.LEARNS_VECTORS

    max_ngram: int | str = "auto"
    vector_size: int = 32
    max_weights: int = 4_000_000
    min_df: int | str = "auto"
    max_length: int | None = None
    lr: float = 0.5
    max_epochs: int = 5
    dropout: float = 0.3
    calibrate: bool = True
    class_weight: Any = None
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        soft_targets: Any = None,
        is_variation: Any = None,
    ) -> Self:
        """Fit on all of X: texts, or a DataFrame with `text` and optionally `title`.

        The arguments are those of every network. Without `X_val` to calibrate on, a second model is
        fitted on part of X. `is_variation`, a boolean for each row, marks those that were made from
        other rows. They are learnt from, but add no n-gram: what a single text holds would recur in
        its variations, and so be stored.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        self.__dict__.pop("intercept_", None)
        texts = check_texts(X)
        check_not_empty(len(texts))
        codes = self._learn_labels(y, len(texts), classes_named_by(soft_targets, y))
        weights = check_sample_weight(sample_weight, len(texts))
        if soft_targets is not None:
            targets = check_soft_targets(soft_targets, self._codec, len(texts))
        else:
            targets = codes if codes.ndim == 2 else codes[:, None] == range(len(self.classes_))
        class_weight = self._codec.weigh_classes(self.class_weight, codes)
        kept = np.flatnonzero(weights)
        originals = kept if is_variation is None else kept[~np.asarray(is_variation, bool)[kept]]
        self._learn_ngrams([texts[row] for row in originals])
        texts, codes, targets = [texts[row] for row in kept], codes[kept], targets[kept]
        weights = weights[kept] / weights[kept].mean()

        features, seed, scale = self._features(texts), draw_seed(self.random_state), 1.0
        calibrates, held = self.calibrate and soft_targets is None, None
        if calibrates and X_val is None:
            rows, spared, shares = calibration_split(
                features, codes, weights, len(class_weight), seed
            )
            if len(spared):
                self._train(features[rows], targets[rows], weights[rows], class_weight, seed)
                held = self._scores(features[spared]), codes[spared], shares
        self._train(features, targets, weights, class_weight, seed)
        if calibrates and X_val is not None:
            scores = self._scores(self._features(check_texts(X_val)))
            held = scores, self._codec.encode(y_val, len(scores)), np.ones(len(scores))
        if held is not None:
            scale = fit_scale(*held, usual=1)
            self._learn_threshold(expit(scale * held[0]), *held[1:])
        self.head_ *= scale
        self.intercept_ *= scale
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        scores = self._sum_vectors(X) @ self.head_ + self.intercept_
        return to_probabilities(scores.astype(float), self._codec.multilabel)

    def embed(self, X: Any) -> np.ndarray:
        """Return each text's vector, of length 1, or 0 if none of its n-grams is known."""
        vectors = self._sum_vectors(X)
        return normalize(vectors) if len(vectors) else vectors

    def familiarity(self, X: Any) -> np.ndarray:
        """Return the share of each text's n-grams that the model knows, or 0 if it has none."""
        check_is_fitted(self)
        sums = [np.hstack([c[:, 0].toarray(), c.sum(axis=1)]) for c in self._count(check_texts(X))]
        unknown, total = np.asarray(np.vstack(sums), float).T
        return (total - unknown) / np.maximum(total, 1)

    def _check_params(self) -> None:
        check_counts(self, "max_ngram", "min_df", also=["auto"])
        check_counts(self, "vector_size", "max_weights", "max_epochs")
        check_counts(self, "max_length", also=[None])
        check_numbers(self, "lr", positive=True)
        check_numbers(self, "dropout", below=1)
        check_flags(self, "calibrate")

    @property
    def _width(self) -> int:
        return min(self.vector_size, len(self.classes_))

    def _learn_ngrams(self, texts: list[str]) -> None:
        self._live_tokenizer, longest = build_tokenizer(texts, self.max_length)
        self.tokenizer_json_ = self._live_tokenizer.to_str()
        self.__dict__.pop("_live_encode", None)
        longest = longest if self.max_ngram == "auto" else int(self.max_ngram)
        self._live_places = place_values(self._live_tokenizer, longest)
        self.max_ngram_ = len(self._live_places)
        if self.max_ngram not in ("auto", self.max_ngram_):
            raise refuse(self, "max_ngram", f"at most {self.max_ngram_} with so many characters")
        texts = distinct_texts(texts)
        min_df = 1 + (len(texts) >= _FEW_TEXTS) if self.min_df == "auto" else int(self.min_df)
        limit = max(self.max_weights // self._width, 1)
        self.ngrams_, counts = select_ngrams(
            self._live_tokenizer, texts, self.max_ngram_, min_df, limit
        )
        if not len(counts):
            raise ValueError(
                f"No character is in {min_df} or more of the texts. Check that they are not "
                "empty, or only long numbers and email addresses; or lower min_df."
            )
        self.idf_ = np.append(0, np.log((1 + len(texts)) / (1 + counts)) + 1).astype(np.float32)

    @cached_property
    def _live_tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer_json_)

    @cached_property
    def _live_encode(self) -> Encode:
        tokenizer = self._live_tokenizer
        max_length = (tokenizer.truncation or {}).get("max_length")
        return with_ascii_table(partial(encode_texts, tokenizer), max_length)

    @cached_property
    def _live_places(self) -> np.ndarray:
        return place_values(self._live_tokenizer, self.max_ngram_)

    def _count(self, texts: list[str]) -> Any:
        return count_ngrams(self._live_tokenizer, texts, self.max_ngram_, self.ngrams_)

    def _weigh(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """Weigh by idf, and divide by the length that the row would have if no n-gram repeated."""
        idf, sizes = self.idf_[counts.indices], np.diff(counts.indptr)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        lengths = np.sqrt(np.bincount(rows, counts.data * idf**2))
        counts.data *= idf / np.maximum(lengths, 1)[rows]
        return counts

    def _features(self, texts: list[str]) -> sparse.csr_matrix:
        return sparse.vstack([self._weigh(counts) for counts in self._count(texts)], "csr")

    def _sum_vectors(self, X: Any) -> np.ndarray:
        check_fitted(self)
        texts = check_texts(X)
        if len(texts) == 1 and len(texts[0]) <= _SHORT_TEXT:
            # Setting up sparse matrices would take most of the time.
            codes = list_codes(self._live_encode(texts)[0], self._live_places)
            rows = find_ngrams(codes, self.ngrams_)
            idf = self.idf_[rows]
            return idf[None] @ self.vectors_.take(rows, axis=0) / max(math.sqrt(idf @ idf), 1)
        return np.vstack([self._weigh(c) @ self.vectors_ for c in self._count(texts)])

    def _scores(self, features: sparse.csr_matrix) -> np.ndarray:
        return (features @ self.vectors_ @ self.head_ + self.intercept_).astype(float)

    def _train(
        self, X: Any, targets: np.ndarray, weights: np.ndarray, class_weight: np.ndarray, seed: int
    ) -> None:
        """Minimise the cross-entropy by AdaGrad. A step touches only its rows' n-grams."""
        rng, multilabel = np.random.default_rng(seed), self._codec.multilabel
        width, n_classes = self._width, len(self.classes_)
        head = np.eye(width, dtype=np.float32)
        if width < n_classes:
            head = np.linalg.qr(rng.normal(size=(n_classes, width)))[0].T
            head = (head * np.sqrt(n_classes / width)).astype(np.float32)
        vectors, intercept = np.zeros((X.shape[1], width), np.float32), np.zeros_like(head[0])
        if multilabel:
            shares = (targets.sum(axis=0) + 1) / (len(targets) + 2)
            intercept += np.log(shares / (1 - shares))
        # The sums of squared gradients: for each n-gram, each class's column, and the intercept.
        squares, head_squares = (np.full(n, _EPSILON, np.float32) for n in (X.shape[1], n_classes))
        intercept_squares = _EPSILON

        n_steps = -(-len(targets) // _BATCH_SIZE)
        for _ in range(max(self.max_epochs, -(-_FEWEST_STEPS // n_steps))):
            for rows in np.array_split(rng.permutation(len(targets)), n_steps):
                batch, used = _drop_and_renumber(X[rows], self.dropout, rng)
                sums = batch @ (current := vectors[used])
                guesses = to_probabilities(sums @ head + intercept, multilabel)
                wanted = targets[rows] * class_weight
                mass = wanted + 1 - targets[rows] if multilabel else wanted.sum(1, keepdims=True)
                errors = ((guesses * mass - wanted) * weights[rows, None]).astype(np.float32)

                step = batch.T @ (errors @ head.T)
                squares[used] += np.einsum("ij,ij->i", step, step)
                step *= self.lr / np.sqrt(squares[used, None])
                vectors[used] = current - step
                step = errors.sum(axis=0)
                intercept_squares += step @ step
                intercept -= _INTERCEPT_LR * step / np.sqrt(intercept_squares)
                if width < n_classes:
                    step = sums.T @ errors
                    head_squares += (step**2).sum(axis=0)
                    head -= _HEAD_LR * step / np.sqrt(head_squares)
        self.vectors_, self.head_, self.intercept_ = vectors, head, intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")


def _drop_and_renumber(
    X: sparse.csr_matrix, dropout: float, rng: np.random.Generator
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Apply dropout. Return what is left, in only the columns that it uses, and those columns."""
    kept = np.flatnonzero(rng.random(X.nnz, np.float32) >= dropout)
    used, columns = np.unique(X.indices[kept], return_inverse=True)
    parts = X.data[kept] / np.float32(1 - dropout), columns, np.searchsorted(kept, X.indptr)
    return sparse.csr_matrix(parts, (X.shape[0], len(used))), used
