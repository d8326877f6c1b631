"""The state of a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

# The average spans about the last 1 / _RECENCY of training, however long that is.
_RECENCY = 4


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
            torch._foreach_lerp_(
                list(self.average.values()), [weights[name] for name in self.average], share
            )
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

    def offer(self, module: nn.Module, error: float, epoch: int) -> None:
        """Keep the module's weights if they are the best so far."""
        self.n_misses += 1
        if error < self.best_error:
            self.best_error, self.best_epoch, self.n_misses = error, epoch, 0
            self.best_weights = {name: value.clone() for name, value in module.state_dict().items()}
