"""Finding the estimators inside pipelines and searches."""

from typing import Any


def first_step(model: Any) -> Any:
    """The estimator that reads the model's input."""
    return _end_step(model, 0)


def last_step(model: Any) -> Any:
    """The estimator that gives the model's answers."""
    return _end_step(model, -1)


def _end_step(model: Any, end: int) -> Any:
    while hasattr(model, "best_estimator_") or hasattr(model, "steps"):
        if hasattr(model, "steps"):
            model = [step for _, step in model.steps if step not in (None, "passthrough")][end]
        else:
            model = model.best_estimator_
    return model
