"""LeNet-5 over a vector."""

import math
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.models import Head


class LeNet(nn.Module):
    """The vector fills a square grid row by row, with zeros after it."""

    def __init__(
        self,
        size: int,
        n_outputs: int,
        n_filters: tuple[int, int],
        kernel_size: int,
        dropout: float,
        pooling: str = "mean",
        activation: str = "tanh",
    ) -> None:
        super().__init__()
        self.side = math.isqrt(size - 1) + 1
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
        grid = F.pad(vectors, (0, self.side**2 - vectors.shape[1]))
        return self.head(self.features(grid.view(-1, 1, self.side, self.side)))
