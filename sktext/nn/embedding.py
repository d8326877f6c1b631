"""The first part of a sequence model: token ids to vectors."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.randomness import Dropout

# Adam moves every weight at one pace. Embeddings are seen rarely, so they get a longer stride.
_STRIDE = 4.0
_START_SCALE = 0.1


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
            nn.init.normal_(self.table[1:], std=_START_SCALE / _STRIDE)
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
            table = learnt * _STRIDE if table is None else torch.add(table, learnt, alpha=_STRIDE)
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
