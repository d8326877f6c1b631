"""Keeping repeated rows identical on their way to a classifier.

A step such as PCA can give a row and its copy different last bits, and the classifier's
validation split would then take them for two documents.
"""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from sktext.compose.fit_params import take_rows

_NAME = ".copies"


class _Recopy(BaseEstimator):
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return take_rows(X, self.rows)

    def transform(self, X: Any) -> Any:
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return True


def with_exact_copies(model: Any, rows: np.ndarray) -> Any:
    """Return the model to fit on ``X[rows]``, where `rows` starts with every row in order."""
    if not isinstance(model, Pipeline):
        return model
    *earlier, (name, last) = model.steps
    model = copy.copy(model)
    recopy = [(_NAME, _Recopy(rows))] if earlier else []
    model.steps = [*earlier, *recopy, (name, with_exact_copies(last, rows))]
    return model


def without_exact_copies(model: Any) -> Any:
    """Undo `with_exact_copies` after the fit."""
    if isinstance(model, Pipeline):
        model.steps = [(n, without_exact_copies(step)) for n, step in model.steps if n != _NAME]
    return model
