"""LeNet-5 over a vector."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.models import Head
from sktext.nn.randomness import Dropout


class LeNet(nn.Module):
    """The vector fills a square grid row by row, then any shuffled copies of it, then zeros.

    Pooling blurs neighbouring cells together. Each copy has other neighbours, so what is lost in
    one survives in another.
    """

    def __init__(
        self,
        size: int,
        n_outputs: int,
        n_filters: tuple[int, int],
        kernel_size: int,
        dropout: float,
        pooling: str = "mean",
        activation: str = "tanh",
        n_copies: int = 1,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.side = math.isqrt(size * n_copies - 1) + 1
        generator = torch.Generator().manual_seed(0)
        orders = [torch.randperm(size, generator=generator) for _ in range(n_copies - 1)]
        self.shuffled: Tensor | None
        self.register_buffer("shuffled", torch.cat(orders) if orders else None)
        self.dropout = Dropout(input_dropout)
        subsample: Any = {"mean": nn.AvgPool2d, "max": nn.MaxPool2d}[pooling]
        squash = {"tanh": nn.Tanh, "relu": nn.ReLU}[activation]
        layers: list[nn.Module] = []
        for n_in, n_out in zip((1, n_filters[0]), n_filters, strict=True):
            # Padded, so that a grid smaller than LeNet's 32 x 32 survives both stages.
            convolution = nn.Conv2d(n_in, n_out, kernel_size, padding=kernel_size // 2)
            layers += [convolution, squash(), subsample(2, ceil_mode=True)]
        flat_size = n_filters[1] * math.ceil(self.side / 4) ** 2
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat_size, 120), squash())
        self.head = Head(120, n_outputs, 84, dropout, squash)

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.dropout(vectors)
        if self.shuffled is not None:
            vectors = torch.cat([vectors, vectors[:, self.shuffled]], dim=1)
        grid = F.pad(vectors, (0, self.side**2 - vectors.shape[1]))
        return self.head(self.features(grid.view(-1, 1, self.side, self.side)))
