"""How long a fit runs, when it validates, and what its learning rate does."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sktext.training.batching import plan_batches


@dataclass(frozen=True)
class Schedule:
    """A step is one update of the weights, from `batches_per_step` batches."""

    batch_size: int
    batches_per_step: int
    batches_per_epoch: int
    n_epochs: int
    validations_per_epoch: int
    stops_early: bool
    patience: int  # in validations
    monitor: str
    averages_weights: bool
    warmup_fraction: float
    lr_decay: str | None
    deadline: float = math.inf

    @classmethod
    def for_corpus(
        cls, net: Any, lengths: np.ndarray, validates: bool, usual_epochs: int | None
    ) -> Self:
        """Scale to the corpus what `net` leaves on "auto". Learning takes steps, not epochs."""

        def resolve(given: int | str, wanted: float, lowest: int, highest: int) -> int:
            return int(np.clip(math.ceil(wanted), lowest, highest) if given == "auto" else given)

        size = resolve(net.batch_size, 2 ** round(math.log2(math.sqrt(len(lengths)) / 2)), 16, 128)
        n_batches = len(plan_batches(lengths, size).spans)
        n_steps = math.ceil(n_batches / net.gradient_accumulation_steps)
        n_validations = min(net.validations_per_epoch, n_steps) if validates else 1
        stops_early = bool(net.early_stopping and validates)
        if usual_epochs is not None:
            n_epochs = resolve(net.max_epochs, usual_epochs, 1, usual_epochs)
        elif stops_early:
            n_epochs = resolve(net.max_epochs, 5_000 / n_steps, 15, 60)
        else:
            n_epochs = resolve(net.max_epochs, 600 / n_steps, 6, 40)
        return cls(
            batch_size=size,
            batches_per_step=net.gradient_accumulation_steps,
            batches_per_epoch=n_batches,
            n_epochs=n_epochs,
            validations_per_epoch=n_validations,
            stops_early=stops_early,
            patience=resolve(net.patience, 200 * n_validations / n_steps, 2, 15 * n_validations),
            monitor=net.monitor,
            averages_weights=net.average_weights,
            warmup_fraction=net.warmup_fraction,
            lr_decay=net.lr_decay,
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.batches_per_epoch / self.batches_per_step)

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
