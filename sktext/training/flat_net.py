"""A skorch classifier whose parameters behave as scikit-learn's do."""

import copy
from collections import Counter
from typing import Any, Self

import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNetClassifier
from skorch.callbacks import BatchScoring, Callback, EarlyStopping, ProgressBar

from sktext.base.classifier import LabelledClassifier
from sktext.base.params import check_nested_params


class FlatNet(LabelledClassifier, NeuralNetClassifier):
    """Takes its parameters from its signature, and changes its weights only while it fits.

    skorch reads parameters from ``__dict__``, and re-initialises a fitted net in `set_params`.
    Its ``__init__`` is never called here, since it would overwrite what the user gave.
    """

    module_: Any
    callbacks: Any
    device: Any

    # skorch's cache would hand scorers class indices, in the order of length-sorted batches.
    use_caching = False

    _get_param_names = vars(BaseEstimator)["_get_param_names"]
    __repr__ = BaseEstimator.__repr__
    get_metadata_routing = BaseEstimator.get_metadata_routing

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `deep` adds ``callbacks__name__param``, among others."""
        params = BaseEstimator.get_params(self, deep)
        if deep and isinstance(self.callbacks, list | tuple):
            for name, callback in _name_callbacks(self.callbacks).items():
                params[f"callbacks__{name}"] = callback
                if isinstance(callback, Callback):
                    for key, value in callback.get_params().items():
                        params[f"callbacks__{name}__{key}"] = value
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Fitted weights stay as they are until the next `fit`."""
        nested = {key: params.pop(key) for key in sorted(params) if key.startswith("callbacks__")}
        check_nested_params(self, params)
        BaseEstimator.set_params(self, **params)
        for key, value in nested.items():
            callbacks = _name_callbacks(self.callbacks or [])
            name, _, parameter = key.removeprefix("callbacks__").partition("__")
            if name not in callbacks:
                raise ValueError(f"Invalid parameter {key!r}: the callbacks are {list(callbacks)}.")
            if parameter:
                changed = _fresh_copy(callbacks[name])
                changed.set_params(**{parameter: value})
                value = changed
            self.callbacks = list({**callbacks, name: value}.items())
        return self

    def initialize_callbacks(self) -> Self:
        """Work on copies, so that the user's callbacks never hold the optimiser."""
        self.callbacks_ = []
        self._live_callbacks = self.callbacks
        for name, given in _name_callbacks(self.callbacks or []).items():
            if given is None:
                continue
            callback = _fresh_copy(given)
            if not isinstance(callback, Callback):
                raise ValueError(f"callbacks must be a list of skorch callbacks; found {given!r}.")
            if isinstance(callback, BatchScoring):
                callback.target_extractor = _TargetLabels(self._codec.decode)
            if isinstance(callback, ProgressBar) and callback.batches_per_epoch == "auto":
                # It would divide the rows by batch_size, which long documents don't fill.
                callback.batches_per_epoch = "count"
            callback.initialize()
            self.callbacks_.append((name, callback))
        return self

    def _notify_epoch_end(self, **datasets: Any) -> bool:
        """Tell the callbacks, and return whether one of them ends the training."""
        self.on_epoch_end(self, **datasets)
        stop = False
        for _, callback in self.callbacks_:
            try:
                callback.on_epoch_end(self, **datasets)
            except KeyboardInterrupt:
                # skorch's EarlyStopping raises what Ctrl-C does.
                if not (
                    isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience
                ):
                    raise
                stop = True
        return stop

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what `save_params` or a `Checkpoint` wrote, into a fitted net."""
        # skorch cannot read device="auto", and would overwrite it.
        given, self.device = self.device, self._module_device()
        try:
            super().load_params(*args, **kwargs)
        finally:
            self.device = given

    @property
    def torch_load_kwargs(self) -> dict[str, Any]:
        return {"weights_only": True}

    def _module_device(self) -> torch.device:
        return next(self.module_.parameters()).device

    def initialize(self) -> Self:
        raise TypeError(
            f"{type(self).__name__} takes its module's size from the data, so it cannot be "
            "initialised without any. Call fit or partial_fit."
        )

    def check_is_fitted(self, *args: Any, **kwargs: Any) -> None:
        check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return vars(self).get("initialized_", False)


class _TargetLabels:
    def __init__(self, decode: Any) -> None:
        self._decode = decode

    def __call__(self, targets: torch.Tensor) -> Any:
        return self._decode(targets.cpu().numpy())


def _name_callbacks(callbacks: Any) -> dict[str, Any]:
    """Name callbacks as skorch does: by their own name or their class's, numbered if need be."""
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


def _class_name(callback: Any) -> str:
    return (callback if isinstance(callback, type) else type(callback)).__name__


def _fresh_copy(callback: Any) -> Any:
    # A shallow copy still writes to the user's own logger, list or open file.
    return callback() if isinstance(callback, type) else copy.copy(callback)
