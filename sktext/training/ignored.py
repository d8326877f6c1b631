"""Warnings of settings that a fit cannot honour."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sktext.base.params import warn_no_effect
from sktext.system.messages import warn
from sktext.training.batching import EncodedDataset


def warn_of_unusable_settings(net: Any, validates: bool, partial: bool) -> None:
    if partial:
        reason = "on partial_fit, which cannot know when training ends. Use fit"
        _warn_if_set(net, ["warmup_fraction", "lr_decay", "checkpoint"], reason)
    if not validates:
        _warn_if_set(net, ["validations_per_epoch"], "with no rows to validate on. Pass X_val")
    if not net._uses_adamw():
        _warn_if_set(net, ["weight_decay"], "on this optimiser. Set optimizer__weight_decay")
    for name, built_with in net.module_params_.items():
        is_fixed = name in net.__dataclass_fields__ and name not in net._params_read_at_each_fit
        if is_fixed and repr(getattr(net, name)) != repr(built_with):
            warn_no_effect(net, name, "on a module that is built already. Fit without warm_start")


@contextmanager
def warn_of_what_steps_skip(net: Any, train: EncodedDataset) -> Iterator[None]:
    """Around a fit, since only running a user's steps shows what they leave out."""
    if not net._customises("get_loss", "train_step_single", "train_step"):
        yield
        return
    net._live_took_own_step, n_epochs, calls = False, len(net.history), set()
    with net.criterion_.register_forward_pre_hook(lambda *_: calls.add(True)):
        yield
    if len(net.history) == n_epochs:
        return
    if not net._live_took_own_step:
        reason = "while train_step is replaced. Call super().train_step in it"
        _warn_if_set(net, ["max_grad_norm", "gradient_accumulation_steps"], reason)
    if not calls:
        names = [
            "criterion",
            "class_weight",
            *(f"criterion__{k}" for k in net.get_params_for("criterion")),
        ]
        _warn_if_set(net, names, "unless the loss calls criterion_, as super().get_loss does")
    if train.weights is not None and "sample_weight" not in train.keys_read:
        warn(
            f"{type(net).__name__}: sample_weight had no effect on its loss. Weigh the rows by "
            'X["sample_weight"] in get_loss, or pass X on to super().get_loss.'
        )


def _warn_if_set(net: Any, names: list[str], reason: str) -> None:
    for name in names:
        if "__" in name or getattr(net, name) != getattr(type(net), name):
            warn_no_effect(net, name, reason)
