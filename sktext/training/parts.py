"""Batches of documents that are made of parts: sentences, or chunks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sktext.base.tokens import offsets_of, ragged_positions
from sktext.training.batching import BatchPlan, plan_batches, send

# Parts of like length are encoded together, about this many tokens at a time.
_TOKENS_PER_GROUP = 8_192


@dataclass(frozen=True, eq=False)
class Parts:
    """Document ``i`` is made of the parts from ``offsets[i]`` to ``offsets[i + 1]``."""

    device: torch.device
    offsets: np.ndarray
    part_lengths: np.ndarray

    # The groups differ from batch to batch, and the host plans them.
    is_resident = False

    @property
    def lengths(self) -> np.ndarray:
        """The tokens in each document."""
        return np.diff(offsets_of(self.part_lengths)[self.offsets])

    def group(
        self, rows: Tensor, max_tokens: int | None = None
    ) -> tuple[BatchPlan, dict[str, Tensor]]:
        """Group these documents' parts by length, and say how to put them back in order."""
        chosen = rows.numpy()
        counts = np.diff(self.offsets)[chosen]
        parts = ragged_positions(self.offsets[chosen], counts)
        plan = plan_batches(
            self.part_lengths[parts], len(parts), max_tokens=max_tokens or _TOKENS_PER_GROUP
        )
        grid = np.zeros((len(chosen), counts.max()), np.int64)
        grid[np.arange(counts.max()) < counts[:, None]] = np.argsort(plan.order)
        layout = {"grid": grid, "n_parts": counts}
        tensors = {
            name: send(torch.from_numpy(array), self.device) for name, array in layout.items()
        }
        return BatchPlan(parts[plan.order], plan.spans), tensors
