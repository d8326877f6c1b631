"""BERT and RoBERTa with no work on padding, and no waiting for a GPU. Tests hold it equal."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.system.devices import has_onednn

_MODELS = ("BertModel", "RobertaModel", "XLMRobertaModel")
# oneDNN compiles and keeps a kernel for each shape, so the number of tokens is rounded up.
_ROUNDING, _FEW_TOKENS = 32, 64
# Each block's weights as oneDNN lays them out, with what they were made from.
_PACKED = WeakKeyDictionary[nn.Module, tuple[Any, list[tuple[Tensor, Tensor]]]]()


def is_stock_bert(model: Any) -> bool:
    is_stock = type(model).__module__.startswith("transformers.models.")
    return is_stock and type(model).__name__ in _MODELS and not model.config.is_decoder


def list_layers(model: Any) -> nn.ModuleList:
    """Of any encoder, from the lowest."""
    lists = (part for part in model.modules() if isinstance(part, nn.ModuleList))
    return max(lists, key=len, default=nn.ModuleList())


def run_bert(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    """The last layer's states, of any encoder.

    On a CPU, all but attention runs on the real tokens alone. On a GPU the shapes stay fixed, and
    unlike in transformers the host never reads the mask, so that the step can be replayed.
    """
    if not is_stock_bert(model):
        return model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
    tokens = _Tokens(mask)
    x = tokens.pack(model.embeddings(input_ids=ids).flatten(0, 1))
    is_exact = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    only_reads = x.is_cpu and is_exact and not torch.is_grad_enabled()
    is_fused = only_reads and has_onednn() and model.config.hidden_act == "gelu"
    for block in model.encoder.layer:
        if is_fused and not block.output.dropout.training:
            x = _read_fused(block, x, tokens)
            continue
        _PACKED.pop(block, None)
        context = tokens.attend(F.linear(x, *_join_projections(block)), block.attention.self)
        x = block.attention.output(context, x)
        x = block.output(block.intermediate(x), x)
    return tokens.unpack(x)


class _Tokens:
    """Moves states between a row for each real token, and (windows, places)."""

    def __init__(self, mask: Tensor) -> None:
        self._mask, self._places, self._sources = mask, None, None
        self._is_full = mask.is_cpu and bool(mask.all())
        if mask.is_cpu and not self._is_full:
            real = mask.flatten().nonzero()[:, 0]
            spare = -len(real) % _ROUNDING if len(real) > _FEW_TOKENS else 0
            # Padding takes the state of the token before it, which the mask then hides.
            self._places = F.pad(real, (0, spare))
            self._sources = (mask.flatten().cumsum(0) - 1).clamp(min=0)

    def pack(self, x: Tensor) -> Tensor:
        return x if self._places is None else x.index_select(0, self._places)

    def unpack(self, x: Tensor) -> Tensor:
        x = x if self._sources is None else x.index_select(0, self._sources)
        return x.unflatten(0, self._mask.shape)

    def attend(self, projected: Tensor, attention: Any) -> Tensor:
        heads = self.unpack(projected).unflatten(2, (3, attention.num_attention_heads, -1))
        heads, mask = heads.permute(2, 0, 3, 1, 4), self._mask[:, None, None]
        if heads.is_cpu and heads.dtype == torch.bfloat16:
            # There, the gradient of torch's fused kernel is four to nine times as slow as this.
            query, key, value = heads.contiguous()
            scores = query @ key.mT * query.shape[3] ** -0.5
            context = scores.masked_fill(~mask, -torch.inf).softmax(3) @ value
        else:
            query, key, value = heads
            hidden = None if self._is_full else mask
            context = F.scaled_dot_product_attention(query, key, value, hidden)
        return self.pack(context.transpose(1, 2).flatten(2).flatten(0, 1))


def _join_projections(block: Any) -> tuple[Tensor, Tensor]:
    own = block.attention.self
    parts = own.query, own.key, own.value
    return torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts])


def _read_fused(block: Any, x: Tensor, tokens: _Tokens) -> Tensor:
    """One block through oneDNN, which on AMD is twice as quick as torch's default."""
    linear, first, last = torch.ops.mkldnn._linear_pointwise, block.attention.output, block.output
    project, join, widen, narrow = _pack_weights(block)
    context = tokens.attend(linear(x, *project, "none", [], ""), block.attention.self)
    x = first.LayerNorm(linear.binary(context, x, *join, "add"))
    return last.LayerNorm(linear.binary(linear(x, *widen, "gelu", [], "none"), x, *narrow, "add"))


def _pack_weights(block: Any) -> list[tuple[Tensor, Tensor]]:
    own, first = block.attention.self, block.attention.output.dense
    layers = own.query, own.key, own.value, first, block.intermediate.dense, block.output.dense
    # A change through `.data` has no version, so a row of each is compared too.
    weights = [p for layer in layers for p in (layer.weight, layer.bias)]
    stamp: list[Any] = [(p.data_ptr(), p.is_inference() or p._version) for p in weights]
    stamp.append(torch.cat([layer.weight[0] for layer in layers]).numpy().tobytes())
    if (known := _PACKED.get(block)) is None or known[0] != stamp:
        pairs = [_join_projections(block), *((each.weight, each.bias) for each in layers[3:])]
        reorder = torch.ops.mkldnn._reorder_linear_weight
        _PACKED[block] = known = stamp, [(reorder(w, _FEW_TOKENS), bias) for w, bias in pairs]
    return known[1]
