"""Errors for what skorch offers and these networks lack; warnings of settings without effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sktext.base.params import warn_no_effect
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
        _warn_if_set(net, ["max_grad_norm", "gradient_accumulation_steps"], reason)
    if not calls:
        passed_on = [f"criterion__{key}" for key in net.get_params_for("criterion")]
        names = ["criterion", "class_weight", *passed_on]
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
