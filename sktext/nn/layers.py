"""The embedding, and the encoders that turn a sequence into another of the same length.

An encoder takes ``x`` (batch, time, size) and ``mask`` (batch, time), which is true at a row's real
positions; those come first. What stands at the other positions never reaches a real one.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.randomness import Dropout

# Adam moves every weight at one pace. Embeddings are seen rarely, so theirs is multiplied.
_TABLE_GAIN = 4.0
_INITIAL_STD = 0.1
# cuDNN refuses a longer sequence.
_MOST_CUDNN_STEPS = 65_535


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """True at real positions. An empty row keeps its first, so that pooling is defined."""
    return torch.arange(width, device=lengths.device) < lengths.clamp(min=1)[:, None]


class Lookup(NamedTuple):
    """A batch of sequences, not yet spelt out: position p holds ``table[slots[p]] * scale[p]``."""

    table: Tensor  # (n_slots, size)
    slots: Tensor  # (batch, time)
    scale: Tensor  # (batch, time)
    mask: Tensor  # (batch, time)
    columns: Tensor | None = None  # (batch, n_columns), to stand beside every position

    def dense(self) -> Tensor:
        x = F.embedding(self.slots, self.table) * self.scale[..., None]
        if self.columns is None:
            return x
        return torch.cat([x, self.columns[:, None].expand(-1, x.shape[1], -1)], dim=2)


def to_dense(x: Tensor | Lookup) -> Tensor:
    return x.dense() if isinstance(x, Lookup) else x


class TokenEmbedding(nn.Module):
    """A token's vector is the one given with the data, if any, plus a learnt one, if any.

    Id 0 is every unknown token, and has no learnt vector. A document's own vector joins its
    tokens as one more row of the sequence, or as more columns of every row. `dropout` draws a mask
    for each slot, so a word that recurs in a batch loses the same columns everywhere.
    """

    def __init__(
        self,
        n_ids: int,
        size: int,
        *,
        from_scratch: bool = True,
        dropout: float = 0.0,
        token_dropout: float = 0.0,
        document_size: int = 0,
        fusion: str = "row",
    ) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(n_ids, size)) if n_ids else None
        if self.table is not None and from_scratch:
            nn.init.normal_(self.table[1:], std=_INITIAL_STD / _TABLE_GAIN)
        self.sparse = False  # whether the table's gradient lists only the rows that were used
        self.dropout = Dropout(dropout)
        self.token_dropout = Dropout(token_dropout)
        self.as_row = fusion == "row"
        needs_resizing = self.as_row and document_size not in (0, size)
        self.resize = nn.Linear(document_size, size) if needs_resizing else nn.Identity()
        self.output_size = size if self.as_row else size + document_size

    def forward(
        self,
        ids: Tensor,  # (n_slots,)
        slots: Tensor,  # (batch, time): which of `ids` stands at each position
        lengths: Tensor,  # (batch,)
        vectors: Tensor | None = None,  # (n_slots, size)
        weights: Tensor | None = None,  # (batch, time)
        document: Tensor | None = None,  # (batch, document_size)
    ) -> Lookup:
        table = vectors
        if self.table is not None:
            learnt = F.embedding(ids, self.table, padding_idx=0, sparse=self.sparse)
            table = learnt * _TABLE_GAIN if table is None else table.add(learnt, alpha=_TABLE_GAIN)
        assert table is not None, "a frozen embedding needs vectors"
        batch, width = slots.shape
        is_token = torch.arange(width, device=slots.device) < lengths[:, None]
        scale = self.token_dropout(is_token.to(table.dtype))
        if weights is not None:
            scale = scale * weights
        if document is not None and self.as_row:
            own_slots = len(table) + torch.arange(batch, device=slots.device)
            slots = F.pad(slots, (0, 1)).scatter(1, lengths[:, None], own_slots[:, None])
            scale = F.pad(scale, (0, 1)).scatter(1, lengths[:, None], 1.0)
            table = torch.cat([table, self.resize(document)])
            lengths, document = lengths + 1, None
        columns = None if document is None else self.dropout(document)
        mask = length_mask(lengths, slots.shape[1])
        return Lookup(self.dropout(table), slots, scale, mask, columns)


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
        sizes = [int(input_size)] + [int(self.output_size)] * (n_layers - 1)
        make = partial(cell, hidden_size=int(hidden_size), batch_first=True)
        self.forwards = nn.ModuleList(map(make, sizes))
        self.backwards = nn.ModuleList(map(make, sizes)) if bidirectional else None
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


class TokenStates(nn.Module):
    """A Hugging Face encoder, from token ids and their mask to the last layer's states.

    Its own dropout would draw on torch's global generator, so it stays in evaluation mode, and
    ours takes the place of its dropout layers.
    """

    # Any `Shortcuts` that its quick variant may take in a training step.
    shortcuts: Any = None

    def __init__(self, model: Any, dropout: float) -> None:
        super().__init__()
        self.model = model
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Dropout):
                    setattr(parent, name, Dropout(dropout))

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for part in self.model.modules():
            part.training = mode and isinstance(part, Dropout)
        return self

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
