"""Whole models: embed, encode, pool, head."""

from collections.abc import Sequence

from torch import Tensor, nn

from sktext.nn.embedding import TokenEmbedding
from sktext.nn.fast.dispatch import Container
from sktext.nn.randomness import Dropout


class Head(nn.Sequential):
    """From a document's vector to logits, through a hidden layer of `dense_size` if it is given."""

    def __init__(
        self,
        input_size: int,
        n_outputs: int,
        dense_size: int | None,
        dropout: float,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        hidden = [nn.Linear(input_size, dense_size), activation()] if dense_size else []
        super().__init__(*hidden, Dropout(dropout), nn.Linear(dense_size or input_size, n_outputs))


class SequenceModel(Container):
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
        x = self.embedding(**inputs)
        mask = x.mask
        for layer in (*self.encoders, self.pooler):
            x = self.run(layer, x, mask)
        return self.head(x)
