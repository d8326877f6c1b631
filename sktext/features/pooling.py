"""From an encoder's token states to one vector, as sentence-transformers does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.features.encoder_settings import EncoderSettings


@dataclass(frozen=True)
class Pooling:
    """Joins each mode's vector for states (batch, time, width), leaving out the first `skip`."""

    modes: tuple[str, ...]
    skip: int = 0

    @classmethod
    def choose(cls, settings: EncoderSettings, pooling: str, usual: Sequence[str]) -> Self:
        """`pooling` is "mean", "cls" or "auto": the model's own, or else `usual`'s modes."""
        modes: Sequence[str] = [pooling]
        if pooling == "auto":
            if settings.pooling:
                return cls(settings.pooling, settings.n_unpooled)
            modes = usual if settings.cls_pooling else ["mean"]
        cls_mode = settings.cls_pooling or "cls"
        return cls(tuple(cls_mode if mode == "cls" else mode for mode in modes))

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
        last = mask.sum(1) - 1
        # A window that holds only the prompt keeps its last token.
        first = last.clamp(max=self.skip)
        mask = (mask & (places > first[:, None]))[..., None]
        rows = torch.arange(len(states), device=states.device)

        def by(mode: str) -> Tensor:
            if mode in ("cls", "lasttoken"):
                return states[rows, first if mode == "cls" else last]
            if mode == "max":
                return states.masked_fill(~mask, -torch.inf).amax(1)
            weights = (mask * places[:, None] if mode == "weightedmean" else mask).to(states.dtype)
            total = weights.sum(1)
            return (states * weights).sum(1) / (total.sqrt() if "sqrt" in mode else total)

        return torch.cat([by(mode) for mode in self.modes], dim=1)


def apply_layers(vectors: Tensor, layers: Sequence[dict[str, Any]]) -> Tensor:
    """Run the dense layers and the normalisation that follow a model's pooling."""
    for layer in layers:
        if layer["kind"] == "normalize":
            vectors = F.normalize(vectors, dim=1)
        else:
            weights = [torch.tensor(layer[k]).to(vectors) for k in ("weight", "bias") if k in layer]
            vectors = getattr(nn, layer["activation"])()(F.linear(vectors, *weights))
    return vectors
