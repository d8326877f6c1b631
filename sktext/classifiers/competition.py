"""Any classifiers in competition."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import InputTags, Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sktext.base.duplicates import group_duplicates
from sktext.base.estimator import LabelledClassifier
from sktext.base.params import check_flags, check_numbers, draw_seed, refuse
from sktext.base.state import public
from sktext.compose.calibration import confidence, fit_scale
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.regression import to_probabilities
from sktext.compose.scores import predict_scores, to_logits


@dataclass(eq=False, repr=False, kw_only=True)
class Competition(LabelledClassifier, BaseEstimator):
    """Gives each row to the most confident member. A fit sets `named_estimators_` and `scales_`."""

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012

    calibrate: bool = False
    validation_fraction: float = 0.1
    random_state: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probabilities, as its winner gives them."""
        return self._compete(X)[1]

    def winners(self, X: Any) -> np.ndarray:
        """Return the name of the member that wins each row."""
        winners = self._compete(X)[0]
        return np.array(list(self.scales_), dtype=object)[winners]

    def _entries(self, X: Any) -> tuple[np.ndarray, np.ndarray | bool]:
        """The probabilities (n_members, n_rows, n_classes), and which rows each member may win."""
        raise NotImplementedError

    def _compete(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        entries, allowed = self._entries(X)
        winners = np.where(allowed, confidence(entries, self._codec.multilabel), -1).argmax(axis=0)
        return winners, entries[winners, np.arange(len(winners))]

    def _fit_scale(self, member: Any, rows: Rows) -> float:
        """The scale under which a member's confidence on the validation rows, if any, is honest."""
        if not self.calibrate or (held := rows.validation) is None:
            return 1.0
        scores = to_logits(predict_scores(member, held.X, self._codec), self._codec.multilabel)
        weights = np.ones(len(scores)) if held.weights is None else held.weights
        return fit_scale(scores, self._codec.encode(held.y, len(scores)), weights, usual=1.0)

    def _tempered(self, name: str, X: Any) -> np.ndarray:
        """A member's probabilities for all of the classes, sharpened by its scale."""
        probabilities = predict_scores(self.named_estimators_[name], X, self._codec)
        scale, multilabel = self.scales_[name], self._codec.multilabel
        if scale == 1:
            return probabilities
        return to_probabilities(scale * to_logits(probabilities, multilabel), multilabel)

    def _check_params(self) -> None:
        check_flags(self, "calibrate")
        check_numbers(self, "validation_fraction", positive=True, below=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scales_")


@public
@dataclass(eq=False, repr=False)
class CompetitionClassifier(Competition):
    """For each row, the member with the highest top probability gives the whole vector.

    This is a contest, not an average. A tie goes to the earlier member. With several labels a
    row, a member's confidence is the probability of its likeliest set of labels.

    Parameters
    ----------
    estimators : list of (name, classifier), or of classifiers
        Any classifiers with ``predict_proba``. Tune them as ``name__param``, replace one as
        ``name``, and leave one out by setting it to "drop". Unnamed ones are named after their
        class, in lower case.
    calibrate : bool, default=False
        An overconfident member wins unfairly. True gives each member a temperature, fitted on
        `X_val` or on held-out rows that no member trains on.
    validation_fraction : float, default=0.1
        The share of rows to hold out for that. Networks stop early on the same rows.
    random_state : int or RandomState, optional
        Seeds the choice of those rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    named_estimators_ : dict from name to fitted classifier
    scales_ : dict from name to float
        Each member's inverse temperature: below 1 if it was overconfident.

    See Also
    --------
    TSOHHANClassifier : A contest between a text's title and its body.
    AutoTextClassifier : Blends its members instead.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sktext import CompetitionClassifier
    >>> members = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier())]
    >>> CompetitionClassifier(members).fit([[0], [1]], ["a", "b"]).winners([[0]]).tolist()
    ['tree']
    """

    _input_tags = InputTags()

    estimators: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `deep` adds the members, and theirs."""
        params = super().get_params(deep)
        for name, member in self._members().items() if deep else ():
            params[name] = member
            if hasattr(member, "get_params"):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, or replace members by name."""
        self.estimators = params.pop("estimators", self.estimators)
        members = self._members()
        if replaced := {name: params.pop(name) for name in members if name in params}:
            self.estimators = list((members | replaced).items())
        return super().set_params(**params)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit a clone of each member, with the arguments that it takes. `X_val` also calibrates."""
        self._check_params()
        members = self._active_members()
        self.__dict__.pop("scales_", None)
        rows = Rows.given_to(self, X, y, sample_weight, X_val, y_val, unlabelled)
        if self.calibrate and rows.validation is None:
            seed = draw_seed(self.random_state)
            rows = rows.hold_out(group_duplicates(X), self.validation_fraction, seed)
        self.named_estimators_ = {name: fit_clone(member, rows) for name, member in members.items()}
        self.scales_ = {
            name: self._fit_scale(m, rows) for name, m in self.named_estimators_.items()
        }
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members."""
        return list(self.named_estimators_.values())

    def _entries(self, X: Any) -> tuple[np.ndarray, bool]:
        return np.stack([self._tempered(name, X) for name in self.scales_]), True

    def _members(self) -> dict[str, Any]:
        """The members by name. It never raises, since `get_params` must not."""
        members: dict[str, Any] = {}
        for item in self.estimators if isinstance(self.estimators, list | tuple) else ():
            if isinstance(item, tuple | list) and len(item) == 2:
                members[str(item[0])] = item[1]
            else:
                name = type(item).__name__.lower()
                members[f"{name}-{len(members) + 1}" if name in members else name] = item
        return members

    def _active_members(self) -> dict[str, Any]:
        members = self._members()
        active = {name: member for name, member in members.items() if member != "drop"}
        if not active or len(members) != len(self.estimators):
            raise refuse(self, "estimators", "a list of (name, classifier) with distinct names")
        for name, member in active.items():
            if "__" in name or name in self.get_params(deep=False):
                raise ValueError(f"The name {name!r} would be read as a parameter. Choose another.")
            if not hasattr(member, "predict_proba"):
                raise ValueError(
                    f"The member {name!r} has no predict_proba. Wrap it in "
                    "CalibratedClassifierCV, or use LinearSVMClassifier."
                )
        return active

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        for member in self._members().values():
            if hasattr(member, "__sklearn_tags__"):
                tags.input_tags = get_tags(member).input_tags
                break
        return tags
