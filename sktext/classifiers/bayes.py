"""Linear classifiers built on naive Bayes' counts."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from sktext.base.params import check_flags, check_numbers
from sktext.base.state import public
from sktext.classifiers.coefficients import collect
from sktext.classifiers.linear import LinearClassifier
from sktext.classifiers.ratios import count_rows_with_terms, log_count_ratios, scale_columns


@public
@dataclass(eq=False, repr=False)
class NBSVMClassifier(LinearClassifier):
    """A linear SVM on features scaled by naive Bayes' log-count ratios (Wang and Manning 2012).

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    alpha : float, default=1.0
        Added to each count.
    plain_share : float, default=0.5
        The weights are averaged with an SVM's on the unscaled features, which has this share.
        The two err differently, so the mean usually beats both. 0 is the NB-SVM alone.
    calibrate, renormalize, max_weights, class_weight, random_state
        As in `LinearSVMClassifier`.

    Attributes
    ----------
    classes_, coef_, weights_, intercept_, scale_
        As in `LinearSVMClassifier`.

    See Also
    --------
    LinearSVMClassifier : The SVM alone.
    NaiveBayesClassifier : Naive Bayes alone.

    Examples
    --------
    >>> from sktext import NBSVMClassifier
    >>> NBSVMClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _depends_on_dot_products = False

    C: float = 1.0
    _: KW_ONLY
    alpha: float = 1.0
    plain_share: float = 0.5
    calibrate: bool = True
    renormalize: bool = True
    max_weights: int | str | None = "auto"
    class_weight: Any = None
    random_state: Any = None

    def _check_params(self) -> None:
        super()._check_params()
        check_numbers(self, "alpha", positive=True)
        check_numbers(self, "plain_share", below=1)

    def _fit_binary(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int, guess: Any
    ) -> tuple[np.ndarray, float]:
        check_non_negative(X, "NBSVMClassifier, which needs counts or TF-IDF weights")
        X = sparse.csr_matrix(X)
        inside, outside = (count_rows_with_terms(X[m], weights[m]) for m in (is_member, ~is_member))
        ratios = log_count_ratios(inside, outside, self.alpha)
        scaled = scale_columns(X, ratios)
        coef, intercept = super()._fit_binary(scaled, is_member, weights, seed, guess)
        if not (share := self.plain_share):
            return coef * ratios, intercept
        plain_coef, plain_intercept = super()._fit_binary(X, is_member, weights, seed, guess)
        return (
            (1 - share) * coef * ratios + share * plain_coef,
            (1 - share) * intercept + share * plain_intercept,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@public
@dataclass(eq=False, repr=False)
class NaiveBayesClassifier(LinearClassifier):
    """Multinomial naive Bayes, calibrated, and multi-label too.

    Alone it seldom matches an SVM, but it errs differently, and so adds to a blend.

    Parameters
    ----------
    alpha : float, default=0.03
        Added to each count. The default suits TF-IDF weights.
    calibrate, renormalize, max_weights, class_weight, random_state
        As in `LinearSVMClassifier`.

    Attributes
    ----------
    classes_, coef_, weights_, intercept_, scale_
        As in `LinearSVMClassifier`.

    See Also
    --------
    NBSVMClassifier : An SVM that uses naive Bayes' ratios.

    Examples
    --------
    >>> from sktext import NaiveBayesClassifier
    >>> NaiveBayesClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _usual_scale = 0.5

    alpha: float = 0.03
    _: KW_ONLY
    calibrate: bool = True
    renormalize: bool = True
    max_weights: int | str | None = "auto"
    class_weight: Any = None
    random_state: Any = None

    def _check_params(self) -> None:
        check_numbers(self, "alpha", positive=True)
        check_flags(self, "calibrate", "renormalize")

    def _fit_weights(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int, guide: Any = None
    ) -> None:
        """Set the log-likelihoods, as the sum of a sparse part and of two vectors.

        Smoothing gives every term a weight in every class. But where a class lacks the term,
        that weight is a number for the class plus a number for the term, which need no matrix.
        """
        check_non_negative(X, "NaiveBayesClassifier, which needs counts or TF-IDF weights")
        is_softmax = not (self._is_binary or self._codec.multilabel)
        n_columns = 1 if self._is_binary else len(self.classes_)
        limit = self._weight_limit(auto=X.nnz if sparse.issparse(X) else np.inf)
        X = sparse.csr_matrix(X)
        self.intercept_, self.class_base_ = np.zeros(n_columns), np.zeros(n_columns)
        # A multi-label class's rest is every row without it, so it starts from the totals.
        totals = X.T @ (weights if self._codec.multilabel else self._weigh_rows(codes, weights))
        self.term_base_ = np.zeros(X.shape[1]) if is_softmax else -np.log1p(totals / self.alpha)

        def columns() -> Iterator[np.ndarray]:
            for column, (is_member, emphasis) in enumerate(self._binary_problems(codes, weights)):
                sides = [is_member] if is_softmax else [is_member, ~is_member]
                if not all(emphasis[side].any() for side in (is_member, ~is_member)):
                    self.intercept_[column] = self._constant_score(emphasis[is_member].any())
                    yield -self.term_base_
                    continue
                coef = np.zeros(X.shape[1]) if is_softmax else -self.term_base_
                for sign, side in zip((1, -1), sides, strict=False):
                    counts = X[side].T @ emphasis[side] / self.alpha
                    coef += sign * np.log1p(counts)
                    # Dividing by the mean, and not the sum, shifts all classes alike towards 0.
                    self.class_base_[column] -= sign * np.log1p(counts.mean())
                    self.intercept_[column] += sign * np.log(emphasis[side].sum() / emphasis.sum())
                yield coef

        self.weights_ = collect(columns(), (X.shape[1], n_columns), limit, X)
        if is_softmax:
            # This changes no probability, and gives a term that all classes use alike no weight.
            means = np.asarray(self.weights_.mean(axis=1)).ravel()
            self.term_base_ -= means + self.class_base_.mean()
        if not sparse.issparse(self.weights_):
            self.weights_ += self.term_base_[:, None] + self.class_base_
            del self.term_base_, self.class_base_

    def _scores(self, X: Any) -> np.ndarray:
        scores = super()._scores(X)
        if sparse.issparse(self.weights_):
            scores += (X @ self.term_base_)[:, None] + np.outer(X.sum(axis=1), self.class_base_)
        return scores

    def _dense_coef(self, rows: slice) -> np.ndarray:
        coef = super()._dense_coef(rows)
        if sparse.issparse(self.weights_):
            return coef + self.term_base_ + self.class_base_[rows, None]
        return coef

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        # scikit-learn's checks score on blobs, which are unlike counts.
        tags.classifier_tags.poor_score = True
        return tags
