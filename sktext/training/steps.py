"""skorch's steps, which a subclass can override. A batch is ``(inputs, targets)``."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from skorch.callbacks import Callback
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from sktext.nn.loss import reduce
from sktext.nn.randomness import seed_dropout
from sktext.system.devices import full_float32, has_fast_bfloat16
from sktext.training.batching import Batch
from sktext.training.components import Components


class Accumulation(NamedTuple):
    """A batch's place among those whose gradients add up to one update."""

    is_first: bool = True
    is_last: bool = True
    # Its rows over an update's usual rows: a row weighs the same in a small batch as in a full one.
    share: float = 1.0


class SkorchSteps(Components):
    best_epoch_: int
    resumed_from_step_: int

    _live_accumulation = Accumulation()
    _live_took_own_step = False

    def infer(self, x: Mapping[str, Any], **fit_params: Any) -> Any:
        """Return the module's output for a batch's inputs: its logits, in float32."""
        if not isinstance(x, Mapping):
            raise TypeError("infer takes a batch's inputs, from get_iterator. forward takes texts.")
        inputs = {name: value for name, value in x.items() if name != "sample_weight"}
        device = self._module_device()
        if self.module_.training and self._trains_in_bfloat16(device):
            # Autocast's cache would hand a graph weights that were cast outside it.
            with torch.autocast(device.type, torch.bfloat16, cache_enabled=device.type == "cpu"):
                output = self.module_(**inputs, **fit_params)
            return output.float() if isinstance(output, Tensor) else output
        return self.module_(**inputs, **fit_params)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """Return the criterion's loss, with rows weighed by ``X["sample_weight"]`` if it is there.

        `y_pred` holds logits, and `y_true` indices into `classes_`; or, for several labels a row or
        soft targets, a column for each class.
        """
        criterion = self.criterion_
        y_true = torch.as_tensor(y_true, device=y_pred.device)
        y_true = y_true.float() if y_true.ndim == 2 else y_true
        if isinstance(criterion, nn.NLLLoss | nn.KLDivLoss):
            y_pred = y_pred.log_softmax(dim=1)
        elif isinstance(criterion, nn.BCELoss):
            y_pred = y_pred.sigmoid()
        weights = self._row_weights(y_true, X)
        if weights is None:
            return criterion(y_pred, y_true)
        reduction = getattr(criterion, "reduction", "mean")
        unreduced = copy.copy(criterion)
        unreduced.reduction = "none"
        losses = unreduced(y_pred, y_true)
        if not losses.ndim:
            raise ValueError(
                f"sample_weight and class_weight need each row's loss, but {self.criterion!r} gave "
                "one number. Make it return a loss for each row, or leave the weights out."
            )
        return reduce(losses.reshape(len(weights), -1).mean(dim=1) * weights, reduction)

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Add one batch's gradients to the parameters', and return its `loss` and `y_pred`."""
        self._set_mode(training=True)
        step = self._forward_and_loss(batch, True, fit_params)
        (step["loss"] * self._live_accumulation.share).backward()
        return step

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Run `train_step_single` and, once enough batches have added up, clip and update."""
        self._live_took_own_step = True
        place, accumulator = self._live_accumulation, self.get_train_step_accumulator()
        optimizers = self._all_optimizers()

        def closure() -> Any:
            if place.is_first:
                for optimizer in optimizers:
                    optimizer.zero_grad()
            step = self.train_step_single(batch, **fit_params)
            accumulator.store_step(step)
            if place.is_last:
                self._finish_gradients(batch)
            return step["loss"].detach() * place.share

        if not place.is_last:
            closure()
            return accumulator.get_step()
        # L-BFGS calls the closure again and again. Further optimisers use the same gradients.
        optimizers[0].step(closure)
        for optimizer in optimizers[1:]:
            optimizer.step()
        return accumulator.get_step()

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Return one held-out batch's `loss` and `y_pred`."""
        self._set_mode(training=False)
        with torch.no_grad():
            return self._forward_and_loss(batch, False, fit_params)

    def evaluation_step(self, batch: Batch, training: bool = False) -> Any:
        """Return one batch's logits, for prediction. `training` keeps dropout and gradients on."""
        self.check_is_fitted()
        # A callback may predict in the middle of an epoch.
        was_training = self.module_.training
        self._set_mode(training)
        try:
            with torch.set_grad_enabled(training), full_float32(self._module_device()):
                return self.infer(batch[0])
        finally:
            self._set_mode(was_training)

    def check_data(self, X: Any, y: Any = None) -> None:
        """A place for further checks. Documents and labels are checked as they are read."""

    def _seed_dropout(self, seed: int) -> torch.Generator:
        """Give the modules a generator of their own, on their device."""
        generator = torch.Generator(self._module_device()).manual_seed(seed)
        for module in self._attributes_of_type(nn.Module).values():
            seed_dropout(module, generator)
        return generator

    def _customises(self, *hooks: str) -> bool:
        """Whether a subclass or a callback has its own version of any of these methods."""
        pairs = [(self, SkorchSteps), *((callback, Callback) for _, callback in self.callbacks_)]
        return any(
            overrides(owner, base, name)
            for owner, base in pairs
            for name in hooks
            if hasattr(base, name)
        )

    def _forward_and_loss(
        self, batch: Batch, training: bool, fit_params: dict[str, Any]
    ) -> dict[str, Any]:
        inputs, targets = batch
        y_pred = self.infer(inputs, **fit_params)
        loss = self.get_loss(y_pred, targets, X=inputs, training=training)
        return {"loss": loss.mean() if loss.ndim else loss, "y_pred": y_pred}

    def _finish_gradients(self, batch: Batch) -> None:
        if self.max_grad_norm is not None:
            parameters = [parameter for _, parameter in self.get_all_learnable_params()]
            nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
        named = TeeGenerator(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)

    def _row_weights(self, y_true: Tensor, X: Any) -> Tensor | None:
        weights = X.get("sample_weight") if isinstance(X, Mapping) else None
        if self.class_weight is None or self.criterion == "auto":
            return weights
        # Our own criterion weighs the classes itself.
        by_class = self.criterion_.sktext_class_weight
        by_class = by_class[y_true] if y_true.ndim == 1 else y_true @ by_class
        return by_class if weights is None else by_class * weights

    def _set_mode(self, training: bool) -> None:
        if self.module_.training != training:
            for module in self._attributes_of_type(nn.Module).values():
                module.train(training)

    def _trains_in_bfloat16(self, device: torch.device) -> bool:
        return self.precision == "auto" and has_fast_bfloat16(device)


def overrides(owner: object, base: type, name: str) -> bool:
    return name in vars(owner) or getattr(type(owner), name) is not getattr(base, name)


def logits_of(y_pred: Any) -> Tensor:
    """As in skorch, a module with several outputs gives its logits first."""
    return y_pred[0] if isinstance(y_pred, tuple) else y_pred
