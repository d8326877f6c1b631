"""Parts that turn a sequence of vectors into another of the same length.

Each takes ``x`` (batch, time, size) and ``mask`` (batch, time), which is true at a row's real
positions; those come first. What stands at the other positions never reaches a real one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.randomness import Dropout

# cuDNN refuses a longer sequence.
_MOST_CUDNN_STEPS = 65_535


class RecurrentEncoder(nn.Module):
    """Layers of LSTM or GRU. The output holds the forward states, then the backward ones.

    The backward direction is a one-way RNN over rows reversed within their own length. That is
    exact, faster than packed sequences, and needs no lengths on the host.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        cell: type[nn.LSTM] | type[nn.GRU] = nn.LSTM,
        bidirectional: bool = True,
        n_layers: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.output_size = hidden_size * (1 + bidirectional)
        sizes = [input_size] + [self.output_size] * (n_layers - 1)

        def stack() -> nn.ModuleList:
            return nn.ModuleList(
                cell(int(size), int(hidden_size), batch_first=True) for size in sizes
            )

        self.forwards = stack()
        self.backwards = stack() if bidirectional else None
        self.dropout = Dropout(dropout, shared=1)

    def layers(self) -> list[Any]:
        """Each layer's forward RNN, and its backward one if it has any."""
        sides = [side for side in (self.forwards, self.backwards) if side is not None]
        return [list(directions) for directions in zip(*sides, strict=True)]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        order = reversal(mask) if self.backwards else None
        for depth, directions in enumerate(self.layers()):
            x = run_directions(directions, self.dropout(x) if depth else x, order)
        return x


def run_directions(directions: Sequence[nn.RNNBase], x: Tensor, order: Tensor | None) -> Tensor:
    states = _run_rnn(directions[0], x)
    if order is None:
        return states
    return torch.cat([states, reorder(_run_rnn(directions[1], reorder(x, order)), order)], dim=2)


def _run_rnn(rnn: nn.RNNBase, x: Tensor) -> Tensor:
    if not x.is_cuda:
        return rnn(x)[0]
    # Autocast can run cuDNN's RNNs in float16, in which small gradients round to 0.
    with torch.autocast("cuda", enabled=False):
        outputs, state = [], None
        for stretch in x.float().split(_MOST_CUDNN_STEPS, dim=1):
            output, state = rnn(stretch.contiguous(), state)
            outputs.append(output)
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)


def reversal(mask: Tensor) -> Tensor:
    """Flat positions that reverse each row within its length. It is its own inverse."""
    batch, width = mask.shape
    time = torch.arange(width, device=mask.device)
    source = torch.where(mask, mask.sum(1, keepdim=True) - 1 - time, time)
    return (source + width * torch.arange(batch, device=mask.device)[:, None]).flatten()


def reorder(x: Tensor, order: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, order).view_as(x)


class Convolutions(nn.Module):
    """Parallel 1-D convolutions. Position t sees t to t + width - 1, with zeros past the end."""

    def __init__(self, input_size: int, kernel_sizes: Sequence[int], n_filters: int) -> None:
        super().__init__()
        self.filters: Any = nn.ModuleList(nn.Conv1d(input_size, n_filters, k) for k in kernel_sizes)
        self.output_size = n_filters * len(kernel_sizes)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = (x * mask[..., None]).mT  # (batch, size, time)
        responses = [layer(F.pad(x, (0, layer.kernel_size[0] - 1))) for layer in self.filters]
        return torch.cat(responses, dim=1).mT.relu()
