"""BERT's layers as ONNX Runtime's fused operators, with sums in 8 bits if the graph is int8.

Its own quantiser scales a batch by the batch's largest value, so one text would change another's
answer. Here a layer's input has a scale that is fixed at export, or else each token has its own.
"""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto

from sktext.export.graph import FUSED, Graph, quantize

# With larger weights, a processor without VNNI would overflow as it adds pairs of products.
_LARGEST_WEIGHT = 64
# Room for values beyond those of the trial texts.
_HEADROOM = 1.25
# GELU is never under -0.17, so few of its 256 steps are for negative values.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16


def add_layers(graph: Graph, model: Any, states: str, lengths: str, trial: Any) -> str:
    """From the embeddings' states to the last layer's. `trial()` runs the model on some texts."""
    ranges = _measure_inputs(model, trial) if graph.int8 else {}
    g, lengths = graph, graph.Cast(lengths, to=TensorProto.INT32)

    def multiply(x: str, layer: Any) -> str:
        weight = layer.weight.detach().numpy().T
        if not g.int8:
            return g.MatMul(x, weight)
        numbers, *weights = _quantize_pair(g, x, weight, ranges[layer])
        return g.MatMulIntegerToFloat(numbers, weights[0], 1.0, weights[1], np.uint8(128), **FUSED)

    def add_and_normalize(x: str, skipped: str, part: Any) -> str:
        norm, bias = part.LayerNorm, part.dense.bias
        gain, offset, bias = (p.detach().numpy() for p in (norm.weight, norm.bias, bias))
        # An Add here would be fused into SkipLayerNormalization, which is eight times as slow.
        return g.LayerNormalization(g.Sum(x, skipped, bias), gain, offset, epsilon=norm.eps)

    for block in model.encoder.layer:
        context = _attend(g, states, lengths, block.attention.self, ranges)
        joined = multiply(context, block.attention.output.dense)
        states = add_and_normalize(joined, states, block.attention.output)
        dense = block.intermediate.dense
        wide = g.BiasGelu(multiply(states, dense), dense.bias.detach().numpy(), **FUSED)
        narrow = partial(_multiply_by_token, g) if g.int8 else multiply
        states = add_and_normalize(narrow(wide, block.output.dense), states, block.output)
    return states


def _attend(g: Graph, x: str, lengths: str, attention: Any, ranges: dict[Any, np.ndarray]) -> str:
    parts = attention.query, attention.key, attention.value
    weight = np.hstack([part.weight.detach().numpy().T for part in parts])
    bias = np.concatenate([part.bias.detach().numpy() for part in parts])
    how = {"num_heads": attention.num_attention_heads, "mask_filter_value": -1e30, **FUSED}
    if not g.int8:
        return g.Attention(x, weight, bias, lengths, **how)
    numbers, weight, scales = _quantize_pair(g, x, weight, ranges[attention.query])
    return g.QAttention(numbers, weight, bias, 1.0, scales, lengths, np.uint8(128), **how)


def _quantize_pair(
    g: Graph, x: str, weight: np.ndarray, largest: np.ndarray
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the input as bytes, and the weights as bytes with their scales.

    A few of BERT's features are huge, so the weights take over half of each feature's range, as
    in SmoothQuant (Xiao et al. 2023).
    """
    largest = np.maximum(largest, np.median(largest) + 1e-6)
    shift = np.sqrt(largest / (abs(weight).max(axis=1) + 1e-6))
    steps = shift * (largest / shift).max() * _HEADROOM / 127
    numbers = g.QuantizeLinear(g.Mul(x, 1 / steps), 1.0, np.uint8(128))
    return numbers, *_quantize_weights(weight * steps[:, None])


def _quantize_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers, scales = quantize(weight, axis=0, largest=_LARGEST_WEIGHT)
    return numbers, scales[0]


def _multiply_by_token(g: Graph, x: str, layer: Any) -> str:
    """After GELU, some tokens have values a hundred times the others'."""
    step, zero = 1 / (255 - _GELU_ZERO), np.uint8(_GELU_ZERO)
    largest = g.Max(g.ReduceMax(x, [-1]), _GELU_FLOOR / _GELU_ZERO / step)
    numbers = g.QuantizeLinear(g.Mul(x, g.Reciprocal(largest)), step, zero)
    weight, scales = _quantize_weights(layer.weight.detach().numpy().T)
    return g.Mul(g.MatMulIntegerToFloat(numbers, weight, step, scales, zero, **FUSED), largest)


def _measure_inputs(model: Any, trial: Any) -> dict[Any, np.ndarray]:
    """The largest value of each feature that reaches each linear layer. The model is a copy."""
    ranges: dict[Any, Any] = defaultdict(float)

    def note(layer: Any, inputs: Any) -> None:
        ranges[layer] = np.maximum(ranges[layer], inputs[0].abs().flatten(0, -2).amax(0).numpy())

    layers = (part for part in model.modules() if isinstance(part, torch.nn.Linear))
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    with torch.no_grad():
        trial()
    for hook in hooks:
        hook.remove()
    return ranges
