"""Finding the estimators inside pipelines and searches."""

from collections.abc import Iterator
from typing import Any

from sktext.base.state import SavedState


def first_step(model: Any) -> Any:
    """The estimator that reads the model's input."""
    return all_steps(model)[0]


def last_step(model: Any) -> Any:
    """The estimator that gives the model's answers."""
    last = all_steps(model)[-1]
    held = _held_by_incentive(last)
    return last if held is None else last_step(held)


def all_steps(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order."""
    if hasattr(model, "steps"):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in all_steps(step)] or [model]
    if is_search(model):
        return all_steps(getattr(model, "best_estimator_", model.estimator))
    return all_steps(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def is_search(model: Any) -> bool:
    return hasattr(model, "param_grid") or hasattr(model, "param_distributions")


def is_incentive(step: Any) -> bool:
    return hasattr(step, "fit_resample_rows")


def adds_rows(step: Any) -> bool:
    """Whether the step counts on the pipeline around it to add rows."""
    return is_incentive(step) and step.adds_rows


def applies_lambda(model: Any) -> bool:
    return any(adds_rows(step) and step.lam for step in all_steps(model))


def _held_by_incentive(step: Any) -> Any:
    return getattr(step, "estimator_", step.estimator) if is_incentive(step) else None


def input_readers(model: Any) -> list[Any]:
    """The first steps that get the model's input whole, inside any unions, votes and wrappers."""
    first = first_step(model)
    if isinstance(first, SavedState):
        return [first]
    pairs = getattr(first, "transformer_list", None) or getattr(first, "estimators", [])
    inner = [getattr(first, "estimator", None), *(pair[1] for pair in pairs)]
    return [r for part in inner if hasattr(part, "fit") for r in input_readers(part)] or [first]


def fitted_parts(model: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every step of a fitted model and of its members, each with the names of its holders."""
    for step in all_steps(model):
        yield name, step
        members = dict(getattr(step, "named_estimators_", {}))
        members |= {side: getattr(step, f"{side}_model_", None) for side in ("title", "body")}
        members |= {member["name"]: member["models"][0] for member in getattr(step, "members_", [])}
        members[""] = _held_by_incentive(step)
        for own_name, member in members.items():
            if member is not None:
                yield from fitted_parts(member, f"{name} {own_name}".strip())
