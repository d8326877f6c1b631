"""Models in two levels: each part of a document becomes a vector, and attention joins them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from sktext.nn.embedding import Lookup, TokenEmbedding, length_mask
from sktext.nn.encoders import RecurrentEncoder
from sktext.nn.fast.dispatch import Container
from sktext.nn.models import Head
from sktext.nn.poolers import AttentionPooler, ConvolutionPooler
from sktext.nn.randomness import Dropout, repeatable

# It loads some chunks' token ids or states, and their mask.
Group = Callable[[], tuple[Tensor, Tensor]]

# Past this many groups in a step, activations are computed twice instead of being kept.
_GROUPS_TO_KEEP = 8


class AttentiveEncoder(Container):
    """A recurrent encoder, dropout, and attention over its states."""

    def __init__(self, encoder: RecurrentEncoder, dropout: float = 0.0) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = Dropout(dropout, shared=1)
        self.pooler = AttentionPooler(encoder.output_size)
        self.output_size = encoder.output_size

    def forward(self, x: Tensor | Lookup, mask: Tensor) -> Tensor:
        return self.pooler(self.dropout(self.run(self.encoder, x, mask)), mask)

    def attention(self, x: Tensor | Lookup, mask: Tensor) -> Tensor:
        return self.pooler.attention(self.run(self.encoder, x, mask), mask)


class Hierarchy(Container):
    """The upper level. `grid` (batch, parts) indexes the vectors of all the groups, end to end."""

    def __init__(self, document_level: AttentiveEncoder, head: Head) -> None:
        super().__init__()
        self.document_level = document_level
        self.head = head

    def classify(self, parts: Tensor, grid: Tensor, n_parts: Tensor) -> Tensor:
        return self.head(self.document_level(*_lay_out(parts, grid, n_parts)))

    def weigh_parts(self, parts: Tensor, grid: Tensor, n_parts: Tensor) -> Tensor:
        return self.document_level.attention(*_lay_out(parts, grid, n_parts))


def encode_groups(module: nn.Module, groups: Sequence[Callable[[], Tensor]], keep: int) -> Tensor:
    """Run one group at a time, so that a huge document takes bounded memory."""
    if not torch.is_grad_enabled():
        return torch.cat([encode() for encode in groups])
    vectors = [encode() for encode in groups[:keep]]
    vectors += [
        checkpoint(repeatable(encode, module), use_reentrant=False) for encode in groups[keep:]
    ]
    return torch.cat(vectors)


def _lay_out(parts: Tensor, grid: Tensor, n_parts: Tensor) -> tuple[Tensor, Tensor]:
    return F.embedding(grid, parts), length_mask(n_parts, grid.shape[1])


class HierarchicalAttention(Hierarchy):
    """HAN. A row of the tokens is a sentence, and `spans` are the groups' (start, stop, width)."""

    def __init__(
        self,
        embedding: TokenEmbedding,
        sentence_level: AttentiveEncoder,
        document_level: AttentiveEncoder,
        head: Head,
    ) -> None:
        super().__init__(document_level, head)
        self.embedding = embedding
        self.sentence_level = sentence_level

    def forward(self, spans: Any, grid: Tensor, n_parts: Tensor, **tokens: Tensor) -> Tensor:
        return self.classify(self._sentences(self.embedding(**tokens), spans), grid, n_parts)

    def attention(
        self, spans: Any, grid: Tensor, n_parts: Tensor, **tokens: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """The weights of the sentences (batch, parts), and those of each one's tokens."""
        lookup = self.embedding(**tokens)
        weights = self.weigh_parts(self._sentences(lookup, spans), grid, n_parts)
        return weights, [
            row for span in spans for row in self.sentence_level.attention(*_group(lookup, span))
        ]

    def _sentences(self, lookup: Lookup, spans: Any) -> Tensor:
        def encode(span: tuple[int, int, int]) -> Tensor:
            return self.sentence_level(*_group(lookup, span))

        return encode_groups(self, [partial(encode, span) for span in spans], _GROUPS_TO_KEEP)


def _group(lookup: Lookup, span: tuple[int, int, int]) -> tuple[Lookup, Tensor]:
    start, stop, width = span
    slots, scale, mask = (part[start:stop, :width] for part in lookup[1:4])
    return Lookup(lookup.table, slots, scale, mask), mask


class Standardizer(nn.Module):
    """Centres and scales each column, by statistics that training leaves alone."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def measure(self, batches: Iterable[Tensor]) -> None:
        """Take the statistics from these rows (n_rows, size)."""
        n_rows, sums, squares = 0, torch.zeros(()), torch.zeros(())
        for batch in batches:
            x = batch.cpu().double()
            n_rows, sums, squares = n_rows + len(x), sums + x.sum(0), squares + x.square().sum(0)
        # MPS has no float64.
        self.mean.copy_((sums / n_rows).float())
        # One more row, of variance 1, keeps the scale sane with few rows or a constant column.
        self.scale.copy_(((squares - sums.square() / n_rows + 1) / (n_rows + 1)).rsqrt().float())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale


class ChunkedEncoder(Hierarchy):
    """Chunked BERT. Each of `groups` loads some chunks' token states and their mask.

    With an `encoder` to tune, it loads their token ids instead of states. `standardizers` are for
    the token states and the chunks' vectors. Both vary little around a large mean, of which dropout
    would make noise. Without the first, the TextCNN's mean would drift away from the second's.
    """

    def __init__(
        self,
        encoder: nn.Module | None,
        summarize: Callable[[Tensor, Tensor], Tensor],
        convolutions: ConvolutionPooler | None,
        standardizers: tuple[Standardizer, Standardizer] | None,
        dropout: float,
        document_level: AttentiveEncoder,
        head: Head,
    ) -> None:
        super().__init__(document_level, head)
        self.encoder = encoder
        self.summarize = summarize
        self.convolutions = convolutions
        self.scale_states: Any
        self.scale_chunks: Any
        self.scale_states, self.scale_chunks = standardizers or (nn.Identity(), nn.Identity())
        self.dropout = Dropout(dropout)

    def train(self, mode: bool = True) -> "ChunkedEncoder":
        super().train(mode)
        if self.encoder is not None:
            # Its own dropout would draw on torch's global generator.
            self.encoder.eval()
        return self

    def forward(self, groups: Sequence[Group], grid: Tensor, n_parts: Tensor) -> Tensor:
        keep = _GROUPS_TO_KEEP if self.encoder is None else 0
        chunks = encode_groups(self, [partial(self._chunks, load) for load in groups], keep)
        return self.classify(self.dropout(chunks), grid, n_parts)

    def attention(self, groups: Sequence[Group], grid: Tensor, n_parts: Tensor) -> Tensor:
        """The weights of the chunks (batch, parts)."""
        return self.weigh_parts(torch.cat([self._chunks(load) for load in groups]), grid, n_parts)

    @torch.no_grad()
    def measure(self, groups: Sequence[Group]) -> None:
        """Set the standardizers from these chunks."""
        self.scale_states.measure(x[mask] for x, mask in map(self._states, groups))
        self.scale_chunks.measure(self._features(*self._states(load)) for load in groups)

    def _chunks(self, load: Group) -> Tensor:
        return self.scale_chunks(self._features(*self._states(load)))

    def _states(self, load: Group) -> tuple[Tensor, Tensor]:
        x, mask = load()
        if self.encoder is not None:
            x = self.encoder(input_ids=x, attention_mask=mask.long()).last_hidden_state
        return x, mask

    def _features(self, states: Tensor, mask: Tensor) -> Tensor:
        x = self.scale_states(states)
        if self.convolutions is None:
            return self.summarize(x, mask)
        maxima = self.run(self.convolutions, x, mask)
        if isinstance(self.scale_chunks, Standardizer):
            # In training they grow tenfold together, which would saturate the LSTM.
            maxima = F.layer_norm(maxima, maxima.shape[1:])
        return torch.cat([self.summarize(x, mask), maxima], dim=1)
