"""Linear classifiers with probabilities, for one label a row or several."""

from typing import Any, Self

import numpy as np
import sklearn
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sktext.base.classifier import LabelledClassifier, check_validation_pair
from sktext.base.inputs import check_matrix, check_sample_weight
from sktext.base.params import check_flags, check_numbers, draw_seed
from sktext.base.state import public
from sktext.validation.calibration import as_if_new, fit_scale, to_probabilities
from sktext.validation.splits import MOST_HELD_OUT, group_copies, hold_out, row_contents

_CALIBRATION_FRACTION = 0.2
# liblinear's own default for its dual solvers. A tighter fit takes longer and is no more accurate.
_TOLERANCE = 1e-1
# scikit-learn 1.10 deprecates liblinear for logistic regression.
_SPARSE_LOGISTIC_SOLVER = (
    {"solver": "liblinear", "dual": True, "tol": _TOLERANCE}
    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)
    else {"solver": "newton-cg"}
)


class LinearClassifier(LabelledClassifier, BaseEstimator):
    """Fits one line for each class against the rest, and one scale from scores to probabilities.

    A single scale keeps the order of the classes, so that calibration changes no prediction.
    The fitted state is plain arrays, which no release of scikit-learn can outdate.
    """

    C: float
    calibrate: bool
    class_weight: Any
    random_state: Any

    # The scale to expect, which stands where there are too few rows to hold any out.
    _usual_scale = 3.0

    def _fit_line(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, float]:
        """Return the coefficients and intercept that part a class from the rest."""
        solver = {"dual": True, "tol": _TOLERANCE} if sparse.issparse(X) else {"dual": False}
        model = LinearSVC(C=self.C, max_iter=10_000, random_state=seed, **solver)
        model.fit(X, is_member, weights)
        return model.coef_[0], model.intercept_[0]

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Fit on all of X.

        Probabilities are calibrated on `X_val` and `y_val`. Without them, a second model is
        fitted on part of X, and the rest is used.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        self.__dict__.pop("scale_", None)
        X = self._check_matrix(X, fitting=True)
        codes = self._learn_labels(y, X.shape[0])
        weights = check_sample_weight(sample_weight, X.shape[0])
        if not weights.all():
            X, codes, weights = X[weights > 0], codes[weights > 0], weights[weights > 0]
        seed = draw_seed(self.random_state)
        self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
        self.coef_, self.intercept_ = self._fit_lines(X, codes, weights, seed)

        if not self.calibrate:
            self.scale_ = self._usual_scale
            return self
        if X_val is not None:
            scores = self._check_matrix(X_val, fitting=False) @ self.coef_.T + self.intercept_
            codes, weights = self._codec.encode(y_val, len(scores)), np.ones(len(scores))
        else:
            fraction = min(_CALIBRATION_FRACTION, MOST_HELD_OUT / len(codes))
            groups = group_copies(row_contents(X))
            rows, held = hold_out(codes, groups, fraction, np.random.default_rng(seed))
            train, unseen = X[rows], X[held]
            coef, intercept = self._fit_lines(train, codes[rows], weights[rows], seed)
            if _holds_normalised_terms(X):
                unseen = as_if_new(unseen, train, min_df=1)
            scores, codes, weights = unseen @ coef.T + intercept, codes[held], weights[held]
        self.scale_ = fit_scale(scores, codes, weights, self._usual_scale)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; for two classes, the second one's alone."""
        check_is_fitted(self, "scale_")
        X = self._check_matrix(X, fitting=False)
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if self._is_binary else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        scores = self.decision_function(X) * self.scale_
        if self._is_binary:
            return expit(np.column_stack([-scores, scores]))
        return to_probabilities(scores, self._codec.multilabel)

    @property
    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self._codec.multilabel

    def _check_params(self) -> None:
        check_numbers(self, "C", positive=True)
        check_flags(self, "calibrate")

    def _check_matrix(self, X: Any, fitting: bool) -> Any:
        return check_matrix(self, X, fitting=fitting, accept_sparse="csr", dtype=np.float64)

    def _fit_lines(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = [1] if self._is_binary else range(len(self.classes_))
        # In Fortran order, multiplying a sparse row by coef_.T copies nothing.
        coef, intercept = np.zeros((len(labels), X.shape[1]), order="F"), np.zeros(len(labels))
        for line, label in enumerate(labels):
            if self._codec.multilabel:
                is_member = codes[:, label]
                emphasis = weights * np.where(is_member, self.class_weight_[label], 1)
            else:
                is_member, emphasis = codes == label, weights * self.class_weight_[codes]
            if emphasis[is_member].any() and emphasis[~is_member].any():
                coef[line], intercept[line] = self._fit_line(X, is_member, emphasis, seed)
            else:
                # A label that every row has, or none, leaves nothing to part.
                intercept[line] = (15 if emphasis[is_member].any() else -15) / self._usual_scale
        return coef, intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scale_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _holds_normalised_terms(X: Any) -> bool:
    """Like TF-IDF learnt from these rows. Counts are 1 or more; hashing leaves columns empty."""
    return sparse.issparse(X) and X.getnnz(axis=0).all() and X.data.mean() < 1


@public
class LinearSVMClassifier(LinearClassifier):
    """A linear SVM with calibrated probabilities, for one label a row or several.

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    calibrate : bool, default=True
        False fits in about half the time, and makes the same predictions, but its probabilities
        are only rough.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence.
    random_state : int or RandomState, optional
        Seeds the solver, and the choice of rows to calibrate on.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    scale_ : float
        Scores are multiplied by this before the softmax or sigmoid.

    Examples
    --------
    >>> from sktext import LinearSVMClassifier
    >>> model = LinearSVMClassifier().fit([[2, 0], [0, 2], [2, 2]], [["a"], ["b"], ["a", "b"]])
    >>> model.predict([[3, 3]]).tolist()
    [['a', 'b']]
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        calibrate: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.calibrate = calibrate
        self.class_weight = class_weight
        self.random_state = random_state


@public
class LogisticClassifier(LinearClassifier):
    """L2 logistic regression of each class against the rest, calibrated, and multi-label too.

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    calibrate, class_weight, random_state
        As in `LinearSVMClassifier`, whose attributes it has too.

    Examples
    --------
    >>> from sktext import LogisticClassifier
    >>> LogisticClassifier().fit([[2, 0], [0, 2]], ["a", "b"]).predict([[3, 1]]).tolist()
    ['a']
    """

    _usual_scale = 1.0

    def __init__(
        self,
        C: float = 1.0,
        *,
        calibrate: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.calibrate = calibrate
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit_line(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, float]:
        model = LogisticRegression(max_iter=10_000, random_state=seed)
        if sparse.issparse(X):
            model.set_params(**_SPARSE_LOGISTIC_SOLVER)
        # C is a factor on the weights, and scikit-learn 1.10 deprecates the parameter.
        model.fit(X, is_member, weights * self.C)
        return model.coef_[0], model.intercept_[0]
