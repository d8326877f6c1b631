"""Batches of similar length, gathered on the device from a corpus that is encoded once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor

# Long documents come in smaller batches, so that a batch's memory has a bound.
_TOKENS_PER_BATCH = 32_768


class Inputs(Protocol):
    """Documents that are encoded, and on their device."""

    @property
    def lengths(self) -> np.ndarray:
        """The number of positions in each row."""

    @property
    def is_resident(self) -> bool:
        """Whether the device gathers a batch unaided. If not, `batch` takes rows on the CPU."""

    def batch(self, rows: Tensor, width: int) -> dict[str, Tensor]:
        """The module's arguments for these rows, padded to `width`."""


def padded_widths(lengths: np.ndarray) -> np.ndarray:
    """Round up to 4, 8, 12 ... 32, then 40, 48, 56, 64, 80 ...: four widths for each doubling."""
    lengths = np.maximum(lengths, 1)
    steps = 2 ** np.maximum(np.ceil(np.log2(lengths)).astype(np.int64) - 3, 2)
    return -(-lengths // steps) * steps


@dataclass(frozen=True)
class BatchPlan:
    """The rows of one pass, in order, and each batch's (start, stop, width) within them."""

    order: np.ndarray
    spans: list[tuple[int, int, int]]

    def steps(self, device: torch.device) -> Iterator[tuple[Tensor, Tensor, int]]:
        """Yield each batch's rows on the device, the same on the CPU, and its width."""
        on_host = torch.from_numpy(self.order)
        on_device = on_host.to(device)
        for start, stop, width in self.spans:
            yield on_device[start:stop], on_host[start:stop], width


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the CPU without waiting for the device to finish its work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def plan_batches(
    lengths: np.ndarray,
    batch_size: int,
    rng: np.random.Generator | None = None,
    max_tokens: int = _TOKENS_PER_BATCH,
) -> BatchPlan:
    """Put rows of like length together. With `rng`, shuffle them and the batches."""
    widths = padded_widths(lengths)
    order = np.arange(len(lengths)) if rng is None else rng.permutation(len(lengths))
    order = order[np.argsort(-widths[order], kind="stable")]
    spans, start = [], 0
    while start < len(order):
        width = int(widths[order[start]])
        stop = min(start + min(batch_size, max(max_tokens // width, 1)), len(order))
        spans.append((start, stop, width))
        start = stop
    if rng is not None:
        rng.shuffle(spans)
    return BatchPlan(order, spans)


@dataclass(frozen=True, eq=False)
class LabelledInputs(Dataset):
    """One side of the split. skorch's scoring callbacks hand `X` and `y` to a scorer."""

    X: Inputs
    y: np.ndarray
    targets: Tensor
    weights: Tensor

    def __len__(self) -> int:
        return len(self.y)
