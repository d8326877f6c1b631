"""Linear classifiers built on naive Bayes' counts."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from sktext.base.params import check_flags, check_numbers
from sktext.base.state import public
from sktext.classifiers.linear import LinearClassifier


@public
class NBSVMClassifier(LinearClassifier):
    """A linear SVM on features scaled by naive Bayes' log-count ratios (Wang and Manning 2012).

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    alpha : float, default=1.0
        Added to each count.
    plain_share : float, default=0.5
        The line is averaged with that of an SVM on the unscaled features, which has this share.
        The two err differently, so the mean usually beats both. 0 is the NB-SVM alone.
    calibrate, class_weight, random_state
        As in `LinearSVMClassifier`, whose attributes it has too.

    Examples
    --------
    >>> from sktext import NBSVMClassifier
    >>> NBSVMClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        alpha: float = 1.0,
        plain_share: float = 0.5,
        calibrate: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.plain_share = plain_share
        self.calibrate = calibrate
        self.class_weight = class_weight
        self.random_state = random_state

    def _check_params(self) -> None:
        super()._check_params()
        check_numbers(self, "alpha", positive=True)
        check_numbers(self, "plain_share", below=1)

    def _fit_line(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, float]:
        check_non_negative(X, "NBSVMClassifier, which needs counts or TF-IDF weights")
        X = sparse.csr_matrix(X)
        present = X.sign().T
        inside, outside = (self.alpha + present @ (weights * m) for m in (is_member, ~is_member))
        ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
        scaled = sparse.csr_matrix((X.data * ratios[X.indices], X.indices, X.indptr), X.shape)
        coef, intercept = super()._fit_line(scaled, is_member, weights, seed)
        if not (share := self.plain_share):
            return coef * ratios, intercept
        plain_coef, plain_intercept = super()._fit_line(X, is_member, weights, seed)
        return (
            (1 - share) * coef * ratios + share * plain_coef,
            (1 - share) * intercept + share * plain_intercept,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@public
class NaiveBayesClassifier(LinearClassifier):
    """Multinomial naive Bayes, calibrated, and multi-label too.

    Alone it seldom matches an SVM, but it errs differently, and so adds to a blend.

    Parameters
    ----------
    alpha : float, default=0.03
        Added to each count. The default suits TF-IDF weights.
    calibrate, class_weight, random_state
        As in `LinearSVMClassifier`, whose attributes it has too.

    Examples
    --------
    >>> from sktext import NaiveBayesClassifier
    >>> NaiveBayesClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _usual_scale = 0.5

    def __init__(
        self,
        alpha: float = 0.03,
        *,
        calibrate: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.calibrate = calibrate
        self.class_weight = class_weight
        self.random_state = random_state

    def _check_params(self) -> None:
        check_numbers(self, "alpha", positive=True)
        check_flags(self, "calibrate")

    def _fit_lines(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        coef, intercept = super()._fit_lines(X, codes, weights, seed)
        if not (self._is_binary or self._codec.multilabel):
            # This changes no probability, and gives a term that all classes use alike no weight.
            coef -= coef.mean(axis=0)
        return coef, intercept

    def _fit_line(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, float]:
        check_non_negative(X, "NaiveBayesClassifier, which needs counts or TF-IDF weights")

        def log_shares(rows: np.ndarray) -> np.ndarray:
            counts = self.alpha + X.T @ (weights * rows)
            # Dividing by the mean, and not the sum, shifts all classes alike towards 0.
            return np.append(np.log(counts / counts.mean()), np.log(weights @ rows / weights.sum()))

        line = log_shares(is_member)
        if self._is_binary or self._codec.multilabel:
            line -= log_shares(~is_member)
        return line[:-1], line[-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
