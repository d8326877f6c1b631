"""Batches of documents that are made of parts: sentences, or chunks."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sktext.base.tokens import offsets_of, ragged_positions
from sktext.training.batching import BatchPlan, Rows, Shape, plan_batches, send


@dataclass(eq=False)
class Parts:
    """Document ``i`` is made of the parts from ``offsets[i]`` to ``offsets[i + 1]``.

    Padding costs a CPU time, so the host groups a batch's parts by length. It costs a GPU less than
    more calls do, so there they make one block, of a size that recurs. A batch whose block would
    have more positions than `largest_block` is grouped too, which bounds its memory.
    """

    # Parts of like length are encoded together, about this many tokens at a time.
    tokens_per_group: ClassVar[int] = 8_192

    device: torch.device
    offsets: np.ndarray
    part_lengths: np.ndarray
    largest_block: int
    _device_offsets: Tensor = field(init=False)

    def __post_init__(self) -> None:
        # Now, since a step that is being recorded cannot copy from the host.
        self._device_offsets = send(torch.from_numpy(self.offsets), self.device)

    def gather_groups(self, groups: BatchPlan) -> dict[str, Any]:
        """The module's arguments for the parts in these groups."""
        raise NotImplementedError

    def gather_block(self, parts: Tensor, width: int) -> dict[str, Any]:
        """The same for one group, with no help from the host."""
        raise NotImplementedError

    @cached_property
    def lengths(self) -> np.ndarray:
        """The tokens in each document."""
        return np.diff(offsets_of(self.part_lengths)[self.offsets])

    @cached_property
    def _longest_parts(self) -> np.ndarray:
        return np.maximum.reduceat(self.part_lengths, self.offsets[:-1])

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        if self.largest_block:
            counts = self.offsets[rows + 1] - self.offsets[rows]
            longest = min(self._widen(self._longest_parts[rows].max()), self._longest_parts.max())
            block = Shape(
                max(int(longest), 1), True, _round_up(counts.sum()), _round_up(counts.max())
            )
            positions = max(block.n_parts * block.width, len(rows) * block.parts_per_row)
            if positions <= self.largest_block:
                return block
        return Shape(width, on_device=False)

    def _widen(self, length: Any) -> int:
        return _round_up(length)

    def batch(self, rows: Rows) -> dict[str, Any]:
        return self._as_block(rows) if rows.shape.on_device else self.as_groups(rows.on_host)

    def as_groups(self, rows: np.ndarray) -> dict[str, Any]:
        """The module's arguments for these documents, as the host plans them."""
        counts = self.offsets[rows + 1] - self.offsets[rows]
        parts = ragged_positions(self.offsets[rows], counts)
        max_tokens = self.tokens_per_group * (8 if self.device.type == "cuda" else 1)
        plan = plan_batches(self.part_lengths[parts], len(parts), max_tokens=max_tokens)
        grid = np.zeros((len(rows), counts.max()), np.int64)
        grid[np.arange(counts.max()) < counts[:, None]] = np.argsort(plan.order)
        return {
            "grid": send(torch.from_numpy(grid), self.device),
            "n_parts": send(torch.from_numpy(counts), self.device),
            **self.gather_groups(BatchPlan(parts[plan.order], plan.spans)),
        }

    def _as_block(self, rows: Rows) -> dict[str, Any]:
        offsets, shape = self._device_offsets, rows.shape
        starts = offsets[rows.indices]
        counts = offsets[rows.indices + 1] - starts
        ends = counts.cumsum(0)
        firsts, last = ends - counts, ends[-1] - 1
        # The spare places repeat the last part, and the grid's mask hides them.
        places = torch.arange(shape.n_parts, device=self.device).minimum(last)
        owners = torch.searchsorted(ends, places, right=True)
        grid = firsts[:, None] + torch.arange(shape.parts_per_row, device=self.device)
        return {
            "grid": grid.minimum(last),
            "n_parts": counts,
            **self.gather_block((starts - firsts)[owners] + places, shape.width),
        }


def prefers_blocks(device: torch.device) -> bool:
    return device.type == "cuda"


def _round_up(size: Any) -> int:
    """To a power of two."""
    return 1 << max(int(size) - 1, 0).bit_length()
