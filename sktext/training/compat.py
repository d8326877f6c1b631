"""Where these nets differ from skorch's: how callbacks run, and what is refused or warned of."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

from sktext.base.params import warn_if_set, warn_no_effect
from sktext.system.messages import warn
from sktext.training.batching import EncodedDataset

_OWN_MODULE = (
    "Its layers' settings are plain parameters, such as dropout. For other layers, override "
    "build_layers or initialize_module."
)
_OWN_BATCHES = (
    "Rows are shuffled and batched by length. Set batch_size, weigh rows with sample_weight or "
    "class_weight, or change a batch in train_step."
)
_OWN_DATASET = "Put a transformer before it in a Pipeline."
_OWN_SPLIT = (
    "Set validation_fraction, hold nothing out with early_stopping=False, or pass X_val and y_val "
    "to fit."
)
_OWN_COMPILE = "Leave it out: accelerate=True, the default, replays steps as graphs on a GPU."

_PARAMETERS = {
    "module": _OWN_MODULE,
    "iterator_train": _OWN_BATCHES,
    "iterator_valid": _OWN_BATCHES,
    "dataset": _OWN_DATASET,
    "train_split": _OWN_SPLIT,
    "compile": _OWN_COMPILE,
    "classes": "They come from y, or from partial_fit(classes=...).",
    "predict_nonlinearity": "predict_proba gives probabilities, and forward the logits.",
    "use_caching": "Scoring callbacks always predict afresh; leave it out.",
    "torch_load_kwargs": "load_params reads weights only; leave it out.",
}

# Training calls every other public method of skorch's.
NEVER_CALLED = {
    "initialize": "Override initialize_module, initialize_criterion or initialize_optimizer.",
    "initialize_virtual_params": "Declare a parameter, which takes effect at the next fit.",
    "torch_compile": _OWN_COMPILE,
    "get_dataset": _OWN_DATASET,
    "get_split_datasets": _OWN_SPLIT,
    "get_iterator": _OWN_BATCHES,
    "run_single_epoch": (
        "partial_fit trains for one epoch; train_step and the callbacks change what it does."
    ),
}


class StopTraining(Exception):
    """A callback has ended the fit."""


def name_callbacks(callbacks: Any) -> dict[str, Any]:
    """Name callbacks as skorch does: by their own name or their class's, numbered if need be."""
    if callbacks is None or callbacks == "disable":
        return {}
    if not isinstance(callbacks, list | tuple):
        raise ValueError(f"callbacks must be a list of skorch callbacks; got {callbacks!r}.")
    pairs = []
    for item in callbacks:
        kind = item if isinstance(item, type) else type(item)
        pairs.append(item if isinstance(item, tuple | list) else (kind.__name__, item))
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


def explain_parameter(net: object, key: str) -> str | None:
    prefix = key.partition("__")[0]
    way = _PARAMETERS.get(prefix)
    if "__" in key and prefix.startswith(("module", "criterion", "optimizer")):
        way = way or "A further module's or optimiser's settings are parameters of your subclass."
    return way and f"{type(net).__name__} has no parameter {key}. {way}"


def explain_method(net: object, name: str) -> str:
    return f"{type(net).__name__} does not train through {name}. {NEVER_CALLED[name]}"


def overrides(owner: object, base: type, name: str) -> bool:
    return name in vars(owner) or getattr(type(owner), name) is not getattr(base, name)


def warn_of_unusable_settings(net: Any, validates: bool, partial: bool) -> None:
    if partial:
        reason = "on partial_fit, which cannot know when training ends. Use fit"
        warn_if_set(net, ["warmup_fraction", "lr_decay", "checkpoint"], reason)
    if not validates:
        warn_if_set(net, ["validations_per_epoch"], "with no rows to validate on. Pass X_val")
    if not net._uses_adamw():
        warn_if_set(net, ["weight_decay"], "on this optimiser. Set optimizer__weight_decay")
    for name, built_with in net.module_params_.items():
        is_fixed = name in net.__dataclass_fields__ and name not in net._params_read_at_each_fit
        if is_fixed and repr(getattr(net, name)) != repr(built_with):
            warn_no_effect(net, name, "on a module that is built already. Fit without warm_start")


@contextmanager
def warn_of_what_steps_skip(net: Any, train: EncodedDataset) -> Iterator[None]:
    """Around a fit, since only running a user's steps shows what they leave out."""
    if not net._overrides_any("get_loss", "train_step_single", "train_step"):
        yield
        return
    net._live_took_own_step, n_epochs, calls = False, len(net.history), set()
    with net.criterion_.register_forward_pre_hook(lambda *_: calls.add(True)):
        yield
    if len(net.history) == n_epochs:
        return
    if not net._live_took_own_step:
        reason = "while train_step is replaced. Call super().train_step in it"
        warn_if_set(net, ["max_grad_norm", "gradient_accumulation_steps"], reason)
    if not calls:
        passed_on = [f"criterion__{key}" for key in net.get_params_for("criterion")]
        names = ["criterion", "class_weight", *passed_on]
        warn_if_set(net, names, "unless the loss calls criterion_, as super().get_loss does")
    if train.weights is not None and "sample_weight" not in train.keys_read:
        warn(
            f"{type(net).__name__}: sample_weight had no effect on its loss. Weigh the rows by "
            'X["sample_weight"] in get_loss, or pass X on to super().get_loss.'
        )
