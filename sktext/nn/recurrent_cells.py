"""Recurrent layers for the CPU, which multiply each distinct token by the input weights once.

Torch's own LSTM does that for every position, and its GRU also records each gate of each step.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def run_layer(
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
        through_sigmoid, through_tanh = (
            torch.ops.aten.sigmoid_backward,
            torch.ops.aten.tanh_backward,
        )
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
