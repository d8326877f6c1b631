"""BERT and RoBERTa with no work on padding, and no waiting for a GPU. Tests hold it equal."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.system.devices import has_onednn

_MODELS = ("BertModel", "RobertaModel", "XLMRobertaModel")
# oneDNN compiles and keeps a kernel for each shape, so the number of tokens is rounded up.
_ROUNDING, _FEW_TOKENS = 32, 64
_FUSED = WeakKeyDictionary[nn.Module, "_FusedBlock"]()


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
    if len(ids) == 1 and ids.is_cpu and (n := int(mask.sum())) < min(ids.shape[1], _FEW_TOKENS):
        # A lone window then needs no mask.
        return F.pad(run_bert(model, ids[:, :n], mask[:, :n]), (0, 0, 0, ids.shape[1] - n))
    tokens, blocks = Tokens(mask), list(model.encoder.layer)
    x = tokens.pack(embed(model, ids).flatten(0, 1))
    only_reads = not (torch.is_grad_enabled() or blocks[0].output.dropout.training)
    return tokens.unpack(run_blocks(model, blocks, x, tokens, only_reads))


def embed(model: Any, ids: Tensor) -> Tensor:
    """Every token is of the first type, which is quicker to look up once."""
    return model.embeddings(input_ids=ids, token_type_ids=ids.new_zeros(1, 1))


def run_blocks(model: Any, blocks: Any, x: Tensor, tokens: "Tokens", only_reads: bool) -> Tensor:
    """Those that `only_reads` have no dropout."""
    is_exact = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if only_reads and x.is_cpu and is_exact and has_onednn() and model.config.hidden_act == "gelu":
        for run in [_FusedBlock.of(block) for block in blocks]:
            x = run(x, tokens)
        return x

    def add(x: Tensor, change: Tensor, dropout: nn.Module) -> Tensor:
        return x + (change if only_reads else dropout(change))

    for block in blocks:
        x = run_block(block, F.linear, add, x, tokens)
    return x


class Tokens:
    """Moves states between a row for each real token, and (windows, places)."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, self._places, self._sources = mask, None, None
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
        return self._spread(x).unflatten(0, self.mask.shape)

    def attend(self, projected: Tensor, n_heads: int) -> Tensor:
        heads = self._spread(projected).view(*self.mask.shape, 3, n_heads, -1)
        heads = heads.permute(2, 0, 3, 1, 4)
        mask = None if self._is_full else self.mask[:, None, None]
        if heads.is_cpu and heads.dtype == torch.bfloat16:
            # There, the gradient of torch's fused kernel is four to nine times as slow as this.
            query, key, value = heads.contiguous()
            scores = query @ key.mT * query.shape[3] ** -0.5
            scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
            context = scores.softmax(3) @ value
        else:
            query, key, value = heads.unbind()
            context = F.scaled_dot_product_attention(query, key, value, mask)
        return self.pack(context.transpose(1, 2).reshape(self.mask.numel(), -1))

    def _spread(self, x: Tensor) -> Tensor:
        return x if self._sources is None else x.index_select(0, self._sources)


def run_block(block: Any, linear: Callable, add: Callable, x: Tensor, tokens: Tokens) -> Tensor:
    """One block, with these ways to multiply, and to add a change after its dropout."""
    _FUSED.pop(block, None)  # Training would leave that copy of the weights stale.
    first, wide, last = block.attention.output, block.intermediate, block.output
    n_heads = block.attention.self.num_attention_heads
    context = tokens.attend(linear(x, *_join_projections(block)), n_heads)
    change = linear(context, first.dense.weight, first.dense.bias)
    x = first.LayerNorm(add(x, change, first.dropout))
    features = wide.intermediate_act_fn(linear(x, wide.dense.weight, wide.dense.bias))
    change = linear(features, last.dense.weight, last.dense.bias)
    return last.LayerNorm(add(x, change, last.dropout))


def _join_projections(block: Any) -> tuple[Tensor, Tensor]:
    own = block.attention.self
    parts = own.query, own.key, own.value
    return torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts])


class _FusedBlock:
    """A block that only reads, through oneDNN, which on AMD is twice as quick as torch's default.

    It looks everything up beforehand. A layer's weights flush the processor's cache, after which
    each line of Python is slow.
    """

    def __init__(self, block: Any) -> None:
        layers, reorder = _list_linear(block), torch.ops.mkldnn._reorder_linear_weight
        pairs = [_join_projections(block), *((each.weight, each.bias) for each in layers[3:])]
        self._linear = [
            (reorder(weight.detach(), _FEW_TOKENS), bias.detach()) for weight, bias in pairs
        ]
        self._first_rows = [layer.weight.detach().numpy()[0] for layer in layers]
        self._norms = block.attention.output.LayerNorm, block.output.LayerNorm
        self._n_heads, self._stamp = (
            block.attention.self.num_attention_heads,
            self._take_stamp(block),
        )

    @classmethod
    def of(cls, block: Any) -> "_FusedBlock":
        known = _FUSED.get(block)
        if known is None or known._stamp != known._take_stamp(block):
            _FUSED[block] = known = cls(block)
        return known

    def _take_stamp(self, block: Any) -> list[Any]:
        weights = (p for layer in _list_linear(block) for p in layer._parameters.values())
        stamp: list[Any] = [(p.data_ptr(), p.is_inference() or p._version) for p in weights]
        # A change through `.data` has no version, so a row of each is compared too.
        return stamp + [row.tobytes() for row in self._first_rows]

    def __call__(self, x: Tensor, tokens: Tokens) -> Tensor:
        linear, (project, join, widen, narrow) = torch.ops.mkldnn._linear_pointwise, self._linear
        context = tokens.attend(linear.default(x, *project, "none", [], ""), self._n_heads)
        x = self._norms[0].forward(linear.binary(context, x, *join, "add"))
        features = linear.default(x, *widen, "gelu", [], "none")
        return self._norms[1].forward(linear.binary(features, x, *narrow, "add"))


def _list_linear(block: Any) -> tuple[Any, ...]:
    own, first = (attention := block.attention).self, attention.output.dense
    return own.query, own.key, own.value, first, block.intermediate.dense, block.output.dense
