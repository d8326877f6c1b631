"""The one training loop and its progress bar: epochs, stopping and resuming, and no text."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.loss import logits_of, to_probabilities
from sktext.training import accelerators
from sktext.training.batching import EncodedDataset, Rows, plan_batches, plan_inference
from sktext.training.checkpoints import CheckpointFile
from sktext.training.compat import StopTraining

if TYPE_CHECKING:
    from sktext.training.network import NetworkClassifier

# The average spans about the last 1 / _RECENCY of training, however long that is.
_RECENCY = 4
# Neighbouring steps are much alike, so averaging all of them would only cost time.
_STEPS_PER_AVERAGE = 4
_SEE_BATCHES = (
    *("on_batch_begin", "on_batch_end", "on_grad_computed", "notify"),
    *("train_step", "train_step_single", "validation_step", "get_loss"),
)
# A log has no bar, so a long epoch writes a line this often.
_SECONDS_BETWEEN_LINES = 60


class Schedule:
    """How long a fit runs, when it validates, and what its learning rate does.

    A step is one update of the weights, from `batches_per_step` batches. Learning takes steps and
    not epochs, so what the net leaves on "auto" is scaled to the corpus.
    """

    def __init__(self, net: Any, train: EncodedDataset, validates: bool, partial: bool) -> None:
        size = 2 ** round(math.log2(math.sqrt(len(train)) / 2))
        self.batch_size = _resolve(net.batch_size, size, 16, 128)
        self.batches_per_step = net.gradient_accumulation_steps
        self.batches_per_epoch = len(plan_batches(train.X.lengths, self.batch_size).spans)
        self.steps_per_epoch = n_steps = math.ceil(self.batches_per_epoch / self.batches_per_step)

        n_validations = min(net.validations_per_epoch, n_steps) if validates else 1
        self.validations_per_epoch, self.monitor = n_validations, net.monitor
        self.stops_early = bool(net.early_stopping and validates)
        self.patience = _resolve(net.patience, 200 * n_validations / n_steps, 2, 15 * n_validations)
        if (usual_epochs := net._default_epochs(train)) is not None:
            self.n_epochs = _resolve(net.max_epochs, usual_epochs, 1, usual_epochs)
        elif self.stops_early:
            self.n_epochs = _resolve(net.max_epochs, 5_000 / n_steps, 15, 60)
        else:
            self.n_epochs = _resolve(net.max_epochs, 600 / n_steps, 6, 40)

        # A partial_fit cannot know when training ends.
        self.is_partial = partial
        self.averages_weights = net.average_weights and not partial
        self.warmup_fraction = 0.0 if partial else net.warmup_fraction
        self.lr_decay = None if partial else net.lr_decay
        self.deadline = math.inf

    def next_validation(self, position: int) -> int:
        """The first validation after this many steps of an epoch, in steps. The last ends it."""
        n_steps, n_validations = self.steps_per_epoch, self.validations_per_epoch
        return math.ceil((position * n_validations // n_steps + 1) * n_steps / n_validations)

    def rate_factor(self, step: int) -> float:
        """The share of its full rate that the optimiser has, after `step` steps."""
        n_steps = self.n_epochs * self.steps_per_epoch
        n_warming = math.ceil(self.warmup_fraction * n_steps)
        if step < n_warming:
            return (step + 1) / n_warming
        if self.lr_decay is None:
            return 1.0
        done = (step - n_warming) / (n_steps - n_warming)
        return 1 - done if self.lr_decay == "linear" else (1 + math.cos(math.pi * done)) / 2


def _resolve(given: int | str, wanted: float, lowest: int, highest: int) -> int:
    return int(np.clip(math.ceil(wanted), lowest, highest) if given == "auto" else given)


@dataclass
class FitState:
    """All that a fit has come to, beyond its module, optimiser and history. It is plain data."""

    dropout_seed: int
    shuffler: dict[str, Any]  # the state of NumPy's generator, as the current epoch found it
    step: int = 0  # updates of the weights so far
    # An average of recent weights has less noise than the last, as if the rate had decayed.
    average: dict[str, Tensor] = field(default_factory=dict)
    n_averaged: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_error: float = math.inf
    best_epoch: int = 0
    last_validated: int = -1  # the step
    n_misses: int = 0  # validations since the best

    @torch.no_grad()
    def add_to_average(self, weights: dict[str, nn.Parameter]) -> None:
        if self.average:
            share = _RECENCY / (self.n_averaged + _RECENCY)
            latest: Any = [weights[name] for name in self.average]
            torch._foreach_lerp_(list(self.average.values()), latest, share)
        else:
            self.average = {name: value.detach().clone() for name, value in weights.items()}
        self.n_averaged += 1

    @torch.no_grad()
    def load_average(self, weights: dict[str, nn.Parameter]) -> None:
        for name, average in self.average.items():
            weights[name].copy_(average)

    @contextmanager
    def averaged(self, weights: dict[str, nn.Parameter]) -> Iterator[None]:
        """Put the average into the module for a while. Any weight changed meanwhile stays so."""
        live = {name: weights[name].detach().clone() for name in self.average}
        self.load_average(weights)
        try:
            yield
        finally:
            for name, average in self.average.items():
                now = weights[name].detach()
                kept = torch.where(now == average, live.pop(name), now)
                average.copy_(now)
                now.copy_(kept)


class Accumulation(NamedTuple):
    """A batch's place among those whose gradients add up to one update."""

    is_first: bool = True
    is_last: bool = True
    # Its rows over an update's usual rows: a row weighs the same in a small batch as in a full one.
    share: float = 1.0


class Trainer:
    """Drives a net through skorch's steps, and keeps its history and callbacks informed."""

    def __init__(
        self,
        net: "NetworkClassifier",
        train: EncodedDataset,
        valid: EncodedDataset | None,
        schedule: Schedule,
        state: FitState,
        checkpoint: CheckpointFile | None,
    ) -> None:
        self.net, self.train, self.valid = net, train, valid
        self.schedule, self.state, self.checkpoint = schedule, state, checkpoint
        self._datasets = {"dataset_train": train, "dataset_valid": valid}
        self._module = net._all_modules()
        self._weights = dict(self._module.named_parameters())
        self._generator = net._seed_dropout(state.dropout_seed)
        recorder = net.cuda_graphs and accelerators.find_recorder(train.X.device, self._generator)
        self._graphs = accelerators.GraphedSteps(net, train, recorder) if recorder else None
        self._replay: accelerators.GraphedSteps | None = None
        self._batch_tokens = train.X.lengths.mean() * schedule.batch_size
        # Reading a loss waits for the device, so it is put off unless someone is watching.
        self._is_watched = net._overrides_any(*_SEE_BATCHES)
        self._unread: list[tuple[str, Tensor, int]] = []
        self._started = time.perf_counter()

    def run(self, X: Any, y: Any) -> bool:
        """Train, leave the best weights in the module, and return whether the time sufficed.

        X and y are only for the callbacks.
        """
        net = self.net
        net.notify("on_train_begin", X=X, y=y)
        self._resume()
        if net.history and not self.state.step and self.schedule.stops_early:
            # A warm start must not end with worse weights than it began with.
            self._validate(ends_epoch=False)
        try:
            with suppress(StopTraining):
                while self._has_more_to_do():
                    self._run_epoch()
                    if self._is_late():
                        break
        finally:
            self._restore_best_weights()
        is_complete = not (self._is_late() and self._has_more_to_do())
        net.notify("on_train_end", X=X, y=y)
        return is_complete

    def _resume(self) -> None:
        if self.checkpoint and (saved := self.checkpoint.read()):
            if saved["state"]["step"] % self.schedule.steps_per_epoch:
                self.net.notify("on_epoch_begin", **self._datasets)
            self.state = FitState(**self.checkpoint.restore(saved, self._generator))
            print_stage(f"Resuming after step {self.state.step}.", self.net.verbose)
        self.net.resumed_from_step_ = self.state.step

    def _has_more_to_do(self) -> bool:
        n_steps = self.schedule.n_epochs * self.schedule.steps_per_epoch
        return self.state.step < n_steps and not self._is_out_of_patience()

    def _is_out_of_patience(self) -> bool:
        return self.state.n_misses >= self.schedule.patience

    def _is_late(self) -> bool:
        return time.perf_counter() > self.schedule.deadline

    def _run_epoch(self) -> None:
        net, started = self.net, time.perf_counter()
        position = self.state.step % self.schedule.steps_per_epoch
        if not position:
            net.notify("on_epoch_begin", **self._datasets)
        is_whole = self._train(position)
        self._read_losses()
        trained = [batch for batch in net.history[-1]["batches"] if "train_loss" in batch]
        sizes = [batch["train_batch_size"] for batch in trained]
        net.history.record("train_batch_count", len(trained))
        self._record("train_loss", np.average([b["train_loss"] for b in trained], weights=sizes))
        # Validation and callbacks see the averaged weights.
        with self.state.averaged(self._weights):
            for name, value in self._validate(ends_epoch=True).items():
                self._record(name, value)
            net.history.record("dur", time.perf_counter() - started)
            try:
                net.notify("on_epoch_end", **self._datasets)
            finally:
                print_epoch(net.history[-1], net.verbose)
        if is_whole:
            self._save()

    def _train(self, position: int) -> bool:
        """Take the epoch's steps from `position` on, and return whether all were taken."""
        schedule, state = self.schedule, self.state
        rng = np.random.default_rng(0)
        rng.bit_generator.state = state.shuffler
        plan = plan_batches(self.train.X.lengths, schedule.batch_size, rng)
        batches = list(plan.rows(self.train.X))
        size, n_steps = schedule.batches_per_step, schedule.steps_per_epoch
        n_later = (schedule.n_epochs - 1 - state.step // n_steps) * n_steps
        title, n_left = f"epoch {len(self.net.history):>3}", n_steps - position
        bar = progress_bar(self.net.verbose, title, n_left, n_later, schedule.stops_early)
        with bar as advance:
            first = position
            while True:
                # Only at these times can the user's code have run since the last step.
                if position == first or self._is_watched or state.step == state.last_validated:
                    self._choose_accelerators()
                validation = schedule.next_validation(position)
                self._step(batches[position * size : (position + 1) * size])
                position, state.step = position + 1, state.step + 1
                advance()
                if (validation - position) % _STEPS_PER_AVERAGE == 0:
                    self._add_to_average()
                if position == n_steps:
                    state.shuffler = dict(rng.bit_generator.state)
                    return True
                if position == validation:
                    with state.averaged(self._weights):
                        self._validate(ends_epoch=False)
                    if self._is_out_of_patience():
                        return False
                is_late, is_due = self._is_late(), self.checkpoint and self.checkpoint.is_due
                if is_late or is_due or position == validation:
                    self._save()
                if is_late:
                    self._add_to_average()
                    return False

    def _choose_accelerators(self) -> None:
        self.net._set_mode(training=True)
        accelerators.use_sparse_gradients(self.net, self._batch_tokens)
        self._replay = self._graphs if self._graphs and accelerators.may_replay(self.net) else None
        if self._replay:
            self._replay.invalidate_if_changed()

    def _step(self, batches: list[Rows]) -> None:
        net, schedule = self.net, self.schedule
        place = self._find_place()
        usual_rows = len(self.train) * schedule.batches_per_step / schedule.batches_per_epoch
        for number, rows in enumerate(batches, start=1):
            share = len(rows.on_host) / min(usual_rows, len(self.train))
            net._live_accumulation = Accumulation(number == 1, number == len(batches), share)
            net._set_mode(training=True)
            batch: Any = self.train.batch(rows) if self._is_watched or not self._replay else None
            if self._is_watched:
                net.notify("on_batch_begin", batch=batch, training=True)
            with self._scheduled_rates(place), torch.enable_grad():
                step = self._replay(rows) if self._replay else net.train_step(batch)
            self._end_batch("train", batch, rows, step)

    def _find_place(self) -> int:
        """The step in the schedule. A fit that its time limit will end for good hurries through."""
        schedule, allowed = self.schedule, self.schedule.deadline - self._started
        if self.checkpoint or allowed <= 0:
            return self.state.step
        last = schedule.n_epochs * schedule.steps_per_epoch - 1
        due = int(last * (time.perf_counter() - self._started) / allowed)
        return max(self.state.step, min(due, last))

    def _scheduled_rates(self, place: int) -> AbstractContextManager[None]:
        factor = self.schedule.rate_factor(place)
        optimizers = self.net._all_optimizers() if factor != 1 else []
        groups = [group for each in optimizers for group in each.param_groups]
        return accelerators.overridden(groups, [{"lr": group["lr"] * factor} for group in groups])

    def _validate(self, ends_epoch: bool) -> dict[str, float]:
        """Score the held-out rows. The history and callbacks get an epoch's last pass alone."""
        net, valid = self.net, self.valid
        if valid is None:
            return {}
        logits = torch.empty(len(valid), len(net.classes_), device=valid.X.device)
        total = torch.zeros((), device=valid.X.device)
        net._set_mode(training=False)
        for rows in plan_inference(valid.X, net.batch_size).rows(valid.X):
            batch = valid.batch(rows)
            if ends_epoch and self._is_watched:
                net.notify("on_batch_begin", batch=batch, training=False)
            step = net.validation_step(batch)
            logits[rows.indices] = logits_of(step["y_pred"]).detach().float()
            total += _loss_of(step) * len(rows.on_host)
            if ends_epoch:
                self._end_batch("valid", batch, rows, step)
        self._read_losses()
        scores = {"valid_loss": total.item() / len(valid)}
        scores |= _score_logits(logits, valid, net.class_weight_)
        self._track_best(scores)
        return scores

    def _track_best(self, scores: dict[str, float]) -> None:
        history, schedule, state = self.net.history, self.schedule, self.state
        if state.step == state.last_validated:
            return
        state.last_validated = state.step
        if schedule.validations_per_epoch > 1 and state.step:
            history[-1].setdefault("validations", []).append({"step": state.step, **scores})
        if schedule.stops_early:
            error = scores[schedule.monitor] * (-1 if schedule.monitor == "valid_acc" else 1)
            state.n_misses += 1
            if error < state.best_error:
                state.best_error, state.best_epoch, state.n_misses = error, len(history), 0
                state.best_weights = {k: v.clone() for k, v in self._module.state_dict().items()}

    def _end_batch(self, side: str, batch: Any, rows: Rows, step: dict[str, Any]) -> None:
        self._unread.append((side, _loss_of(step), len(rows.on_host)))
        if self._is_watched:
            self._read_losses()
            self.net.notify("on_batch_end", batch=batch, training=side == "train", **step)

    def _read_losses(self) -> None:
        history, unread, self._unread = self.net.history, self._unread, []
        losses = torch.stack([loss for _, loss, _ in unread]).tolist() if unread else []
        for (side, _, n_rows), loss in zip(unread, losses, strict=True):
            _check_finite(f"{side}_loss", loss, len(history))
            if not self._is_watched:
                history.new_batch()
            history.record_batch(f"{side}_loss", loss)
            history.record_batch(f"{side}_batch_size", n_rows)

    def _record(self, name: str, value: Any) -> None:
        history, best = self.net.history, max if name == "valid_acc" else min
        _check_finite(name, value, len(history))
        earlier = [record[name] for record in history if name in record]
        history.record(name, float(value))
        is_best = value not in earlier and best([*earlier, value]) == value
        history.record(f"{name}_best", bool(is_best))

    def _add_to_average(self) -> None:
        if self.schedule.averages_weights:
            self.state.add_to_average(self._weights)

    def _save(self) -> None:
        if self.checkpoint:
            self._read_losses()
            self.checkpoint.write(vars(self.state), self._generator)

    def _restore_best_weights(self) -> None:
        net, state = self.net, self.state
        if state.best_weights:
            self._module.load_state_dict(state.best_weights)
        else:
            state.load_average(self._weights)
        net.best_epoch_ = state.best_epoch or len(net.history)
        net._live_accumulation = Accumulation()
        self._module.zero_grad()
        self._module.eval()


def _loss_of(step: dict[str, Any]) -> Tensor:
    return torch.as_tensor(step["loss"]).detach().float()


def _check_finite(name: str, value: float, epoch: int) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(
            f"{name} became {value} in epoch {epoch}. Lower lr, and check the vectors and weights "
            "for extreme values."
        )


def _score_logits(logits: Tensor, valid: EncodedDataset, weight: np.ndarray) -> dict[str, float]:
    """The Brier score is against the targets, soft or not, and the accuracy against the labels."""
    assert valid.codes is not None and valid.targets is not None
    multilabel, class_weight = valid.codes.ndim == 2, logits.new_tensor(weight)
    probabilities, truth = to_probabilities(logits, multilabel), valid.targets
    if multilabel:
        emphasis = torch.where(valid.codes, class_weight, 1)
        right = ((probabilities > 0.5) == valid.codes).all(dim=1)
    else:
        truth = truth if truth.ndim == 2 else F.one_hot(truth, logits.shape[1])
        emphasis = class_weight[valid.codes, None]
        right = probabilities.argmax(dim=1) == valid.codes
    squared_errors = ((probabilities - truth.float()) ** 2 * emphasis).sum(dim=1)
    weights = 1 if valid.weights is None else valid.weights
    by_row = {"valid_brier": squared_errors, "valid_acc": right.float()}
    return {name: (values * weights).sum().item() / len(valid) for name, values in by_row.items()}


@contextmanager
def progress_bar(
    verbose: int, title: str, n_steps: int, n_later_steps: int = 0, may_be_sooner: bool = False
) -> Iterator[Callable[[], None]]:
    """Show some steps' progress, and the time left for all. The value yielded adds a step."""
    if not verbose:
        yield lambda: None
        return
    console = Console(stderr=True)
    has_bar = console.is_terminal or console.is_jupyter
    left = TextColumn("{task.fields[left]}")
    with Progress(
        *(TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), left),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not has_bar,
    ) as bar:
        task = bar.add_task(title, total=n_steps, left="")
        started = written = time.perf_counter()

        def advance() -> None:
            nonlocal written
            n_done, now = bar.tasks[0].completed + 1, time.perf_counter()
            seconds = round((now - started) / n_done * (n_steps - n_done + n_later_steps))
            left = f"{'at most' if may_be_sooner else 'about'} {timedelta(seconds=seconds)} left"
            bar.update(task, advance=1, left=left)
            if not has_bar and now - written > _SECONDS_BETWEEN_LINES:
                written = now
                print_stage(f"{title}  step {n_done} of {n_steps}  {left}", verbose)

        yield advance


def print_epoch(record: dict[str, float], verbose: int) -> None:
    if verbose:
        names = [name for name in ("train_loss", "valid_loss", "valid_acc") if name in record]
        figures = "  ".join(f"{name} {record[name]:.4f}" for name in names)
        print_stage(f"epoch {record['epoch']:>3}  {figures}  {record['dur']:.1f} s", verbose)


def print_stage(line: str, verbose: int) -> None:
    if verbose:
        Console(stderr=True).print(line, highlight=False)
