"""Logistic regression that learns from a stream."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import row_norms

from sktext.base.estimator import check_fitted, check_validation_pair
from sktext.base.inputs import check_matrix, check_sample_weight
from sktext.base.params import check_counts, check_flags, check_numbers, draw_seed
from sktext.base.state import public
from sktext.classifiers.coefficients import LinearModel, multiply, replace_rows
from sktext.compose.calibration import calibration_split, fit_scale
from sktext.compose.regression import to_probabilities

_EPSILON = 1e-3
# The most weights that are dense at one time, by default: 16 classes of 2**20 features.
_MOST_DENSE = 17_000_000
# A stream is calibrated on this many of its latest rows, or fewer if there are many classes.
_RECENT_ROWS, _RECENT_SCORES = 2_000, 200_000


@public
@dataclass(eq=False, repr=False, kw_only=True)
class OnlineLogisticClassifier(LinearModel, BaseEstimator):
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
    calibrate : bool, default=True
        Fit a scale for the scores, which changes no prediction. `partial_fit` scores the latest
        rows just before it learns from them, so a stream that repeats rows ends overconfident.
    max_weights : int, "auto" or None, default="auto"
        Keep this many weights at most, those that move the scores most. "auto" keeps all of up to
        17 million. Of more, it keeps as many as the values read so far, from 2 to 17 million.
    class_weight : "balanced" or dict from label to float, optional
        As in `LinearSVMClassifier`. In a stream, "balanced" goes by the first call's rows.
    random_state : int or RandomState, optional
        Seeds the order of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
    scale_ : float
        Scores are multiplied by this before the softmax or sigmoid.

    See Also
    --------
    NgramHasher : Features that need no vocabulary, for a stream.
    LogisticClassifier : For data that fits in memory.

    Examples
    --------
    >>> from sktext import OnlineLogisticClassifier
    >>> model = OnlineLogisticClassifier().partial_fit([[1, 0]], ["a"], classes=["a", "b"])
    >>> model.partial_fit([[0, 1]], ["b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    lr: float = 0.5
    max_epochs: int = 3
    batch_size: int = 64
    calibrate: bool = True
    max_weights: int | str | None = "auto"
    class_weight: Any = None
    random_state: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Learn from the start, and calibrate as `LinearSVMClassifier` does."""
        check_validation_pair(X_val, y_val)
        self.__dict__.pop("weights_", None)
        X, codes, weights = self._prepare(X, y, None, sample_weight)
        if not weights.all():
            X, codes, weights = X[weights > 0], codes[weights > 0], weights[weights > 0]
        seed = draw_seed(self.random_state)
        if self.calibrate and X_val is None:
            rows, held, shares = calibration_split(X, codes, weights, len(self.classes_), seed)
            if len(held):
                self._fit_weights(X[rows], codes[rows], weights[rows], seed)
                scores = multiply(X[held], self.weights_)
                self.scale_ = fit_scale(scores, codes[held], shares, usual=1)
        self._fit_weights(X, codes, weights, seed)
        if self.calibrate and X_val is not None:
            scores = multiply(self._check_matrix(X_val, fitting=False), self.weights_)
            codes = self._codec.encode(y_val, len(scores))
            self.scale_ = fit_scale(scores, codes, np.ones(len(scores)), usual=1)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call fixes `classes`, by default those in y."""
        X, codes, weights = self._prepare(X, y, classes, sample_weight)
        self.n_values_ += X.nnz
        rng = np.random.default_rng(draw_seed(self.random_state))
        order = rng.permutation(len(codes))
        # Earlier rows were scored by a model too unlike this one.
        n_recent = min(_RECENT_ROWS, _RECENT_SCORES // len(self.classes_))
        n_recent = min(n_recent, self.n_training_rows_ // 3 + 1)
        scores = self._run_epoch(X, codes, weights, order, n_scored=n_recent)
        if self.calibrate:
            rows = order[-len(scores) :]
            # The scores, codes and weights of the stream's latest rows.
            latest = [scores, codes[rows], weights[rows]]
            pairs = zip(self.recent_ or [part[:0] for part in latest], latest, strict=True)
            self.recent_: list[np.ndarray] = [np.concatenate(pair)[-n_recent:] for pair in pairs]
            scores, codes, weights = self.recent_
            self.scale_ = fit_scale(scores.astype(float), codes, weights, usual=self.scale_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        check_fitted(self)
        scores = multiply(self._check_matrix(X, fitting=False), self.weights_)
        return to_probabilities(scores * self.scale_, self._codec.multilabel)

    @property
    def intercept_(self) -> np.ndarray:  # type: ignore[override]
        last = self.weights_[-1]
        return last.toarray()[0] if sparse.issparse(last) else last

    def _dense_coef(self, rows: slice) -> np.ndarray:
        return super()._dense_coef(rows)[:, :-1]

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
        check_flags(self, "calibrate")
        is_first = not self.__sklearn_is_fitted__()
        X = self._check_matrix(X, fitting=is_first)
        weights = check_sample_weight(sample_weight, X.shape[0])
        codes = self._stream_labels(y, X.shape[0], classes, is_first)
        if is_first:
            self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
            self.scale_, self.n_values_, self.recent_ = 1.0, 0, []
            self._reset_weights(X.shape[1])
        return X, codes, weights

    def _reset_weights(self, n_rows: int) -> None:
        shape = n_rows, len(self.classes_)
        is_dense = shape[0] * shape[1] <= self._weight_limit(auto=_MOST_DENSE)
        self.squares_ = np.zeros(n_rows, np.float32)
        self.weights_ = (np.zeros if is_dense else sparse.csr_matrix)(shape, dtype=np.float32)

    def _fit_weights(self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int) -> None:
        self._reset_weights(X.shape[1])
        self.n_values_, rng = X.nnz, np.random.default_rng(seed)
        n_steps = -(-len(codes) // self.batch_size)
        for _ in range(max(self.max_epochs, -(-100 // n_steps))):
            self._run_epoch(X, codes, weights, rng.permutation(len(codes)))

    def _run_epoch(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, order: np.ndarray, n_scored: int = 1
    ) -> np.ndarray:
        """Learn from the rows in this order. Return the last ones' scores from before that."""
        batches = np.split(order, range(self.batch_size, len(order), self.batch_size))
        scores: deque[np.ndarray] = deque(maxlen=n_scored)
        if not sparse.issparse(self.weights_):
            for rows in batches:
                table = self.weights_, self.squares_
                scores.extend(self._step(X[rows], codes[rows], weights[rows], *table))
            return np.array(scores)

        # Pruned weights are unpacked for as many batches as fit, in the columns that those use.
        values_in_batch = X.nnz * self.batch_size / X.shape[0]
        n_together = max(int(_MOST_DENSE / len(self.classes_) / values_in_batch), 1)
        limit = self._weight_limit(auto=min(self.n_values_, _MOST_DENSE))
        for start in range(0, len(batches), n_together):
            group = batches[start : start + n_together]
            used = np.unique(X[np.concatenate(group)].indices)
            table = self.weights_[used].toarray(), self.squares_[used]
            for rows in group:
                batch = _renumber(X[rows], used)
                scores.extend(self._step(batch, codes[rows], weights[rows], *table))
            self.squares_[used] = table[1]
            scales = np.sqrt(self.squares_)
            self.weights_ = replace_rows(self.weights_, used, table[0], limit, scales)
        return np.array(scores)

    def _step(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, table: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """Update the table of weights, and their squared gradients. Return the scores before."""
        used = np.unique(X.indices)
        X = _renumber(X, used)
        scores = X @ table[used]
        truth = codes if self._codec.multilabel else codes[:, None] == np.arange(table.shape[1])
        errors = to_probabilities(scores, self._codec.multilabel) - truth
        errors *= self._weigh_rows(codes, weights).reshape(len(codes), -1)
        gradient = X.T @ errors
        squares[used] += row_norms(gradient, squared=True)
        gradient *= self.lr / np.sqrt(squares[used, None] + _EPSILON)
        table[used] -= gradient
        return scores

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        if saved_format < 2:
            state |= {"calibrate": False, "max_weights": None}
            if "weights_" in state:
                state |= {"scale_": 1.0, "n_values_": 0, "recent_": []}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")


def _renumber(X: sparse.csr_matrix, used: np.ndarray) -> sparse.csr_matrix:
    """``X[:, used]``, where those hold all its values, in time that doesn't grow with its width."""
    columns = np.searchsorted(used, X.indices)
    return sparse.csr_matrix((X.data, columns, X.indptr), (X.shape[0], len(used)))
