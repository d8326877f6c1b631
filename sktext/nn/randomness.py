"""Initialisation and dropout that draw on a model's own generator, never on torch's global one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_RANDOM_FUNCTIONS = frozenset(
    ["uniform_", "normal_", "kaiming_uniform_", "bernoulli_", "rand", "randn", "randint"]
)


class SeededInit(TorchFunctionMode):
    """In this context, and this thread only, new torch layers start from `generator`."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in _RANDOM_FUNCTIONS and not kwargs.get("generator"):
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


class Dropout(nn.Module):
    """Dropout, with one mask shared along the dimension `shared` if it is given."""

    def __init__(self, rate: float, shared: int | None = None) -> None:
        super().__init__()
        self.rate = rate
        self.shared = shared
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        shape = list(x.shape)
        if self.shared is not None:
            shape[self.shared] = 1
        kept = torch.rand(shape, generator=self.generator, device=x.device) >= self.rate
        return x * (kept.to(x.dtype) / (1 - self.rate))


def seed_dropout(module: nn.Module, generator: torch.Generator) -> None:
    for part in module.modules():
        if isinstance(part, Dropout):
            part.generator = generator


def with_same_dropout(compute: Callable[[], Tensor], module: nn.Module) -> Callable[[], Tensor]:
    """Make every later call of `compute` draw the same dropout masks as the first."""
    generator = next((m.generator for m in module.modules() if isinstance(m, Dropout)), None)
    states: list[Tensor] = []

    def replay() -> Tensor:
        if generator is None:
            return compute()
        states.append(generator.get_state())
        if len(states) == 1:
            return compute()
        generator.set_state(states[0])
        try:
            return compute()
        finally:
            generator.set_state(states.pop())

    return replay
