"""Linear classifiers with probabilities: SVMs, logistic regression and naive Bayes."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils import InputTags, Tags
from sklearn.utils.validation import check_non_negative

from sktext.base.abilities import Ability
from sktext.base.estimator import check_fitted, check_validation_pair
from sktext.base.inputs import check_matrix, check_sample_weight
from sktext.base.params import check_flags, check_numbers, draw_seed
from sktext.base.state import public
from sktext.classifiers.coefficients import LinearModel, collect, multiply
from sktext.classifiers.svm import (
    FEWEST_TO_SCREEN,
    TOLERANCE,
    Hyperplane,
    count_rows_with_terms,
    fit_svm,
    log_count_ratios,
    relevance_scales,
    scale_columns,
)
from sktext.compose.calibration import calibration_split, drop_unseen_terms, fit_scale_and_offsets
from sktext.compose.regression import to_probabilities

# With fewer rows, in all or in the mean class, scaling terms by class harms as often as not.
_ROWS_TO_SCALE, _CLASS_ROWS_TO_SCALE = 20_000, 1_000
# scikit-learn 1.10 deprecates liblinear for logistic regression.
_SPARSE_LOGISTIC_SOLVER = (
    {"solver": "liblinear", "dual": True, "tol": TOLERANCE}
    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)
    else {"solver": "newton-cg"}
)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(LinearModel, BaseEstimator):
    """One-vs-rest linear models, calibrated by one scale and an offset for each class.

    The offsets are added to the intercepts, so scores and probabilities rank the classes alike.
    The fitted state is plain arrays, which no release of scikit-learn can outdate.
    """

    _abilities = Ability.LOGITS

    calibrate: bool = True
    renormalize: bool = True
    max_weights: int | str | None = "auto"
    class_weight: Any = None
    random_state: Any = None

    _positive_params: ClassVar[tuple[str, ...]] = ("C",)
    # The scale to expect, which stands where there are too few rows to hold any out.
    _usual_scale = 3.0
    # Whether `_fit_binary` sees X only through its rows' dot products, as L2 penalties do.
    _depends_on_dot_products = True
    scale_terms_ = False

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
        self._choose_scaling(X)
        self._fit_weights(X, codes, weights, seed)

        scale, offsets = self._usual_scale, np.zeros(1)
        if self.calibrate:
            if X_val is None:
                scores, codes, weights = self._score_held_out(X, codes, weights, seed)
            else:
                scores = self._scores(self._check_matrix(X_val, fitting=False))
                codes, weights = self._codec.encode(y_val, len(scores)), np.ones(len(scores))
            # Without the class weights, the offsets would undo them.
            scale, offsets = fit_scale_and_offsets(
                scores, codes, self._weigh_rows(codes, weights), scale
            )
            self._learn_threshold(expit(scale * scores + offsets), codes, weights)
        self.intercept_ += offsets / scale
        self.scale_ = scale
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; for two classes, the second one's alone."""
        check_fitted(self)
        scores = self._scores(self._check_matrix(X, fitting=False))
        return scores[:, 0] if self._is_binary else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        logits = self._logits(X)
        if self._is_binary:
            return expit(2 * logits)
        return to_probabilities(logits, self._codec.multilabel)

    def _logits(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X) * self.scale_
        return scores[:, None] * (-0.5, 0.5) if self._is_binary else scores

    @LinearModel.coef_.setter  # type: ignore[attr-defined]
    def coef_(self, coef: np.ndarray) -> None:
        self.weights_ = np.asarray(coef).T

    @property
    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and self.label_form_ == "single"

    @property
    def _n_columns(self) -> int:
        return 1 if self._is_binary else len(self.classes_)

    def _check_params(self) -> None:
        check_numbers(self, *self._positive_params, positive=True)
        check_flags(self, "calibrate", "renormalize")

    def _choose_scaling(self, X: Any) -> None:
        """Set `scale_terms_`, once for the model and for the second one that calibrates it."""

    def _check_matrix(self, X: Any, fitting: bool) -> Any:
        X = check_matrix(self, X, fitting=fitting, accept_sparse="csr", dtype=np.float64)
        if fitting and sparse.issparse(X) and X.indices.dtype != np.int32:
            # A sparse array keeps 64-bit indices, which liblinear refuses. A matrix narrows them.
            return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
        return X

    def _scores(self, X: Any) -> np.ndarray:
        return multiply(X, self.weights_) + self.intercept_

    def _score_held_out(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit a second model on part of X. Return the other rows' scores, codes and weights."""
        rows, held, held_weights = calibration_split(X, codes, weights, len(self.classes_), seed)
        train, unseen = X[rows], X[held]
        if not len(held):
            return self._scores(unseen), codes[held], held_weights
        if self.renormalize and sparse.issparse(X):
            unseen = drop_unseen_terms(unseen, train, min_df=1)
        second = copy(self)
        second._fit_weights(train, codes[rows], weights[rows], seed, guide=self)
        return second._scores(unseen), codes[held], held_weights

    def _fit_weights(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int, guide: Any = None
    ) -> None:
        """Set `weights_` and `intercept_`. One class at a time has all its weights in memory.

        A `guide` is a similar model, whose scores help the solver to start.
        """
        self.intercept_ = np.zeros(self._n_columns)
        reduced, restore = self._solver_input(X, codes, weights)
        is_guided = guide is not None and sparse.issparse(X) and len(codes) >= FEWEST_TO_SCREEN

        def columns() -> Iterator[np.ndarray]:
            for column, (is_member, emphasis) in enumerate(self._binary_problems(codes, weights)):
                if emphasis[is_member].any() and emphasis[~is_member].any():
                    guess = None
                    if is_guided:
                        guess = X @ guide.class_coef(column) + guide.intercept_[column]
                    coef, intercept = self._fit_binary(reduced, is_member, emphasis, seed, guess)
                    self.intercept_[column] = intercept
                    yield restore(coef)
                else:
                    self.intercept_[column] = self._constant_score(emphasis[is_member].any())
                    yield np.zeros(X.shape[1])

        limit = self._weight_limit(auto=X.nnz if sparse.issparse(X) else np.inf)
        # X has been checked once, and needn't be again for each class.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self.weights_ = collect(columns(), (X.shape[1], self._n_columns), limit, X)

    def _solver_input(
        self, X: Any, codes: np.ndarray, weights: np.ndarray
    ) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
        """Return the matrix to solve for, and what turns its coefficients into those of X."""
        scales: Any = 1.0
        if self.scale_terms_:
            classes = (is_member for is_member, _ in self._binary_problems(codes, weights))
            scales = relevance_scales(X, classes, weights)
            X = scale_columns(X, scales)
        may_reduce = self._depends_on_dot_products and sparse.issparse(X) and self._n_columns > 2
        if may_reduce and (basis := _reduced_basis(X)) is not None:
            return X @ basis, lambda coef: scales * (basis @ coef)
        return X, lambda coef: scales * coef

    def _constant_score(self, is_present: bool) -> float:
        """The score of a label that every row has, or none, which leaves nothing to separate."""
        return (15 if is_present else -15) / self._usual_scale

    def _binary_problems(
        self, codes: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each class against the rest: which rows are in it, and the weight of every row."""
        for label in [1] if self._is_binary else range(len(self.classes_)):
            if self._codec.multilabel:
                is_member = codes[:, label]
                yield is_member, weights * np.where(is_member, self.class_weight_[label], 1)
            else:
                yield codes == label, self._weigh_rows(codes, weights)

    def _fit_binary(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int, guess: Any
    ) -> Hyperplane:
        """Return the coefficients and intercept that separate a class from the rest."""
        raise NotImplementedError

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        if saved_format < 2:
            state |= {"max_weights": None, "renormalize": True}
            if "coef_" in state:
                state["weights_"] = state.pop("coef_").T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scale_")


def _reduced_basis(X: Any) -> sparse.csr_matrix | None:
    """Orthonormal columns that span the rows of X, so that ``X @ basis`` keeps their dot products.

    Most n-grams occur in one row, and each row's such terms become one column. The other terms
    go commonest first. The solver's weights then fit in the cache, which halves its time.
    None where such terms have been pruned, and the product would cost what it saves.
    """
    frequencies = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    if np.count_nonzero(frequencies > 1) > 0.9 * X.shape[1]:
        return None
    shared = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies > 1)]
    own = normalize(X @ sparse.diags((frequencies == 1).astype(float)))
    return sparse.hstack([sparse.identity(X.shape[1], format="csc")[:, shared], own.T], "csr")


@public
@dataclass(eq=False, repr=False)
class LinearSVMClassifier(LinearClassifier):
    """A linear SVM with calibrated probabilities, for one label a row or several.

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    calibrate : bool, default=True
        False fits in as little as half the time, but its probabilities are only rough, and it
        names small classes too seldom.
    scale_terms : bool or "auto", default=False
        Regularise a term less, the better its presence tells some class from the rest: its column
        is scaled by its largest naive Bayes log-count ratio. "auto" does so for a sparse X with one
        label a row, from 20,000 rows and 1,000 a class on average. `coef_` is for X as given.
    renormalize : bool, default=True
        Whether a sparse X is normalised over a vocabulary learnt from its own rows, as TF-IDF is.
        The rows held out to calibrate on then lose the terms that only they hold, and regain
        their length, as new texts would. Set False for counts or hashed features, or the model
        is underconfident where many terms occur once.
    max_weights : int, "auto" or None, default="auto"
        Keep this many weights at most, those that move the scores most. "auto" is two million, or
        the number of values stored in X if that is more; it keeps all for a dense X, as None does.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence.
    random_state : int or RandomState, optional
        Seeds the solver, and the choice of rows to calibrate on.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    weights_ : ndarray or sparse matrix
        The transpose of `coef_`, as it is stored: sparse if it was pruned.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    scale_ : float
        Scores are multiplied by this before the softmax or sigmoid.
    scale_terms_ : bool
        Whether terms were scaled.

    See Also
    --------
    TfidfWeighter : Makes its features from texts.
    NBSVMClassifier : Scales them by naive Bayes' ratios.
    OnlineLogisticClassifier : Learns from a stream.

    Examples
    --------
    >>> from sktext import LinearSVMClassifier
    >>> model = LinearSVMClassifier().fit([[2, 0], [0, 2], [2, 2]], [["a"], ["b"], ["a", "b"]])
    >>> model.predict([[3, 3]]).tolist()
    [['a', 'b']]
    """

    C: float = 1.0
    _: KW_ONLY
    scale_terms: bool | str = False

    def _fit_binary(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int, guess: Any
    ) -> Hyperplane:
        return fit_svm(X, is_member, weights, self.C, seed, guess)

    def _choose_scaling(self, X: Any) -> None:
        check_flags(self, "scale_terms", also=["auto"])
        if self.scale_terms == "auto":
            is_large = X.shape[0] >= max(_ROWS_TO_SCALE, _CLASS_ROWS_TO_SCALE * len(self.classes_))
            self.scale_terms_ = is_large and sparse.issparse(X) and not self._codec.multilabel
        else:
            self.scale_terms_ = bool(self.scale_terms)


@public
@dataclass(eq=False, repr=False)
class LogisticClassifier(LinearClassifier):
    """L2 logistic regression of each class against the rest, calibrated, and multi-label too.

    Parameters
    ----------
    C : float, default=1.0
        Lower values regularise more.
    calibrate, renormalize, max_weights, class_weight, random_state
        As in `LinearSVMClassifier`.

    Attributes
    ----------
    classes_, coef_, weights_, intercept_, scale_
        As in `LinearSVMClassifier`.

    See Also
    --------
    LinearSVMClassifier : The same with an SVM's loss.
    OnlineLogisticClassifier : Learns from a stream.

    Examples
    --------
    >>> from sktext import LogisticClassifier
    >>> LogisticClassifier().fit([[2, 0], [0, 2]], ["a", "b"]).predict([[3, 1]]).tolist()
    ['a']
    """

    _usual_scale = 1.0

    C: float = 1.0

    def _fit_binary(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int, guess: Any
    ) -> Hyperplane:
        model = LogisticRegression(max_iter=10_000, random_state=seed)
        if sparse.issparse(X):
            model.set_params(**_SPARSE_LOGISTIC_SOLVER)
        # C is a factor on the weights, and scikit-learn 1.10 deprecates the parameter.
        model.fit(X, is_member, weights * self.C)
        return model.coef_[0], model.intercept_[0]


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

    _positive_params = ("C", "alpha")
    _depends_on_dot_products = False
    _input_tags = InputTags(sparse=True, positive_only=True)

    C: float = 1.0
    _: KW_ONLY
    alpha: float = 1.0
    plain_share: float = 0.5

    def _check_params(self) -> None:
        super()._check_params()
        check_numbers(self, "plain_share", below=1)

    def _fit_binary(
        self, X: Any, is_member: np.ndarray, weights: np.ndarray, seed: int, guess: Any
    ) -> Hyperplane:
        check_non_negative(X, "NBSVMClassifier, which needs counts or TF-IDF weights")
        X = sparse.csr_matrix(X)
        inside, outside = (count_rows_with_terms(X[m], weights[m]) for m in (is_member, ~is_member))
        ratios = log_count_ratios(inside, outside, self.alpha)
        scaled = scale_columns(X, ratios)
        coef, intercept = fit_svm(scaled, is_member, weights, self.C, seed, guess)
        if not (share := self.plain_share):
            return coef * ratios, intercept
        plain_coef, plain_intercept = fit_svm(X, is_member, weights, self.C, seed, guess)
        return (
            (1 - share) * coef * ratios + share * plain_coef,
            (1 - share) * intercept + share * plain_intercept,
        )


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

    _positive_params = ("alpha",)
    _usual_scale = 0.5

    alpha: float = 0.03

    def _fit_weights(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, seed: int, guide: Any = None
    ) -> None:
        """Set the log-likelihoods, as the sum of a sparse part and of two vectors.

        Smoothing gives every term a weight in every class. But where a class lacks the term,
        that weight is a number for the class plus a number for the term, which need no matrix.
        """
        check_non_negative(X, "NaiveBayesClassifier, which needs counts or TF-IDF weights")
        is_softmax = not (self._is_binary or self._codec.multilabel)
        n_columns = self._n_columns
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
