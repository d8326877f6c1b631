"""The file from which a killed fit goes on, and the digest that names it."""

import pickle
import time
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.history import History
from torch import Tensor, nn

from sktext.system.files import write_atomically
from sktext.system.messages import warn

_SCALARS = bool | int | float | str | None
_SECONDS_BETWEEN_WRITES = 300
# Between a killed fit and the one that resumes it.
_MAY_DIFFER = (
    *("checkpoint", "time_limit", "verbose", "device", "cuda_graphs", "random_state"),
    *("cache_dir", "cache_size", "best_epoch_", "resumed_from_step_"),
)


class CheckpointFile:
    """Named by a digest of the fit's data and settings, so that fits can share a folder."""

    def __init__(self, net: Any, *facts: Any) -> None:
        """Find this very fit's file: the same settings, and the same `facts`, such as its data."""
        known = net.get_params(deep=False) | net._attributes_of_type(np.ndarray | tuple | str | int)
        # An estimator shows in what was learnt from it.
        settings = {k: v for k, v in known.items() if not (k in _MAY_DIFFER or hasattr(v, "fit"))}
        digest, network = hash_settings(facts, settings), type(net).__name__
        self._net, self._folder, self._network = net, Path(net.checkpoint).expanduser(), network
        self.path = self._folder / f"{digest}-{network}.pt"
        self._written = time.perf_counter()
        # A kill in the middle of a write leaves a draft.
        self._leftovers = list(self._folder.glob(f".{digest}*"))

    @property
    def is_due(self) -> bool:
        return time.perf_counter() - self._written > _SECONDS_BETWEEN_WRITES

    def write(self, state: dict[str, Any], generator: torch.Generator) -> None:
        net, module = self._net, self._net._all_modules()
        saved = {
            "state": state,
            "weights": module.state_dict(),
            "trainable": [parameter.requires_grad for parameter in module.parameters()],
            "optimizers": _plain([optimizer.state_dict() for optimizer in net._all_optimizers()]),
            "generator": {generator.device.type: generator.get_state()},
            "history": _plain(list(net.history)),
            "callbacks": {name: _progress_of(callback) for name, callback in net.callbacks_},
        }
        with write_atomically(self.path) as file:
            torch.save(saved, file)
        self._written = time.perf_counter()

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            if any(self._folder.glob(f"*-{self._network}.pt")):
                warn(
                    f"{self._folder} holds a checkpoint of other data or settings, so this fit "
                    "starts from the beginning. To resume, repeat the first fit exactly, with a "
                    "random_state for any step before the network."
                )
            return None
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"The checkpoint {self.path} is damaged. Delete it, to start from the beginning."
            ) from error

    def restore(self, saved: dict[str, Any], generator: torch.Generator) -> dict[str, Any]:
        net = self._net
        module, state, device = net._all_modules(), saved["state"], generator.device
        module.load_state_dict(saved["weights"])
        for parameter, trainable in zip(module.parameters(), saved["trainable"], strict=True):
            parameter.requires_grad_(trainable)
        for optimizer, moments in zip(net._all_optimizers(), saved["optimizers"], strict=True):
            optimizer.load_state_dict(moments)
        # Each kind of device has its own kind of generator.
        if device.type in saved["generator"]:
            generator.set_state(saved["generator"][device.type])
        net.history = History(saved["history"])
        for name, callback in net.callbacks_:
            for key, value in saved["callbacks"].get(name, {}).items():
                if hasattr(part := getattr(callback, key, None), "load_state_dict"):
                    part.load_state_dict(value)  # type: ignore[union-attr]
                else:
                    setattr(callback, key, value)
        return state | {"average": {name: w.to(device) for name, w in state["average"].items()}}

    def delete(self) -> None:
        for path in (self.path, *self._leftovers):
            path.unlink(missing_ok=True)


def make_folder(folder: Any) -> None:
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"checkpoint must be a folder, but {folder} cannot be made ({error.strerror}). "
            "Choose another path."
        ) from None


def _progress_of(callback: Any) -> dict[str, Any]:
    """What a callback has learnt, such as a scheduler's place or the best score so far."""
    learnt = {
        k: v for k, v in vars(callback).items() if k.endswith("_") and not isinstance(v, type)
    }
    return _plain({k: v.state_dict() if hasattr(v, "state_dict") else v for k, v in learnt.items()})


def _plain(value: Any) -> Any:
    """Leave out of each dict what could not be loaded without running code."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if _is_plain(item)}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, dict | int | float | np.generic | str | Tensor)


def hash_settings(*values: Any) -> str:
    """A digest that tells whether settings are the same, in this process or in another."""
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
        return [_scalar_attributes(value), _describe(dict(value.state_dict()))]
    if isinstance(value, Callback):
        # What it holds beside settings, such as a log, may change as it runs.
        given = {k: v for k, v in vars(value).items() if not k.endswith("_") and _is_setting(v)}
        return [type(value).__qualname__, _describe(given)]
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords])
    return getattr(value, "__qualname__", value)


def _scalar_attributes(module: nn.Module) -> list[Any]:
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
