"""A skorch classifier whose parameters behave as scikit-learn's do."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback

from sktext.base.estimator import LabelledClassifier
from sktext.base.params import check_nested_params
from sktext.training.alternatives import explain_parameter
from sktext.training.callbacks import copy_callback, name_callbacks

_Network = TypeVar("_Network", bound=type)

# As in skorch, these go to the constructors of the criterion and the optimiser.
_PASSED_ON = ("criterion__", "optimizer__")


@dataclass_transform(kw_only_default=True, eq_default=False)
def network(cls: _Network) -> _Network:
    """Make a class's annotated attributes its keyword parameters, after those of its bases.

    ``{shared_parameters}`` and ``{shared_attributes}`` in its docstring become what the bases say
    of theirs.
    """
    # Python 3.13 dedents docstrings and earlier ones don't, so both sides are dedented here.
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "") or " "
    for kind in ("parameter", "attribute"):
        texts = (vars(base).get(f"_{kind}_docs", "") for base in cls.__mro__)
        shared = "\n".join(inspect.cleandoc(text).rstrip() for text in texts if text)
        cls.__doc__ = cls.__doc__.replace(f"{{shared_{kind}s}}", shared)
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    cls.__init__ = _taking_prefixes(vars(cls)["__init__"])  # type: ignore[misc]
    return cls


def _taking_prefixes(init: Callable[..., None]) -> Callable[..., None]:
    named = inspect.signature(init).parameters

    @functools.wraps(init)
    def wrapper(self: "FlatNet", *args: Any, **params: Any) -> None:
        prefixes = (*_PASSED_ON, "callbacks__")
        prefixed = {key: params.pop(key) for key in list(params) if key.startswith(prefixes)}
        for key in params.keys() - named.keys():
            if problem := explain_parameter(self, key):
                raise TypeError(problem)
        init(self, *args, **params)
        if prefixed:
            self.set_params(**prefixed)

    return wrapper


class FlatNet(LabelledClassifier, NeuralNetClassifier):
    """Takes its parameters from its signature, and changes its weights only while it fits.

    skorch reads parameters from ``__dict__``, and re-initialises a fitted net in `set_params`.
    Its ``__init__`` is never called here, since it would overwrite what the user gave.
    """

    callbacks: Any

    __repr__ = BaseEstimator.__repr__
    get_metadata_routing = BaseEstimator.get_metadata_routing
    # skorch's own refuse a torch module, such as a criterion, once the net is fitted.
    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """A subclass that passes on ``**kwargs``, as skorch's do, has its bases' parameters too."""
        names = set()
        for base in (base for base in cls.__mro__ if "__init__" in vars(base)):
            _, *given = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {p.name for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            if not any(p.kind == p.VAR_KEYWORD for p in given):
                break
        return sorted(names)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `deep` adds ``callbacks__name__param``, among others."""
        params = BaseEstimator.get_params(self, deep)
        params |= {key: value for key, value in vars(self).items() if key.startswith(_PASSED_ON)}
        if deep and isinstance(self.callbacks, list | tuple):
            for name, callback in name_callbacks(self.callbacks).items():
                params[f"callbacks__{name}"] = callback
                if isinstance(callback, Callback):
                    for key, value in callback.get_params().items():
                        params[f"callbacks__{name}__{key}"] = value
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Fitted weights stay as they are until the next `fit`."""
        passed_on = {key: params.pop(key) for key in list(params) if key.startswith(_PASSED_ON)}
        nested = {key: params.pop(key) for key in sorted(params) if key.startswith("callbacks__")}
        names = self._get_param_names()
        for key in params:
            if key.partition("__")[0] not in names and (problem := explain_parameter(self, key)):
                raise ValueError(problem)
        if any(key.startswith("optimizer__param_groups__") for key in passed_on):
            raise ValueError("Set optimizer__param_groups whole, as [(pattern, settings), ...].")
        check_nested_params(self, params)
        BaseEstimator.set_params(self, **params)
        self.__dict__.update(passed_on)
        for key, value in nested.items():
            callbacks = name_callbacks(self.callbacks)
            name, _, parameter = key.removeprefix("callbacks__").partition("__")
            if name not in callbacks:
                raise ValueError(
                    f"Invalid parameter {key!r}: the callbacks are {list(callbacks)}. There are no "
                    "default ones; verbose prints the scores."
                )
            if parameter:
                changed = copy_callback(callbacks[name])
                changed.set_params(**{parameter: value})
                value = changed
            self.callbacks = list({**callbacks, name: value}.items())
        return self

    def check_is_fitted(self, *args: Any, **kwargs: Any) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return vars(self).get("initialized_", False)
