"""Copies of a module's weights: a running average, and the best so far."""

import math

import torch
from torch import Tensor, nn

# Neighbouring steps are much alike, so averaging all of them would only cost time.
_STEPS_PER_UPDATE = 4
# The average spans about the last 1 / _RECENCY of training, however long that is.
_RECENCY = 4


class WeightAverage:
    """An average of recent weights. It has less noise than the last, as if the rate had decayed."""

    def __init__(self, module: nn.Module) -> None:
        self._live = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._other = [parameter.detach().clone() for parameter in self._live]
        self._n_updates = 0

    @torch.no_grad()
    def update(self, steps_left: int) -> None:
        if steps_left % _STEPS_PER_UPDATE:
            return
        share = _RECENCY / (self._n_updates + _RECENCY)
        self._n_updates += 1
        for average, live in zip(self._other, self._live, strict=True):
            average.lerp_(live, share)

    @torch.no_grad()
    def swap(self) -> None:
        """Put the average into the module, or take it out again."""
        for other, live in zip(self._other, self._live, strict=True):
            held = live.clone()
            live.copy_(other)
            other.copy_(held)


class BestWeights:
    """Remembers the weights of the epoch with the lowest error."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._weights: dict[str, Tensor] = {}
        self._error = math.inf
        self.epoch = 0

    def offer(self, error: float, epoch: int) -> None:
        if error < self._error:
            self._error, self.epoch = error, epoch
            self._weights = {k: v.clone() for k, v in self._module.state_dict().items()}

    def restore(self) -> None:
        self._module.load_state_dict(self._weights)
