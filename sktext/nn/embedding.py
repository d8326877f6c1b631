"""The first part of a sequence model: token ids to vectors."""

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


class TokenEmbedding(nn.Module):
    """A token's vector is the one given with the data, if any, plus a learnt one, if any.

    Id 0 is padding and every unknown token, and has no learnt vector. A document's own vector
    joins its tokens as one more row of the sequence, or as more columns of every row.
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
        self.dropout = Dropout(dropout, shared=1)
        self.token_dropout = Dropout(token_dropout, shared=2)
        self.as_row = fusion == "row"
        needs_resizing = self.as_row and document_size not in (0, size)
        self.resize = nn.Linear(document_size, size) if needs_resizing else nn.Identity()
        self.output_size = size if self.as_row else size + document_size

    def forward(
        self,
        ids: Tensor,  # (batch, time)
        lengths: Tensor,  # (batch,)
        vectors: Tensor | None = None,  # (batch, time, size)
        weights: Tensor | None = None,  # (batch, time)
        document: Tensor | None = None,  # (batch, document_size)
    ) -> tuple[Tensor, Tensor]:
        x = vectors
        if self.table is not None:
            learnt = F.embedding(ids, self.table, padding_idx=0)
            x = learnt * _STRIDE if x is None else torch.add(x, learnt, alpha=_STRIDE)
        assert x is not None, "a frozen embedding needs vectors"
        if weights is not None:
            x = x * weights[..., None]
        x = self.token_dropout(x)
        if document is not None and self.as_row:
            x = F.pad(x, (0, 0, 0, 1))
            after_last = torch.arange(x.shape[1], device=x.device) == lengths[:, None]
            x = torch.where(after_last[..., None], self.resize(document)[:, None], x)
            lengths = lengths + 1
        elif document is not None:
            x = torch.cat([x, document[:, None].expand(-1, x.shape[1], -1)], dim=2)
        return self.dropout(x), length_mask(lengths, x.shape[1])
