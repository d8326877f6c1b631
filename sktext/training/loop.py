"""The one training loop."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.utils import TeeGenerator
from torch import Tensor
from torch.nn import functional as F

from sktext.nn.loss import to_probabilities
from sktext.system.devices import has_fast_bfloat16
from sktext.training.batching import Inputs, LabelledInputs, plan_batches
from sktext.training.flat_net import FlatNet
from sktext.training.graphs import GraphedSteps, find_recorder
from sktext.training.progress import epoch_bar, print_epoch
from sktext.training.weights import BestWeights, WeightAverage

_PREDICTION_BATCH_SIZE = 256


class TrainingLoop(FlatNet):
    """Runs epochs over encoded inputs, and keeps skorch's history and callbacks informed."""

    batch_size: int | str
    early_stopping: bool
    monitor: str
    max_grad_norm: float | None
    precision: str
    cuda_graphs: bool
    verbose: int
    batch_size_: int
    max_epochs_: int
    patience_: int

    def _run_epochs(
        self,
        train: LabelledInputs,
        valid: LabelledInputs | None,
        n_epochs: int,
        average: WeightAverage | None,
        rng: np.random.Generator,
        deadline: float = math.inf,
    ) -> None:
        datasets = {"dataset_train": train, "dataset_valid": valid}
        best = BestWeights(self.module_) if self.early_stopping and valid is not None else None
        self.notify("on_train_begin", X=train.y, y=train.y)
        self._plan_steps(train)
        graphs = self._graph_steps(train)
        for epoch in range(n_epochs):
            started = time.perf_counter()
            if average and epoch:
                average.swap()
            self.notify("on_epoch_begin", **datasets)
            self._train_epoch(train, graphs, average, rng, deadline)
            # Validation, callbacks and the user all see the averaged weights.
            if average:
                average.swap()
            if valid is not None:
                self._validate(valid)
            self.history.record("dur", time.perf_counter() - started)
            record = self.history[-1]
            if best:
                error = record[self.monitor] * (-1 if self.monitor == "valid_acc" else 1)
                best.offer(error, record["epoch"])
            stop = self._notify_epoch_end(**datasets)
            if self.verbose:
                print_epoch(record)
            stop = stop or time.perf_counter() > deadline
            if stop or (best and record["epoch"] - best.epoch >= self.patience_):
                break
        if best:
            best.restore()
        self.best_epoch_ = best.epoch if best else len(self.history)
        self.optimizer_.zero_grad()
        self.module_.eval()
        self.notify("on_train_end", X=train.y, y=train.y)

    def _plan_steps(self, train: LabelledInputs) -> None:
        """A hook to fit the module's way of working to this data."""

    def _graph_steps(self, train: LabelledInputs) -> GraphedSteps | None:
        # A callback on gradients runs Python inside the step, which a replay would skip.
        watches_gradients = any(
            type(callback).on_grad_computed is not Callback.on_grad_computed
            for _, callback in self.callbacks_
        )
        if not self.cuda_graphs or not train.X.is_resident or watches_gradients:
            return None
        recorder = find_recorder(self._module_device(), self.module_)

        def step(rows: Tensor, width: int) -> tuple[Tensor, Tensor]:
            return self._step(
                (train.X.batch(rows, width), train.targets[rows]), train.weights[rows]
            )

        return None if recorder is None else GraphedSteps(step, self.optimizer_, recorder)

    def _train_epoch(
        self,
        train: LabelledInputs,
        graphs: GraphedSteps | None,
        average: WeightAverage | None,
        rng: np.random.Generator,
        deadline: float,
    ) -> None:
        device = self._module_device()
        plan = plan_batches(train.X.lengths, self.batch_size_, rng)
        n_steps = len(plan.spans)
        self._live_rows_per_step = len(train) / n_steps
        total, n_rows = torch.zeros((), device=device), 0
        self.module_.train()
        with epoch_bar(self.verbose, f"epoch {len(self.history):>3}", n_steps) as advance:
            for step, (rows, host_rows, width) in enumerate(plan.steps(device), start=1):
                batch: Any = None
                if self.callbacks_ or not graphs:
                    inputs = train.X.batch(rows if train.X.is_resident else host_rows, width)
                    batch = inputs, train.targets[rows]
                if self.callbacks_:
                    self.notify("on_batch_begin", batch=batch, training=True)
                loss, logits = (
                    graphs(rows, width) if graphs else self._step(batch, train.weights[rows])
                )
                total += loss
                n_rows += len(host_rows)
                is_late = time.perf_counter() > deadline
                if average:
                    average.update(steps_left=0 if is_late else n_steps - step)
                self._notify_batch_end("train", batch, loss, logits)
                advance()
                if is_late:
                    break
        self.history.record("train_batch_count", step)
        self._record("train_loss", total.item() / n_rows)

    def _step(
        self, batch: tuple[dict[str, Tensor], Tensor], weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Take one step, and return the summed loss and the logits. Nothing waits on the device."""
        inputs, targets = batch
        in_bfloat16 = self._trains_in_bfloat16(targets.device)
        self.optimizer_.zero_grad()
        with torch.enable_grad():
            # Autocast's cache would hand a graph weights that were cast outside it.
            with torch.autocast(
                targets.device.type,
                torch.bfloat16,
                enabled=in_bfloat16,
                cache_enabled=targets.is_cpu,
            ):
                logits = self.module_(**inputs)
            loss = self.criterion_(logits, targets) @ weights
            # A row weighs the same in a small batch as in a full one.
            (loss / self._live_rows_per_step).backward()
        if self.max_grad_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.module_.parameters(), self.max_grad_norm)
        if self.callbacks_:
            parameters = TeeGenerator(self.module_.named_parameters())
            self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
        self.optimizer_.step()
        return loss.detach(), logits.detach()

    def _trains_in_bfloat16(self, device: torch.device) -> bool:
        return self.precision == "auto" and has_fast_bfloat16(device)

    def _validate(self, valid: LabelledInputs) -> None:
        """Score the held-out rows from one pass's logits."""
        multilabel = self._codec.multilabel
        logits = torch.empty(len(valid), len(self.classes_), device=valid.targets.device)
        for rows, inputs, outputs in self._evaluate(valid.X):
            logits[rows] = outputs
            if self.callbacks_:
                batch = inputs, valid.targets[rows]
                self.notify("on_batch_begin", batch=batch, training=False)
                loss = self.criterion_(outputs, batch[1]) @ valid.weights[rows]
                self._notify_batch_end("valid", batch, loss, outputs)
        self._record(
            "valid_loss",
            (self.criterion_(logits, valid.targets) @ valid.weights).item() / len(valid),
        )

        probabilities, class_weight = (
            to_probabilities(logits, multilabel),
            self.criterion_.class_weight,
        )
        if multilabel:
            truth, emphasis = valid.targets, torch.where(valid.targets, class_weight, 1)
            right = ((probabilities > 0.5) == truth).all(dim=1)
        else:
            truth, emphasis = (
                F.one_hot(valid.targets, logits.shape[1]),
                class_weight[valid.targets, None],
            )
            right = probabilities.argmax(dim=1) == valid.targets
        squared_errors = ((probabilities - truth.float()) ** 2 * emphasis).sum(dim=1)
        self._record("valid_brier", (squared_errors @ valid.weights).item() / len(valid))
        self._record("valid_acc", (right.float() @ valid.weights).item() / len(valid), best=max)

    def _evaluate(self, inputs: Inputs) -> Iterator[tuple[Tensor, dict[str, Tensor], Tensor]]:
        """Yield each batch's rows, inputs and float32 logits."""
        size = _PREDICTION_BATCH_SIZE if self.batch_size == "auto" else int(self.batch_size)
        plan = plan_batches(inputs.lengths, size)
        for rows, host_rows, width in plan.steps(self._module_device()):
            batch = inputs.batch(rows if inputs.is_resident else host_rows, width)
            yield rows, batch, self._infer(batch)

    @torch.no_grad()
    def _infer(self, batch: dict[str, Tensor]) -> Tensor:
        if not self.module_.training:
            return self.module_(**batch)
        try:
            return self.module_.eval()(**batch)
        finally:
            self.module_.train()

    def _notify_batch_end(self, side: str, batch: Any, loss: Tensor, logits: Tensor) -> None:
        # Reading a loss waits for the device, so batches are recorded only for callbacks.
        if self.callbacks_:
            loss = loss / len(logits)
            self.history.record_batch(f"{side}_loss", loss.item())
            self.history.record_batch(f"{side}_batch_size", len(logits))
            self.notify(
                "on_batch_end", batch=batch, training=side == "train", loss=loss, y_pred=logits
            )

    def _record(self, name: str, value: float, best: Any = min) -> None:
        if not math.isfinite(value):
            raise FloatingPointError(
                f"{name} became {value} in epoch {len(self.history)}. Lower lr, and check the "
                "vectors and weights for extreme values."
            )
        earlier = [record[name] for record in self.history if name in record]
        self.history.record(name, value)
        self.history.record(
            f"{name}_best", value not in earlier and best([*earlier, value]) == value
        )
