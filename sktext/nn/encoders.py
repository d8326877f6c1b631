"""Parts that turn a sequence of vectors into another of the same length.

Each takes ``x`` (batch, time, size) and ``mask`` (batch, time), which is true at a row's real
positions; those come first. What stands at the other positions never reaches a real one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.embedding import Lookup
from sktext.nn.randomness import Dropout
from sktext.nn.recurrence import run_layer

# In a smaller batch, the cost of each call in a step outweighs what the LSTM's kernel saves.
_SMALLEST_LSTM_BATCH = 64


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

        def layers() -> nn.ModuleList:
            return nn.ModuleList(
                cell(int(size), int(hidden_size), batch_first=True) for size in sizes
            )

        self.forwards = layers()
        self.backwards = layers() if bidirectional else None
        self.dropout = Dropout(dropout, shared=1)

    def forward(self, x: Tensor | Lookup, mask: Tensor) -> Tensor:
        order = None if self.backwards is None else _reversal(mask)
        states = self._run_layer(0, x, order)
        for depth in range(1, len(self.forwards)):
            states = self._run_layer(depth, self.dropout(states), order)
        return states

    def _run_layer(self, depth: int, x: Tensor | Lookup, order: Tensor | None) -> Tensor:
        layers: Any = [side[depth] for side in (self.forwards, self.backwards) if side is not None]
        if _prefers_own_kernel(layers[0], x):
            sides = _run_own_kernel(layers, x, order)
        else:
            x = x.dense() if isinstance(x, Lookup) else x
            sides = [_run_torch_kernel(layers[0], x)]
            if order is not None:
                sides.append(_run_torch_kernel(layers[1], _reorder(x, order)))
        return sides[0] if order is None else torch.cat([sides[0], _reorder(sides[1], order)], 2)


def _run_torch_kernel(layer: nn.RNNBase, x: Tensor) -> Tensor:
    if not x.is_cuda:
        return layer(x)[0]
    # Autocast can run cuDNN's RNNs in float16, in which small gradients round to 0.
    with torch.autocast("cuda", enabled=False):
        return layer(x.float())[0]


def _prefers_own_kernel(layer: nn.RNNBase, x: Tensor | Lookup) -> bool:
    if not next(layer.parameters()).is_cpu:
        return False
    if isinstance(layer, nn.GRU):
        return True
    is_large_lookup = (
        isinstance(x, Lookup) and x.columns is None and len(x.slots) >= _SMALLEST_LSTM_BATCH
    )
    # Torch's LSTM is the faster in bfloat16, and where there is little input to project.
    is_wide = layer.input_size > layer.hidden_size
    return is_large_lookup and is_wide and not torch.is_autocast_enabled("cpu")


def _run_own_kernel(
    layers: list[nn.RNNBase], x: Tensor | Lookup, order: Tensor | None
) -> list[Tensor]:
    if isinstance(x, Lookup) and x.columns is None:
        used, slots = x.slots.unique(return_inverse=True)
        # A kernel is compiled for each new shape, so there must be few.
        table, scale = F.embedding(F.pad(used, (0, -len(used) % 256)), x.table), x.scale
    else:
        x = x.dense() if isinstance(x, Lookup) else x
        table, scale = x.flatten(0, 1), x.new_ones(x.shape[:2])
        slots = torch.arange(len(table)).view_as(scale)

    def for_each_direction(values: Tensor) -> Tensor:
        return torch.stack([values.T] if order is None else [values.T, _reorder(values, order).T])

    states = run_layer(layers, table, for_each_direction(slots), for_each_direction(scale))
    return list(states.transpose(1, 2))


def _reversal(mask: Tensor) -> Tensor:
    """Flat positions that reverse each row within its length. It is its own inverse."""
    batch, width = mask.shape
    time = torch.arange(width, device=mask.device)
    source = torch.where(mask, mask.sum(1, keepdim=True) - 1 - time, time)
    return (source + width * torch.arange(batch, device=mask.device)[:, None]).flatten()


def _reorder(x: Tensor, order: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, order).view_as(x)


def as_image(x: Tensor) -> Tensor:
    """View a sequence as a channels-last image of one row, for which torch has its best kernels."""
    return x[:, None].permute(0, 3, 1, 2)


class Convolutions(nn.Module):
    """Parallel 1-D convolutions. Position t sees t to t + width - 1, with zeros past the end."""

    def __init__(self, input_size: int, kernel_sizes: Sequence[int], n_filters: int) -> None:
        super().__init__()
        self.filters: Any = nn.ModuleList(nn.Conv1d(input_size, n_filters, k) for k in kernel_sizes)
        self.output_size = n_filters * len(kernel_sizes)

    def responses(self, x: Tensor, mask: Tensor) -> list[Tensor]:
        """Each width's output before the ReLU: (batch, time, n_filters)."""
        x = x * mask[..., None]
        responses = []
        for layer in self.filters:
            image = as_image(F.pad(x, (0, 0, 0, layer.kernel_size[0] - 1)))
            response = F.conv2d(image, layer.weight[:, :, None], layer.bias)
            responses.append(response[:, :, 0].transpose(1, 2))
        return responses

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return torch.cat(self.responses(x, mask), dim=2).relu()
