"""Running a layer by its fast variant, where it has one and nothing would be skipped."""

from collections.abc import Callable

from torch import Tensor, nn

from sktext.nn.embedding import Lookup, to_dense
from sktext.nn.encoders import Convolutions, RecurrentEncoder
from sktext.nn.fast import bert, convolution, recurrence
from sktext.nn.poolers import ConvolutionPooler, MaxPooler
from sktext.nn.transformer import TokenStates

# By exact type, since a subclass may compute something else.
VARIANTS: dict[type, Callable[..., Tensor]] = {
    Convolutions: convolution.convolve,
    ConvolutionPooler: convolution.convolve_and_pool,
    MaxPooler: convolution.max_pool,
    RecurrentEncoder: recurrence.encode,
    TokenStates: bert.encode,
}


class Container(nn.Module):
    """A module that is made of masked layers, and calls them through `run`."""

    accelerate = True

    def run(self, layer: nn.Module, x: Tensor | Lookup, mask: Tensor) -> Tensor:
        """``layer(x, mask)``."""
        variant = VARIANTS.get(type(layer)) if self.accelerate else None
        if variant is None or has_hooks(layer):
            return layer(to_dense(x), mask)
        return variant(layer, x, mask)


def use_fast_variants(module: nn.Module, accelerate: bool) -> None:
    for part in module.modules():
        if isinstance(part, Container):
            part.accelerate = accelerate


def has_hooks(module: nn.Module) -> bool:
    """Whether a torch hook watches any part of it. Torch has no public way to ask."""
    return any(
        part._forward_hooks
        or part._forward_pre_hooks
        or part._backward_hooks
        or part._backward_pre_hooks
        for part in module.modules()
    )
