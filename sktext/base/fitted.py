"""Whether an estimator is fitted, without building its tags as scikit-learn does at each call."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


def looks_fitted(estimator: Any) -> bool:
    """scikit-learn's test, but False too for an estimator that needs no fit."""
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return estimator.__sklearn_is_fitted__()
    # What a fit learns is set after the parameters.
    names = reversed(getattr(estimator, "__dict__", {}))
    return any(name.endswith("_") and not name.startswith("__") for name in names)


def check_fitted(estimator: Any) -> None:
    """As `check_is_fitted`, for the methods that answer one text in microseconds."""
    if not looks_fitted(estimator):
        check_is_fitted(estimator)
