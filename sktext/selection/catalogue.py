"""The models that have a name: the recipes, and auto."""

from collections.abc import Mapping
from typing import Any

import sktext
from sktext.recipes import list_recipes, make_recipe, suggest

DEFAULT_MODELS = ("tfidf-svm", "nb-svm", "tfidf-logistic", "textcnn")
# By its public name, as a recipe's steps are, since it is built on this layer.
_AUTO_CLASS = "AutoTextClassifier"
_AUTO = "The best blend of models that a time limit allows. The default."


def list_models() -> dict[str, str]:
    return {"auto": _AUTO, **list_recipes()}


def make_model(name: str, **params: Any) -> Any:
    if name != "auto":
        return make_recipe(name, **params)
    model = getattr(sktext, _AUTO_CLASS)(random_state=0)
    for key in params.keys() - model.get_params().keys():
        raise ValueError(
            f"The model auto has no parameter {key!r}. {suggest(key, list(model.get_params()))} "
            "To set a step's parameter, name a recipe with --model."
        )
    return model.set_params(**params)


def name_models(models: Any, parameter: str = "models") -> dict[str, Any]:
    """From a name or a classifier, or from a list or a dict of them, to classifiers by name."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        pairs = [(m if isinstance(m, str) else display_name(m), m) for m in listed]
    named: dict[str, Any] = {}
    for name, model in pairs:
        if not (isinstance(model, str) or hasattr(model, "fit")):
            raise ValueError(
                f"{parameter} must hold names of recipes, or classifiers; got {model!r}."
            )
        unique = name if name not in named else f"{name} ({len(named) + 1})"
        named[unique] = make_model(model) if isinstance(model, str) else model
    if not named:
        raise ValueError(f"{parameter} is empty. Name at least one recipe, or give a classifier.")
    return named


def name_of(model: Any) -> str | None:
    """The name that a model was made by, if it has one."""
    from sktext.compose.nesting import is_search, last_step, unwrap

    model = unwrap(model) if hasattr(model, "estimator_") else model
    if is_search(model):
        # It fits clones, which lose the name, and it may choose another classifier.
        is_same = type(last_step(model)) is type(last_step(model.estimator))
        return name_of(model.estimator) if is_same else None
    return getattr(model, "recipe_name", None)


def display_name(model: Any) -> str:
    from sktext.compose.nesting import all_steps, unwrap

    core = unwrap(model) if hasattr(model, "estimator_") else model
    return name_of(model) or type(all_steps(core)[-1]).__name__


def keys_named(estimator: Any, name: str) -> list[str]:
    """The parameters of this name, in the model and in all that it holds."""
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == name]
