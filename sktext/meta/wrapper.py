"""What the wrappers share: an inner classifier, and its parameters."""

from collections.abc import Sized
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sktext.base.estimator import LabelledClassifier, tag_text_input
from sktext.base.inputs import (
    TEXT_COLUMNS,
    as_pandas,
    check_documents,
    object_array,
)
from sktext.base.params import check_nested_params, refuse
from sktext.compose.fitting import Rows
from sktext.compose.nesting import members
from sktext.recipes import make_recipe

# These say where a model runs, not what it has learnt, so a fitted one follows them.
_LIVE_PARAMS = ("device", "encoder", "batch_size")


class WrapperClassifier(LabelledClassifier, BaseEstimator):
    """Fits a clone of `estimator` as `estimator_`, and refines its probabilities."""

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012
    _main_member = "estimator"

    estimator: Any
    estimator_: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows a `device`, and an `encoder` that has moved."""
        check_nested_params(self, params)
        super().set_params(**params)
        live = {
            key.removeprefix("estimator__"): value
            for key, value in params.items()
            if key.startswith("estimator__") and key.rpartition("__")[2] in _LIVE_PARAMS
        }
        if live and "estimator" not in params and hasattr(self, "estimator_"):
            for model in members(self).values():
                model.set_params(**live)
        return self

    def _make_estimator(self) -> Any:
        if self.estimator is None:
            return make_recipe("tfidf-svm")
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "predict_proba"):
            raise refuse(
                self, "estimator", "a classifier with predict_proba, such as make_recipe gives"
            )
        return self.estimator

    def _start_fit(self, X: Any, *arguments: Any, **params: Any) -> Rows:
        """Forget any earlier fit, check the arguments, and learn the classes."""
        self.__dict__.pop("estimator_", None)
        return Rows.given_to(self, as_rows(X), *arguments, **params).convert(as_rows)

    def _add_classes(self, labels: list[Any]) -> None:
        """Add classes that y lacks. They stay sorted, as scikit-learn's metrics expect."""
        classes = self.classes_.tolist()
        classes += [label for label in dict.fromkeys(labels) if label not in classes]
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        self.label_names_ = object_array(classes) if is_mixed else np.array(sorted(classes))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        return tag_text_input(super().__sklearn_tags__())


def as_rows(X: Any) -> Any:
    """X in a form that can be read more than once."""
    X = as_pandas(X)
    is_reusable = hasattr(X, "shape") or (isinstance(X, Sized) and not isinstance(X, str | bytes))
    return fill_missing_texts(X) if is_reusable else check_documents(X)


def fill_missing_texts(X: Any) -> Any:
    """In a table with other columns, a row without a text is as ordinary as any empty cell."""
    X = as_pandas(X)
    names = list(X.columns) if isinstance(X, pd.DataFrame) else []
    if names.count("text") != 1 or set(names) <= set(TEXT_COLUMNS) or X["text"].notna().all():
        return X
    return X.assign(text=X["text"].astype(object).where(X["text"].notna(), ""))
