"""Finding the estimators inside a model, and what they read.

scikit-learn's containers are known by their types. Any other estimator holds its members as
scikit-learn's do: as parameters, and once fitted in `named_estimators_`. One whose answers start
from a member's names that parameter in `_main_member`, and keeps its fitted clone under the same
name with an underscore.
"""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import takewhile
from typing import Any

import pandas as pd
from sklearn import config_context
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sktext.base.abilities import Ability, can
from sktext.base.estimator import looks_fitted
from sktext.base.inputs import TEXT_COLUMNS, as_pandas, check_texts, text_columns
from sktext.base.state import SavedState
from sktext.system.messages import warn


def walk(model: Any, name: str = "", *, main_only: bool = False) -> Iterator[tuple[str, Any]]:
    """Every step of a model and of its members, each after its holder and with that one's name.

    `main_only` keeps to the path that the model's answers take.
    """
    for step in all_steps(model):
        yield name, step
        for own_name, member in members(step).items():
            if not (main_only and own_name):
                yield from walk(member, f"{name} {own_name}".strip(), main_only=main_only)


def all_steps(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order, out of any pipelines and searches."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in all_steps(step)] or [model]
    if _is_estimator(getattr(model, "best_estimator_", None)):
        return all_steps(model.best_estimator_)
    if is_search(model) or isinstance(model, FrozenEstimator):
        return all_steps(model.estimator)
    return [model]


def members(step: Any, *, fitted: bool = True) -> dict[str, Any]:
    """The models that one step holds, by name. The main one comes first, and has none.

    They are fitted if the step is. Without `fitted`, they are its parameters all the same.
    """
    main = getattr(step, "_main_member", "")
    if fitted and looks_fitted(step):
        named = getattr(step, "named_estimators_", None)
        held = {"": main and getattr(step, f"{main}_", None)}
        held |= named if isinstance(named, Mapping) else {}
    else:
        params = step.get_params(deep=False) if hasattr(step, "get_params") else {}
        held = {"": params.pop(main, None)}
        for name, value in params.items():
            items = value.values() if isinstance(value, Mapping) else value
            items = items if isinstance(value, list | tuple | Mapping) else [value]
            for number, item in enumerate(items):
                is_named = isinstance(item, list | tuple) and len(item) > 1
                held[f"{name} {number}"] = item[1] if is_named else item
    return {name: member for name, member in held.items() if _is_estimator(member)}


def find(model: Any, ability: Ability, *, main_only: bool = False) -> list[Any]:
    """The model's parts that have this ability, the outermost first."""
    return [part for _, part in walk(model, main_only=main_only) if can(part, ability)]


def last_step(model: Any) -> Any:
    """The estimator that gives the model's answers."""
    last = all_steps(model)[-1]
    inner = members(last).get("") if can(last, Ability.DELEGATES) else None
    return last if inner is None else last_step(inner)


def wrappers(model: Any) -> list[Any]:
    """The wrappers around a model, the outermost first."""
    path = (part for _, part in walk(model, main_only=True))
    return list(takewhile(lambda part: can(part, Ability.WRAPS), path))


def unwrap(model: Any) -> Any:
    """The model inside any wrappers. It reads the same texts as they do."""
    around = wrappers(model)
    return members(around[-1]).get("", around[-1]) if around else model


def core_steps(model: Any) -> list[Any]:
    """The steps on the path of the model's answers, without those that hold the next."""
    return [part for _, part in walk(model, main_only=True) if "" not in members(part)]


def is_search(model: Any) -> bool:
    has_grid = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return has_grid and _is_estimator(getattr(model, "estimator", None))


def keys_named(model: Any, name: str) -> list[str]:
    """The parameters of this name, in the model and in all that it holds."""
    return [key for key in model.get_params() if key.rpartition("__")[2] == name]


def learns_from_unlabelled(model: Any) -> bool:
    """Whether unlabelled texts, given to `fit_clone`, would reach a step that can use them."""
    if has_fit_parameter(model, "unlabelled") and not isinstance(model, Pipeline):
        # Ours may only pass them on. Any other fit that takes them is taken to use them.
        if can(model, Ability.LEARNS_UNLABELLED) or not model.fit.__module__.startswith("sktext."):
            return True
    elif not (isinstance(model, Pipeline) or is_search(model) or _routes_unlabelled(model)):
        return False
    return any(map(learns_from_unlabelled, members(model, fitted=False).values()))


def routing_for(model: Any, params: Mapping[str, Any]) -> AbstractContextManager[Any]:
    """scikit-learn's containers pass unlabelled texts on only under metadata routing."""
    while is_search(model):
        model = model.estimator
    is_needed = "unlabelled" in params and not has_fit_parameter(model, "unlabelled")
    return config_context(enable_metadata_routing=True) if is_needed else nullcontext()


def usable_unlabelled(model: Any, unlabelled: Any) -> Any:
    """The argument of a fit; or None, with a warning, if no part of the model can use it."""
    if unlabelled is None or learns_from_unlabelled(model):
        return as_pandas(unlabelled)
    warn(
        "No step of this model learns from unlabelled texts, so they are left out. A few-shot "
        "model and a tuned encoder do, and so do word and paragraph vectors that are not "
        "pretrained."
    )
    return None


def transform_through(steps: Iterable[Any], X: Any) -> Any:
    for step in steps:
        if hasattr(step, "transform"):
            X = step.transform(X)
    return X


def input_readers(model: Any) -> list[Any]:
    """The first steps that get the model's input whole, inside other libraries' containers."""
    first = all_steps(model)[0]
    # Ours read it themselves, and a ColumnTransformer hands each member only some columns.
    if isinstance(first, SavedState) or hasattr(first, "transformers"):
        return [first]
    inner = members(first, fitted=False).values()
    return [reader for member in inner for reader in input_readers(member)] or [first]


def reads_only_text(model: Any) -> bool:
    """Whether a model is sure to read no column of a table but its text and title."""
    for reader in input_readers(model):
        if not isinstance(reader, SavedState) or can(reader, Ability.COLUMNS):
            return False
        held = members(reader, fitted=False).values()
        if not all(reads_only_text(part) for part in held if hasattr(part, "predict_proba")):
            return False
    return True


def extra_columns(model: Any) -> list[Any]:
    """The columns that a fitted model needs, besides text and title."""
    names = list(getattr(unwrap(model), "feature_names_in_", []))
    names += [name for part in find(model, Ability.COLUMNS) for name in part.columns_]
    return [name for name in dict.fromkeys(names) if name not in TEXT_COLUMNS]


def readable_X(model: Any, X: Any) -> Any:
    """scikit-learn's vectorizers would take a table's column names for the texts."""
    if not isinstance(X := as_pandas(X), pd.DataFrame):
        return X
    kinds = CountVectorizer, HashingVectorizer
    return check_texts(X) if any(isinstance(r, kinds) for r in input_readers(model)) else X


def readable_columns(model: Any, X: Any) -> Any:
    """A model of text alone would warn of the columns that are there for another."""
    has_text = isinstance(X := as_pandas(X), pd.DataFrame) and "text" in X.columns
    return text_columns(X) if has_text and reads_only_text(model) else X


def warn_of_ignored_columns(model: Any, X: Any, y: Any) -> None:
    """A table's labels are expected in it, but its other columns may be meant as features."""
    X, y = as_pandas(X), as_pandas(y)
    if not (isinstance(X, pd.DataFrame) and "text" in X.columns):
        return
    expected = [*TEXT_COLUMNS, "label", getattr(y, "name", None), *getattr(y, "columns", ())]
    if (ignored := [name for name in X.columns if name not in expected]) and reads_only_text(model):
        warn(
            f"This model reads only text and title, and ignores the columns "
            f"{reprlib.repr(ignored)}. To use them, wrap it in TextAndColumnsClassifier; "
            "otherwise leave them out of X."
        )


def _routes_unlabelled(model: Any) -> bool:
    with suppress(NotImplementedError):
        return bool(get_routing_for_object(model).consumes("fit", ["unlabelled"]))
    return False


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type)
