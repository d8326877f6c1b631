"""Any classifier's answers on rows that it was not trained on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from sktext.base.labels import LabelCodec
from sktext.classifiers.contest import Rows, readable_rows, readable_X
from sktext.compose.fit_params import fit_clone, take_rows
from sktext.compose.nesting import keys_named
from sktext.compose.splits import Fold, assign_folds, list_folds


def usable_folds(
    codes: np.ndarray, groups: np.ndarray, weights: np.ndarray | None, n_folds: int, seed: int
) -> Iterator[Fold]:
    """Stratified folds of whole groups, but for any that leaves nothing to learn from."""
    counts = np.ones(len(codes), bool) if weights is None else weights > 0
    for fold in list_folds(assign_folds(codes, groups, n_folds, np.random.default_rng(seed))):
        left = codes[fold.train[counts[fold.train]]]
        if (left.any(axis=0).sum() if codes.ndim == 2 else len(np.unique(left))) > 1:
            yield fold


def without_checkpoint(estimator: Any) -> Any:
    """A clone for a further fit, which must not resume or overwrite the main one."""
    keys = keys_named(estimator, "checkpoint")
    return clone(estimator).set_params(**dict.fromkeys(keys)) if keys else estimator


def fit_rows(
    estimator: Any, data: Rows, codec: LabelCodec, params: dict[str, Any], fold: Fold | None = None
) -> Any:
    """Fit a clone on all of the data, or on a fold's training rows."""
    params = dict(params)
    if fold is not None:
        data, estimator = data.take(fold.train), without_checkpoint(estimator)
        for name in [name for name in params if name.endswith(("sample_weight", "soft_targets"))]:
            params[name] = take_rows(params[name], fold.train)
    if params.get("X_val") is not None:
        held = Rows(params["X_val"], params["y_val"])
        params["X_val"], params["y_val"] = readable_rows(estimator, held, codec)
    if params.get("unlabelled") is not None:
        params["unlabelled"] = readable_X(estimator, params["unlabelled"])
    return fit_clone(estimator, *readable_rows(estimator, data, codec), data.weights, **params)
