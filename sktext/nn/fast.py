"""Quicker ways to the same sums as the plain layers. The tests hold each equal to its layer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.bert import run_bert
from sktext.nn.layers import (
    Convolutions,
    Lookup,
    RecurrentEncoder,
    TokenStates,
    reorder,
    reversal,
    run_directions,
    to_dense,
)
from sktext.nn.poolers import ConvolutionPooler, MaxPooler

# With no more positions than this, rearranging the filters costs more than sharing tokens saves.
_FEW_POSITIONS = 128
# In a smaller batch, the cost of each call in a step outweighs what the LSTM's kernel saves.
_SMALLEST_LSTM_BATCH = 64


class MaskedModule(nn.Module):
    """A module that is made of masked layers, and calls them through `run`."""

    accelerate = True

    def run(self, layer: nn.Module, x: Tensor | Lookup, mask: Tensor) -> Tensor:
        """``layer(x, mask)``."""
        variant = VARIANTS.get(type(layer)) if self.accelerate else None
        if variant is None or has_hooks(layer):
            return layer(to_dense(x), mask)
        return variant(layer, x, mask)


def use_fast_variants(module: nn.Module, accelerate: bool) -> None:
    for part in _list_parts(module):
        if isinstance(part, MaskedModule):
            part.accelerate = accelerate


def has_hooks(module: nn.Module) -> bool:
    """Whether a torch hook watches any part of it. Torch has no public way to ask."""
    return any(
        part._forward_hooks
        or part._forward_pre_hooks
        or part._backward_hooks
        or part._backward_pre_hooks
        for part in _list_parts(module)
    )


def _list_parts(module: nn.Module) -> list[nn.Module]:
    """As `module.modules()`, which would take a twentieth of an encoder's time for one text."""
    parts: list[Any] = [module]
    for part in parts:
        if part is not None and part._modules:
            parts += part._modules.values()
    return [part for part in parts if part is not None]


# Convolutions and maxima over time, by torch's image kernels or once for each distinct token.


def max_pool(pooler: MaxPooler, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    return _max_over_time(to_dense(x), mask)


def convolve(convolutions: Convolutions, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    return torch.cat(_responses(convolutions.filters, to_dense(x), mask), dim=2).relu()


def convolve_and_pool(pooler: ConvolutionPooler, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    filters = pooler.convolutions.filters
    if not (isinstance(x, Lookup) and mask.is_cpu and x.columns is None):
        responses = _responses(filters, to_dense(x), mask)
        maxima = [_max_over_time(response, mask) for response in responses]
    elif mask.numel() <= _FEW_POSITIONS and not torch.is_grad_enabled():
        return _pool_windows(filters, x.dense(), mask)
    else:
        maxima = [_lookup_maxima(x, layer) for layer in filters]
    # The ReLU commutes with the maximum, and costs less after it.
    return torch.cat(maxima, dim=1).relu()


def _as_image(x: Tensor) -> Tensor:
    """View a sequence as a channels-last image of one row, for which torch has its best kernels."""
    return x[:, None].permute(0, 3, 1, 2)


@torch.no_grad()
def _argmax_over_time(x: Tensor, mask: Tensor) -> Tensor:
    """Where each column is highest among the real positions: (batch, size)."""
    penalty = torch.zeros_like(mask, dtype=x.dtype).masked_fill(~mask, -torch.inf)
    # On a CPU, pooling is over ten times as fast as argmax.
    _, times = F.max_pool2d(_as_image(x + penalty[..., None]), (1, x.shape[1]), return_indices=True)
    return times.flatten(1)


def _max_over_time(x: Tensor, mask: Tensor) -> Tensor:
    return x.gather(1, _argmax_over_time(x, mask)[:, None]).squeeze(1)


def _responses(filters: Any, x: Tensor, mask: Tensor) -> list[Tensor]:
    """Each width's output before the ReLU: (batch, time, n_filters)."""
    x = x * mask[..., None]
    responses = []
    for layer in filters:
        image = _as_image(F.pad(x, (0, 0, 0, layer.kernel_size[0] - 1)))
        response = F.conv2d(image, layer.weight[:, :, None], layer.bias)
        responses.append(response[:, :, 0].transpose(1, 2))
    return responses


def _pool_windows(filters: Any, x: Tensor, mask: Tensor) -> Tensor:
    """One product for each width, on the filters as they lie. x is 0 at the padding."""
    width, widest = x.shape[1], max(layer.kernel_size[0] for layer in filters)
    x = F.pad(x, (0, 0, 0, widest - 1))
    responses = []
    for layer in filters:
        windows = x.unfold(1, layer.kernel_size[0], 1)[:, :width].flatten(2)
        responses.append(F.linear(windows, layer.weight.flatten(1), layer.bias))
    # After the ReLU, a 0 at the padding changes no maximum.
    return (torch.cat(responses, dim=2).relu_() * mask[..., None]).amax(1)


def _lookup_maxima(lookup: Lookup, layer: nn.Conv1d) -> Tensor:
    assert layer.bias is not None
    n_filters, _, k = layer.weight.shape
    batch, width = lookup.slots.shape
    # Row slot * k + j is what that token adds to a window in which it comes j-th.
    terms = F.linear(lookup.table, layer.weight.permute(2, 0, 1).flatten(0, 1)).view(-1, n_filters)
    places = torch.arange(k, device=terms.device)
    rows = F.pad(lookup.slots, (0, k - 1)).unfold(1, k, 1) * k + places  # (batch, time, k)
    scales = F.pad(lookup.scale, (0, k - 1)).unfold(1, k, 1)
    with torch.no_grad():
        factors = scales.flatten(0, 1).to(terms.dtype)
        sums = F.embedding_bag(rows.flatten(0, 1), terms, mode="sum", per_sample_weights=factors)
        sums = sums.view(batch, width, n_filters)
        if not terms.requires_grad:
            sums += torch.where(lookup.mask, 0, -torch.inf)[..., None]
            return sums.amax(1) + layer.bias
        times = _argmax_over_time(sums, lookup.mask)
    # Only the winning windows have a gradient, so only they are added up again with one.
    times = times[:, None].expand(-1, k, -1)
    winners = terms.gather(0, rows.transpose(1, 2).gather(2, times).flatten(0, 1))
    maxima = (winners.view(batch, k, n_filters) * scales.transpose(1, 2).gather(2, times)).sum(1)
    return maxima + layer.bias


# A recurrent encoder on the CPU, by our own cells wherever they beat torch's.


def encode_recurrent(encoder: RecurrentEncoder, x: Tensor | Lookup, mask: Tensor) -> Tensor:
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

    states = _run_layer(directions, table, for_each_direction(slots), for_each_direction(scale))
    sides = states.transpose(1, 2).unbind()
    return sides[0] if order is None else torch.cat([sides[0], reorder(sides[1], order)], dim=2)


def encode_bert(layer: TokenStates, ids: Tensor, mask: Tensor) -> Tensor:
    if layer.shortcuts and layer.training and torch.is_grad_enabled():
        return layer.shortcuts.run(layer.model, ids, mask)
    return run_bert(layer.model, ids, mask)


# By exact type, since a subclass may compute something else.
VARIANTS: dict[type, Callable[..., Tensor]] = {
    Convolutions: convolve,
    ConvolutionPooler: convolve_and_pool,
    MaxPooler: max_pool,
    RecurrentEncoder: encode_recurrent,
    TokenStates: encode_bert,
}


# Our own cells multiply each distinct token by the input weights once. Torch's LSTM does that for
# every position, and its GRU also records each gate of each step.


def _run_layer(
    directions: Sequence[nn.RNNBase], table: Tensor, slots: Tensor, scale: Tensor
) -> Tensor:
    """Run one-layer RNNs side by side, each over its own ``table[slots[d]] * scale[d]``.

    `slots` and `scale` are (direction, time, batch), and the states have one more axis. A row of
    the table is multiplied by the input weights once, however often it is used.
    """
    input_weight, weight, input_bias, bias = (
        torch.stack(same) for same in zip(*(rnn.parameters() for rnn in directions), strict=True)
    )
    terms = F.linear(table, input_weight.flatten(0, 1)).to(weight.dtype).view(-1, weight.shape[1])
    rows = slots * len(directions) + torch.arange(len(directions))[:, None, None]
    is_lstm = isinstance(directions[0], nn.LSTM)
    input_bias = input_bias + bias if is_lstm else input_bias
    with torch.autocast("cpu", enabled=False):
        inputs = torch.addcmul(
            input_bias[:, None, None], F.embedding(rows, terms), scale[..., None].to(weight.dtype)
        )
        return _LSTM.apply(inputs, weight) if is_lstm else _GRU.apply(inputs, weight, bias)


class _GRU(torch.autograd.Function):
    """In torch's names: r and z are the gates, n is the candidate, and m what r lets into it."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        n_directions, n_steps, batch, _ = inputs.shape
        size = weight.shape[2]
        gates = inputs.new_empty(n_steps, n_directions, batch, 3 * size)
        n = inputs.new_empty(n_steps, n_directions, batch, size)
        states = inputs.new_zeros(n_steps + 1, n_directions, batch, size)
        transposed, bias = weight.mT.contiguous(), bias[:, None]
        steps = _by_step(
            *(gates, gates[..., : 2 * size], *gates.chunk(3, dim=3), n),
            *(*inputs.transpose(0, 1).split(2 * size, dim=3), states[:-1], states[1:]),
        )
        for all_gates, rz, r, z, m, candidate, input_rz, input_n, before, after in steps:
            torch.baddbmm(bias, before, transposed, out=all_gates)
            rz.add_(input_rz).sigmoid_()
            torch.addcmul(input_n, r, m, out=candidate).tanh_()
            torch.lerp(candidate, before, z, out=after)
        context.save_for_backward(weight, gates, n, states)
        return states[1:].transpose(0, 1)

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, gates, n, states = context.saved_tensors
        r, z, m, n, before = (x.transpose(0, 1) for x in (*gates.chunk(3, dim=3), n, states[:-1]))
        # Each gate's gradient is the state's times a factor, which is known before the loop.
        d_gates = gates.new_empty(*n.shape[:3], 3, n.shape[3])
        d_r, d_z, d_m = d_gates.unbind(3)
        d_n = torch.ops.aten.tanh_backward(1 - z, n)
        torch.ops.aten.sigmoid_backward(d_n * m, r, grad_input=d_r)
        torch.ops.aten.sigmoid_backward(before - n, z, grad_input=d_z)
        torch.mul(d_n, r, out=d_m)
        d_states, d_flat = d_states.clone(memory_format=torch.contiguous_format), d_gates.flatten(3)
        steps = _by_step(*(x.transpose(0, 1) for x in (d_states, d_gates, d_flat, z)))
        carried = torch.zeros_like(states[0])
        for d_state, factors, d_step, keep in reversed(steps):
            factors.mul_(d_state.add_(carried).unsqueeze(2))
            carried = (d_state * keep).baddbmm_(d_step, weight)
        d_weight, d_bias = d_flat.flatten(1, 2).mT @ before.flatten(1, 2), d_flat.sum((1, 2))
        torch.mul(d_n, d_states, out=d_m)
        return d_flat, d_weight, d_bias


class _LSTM(torch.autograd.Function):
    """In torch's names: i, f and o are the gates, g is the candidate, c the cell, h the state."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        n_directions, n_steps, batch, _ = inputs.shape
        size = weight.shape[2]
        gates = inputs.new_empty(n_steps, n_directions, batch, 4 * size)
        c, h = inputs.new_zeros(2, n_steps + 1, n_directions, batch, size)
        squashed, transposed = torch.empty_like(c[1:]), weight.mT.contiguous()
        steps = _by_step(
            *(inputs.transpose(0, 1), gates, *gates.chunk(4, dim=3)),
            *(c[:-1], c[1:], squashed, h[:-1], h[1:]),
        )
        for given, all_gates, i, f, g, o, c_before, cell, tanh_cell, h_before, state in steps:
            torch.baddbmm(given, h_before, transposed, out=all_gates)
            # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is much the faster.
            g.mul_(2)
            all_gates.sigmoid_()
            g.mul_(2).sub_(1)
            torch.mul(f, c_before, out=cell).addcmul_(i, g)
            torch.mul(cell, 2, out=tanh_cell).sigmoid_().mul_(2).sub_(1)
            torch.mul(o, tanh_cell, out=state)
        context.save_for_backward(weight, gates, c, squashed, h)
        return h[1:].transpose(0, 1)

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor]:
        weight, gates, c, squashed, h = context.saved_tensors
        through_sigmoid = torch.ops.aten.sigmoid_backward
        through_tanh = torch.ops.aten.tanh_backward
        d_gates = gates.new_empty(*d_states.shape[:3], gates.shape[3])
        by_time = d_gates.transpose(0, 1)
        steps = _by_step(
            *(d_states.transpose(0, 1), by_time, *by_time.chunk(4, dim=3)),
            *(*gates.chunk(4, dim=3), c[:-1], squashed),
        )
        carried, d_cell = torch.zeros_like(h[0]), torch.zeros_like(c[0])
        for d_state, d_step, d_i, d_f, d_g, d_o, i, f, g, o, c_before, tanh_cell in reversed(steps):
            d_h = carried.add_(d_state)
            d_cell += through_tanh(d_h * o, tanh_cell)
            through_sigmoid(d_cell * g, i, grad_input=d_i)
            through_sigmoid(d_cell * c_before, f, grad_input=d_f)
            through_tanh(d_cell * i, g, grad_input=d_g)
            through_sigmoid(d_h * tanh_cell, o, grad_input=d_o)
            d_cell *= f
            carried = d_step @ weight
        return d_gates, d_gates.flatten(1, 2).mT @ h[:-1].transpose(0, 1).flatten(1, 2)


def _by_step(*tensors: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.unbind() for tensor in tensors), strict=True))
