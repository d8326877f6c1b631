"""Running skorch's callbacks in a net that copies them, knows labels, and lets Ctrl-C through."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from skorch.callbacks import (
    BatchScoring,
    Callback,
    EarlyStopping,
    InputShapeSetter,
    LoadInitState,
    LRScheduler,
    ProgressBar,
)
from torch.optim.lr_scheduler import ReduceLROnPlateau


class StopTraining(Exception):
    """A callback has ended the fit."""


def name_callbacks(callbacks: Any) -> dict[str, Any]:
    """Name callbacks as skorch does: by their own name or their class's, numbered if need be."""
    if callbacks is None or callbacks == "disable":
        return {}
    if not isinstance(callbacks, list | tuple):
        raise ValueError(f"callbacks must be a list of skorch callbacks; got {callbacks!r}.")
    pairs = [
        item if isinstance(item, tuple | list) else (_class_name(item), item) for item in callbacks
    ]
    totals, seen = Counter(name for name, _ in pairs), Counter[str]()
    named = {}
    for name, callback in pairs:
        seen[name] += 1
        named[f"{name}_{seen[name]}" if totals[name] > 1 else name] = callback
    return named


def set_callback_param(callbacks: Any, key: str, value: Any) -> list[tuple[str, Any]]:
    """Return new callbacks, with ``callbacks__name`` or ``callbacks__name__param`` set."""
    named = name_callbacks(callbacks)
    name, _, parameter = key.removeprefix("callbacks__").partition("__")
    if name not in named:
        raise ValueError(
            f"Invalid parameter {key!r}: the callbacks are {list(named)}. There are no default "
            "ones; verbose prints the scores."
        )
    if parameter:
        named[name] = _copy_callback(named[name])
        named[name].set_params(**{parameter: value})
    return list((named if parameter else named | {name: value}).items())


def _copy_callback(callback: Any) -> Any:
    # A shallow copy still writes to the user's own logger, list or open file.
    return callback() if isinstance(callback, type) else copy.copy(callback)


def prepare_callback(given: Any, to_labels: Callable[[torch.Tensor], Any]) -> Callback:
    """Return an initialised copy, so that the user's own never holds the optimiser."""
    callback = _copy_callback(given)
    if not isinstance(callback, Callback):
        raise ValueError(f"callbacks must be a list of skorch callbacks; found {given!r}.")
    if isinstance(callback, InputShapeSetter):
        raise ValueError("callbacks needs no InputShapeSetter: the module is sized by the data.")
    if isinstance(callback, BatchScoring):
        callback.target_extractor = to_labels
    if isinstance(callback, ProgressBar) and callback.batches_per_epoch == "auto":
        # It would divide the rows by batch_size, which long documents don't fill.
        callback.batches_per_epoch = "count"
    if isinstance(callback, LoadInitState):
        callback.checkpoint = prepare_callback(callback.checkpoint, to_labels)
    callback.initialize()
    return callback


def notify_callbacks(net: Any, event: str, details: dict[str, Any]) -> None:
    """Tell every callback, and then raise `StopTraining` if one of them ends the fit."""
    stops = False
    for _, callback in net.callbacks_:
        if event == "on_train_begin" and isinstance(callback, LRScheduler) and net.history:
            _continue_schedule(callback, net, details)
            continue
        try:
            getattr(callback, event)(net, **details)
        except KeyboardInterrupt:
            # skorch's EarlyStopping raises what Ctrl-C does.
            if not (isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience):
                raise
            stops = True
    if stops:
        raise StopTraining


def _continue_schedule(callback: LRScheduler, net: Any, details: dict[str, Any]) -> None:
    """Go on where the history ends. skorch would take a step twice, or fail on a new optimiser."""
    optimizer, scheduler = net.optimizer_, callback.lr_scheduler_
    if scheduler is not None and scheduler.optimizer is optimizer:
        return
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
    if issubclass(callback.policy_, ReduceLROnPlateau) or "last_epoch" in callback.kwargs:
        callback.on_train_begin(net, **details)
        return
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"]
    callback.batch_idx_ = sum(record.get("train_batch_count", 0) for record in net.history)
    callback.lr_scheduler_ = scheduler = callback.policy_(optimizer, **callback.kwargs)
    # A scheduler warns unless the optimiser goes first. With no gradients, nothing moves.
    optimizer.zero_grad()
    optimizer.step(lambda: torch.zeros(()))
    for _ in range(callback.batch_idx_ if callback.step_every == "batch" else len(net.history)):
        scheduler.step()


def _class_name(callback: Any) -> str:
    return (callback if isinstance(callback, type) else type(callback)).__name__
