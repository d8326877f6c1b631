"""Passing rows and fit parameters on to an inner estimator."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import check_sample_weight
from sktext.compose.nesting import applies_lambda


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Select rows by position from any form of X or y, and keep that form."""
    if data is None:
        return None
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, np.ndarray | EmbeddedDocuments):
        return data[rows]
    items = list(data)
    return [items[row] for row in rows]


def take_weights(params: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    """Select `rows`, which hold every row at least once, of each sample_weight in `params`."""
    for name, value in params.items():
        if name.endswith("sample_weight") and value is not None:
            check_sample_weight(value, rows.max() + 1)
    return {
        name: take_rows(value, rows) if name.endswith("sample_weight") else value
        for name, value in params.items()
    }


def fit_clone(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
) -> Any:
    """Fit a clone. Weights and held-out rows reach a Pipeline's last step with no routing set up.

    A classifier that has no use for held-out rows goes without them, as does one that follows an
    incentive with a lambda above 0.
    """
    estimator = clone(estimator)
    if isinstance(estimator, Pipeline) and (sample_weight is not None or X_val is not None):
        name, last = estimator.steps[-1]
        if applies_lambda(estimator):
            # Only the pipeline itself can carry added rows from one step to the next.
            params = {} if sample_weight is None else {f"{name}__sample_weight": sample_weight}
            with config_context(enable_metadata_routing=False):
                return estimator.fit(X, y, **params)
        head = Pipeline([*estimator.steps[:-1], (name, "passthrough")], memory=estimator.memory)
        X = head.fit_transform(X, y)
        for _, step in head.steps:
            if X_val is not None and step not in (None, "passthrough"):
                X_val = step.transform(X_val)
        estimator.steps = [
            *head.steps[:-1],
            (name, fit_clone(last, X, y, sample_weight, X_val, y_val)),
        ]
        return estimator
    params = {}
    if sample_weight is not None:
        if not has_fit_parameter(estimator, "sample_weight"):
            raise ValueError(f"{type(estimator).__name__} takes no sample_weight. Leave it out.")
        params["sample_weight"] = sample_weight
    if X_val is not None and has_fit_parameter(estimator, "X_val"):
        params |= {"X_val": X_val, "y_val": y_val}
    return estimator.fit(X, y, **params)
