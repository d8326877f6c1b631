"""Finding the estimators inside other estimators.

scikit-learn's containers are known by their types. Any other estimator declares what it holds:
an ensemble by `named_estimators_`, as scikit-learn's do, and a wrapper by being a `Wrapper`
or a `Refiner`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sktext.base.state import SavedState

TEXT_COLUMNS = ("title", "text")


class Wrapper:
    """An estimator that can leave its answers to another."""

    def _wrapped(self) -> Any:
        """That other estimator, fitted if this one is, or None."""
        raise NotImplementedError


class Refiner:
    """A classifier whose answers are its own, but start from those of its fitted `estimator_`."""

    estimator_: Any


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


def refiners(model: Any) -> list[Any]:
    """The refiners around a fitted model, the outermost first."""
    steps = all_steps(model)
    is_refined = len(steps) == 1 and isinstance(steps[0], Refiner)
    return [steps[0], *refiners(steps[0].estimator_)] if is_refined else []


def unwrap(model: Any) -> Any:
    """The fitted model inside any refiners. It reads the same texts as they do."""
    around = refiners(model)
    return around[-1].estimator_ if around else model


def unwrapped_steps(model: Any) -> list[Any]:
    """`all_steps` of a fitted model, with each wrapper's own steps in its place."""
    *earlier, last = all_steps(model)
    inner = last._wrapped() if isinstance(last, Wrapper) else None
    inner = last.estimator_ if isinstance(last, Refiner) else inner
    return [*earlier, last] if inner is None else earlier + unwrapped_steps(inner)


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


def reads_only_text(model: Any) -> bool:
    """Whether a model is sure to read no column of a table but its text and title."""
    for reader in input_readers(model):
        if not isinstance(reader, SavedState):
            return False
        # For a wrapper, None is every column.
        if hasattr(reader, "columns") and (
            reader.columns is not None or isinstance(reader, Refiner)
        ):
            return False
        listed = getattr(reader, "candidates", None)
        listed = list(listed.values()) if isinstance(listed, Mapping) else listed
        held = [*getattr(reader, "get_params", dict)().values()]
        held += listed if isinstance(listed, list | tuple) else []
        if not all(reads_only_text(part) for part in held if hasattr(part, "predict_proba")):
            return False
    return True


def column_readers(model: Any) -> list[Any]:
    """The parts of a fitted model that add columns to its text, the outermost first."""
    parts = (*refiners(model), unwrap(model))
    return [part for part in parts if hasattr(part, "column_weights") and part.columns_]


def extra_columns(model: Any) -> list[Any]:
    """The columns that a fitted model needs, besides text and title."""
    names = list(getattr(unwrap(model), "feature_names_in_", []))
    for _, part in fitted_parts(model):
        names += list(part.columns_) if hasattr(part, "column_weights") else []
    return [name for name in dict.fromkeys(names) if name not in TEXT_COLUMNS]


def fitted_parts(model: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every step of a fitted model and of its members, each with the names of its holders."""
    for step in all_steps(model):
        yield name, step
        for own_name, member in fitted_members(step).items():
            yield from fitted_parts(member, f"{name} {own_name}".strip())


def fitted_members(step: Any) -> dict[str, Any]:
    """The models that one step holds, by name. A wrapper's main one comes first, and has none."""
    members: dict[str, Any] = {}
    if isinstance(step, Wrapper):
        members[""] = step._wrapped()
    elif isinstance(step, Refiner):
        members[""] = getattr(step, "estimator_", None)
    if isinstance(named := getattr(step, "named_estimators_", None), Mapping):
        members |= named
    return {name: member for name, member in members.items() if _is_estimator(member)}


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit")


def keys_named(estimator: Any, name: str) -> list[str]:
    """The parameters of this name, in the model and in all that it holds."""
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == name]
