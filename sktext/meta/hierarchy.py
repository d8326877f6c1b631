"""A model for each level of labels that are paths."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.inputs import count_rows
from sktext.base.labels import LabelCodec, add_up, cut_paths
from sktext.base.params import refuse
from sktext.base.state import public
from sktext.compose.fitting import Rows, fit_clone, without_checkpoint
from sktext.compose.scores import classes_of, predict_scores
from sktext.meta.wrapper import WrapperClassifier, as_rows


@public
@dataclass(eq=False, repr=False)
class HierarchicalClassifier(WrapperClassifier):
    """Learn labels such as "billing/refund" with a model for each level.

    Any model can learn such labels whole. A model of the upper level also learns what a
    department's issues have in common, and so gets the department right more often. Its
    probabilities are averaged, geometrically, with the sums of those below. Every answer is one of
    the training labels. It takes one label a row.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        A clone is fitted for each level. None is the recipe ``tfidf-svm``.
    level_separator : str, default="/"
        Labels need not all have as many levels. With none in any label, it is just `estimator`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_ : classifier
        The model of the whole labels.
    upper_estimators_ : dict from level to classifier
        Levels count from 1, at the top. One that has a single class needs no model.

    See Also
    --------
    score_levels : Scores each level.
    triage : Answers with a shorter path when unsure.

    Examples
    --------
    >>> from sktext import HierarchicalClassifier
    >>> labels = ["billing/refund", "billing/invoice", "parcel/late"]
    >>> model = HierarchicalClassifier().fit(["my refund", "my invoice", "late parcel"], labels)
    >>> model.predict(["a refund"]).tolist()
    ['billing/refund']
    """

    _abilities = Ability.WRAPS | Ability.LEVELS
    _multilabel_remedy = (
        "With several, use the estimator alone, and list each path's upper levels among a row's "
        "labels."
    )

    estimator: Any = None
    level_separator: str = "/"

    def _check_params(self) -> None:
        if not (isinstance(self.level_separator, str) and self.level_separator):
            raise refuse(self, "level_separator", "a string, such as '/'")
        if self.estimator is not None and clone(self.estimator) is self.estimator:
            raise refuse(self, "estimator", "one that can be fitted for each level, not frozen")

    def _fit(self, estimator: Any, rows: Rows) -> Any:
        fitted = fit_clone(estimator, rows)
        self._add_classes(classes_of(fitted).tolist())
        self.levels_ = cut_paths(self.classes_, self.level_separator)
        codes, self.upper_estimators_ = self._codec.encode(rows.y, count_rows(rows.X)), {}
        for level, (names, parents) in enumerate(self.levels_[:-1], start=1):
            if len(np.unique(parents[codes])) > 1:
                if held := rows.validation:
                    held_codes = self._codec.encode(held.y, count_rows(held.X))
                    held = replace(held, y=names[parents[held_codes]])
                upper = replace(rows, y=names[parents[codes]], validation=held, codec=None)
                self.upper_estimators_[level] = fit_clone(without_checkpoint(estimator), upper)
        return fitted

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each whole label's probability. A path's is the sum of those under it."""
        check_is_fitted(self)
        probabilities = predict_scores(self.estimator_, X := as_rows(X), self._codec)
        for level, model in reversed(self.upper_estimators_.items()):
            names, parents = self.levels_[level - 1]
            own = predict_scores(model, X, LabelCodec(names, "single")).clip(1e-12)
            sums = add_up(probabilities, parents).clip(1e-12)
            probabilities = probabilities * np.sqrt(own / sums)[:, parents]
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """The models of the upper levels, as "level 1" and so on."""
        return {f"level {level}": model for level, model in self.upper_estimators_.items()}
