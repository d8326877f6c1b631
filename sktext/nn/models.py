"""Whole models, from a batch's inputs to its logits."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from sktext.nn.fast import MaskedModule
from sktext.nn.layers import Lookup, RecurrentEncoder, TokenEmbedding, TokenStates, length_mask
from sktext.nn.poolers import AttentionPooler, ConvolutionPooler
from sktext.nn.randomness import Dropout, with_same_dropout

# It loads some chunks' token ids or states, and their mask.
Group = Callable[[], tuple[Tensor, Tensor]]

# Past this many groups in a step, activations are computed twice instead of being kept.
_GROUPS_TO_KEEP = 8
_TUNED_GROUPS_TO_KEEP = 2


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


class SequenceModel(MaskedModule):
    """Embed, encode, pool, head."""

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


class LeNet(nn.Module):
    """LeNet-5 on a square grid, which holds a vector, then any shuffled copies of it, then zeros.

    Pooling blurs neighbouring cells together. Each copy has other neighbours, so what is lost in
    one survives in another.
    """

    def __init__(
        self,
        size: int,
        n_outputs: int,
        n_filters: tuple[int, int],
        kernel_size: int,
        dropout: float,
        pooling: str = "mean",
        activation: str = "tanh",
        n_copies: int = 1,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.side = math.isqrt(size * n_copies - 1) + 1
        generator = torch.Generator().manual_seed(0)
        orders = [torch.randperm(size, generator=generator) for _ in range(n_copies - 1)]
        self.shuffled: Tensor | None
        self.register_buffer("shuffled", torch.cat(orders) if orders else None)
        self.dropout = Dropout(input_dropout)
        subsample: Any = {"mean": nn.AvgPool2d, "max": nn.MaxPool2d}[pooling]
        squash = {"tanh": nn.Tanh, "relu": nn.ReLU}[activation]
        layers: list[nn.Module] = []
        for n_in, n_out in zip((1, n_filters[0]), n_filters, strict=True):
            # Padded, so that a grid smaller than LeNet's 32 x 32 survives both stages.
            convolution = nn.Conv2d(n_in, n_out, kernel_size, padding=kernel_size // 2)
            layers += [convolution, squash(), subsample(2, ceil_mode=True)]
        flat_size = n_filters[1] * math.ceil(self.side / 4) ** 2
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat_size, 120), squash())
        self.head = Head(120, n_outputs, 84, dropout, squash)

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.dropout(vectors)
        if self.shuffled is not None:
            vectors = torch.cat([vectors, vectors[:, self.shuffled]], dim=1)
        grid = F.pad(vectors, (0, self.side**2 - vectors.shape[1]))
        return self.head(self.features(grid.view(-1, 1, self.side, self.side)))


class AttentiveEncoder(MaskedModule):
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


class Hierarchy(MaskedModule):
    """Each part of a document becomes a vector, and this upper level joins them by attention.

    `grid` (batch, parts) indexes the vectors of all the groups, end to end.
    """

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
    keep = keep if torch.is_grad_enabled() else len(groups)
    vectors = [encode() for encode in groups[:keep]]
    for encode in groups[keep:]:
        vectors.append(checkpoint(with_same_dropout(encode, module), use_reentrant=False))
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
        groups = [partial(self.sentence_level, *_group(lookup, span)) for span in spans]
        return encode_groups(self, groups, _GROUPS_TO_KEEP)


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


class ScaledLinear(nn.Linear):
    """With unit rows as weights, the logits of a unit vector are `scale` times its cosines."""

    def __init__(self, input_size: int, n_outputs: int, scale: float) -> None:
        super().__init__(input_size, n_outputs)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * super().forward(x)


class PooledEncoder(MaskedModule):
    """A text's vector is the mean of its windows' pooled states, centred and of length 1.

    `grid` (batch, parts) indexes the windows of all the `groups`, end to end. Without centring, the
    vectors of an encoder such as BERT all point nearly the same way.
    """

    centre: Tensor

    def __init__(
        self, encoder: TokenStates, pool: Callable[[Tensor, Tensor], Tensor], head: ScaledLinear
    ) -> None:
        super().__init__()
        self.encoder, self.pool, self.head = encoder, pool, head
        self.register_buffer("centre", torch.zeros(head.in_features))

    def forward(self, groups: Sequence[Group], grid: Tensor, n_parts: Tensor) -> Tensor:
        return self.head(self.normalize(self.average(groups, grid, n_parts)))

    def encode(self, ids: Tensor, mask: Tensor) -> Tensor:
        """One vector for each window."""
        return self.pool(self.run(self.encoder, ids, mask).float(), mask)

    def average(self, groups: Sequence[Group], grid: Tensor, n_parts: Tensor) -> Tensor:
        """One vector for each text, in which a window counts by its length."""
        encoders = [partial(self._with_lengths, load) for load in groups]
        windows = F.embedding(grid, encode_groups(self, encoders, _TUNED_GROUPS_TO_KEEP))
        weights = windows[..., -1:] * length_mask(n_parts, grid.shape[1])[..., None]
        return (windows[..., :-1] * weights).sum(1) / weights.sum(1)

    def normalize(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors - self.centre, dim=1)

    def _with_lengths(self, load: Group) -> Tensor:
        ids, mask = load()
        return torch.cat([self.encode(ids, mask), mask.sum(1, keepdim=True)], dim=1)
