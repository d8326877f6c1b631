"""Parts that turn a masked sequence (batch, time, size) into one vector (batch, output_size)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sktext.nn.layers import Convolutions


def masked_max(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values


class Pooler(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.output_size = size


class MeanPooler(Pooler):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class MaxPooler(Pooler):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return masked_max(x, mask)


class FinalStatePooler(Pooler):
    """The state in which each direction of a recurrent encoder ends."""

    def __init__(self, size: int, bidirectional: bool) -> None:
        super().__init__(size)
        self.n_forward = size // (1 + bidirectional)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        last = x[torch.arange(len(x), device=x.device), mask.sum(1) - 1]
        return torch.cat([last[:, : self.n_forward], x[:, 0, self.n_forward :]], dim=1)


class AttentionPooler(Pooler):
    """u = tanh(Wh + b), a = softmax(u . context), and the output is the sum of a h."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.project = nn.Linear(size, size)
        self.context = nn.Linear(size, 1, bias=False)

    def attention(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = self.context(self.project(x).tanh()).squeeze(2)  # (batch, time)
        return scores.float().masked_fill(~mask, -torch.inf).softmax(dim=1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (self.attention(x, mask)[:, None].to(x.dtype) @ x).squeeze(1)


class ConvolutionPooler(nn.Module):
    """TextCNN: convolutions of several widths, a ReLU, and each filter's maximum over time."""

    def __init__(self, input_size: int, kernel_sizes: Sequence[int], n_filters: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(input_size, kernel_sizes, n_filters)
        self.output_size = self.convolutions.output_size

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return masked_max(self.convolutions(x, mask), mask)
