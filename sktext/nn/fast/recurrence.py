"""A recurrent encoder on the CPU, by our own cells wherever they beat torch's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.embedding import Lookup, to_dense
from sktext.nn.encoders import RecurrentEncoder, reorder, reversal, run_directions
from sktext.nn.fast.recurrent_cells import run_layer

# In a smaller batch, the cost of each call in a step outweighs what the LSTM's kernel saves.
_SMALLEST_LSTM_BATCH = 64


def encode(encoder: RecurrentEncoder, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    order = reversal(mask) if encoder.backwards else None
    for depth, directions in enumerate(encoder.layers()):
        x = encoder.dropout(x) if depth else x
        if _prefers_own_cells(directions[0], x):
            x = _run_own_cells(directions, x, order)
        else:
            x = run_directions(directions, to_dense(x), order)
    return to_dense(x)


def _prefers_own_cells(layer: nn.RNNBase, x: Tensor | Lookup) -> bool:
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


def _run_own_cells(
    directions: list[nn.RNNBase], x: Tensor | Lookup, order: Tensor | None
) -> Tensor:
    if isinstance(x, Lookup) and x.columns is None:
        used, slots = x.slots.unique(return_inverse=True)
        # A kernel is compiled for each new shape, so there must be few.
        table, scale = F.embedding(F.pad(used, (0, -len(used) % 256)), x.table), x.scale
    else:
        x = to_dense(x)
        table, scale = x.flatten(0, 1), x.new_ones(x.shape[:2])
        slots = torch.arange(len(table)).view_as(scale)

    def for_each_direction(values: Tensor) -> Tensor:
        return torch.stack([values.T] if order is None else [values.T, reorder(values, order).T])

    states = run_layer(directions, table, for_each_direction(slots), for_each_direction(scale))
    sides = states.transpose(1, 2).unbind()
    return sides[0] if order is None else torch.cat([sides[0], reorder(sides[1], order)], dim=2)
