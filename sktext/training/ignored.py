"""Warnings of settings that a fit cannot honour."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sktext.base.params import warn_no_effect
from sktext.training.batching import EncodedDataset


@contextmanager
def warn_of_ignored_settings(
    net: Any, train: EncodedDataset, valid: EncodedDataset | None, partial: bool
) -> Iterator[None]:
    """Around a fit, since only running a user's step shows what it leaves out."""

    def warn_if_set(names: list[str], reason: str) -> None:
        for name in names:
            if getattr(net, name) != getattr(type(net), name):
                warn_no_effect(net, name, reason)

    if partial:
        reason = "on partial_fit, which cannot know when training ends. Use fit"
        warn_if_set(["warmup_fraction", "lr_decay", "checkpoint"], reason)
    if valid is None:
        warn_if_set(["validations_per_epoch"], "with no rows to validate on. Pass X_val to fit")
    if not net._uses_adamw():
        warn_if_set(["weight_decay"], "on this optimiser. Set optimizer__weight_decay")
    for name, built_with in net.module_params_.items():
        is_fixed = name in net.__dataclass_fields__ and name not in net._params_read_at_each_fit
        if is_fixed and repr(getattr(net, name)) != repr(built_with):
            warn_no_effect(net, name, "on a module that is built already. Fit without warm_start")

    net._live_took_own_step = False
    # A gradient reaches the weights only if the loss is made from them.
    weights = (
        train.weights if net._customises("get_loss", "train_step_single", "train_step") else None
    )
    if weights is not None:
        weights.requires_grad_()
    yield
    if not net._live_took_own_step and net._customises("train_step"):
        reason = "while train_step is replaced. Call super().train_step in it"
        warn_if_set(["max_grad_norm", "gradient_accumulation_steps"], reason)
    if weights is not None and weights.grad is None:
        warnings.warn(
            f"{type(net).__name__}: sample_weight had no effect on its loss. Weigh the rows by "
            'X["sample_weight"] in get_loss, or pass X on to super().get_loss.',
            stacklevel=2,
        )
