"""What the classifiers that are made from other classifiers share."""

from collections.abc import Sized
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import TEXT_COLUMNS, as_pandas, check_documents, object_array
from sktext.base.params import refuse
from sktext.compose.fitting import Rows
from sktext.compose.nesting import members
from sktext.compose.scores import label_rule
from sktext.recipes import make_recipe

# These say where a model runs, not what it has learnt, so a fitted one follows them.
_LIVE_PARAMS = ("device", "encoder", "batch_size")


class MetaClassifier(LabelledClassifier, BaseEstimator):
    """A classifier of texts that holds other classifiers."""

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012
    _main_member = ""

    def _check_classifier(self, name: str, remedy: str = "such as make_recipe gives") -> None:
        """None stands for a default."""
        model = getattr(self, name)
        is_classifier = hasattr(model, "get_params") and hasattr(model, "predict_proba")
        if model is not None and (isinstance(model, type) or not is_classifier):
            raise refuse(self, name, f"a classifier with predict_proba, {remedy}")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, f"{self._main_member}_")


class WrapperClassifier(MetaClassifier):
    """Fits a clone of `estimator` as `estimator_`, and refines its probabilities."""

    _main_member = "estimator"
    # For a wrapper that takes one label a row: what to do with several.
    _multilabel_remedy = ""

    estimator: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the wrapper. Each clone of `estimator` gets every argument."""
        self._check_classifier("estimator")
        self._check_params()
        self.__dict__.pop("estimator_", None)
        rows = Rows.given_to(
            self, as_rows(X), y, sample_weight, X_val, y_val, unlabelled, **fit_params
        )
        if self._codec.multilabel and self._multilabel_remedy:
            name = type(self).__name__
            raise ValueError(f"{name} takes one label a row. {self._multilabel_remedy}")
        estimator = make_recipe("tfidf-svm") if self.estimator is None else self.estimator
        self.estimator_ = self._fit(estimator, rows.convert(as_rows))
        self.label_threshold_ = label_rule(self.estimator_)[0]
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows a `device`, and an `encoder` that has moved."""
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

    def _check_params(self) -> None:
        """Refuse bad values of the wrapper's own parameters."""

    def _fit(self, estimator: Any, rows: Rows) -> Any:
        """Learn what the wrapper adds, and return the clone that was fitted on all the rows."""
        raise NotImplementedError

    def _add_classes(self, labels: list[Any]) -> None:
        """Add classes that y lacks. They stay sorted, as scikit-learn's metrics expect."""
        classes = self.classes_.tolist()
        classes += [label for label in dict.fromkeys(labels) if label not in classes]
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        self.label_names_ = object_array(classes) if is_mixed else np.array(sorted(classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self._multilabel_remedy
        return tags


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
