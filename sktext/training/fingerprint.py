"""Telling whether settings are the same, in this process or in another."""

from functools import partial
from typing import Any

import joblib
from skorch.callbacks import Callback
from torch import Tensor, nn

_SCALARS = bool | int | float | str | None


def fingerprint(*values: Any) -> str:
    return joblib.hash(_describe(values))


def _describe(value: Any) -> Any:
    """Plain data. Pickles of torch's objects hold addresses, and their reprs omit settings."""
    if isinstance(value, Tensor):
        return value.detach().cpu().double().numpy()
    if isinstance(value, dict):
        return {key: _describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_describe, value))
    if isinstance(value, nn.Module):
        return [scalar_attributes(value), _describe(dict(value.state_dict()))]
    if isinstance(value, Callback):
        # What it holds beside settings, such as a log, may change as it runs.
        given = {k: v for k, v in vars(value).items() if not k.endswith("_") and _is_setting(v)}
        return [type(value).__qualname__, _describe(given)]
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords])
    return getattr(value, "__qualname__", value)


def scalar_attributes(module: nn.Module) -> list[Any]:
    """The kind of each part, and its settings, such as a rate of dropout."""
    return [
        (type(part).__qualname__, name, value)
        for part in module.modules()
        for name, value in [("", None), *vars(part).items()]
        if isinstance(value, _SCALARS) and name != "training"
    ]


def _is_setting(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, _SCALARS) for item in value)
    return isinstance(value, _SCALARS) or hasattr(value, "__qualname__")
