"""BERT and RoBERTa with no work on padding, and no waiting for a GPU."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from sktext.nn.transformer import TokenStates

_KINDS = ("BertModel", "RobertaModel", "XLMRobertaModel")


def is_supported(model: Any) -> bool:
    is_stock = type(model).__module__.startswith("transformers.models.")
    return is_stock and type(model).__name__ in _KINDS and not model.config.is_decoder


def encode(layer: TokenStates, ids: Tensor, mask: Tensor) -> Tensor:
    """On a CPU, all but attention runs on the real tokens alone, and padding has no states.

    On a GPU the shapes stay fixed, and unlike in transformers the host never reads the mask, so
    that the step can be replayed as a graph.
    """
    model = layer.model
    if not is_supported(model):
        return layer(ids, mask)
    x = model.embeddings(input_ids=ids).flatten(0, 1)
    places = mask.flatten().nonzero()[:, 0] if ids.is_cpu else None

    def pack(x: Tensor) -> Tensor:
        return x if places is None else x.index_select(0, places)

    def unpack(x: Tensor) -> Tensor:
        if places is not None:
            x = x.new_zeros(mask.numel(), x.shape[1]).index_copy(0, places, x)
        return x.unflatten(0, mask.shape)

    x = pack(x)
    for block in model.encoder.layer:
        context = pack(_attend(block.attention.self, x, mask, unpack))
        x = block.attention.output(context, x)
        x = block.output(block.intermediate(x), x)
    return unpack(x)


def _attend(attention: Any, x: Tensor, mask: Tensor, unpack: Callable[[Tensor], Tensor]) -> Tensor:
    query, key, value = (
        unpack(project(x)).unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)
        for project in (attention.query, attention.key, attention.value)
    )
    context = F.scaled_dot_product_attention(query, key, value, mask[:, None, None])
    return context.transpose(1, 2).flatten(2).flatten(0, 1)
