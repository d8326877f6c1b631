"""Finding the estimators inside other estimators.

scikit-learn's containers are known by their types. Any other estimator declares what it holds:
an ensemble by `named_estimators_`, as scikit-learn's do, and a wrapper by being a `Wrapper`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sktext.base.state import SavedState


class Wrapper:
    """An estimator that can leave its answers to another."""

    def _wrapped(self) -> Any:
        """That other estimator, fitted if this one is, or None."""
        raise NotImplementedError


def first_step(model: Any) -> Any:
    """The estimator that reads the model's input."""
    return all_steps(model)[0]


def last_step(model: Any) -> Any:
    """The estimator that gives the model's answers."""
    last = all_steps(model)[-1]
    inner = last._wrapped() if isinstance(last, Wrapper) else None
    return last if inner is None else last_step(inner)


def all_steps(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in all_steps(step)] or [model]
    if _is_estimator(getattr(model, "best_estimator_", None)):
        return all_steps(model.best_estimator_)
    if is_search(model) or isinstance(model, FrozenEstimator):
        return all_steps(model.estimator)
    return [model]


def is_search(model: Any) -> bool:
    has_grid = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return has_grid and _is_estimator(getattr(model, "estimator", None))


def input_readers(model: Any) -> list[Any]:
    """The first steps that get the model's input whole, inside any unions, votes and wrappers."""
    first = first_step(model)
    if isinstance(first, SavedState):
        return [first]
    inner = [getattr(first, "estimator", None)]
    for name in ("transformer_list", "estimators"):
        if isinstance(pairs := getattr(first, name, None), list | tuple):
            inner += [pair[1] for pair in pairs if isinstance(pair, list | tuple) and len(pair) > 1]
    return [r for part in inner if _is_estimator(part) for r in input_readers(part)] or [first]


def fitted_parts(model: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every step of a fitted model and of its members, each with the names of its holders."""
    for step in all_steps(model):
        yield name, step
        members = getattr(step, "named_estimators_", None)
        members = dict(members) if isinstance(members, Mapping) else {}
        if isinstance(step, Wrapper):
            members[""] = step._wrapped()
        for own_name, member in members.items():
            if _is_estimator(member):
                yield from fitted_parts(member, f"{name} {own_name}".strip())


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit")
