"""Logistic regression that learns from a stream."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sktext.base.classifier import LabelledClassifier, check_validation_pair
from sktext.base.inputs import check_matrix, check_sample_weight
from sktext.base.params import check_counts, check_numbers, draw_seed
from sktext.base.state import public
from sktext.validation.calibration import to_probabilities

_EPSILON = 1e-3


@public
class OnlineLogisticClassifier(LabelledClassifier, BaseEstimator):
    """Logistic regression by AdaGrad, with `partial_fit`, for one label a row or several.

    AdaGrad gives rare features longer steps, which does the work of an idf that a stream cannot
    know. A step touches only the columns that its rows use.

    Parameters
    ----------
    lr : float, default=0.5
        The length of a feature's first step.
    max_epochs : int, default=3
        Passes in `fit`, and more if that takes under 100 steps. `partial_fit` makes one.
    batch_size : int, default=64
        Rows in a step.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence. In a stream,
        "balanced" goes by the first call's rows.
    random_state : int or RandomState, optional
        Seeds the order of the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sktext import OnlineLogisticClassifier
    >>> model = OnlineLogisticClassifier().partial_fit([[1, 0]], ["a"], classes=["a", "b"])
    >>> model.partial_fit([[0, 1]], ["b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        lr: float = 0.5,
        max_epochs: int = 3,
        batch_size: int = 64,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.lr = lr
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Learn from the start. Like every classifier it takes X_val, but has no use for it."""
        check_validation_pair(X_val, y_val)
        self.__dict__.pop("weights_", None)
        X, codes, weights = self._prepare(X, y, None, sample_weight)
        rng = np.random.default_rng(draw_seed(self.random_state))
        n_steps = -(-len(codes) // self.batch_size)
        for _ in range(max(self.max_epochs, -(-100 // n_steps))):
            self._run_epoch(X, codes, weights, rng)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call fixes `classes`, by default those in y."""
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._run_epoch(*self._prepare(X, y, classes, sample_weight), rng)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        check_is_fitted(self)
        scores = self._check_matrix(X, fitting=False) @ self.weights_
        return self._probabilities(scores.astype(float))

    @property
    def coef_(self) -> np.ndarray:
        return self.weights_[:-1].T

    @property
    def intercept_(self) -> np.ndarray:
        return self.weights_[-1]

    def _check_matrix(self, X: Any, fitting: bool) -> sparse.csr_matrix:
        """Return X with a last column of ones, for the intercept."""
        X = check_matrix(self, X, fitting=fitting, accept_sparse="csr", dtype=np.float32)
        parts = [X, np.ones((X.shape[0], 1), np.float32)]
        return sparse.hstack([sparse.csr_matrix(part) for part in parts], "csr")

    def _prepare(
        self, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray]:
        check_numbers(self, "lr", positive=True)
        check_counts(self, "max_epochs", "batch_size")
        is_first = not self.__sklearn_is_fitted__()
        X = self._check_matrix(X, fitting=is_first)
        weights = check_sample_weight(sample_weight, X.shape[0])
        codes = self._stream_labels(y, X.shape[0], classes, is_first)
        if is_first:
            self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
            self.squares_ = np.zeros(X.shape[1], np.float32)
            self.weights_ = np.zeros((X.shape[1], len(self.classes_)), np.float32)
        return X, codes, weights

    def _run_epoch(
        self, X: sparse.csr_matrix, codes: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        order = rng.permutation(len(codes))
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            batch = X[rows]
            used, columns = np.unique(batch.indices, return_inverse=True)
            batch = sparse.csr_matrix((batch.data, columns, batch.indptr), (len(rows), len(used)))
            errors = self._errors(batch @ self.weights_[used], codes[rows]) * weights[rows, None]
            gradient = batch.T @ errors
            self.squares_[used] += (gradient**2).sum(axis=1)
            self.weights_[used] -= (
                self.lr * gradient / np.sqrt(self.squares_[used, None] + _EPSILON)
            )

    def _errors(self, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The gradient of the loss with respect to the scores."""
        errors = self._probabilities(scores)
        if self._codec.multilabel:
            return (errors - codes) * np.where(codes, self.class_weight_, 1)
        errors[np.arange(len(codes)), codes] -= 1
        return errors * self.class_weight_[codes, None]

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return to_probabilities(scores, self._codec.multilabel)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
