"""A pretrained encoder under a linear head."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.embedding import length_mask
from sktext.nn.fast.dispatch import Container
from sktext.nn.hierarchy import Group, encode_groups
from sktext.nn.transformer import TokenStates

# Past this many groups in a step, activations are computed twice instead of being kept.
_GROUPS_TO_KEEP = 2


class ScaledLinear(nn.Linear):
    """With unit rows as weights, the logits of a unit vector are `scale` times its cosines."""

    def __init__(self, input_size: int, n_outputs: int, scale: float) -> None:
        super().__init__(input_size, n_outputs)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * super().forward(x)


class PooledEncoder(Container):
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
        windows = F.embedding(grid, encode_groups(self, encoders, _GROUPS_TO_KEEP))
        weights = windows[..., -1:] * length_mask(n_parts, grid.shape[1])[..., None]
        return (windows[..., :-1] * weights).sum(1) / weights.sum(1)

    def normalize(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors - self.centre, dim=1)

    def _with_lengths(self, load: Group) -> Tensor:
        ids, mask = load()
        return torch.cat([self.encode(ids, mask), mask.sum(1, keepdim=True)], dim=1)
