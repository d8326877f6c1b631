"""Passing rows and fit parameters on to an inner estimator."""

import reprlib
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import as_pandas, check_labels_match, check_sample_weight
from sktext.base.labels import LabelCodec, read_labels
from sktext.compose.nesting import TEXT_COLUMNS, is_search, last_step, reads_only_text
from sktext.system.messages import warn


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Select rows by position from any form of X or y, and keep that form."""
    if data is None:
        return None
    if hasattr(data := as_pandas(data), "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, np.ndarray | EmbeddedDocuments):
        return data[rows]
    items = list(data)
    return [items[row] for row in rows]


def take_weights(params: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    """Select `rows`, which hold every row at least once, of any weights and soft targets."""
    for name, value in params.items():
        if name.endswith("sample_weight") and value is not None:
            check_sample_weight(value, rows.max() + 1)
    return {
        name: take_rows(value, rows) if name.endswith(("sample_weight", "soft_targets")) else value
        for name, value in params.items()
    }


def check_labels_early(model: Any, X: Any, y: Any, classes: Any = None) -> None:
    """Refuse labels that the model's classifier cannot learn from, before any step is fitted."""
    classifier = last_step(model)
    if getattr(classifier, "warm_start", False) and hasattr(classifier, "classes_"):
        return
    if isinstance(classifier, LabelledClassifier):
        if y is not None or get_tags(classifier).target_tags.required:
            LabelCodec.learn(y, classes)
            check_labels_match(X, y)
    elif isinstance(classifier, ClassifierMixin) and _is_flat(y):
        # Other libraries take labels that ours refuse, such as one class, but no missing ones.
        read_labels(y)
        check_labels_match(X, y)


def _is_flat(y: Any) -> bool:
    is_sequence = isinstance(y, list | tuple) or getattr(y, "ndim", 0) == 1
    return is_sequence and all(map(is_scalar, y))


def readable_columns(model: Any, X: Any) -> Any:
    """A model of text alone would warn of the columns that are there for another."""
    if (
        isinstance(X := as_pandas(X), pd.DataFrame)
        and "text" in X.columns
        and reads_only_text(model)
    ):
        return text_columns(X)
    return X


def text_columns(X: pd.DataFrame) -> pd.DataFrame:
    return X[[name for name in TEXT_COLUMNS if name in X.columns]]


def transform_through(steps: Iterable[Any], X: Any) -> Any:
    for step in steps:
        if step not in (None, "passthrough"):
            X = step.transform(X)
    return X


def warn_of_ignored_columns(model: Any, X: Any, y: Any) -> None:
    """A table's labels are expected in it, but its other columns may be meant as features."""
    if not (isinstance(X, pd.DataFrame) and "text" in X.columns):
        return
    expected = [*TEXT_COLUMNS, "label", getattr(y, "name", None), *getattr(y, "columns", ())]
    if (ignored := [name for name in X.columns if name not in expected]) and reads_only_text(model):
        warn(
            f"This model reads only text and title, and ignores the columns "
            f"{reprlib.repr(ignored)}. To use them, wrap it in TextAndColumnsClassifier; "
            "otherwise leave them out of X."
        )


def fit_clone(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    unlabelled: Any = None,
    **params: Any,
) -> Any:
    """Fit a clone. Weights and other rows reach a Pipeline's last step with no routing set up.

    A classifier that has no use for held-out or unlabelled rows goes without them. Any other
    parameter is for the last step too, unless it names its step, as in ``clf__classes``.
    """
    estimator = clone(estimator)
    given = [part for part in (sample_weight, X_val, unlabelled) if part is not None]
    if isinstance(estimator, Pipeline) and (given or params):
        return _fit_pipeline(estimator, X, y, sample_weight, X_val, y_val, unlabelled, params)
    if sample_weight is not None:
        # A search takes any parameter, and a frozen model ignores them all.
        is_open = is_search(estimator) or isinstance(estimator, FrozenEstimator)
        if not (is_open or has_fit_parameter(estimator, "sample_weight")):
            raise ValueError(f"{type(estimator).__name__} takes no sample_weight. Leave it out.")
        params[_weight_name(estimator)] = sample_weight
    if X_val is not None and has_fit_parameter(estimator, "X_val"):
        params |= {"X_val": X_val, "y_val": y_val}
    if unlabelled is not None and has_fit_parameter(estimator, "unlabelled"):
        params["unlabelled"] = unlabelled
    return estimator.fit(X, y, **params)


def _weight_name(model: Any) -> str:
    if is_search(model):
        return _weight_name(model.estimator)
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_weight_name(model[-1])}"
    return "sample_weight"


class _Recorder(BaseEstimator):
    """Takes a last step's place, to learn what its pipeline would fit it on."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self.arguments_, self.params_ = (X, y, sample_weight), params
        return self


def _fit_pipeline(
    model: Pipeline,
    X: Any,
    y: Any,
    sample_weight: Any,
    X_val: Any,
    y_val: Any,
    unlabelled: Any,
    params: dict[str, Any],
) -> Pipeline:
    """The pipeline fits the earlier steps itself, since a subclass may add or drop rows."""
    path, last = _swap_last_step(model, recorder := _Recorder())
    params = params if sample_weight is None else params | {"sample_weight": sample_weight}
    params = {key if "__" in key else f"{path}__{key}": value for key, value in params.items()}
    # X_val is transformed below. transform_input would need metadata routing.
    routed, model.transform_input = model.transform_input, None
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **params)
    model.transform_input = routed
    others = {"X_val": X_val, "unlabelled": unlabelled}
    others = {
        name: _transform_to_last_step(model, rows)
        for name, rows in others.items()
        if rows is not None and has_fit_parameter(last, name)
    }
    others |= {"y_val": y_val} | recorder.params_
    _swap_last_step(model, fit_clone(last, *recorder.arguments_, **others))
    return model


def _swap_last_step(model: Pipeline, step: Any) -> tuple[str, Any]:
    """Replace the last step, however deeply nested. Return its path and what stood there."""
    *earlier, (name, last) = model.steps
    if isinstance(last, Pipeline):
        path, last = _swap_last_step(last, step)
        return f"{name}__{path}", last
    model.steps = [*earlier, (name, step)]
    return name, last


def _transform_to_last_step(model: Pipeline, X: Any) -> Any:
    X = transform_through([step for _, step in model.steps[:-1]], X)
    return _transform_to_last_step(model[-1], X) if isinstance(model[-1], Pipeline) else X
