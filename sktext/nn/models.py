"""Whole models: embed, encode, pool, head."""

from collections.abc import Sequence

from torch import Tensor, nn

from sktext.nn.embedding import TokenEmbedding
from sktext.nn.encoders import RecurrentEncoder
from sktext.nn.poolers import ConvolutionPooler
from sktext.nn.randomness import Dropout


class Head(nn.Sequential):
    """From a document's vector to logits, through a ReLU layer of `dense_size` if it is given."""

    def __init__(
        self, input_size: int, n_outputs: int, dense_size: int | None, dropout: float
    ) -> None:
        hidden = [nn.Linear(input_size, dense_size), nn.ReLU()] if dense_size else []
        super().__init__(*hidden, Dropout(dropout), nn.Linear(dense_size or input_size, n_outputs))


class SequenceModel(nn.Module):
    def __init__(
        self,
        embedding: TokenEmbedding,
        encoders: Sequence[nn.Module],
        pooler: nn.Module,
        head: Head,
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.encoders = nn.ModuleList(encoders)
        self.pooler = pooler
        self.head = head

    def forward(self, **inputs: Tensor) -> Tensor:
        lookup = self.embedding(**inputs)
        can_share = not self.encoders and lookup.table.is_cpu and lookup.columns is None
        if can_share and isinstance(self.pooler, ConvolutionPooler):
            return self.head(self.pooler.pool_lookup(lookup))
        takes_lookup = self.encoders and isinstance(self.encoders[0], RecurrentEncoder)
        x = lookup if takes_lookup else lookup.dense()
        for encoder in self.encoders:
            x = encoder(x, lookup.mask)
        return self.head(self.pooler(x, lookup.mask))
