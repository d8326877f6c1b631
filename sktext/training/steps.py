"""skorch's steps, which a subclass can override. A batch is ``(inputs, targets)``."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import torch
from skorch.callbacks import Callback
from skorch.utils import TeeGenerator
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.loss import CrossEntropy, reduce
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
        device = self.device_
        if self.module_.training and self._trains_in_bfloat16(device):
            # Autocast's cache would hand a graph weights that were cast outside it.
            with torch.autocast(device.type, torch.bfloat16, cache_enabled=device.type == "cpu"):
                output = self.module_(**inputs, **fit_params)
            return output.float() if isinstance(output, Tensor) else output
        return self.module_(**inputs, **fit_params)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """Return the criterion's loss, with rows weighed by ``X["sample_weight"]`` if it is there.

        `y_pred` holds logits, and `y_true` indices into `classes_`; or, for several labels a row or
        soft targets, a column for each class. Losses that the criterion leaves unreduced are not
        weighed here, but by the step that gets them.
        """
        criterion = self.criterion_
        y_true = torch.as_tensor(y_true, device=y_pred.device)
        y_true = y_true.float() if y_true.ndim == 2 else y_true
        weights = self._class_weight_by_row(y_true)
        arguments = _as_expected_by(criterion, y_pred, y_true)
        reduction = getattr(criterion, "reduction", "mean")
        if reduction != "none" and (given := _sample_weight_in(X)) is not None:
            weights = given if weights is None else given * weights
        if weights is None:
            return criterion(*arguments)
        unreduced = copy.copy(criterion)
        unreduced.reduction = "none"
        losses = unreduced(*arguments)
        if not losses.ndim:
            raise ValueError(
                f"sample_weight and class_weight need each row's loss, but {self.criterion!r} gave "
                "one number. Make it return a loss for each row, or leave the weights out."
            )
        losses = _weigh_rows(losses, weights)
        return losses.sum() / len(losses) if reduction == "batchmean" else reduce(losses, reduction)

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
            with torch.set_grad_enabled(training), full_float32(self.device_):
                return self.infer(batch[0])
        finally:
            self._set_mode(was_training)

    def check_data(self, X: Any, y: Any = None) -> None:
        """A place for further checks. Documents and labels are checked as they are read."""

    def _seed_dropout(self, seed: int) -> torch.Generator:
        """Give the modules a generator of their own, on their device."""
        generator = torch.Generator(self.device_).manual_seed(seed)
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
        if loss.ndim:
            weights = _sample_weight_in(inputs)
            loss = (loss if weights is None else _weigh_rows(loss, weights)).mean()
        return {"loss": loss, "y_pred": y_pred}

    def _finish_gradients(self, batch: Batch) -> None:
        if self.max_grad_norm is not None:
            parameters = [parameter for _, parameter in self.get_all_learnable_params()]
            nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
        named = TeeGenerator(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)

    def _class_weight_by_row(self, y_true: Tensor) -> Tensor | None:
        """Our own criterion weighs the classes itself."""
        if self.class_weight is None or isinstance(self.criterion_, CrossEntropy):
            return None
        weights = self._live_class_weight
        return weights[y_true] if y_true.ndim == 1 else y_true @ weights

    @cached_property
    def _live_class_weight(self) -> Tensor:
        return torch.tensor(self.class_weight_, dtype=torch.float32, device=self.device_)

    def _set_mode(self, training: bool) -> None:
        if self.module_.training != training:
            for module in self._attributes_of_type(nn.Module).values():
                module.train(training)

    def _trains_in_bfloat16(self, device: torch.device) -> bool:
        return self.precision == "auto" and has_fast_bfloat16(device)


def _as_expected_by(criterion: nn.Module, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(criterion, nn.BCELoss):
        return logits.sigmoid(), targets
    if isinstance(criterion, nn.NLLLoss) and targets.ndim == 2:
        raise ValueError("NLLLoss cannot learn soft targets. Use CrossEntropyLoss or KLDivLoss.")
    if isinstance(criterion, nn.KLDivLoss) and targets.ndim == 1:
        targets = F.one_hot(targets, logits.shape[1]).float()
    takes_logs = isinstance(criterion, nn.NLLLoss | nn.KLDivLoss)
    return logits.log_softmax(dim=1) if takes_logs else logits, targets


def _sample_weight_in(inputs: Any) -> Tensor | None:
    return inputs.get("sample_weight") if isinstance(inputs, Mapping) else None


def _weigh_rows(losses: Tensor, weights: Tensor) -> Tensor:
    return losses * weights.view(-1, *[1] * (losses.ndim - 1))


def overrides(owner: object, base: type, name: str) -> bool:
    return name in vars(owner) or getattr(type(owner), name) is not getattr(base, name)


def logits_of(y_pred: Any) -> Tensor:
    """As in skorch, a module with several outputs gives its logits first."""
    return y_pred[0] if isinstance(y_pred, tuple) else y_pred
