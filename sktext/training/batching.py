"""Datasets that are encoded once, and their batches of like length, gathered on the device."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Protocol, Self

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, check_soft_targets

# Long documents come in smaller batches, so that a batch's memory has a bound.
TOKENS_PER_BATCH = 32_768

Batch = tuple[dict[str, Any], Any]


class Shape(NamedTuple):
    """What fixes the sizes of a batch's tensors, beside its number of rows."""

    width: int
    on_device: bool  # whether the device gathers the batch unaided, as a graph needs
    n_parts: int = 0  # room for the sentences or chunks of all the rows
    parts_per_row: int = 0


class Rows(NamedTuple):
    """The rows of one batch."""

    indices: Tensor  # on the device
    on_host: np.ndarray
    shape: Shape


class Inputs(Protocol):
    """Documents that are encoded for a device."""

    @property
    def device(self) -> torch.device: ...

    @property
    def lengths(self) -> np.ndarray:
        """The number of positions in each row."""

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        """The shape of a batch of these rows, none of which is longer than `width`."""

    def batch(self, rows: Rows) -> dict[str, Any]:
        """The module's arguments."""


class _WatchedInputs(dict[str, Any]):
    """Notes which keys are asked for, so that a loss that ignores its weights is noticed."""

    keys_read: set[str]

    def __getitem__(self, key: str) -> Any:
        vars(self).get("keys_read", set()).add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@dataclass(frozen=True, eq=False)
class EncodedDataset(Dataset):
    """Inputs, and their labels if any. skorch's scoring callbacks hand `X` and `y` to a scorer."""

    X: Inputs
    y: np.ndarray | None = None
    codes: Tensor | None = None
    targets: Tensor | None = None  # the codes, or soft targets
    weights: Tensor | None = None  # with a mean of 1
    keys_read: set[str] = field(default_factory=set)  # of any batch's inputs

    def __len__(self) -> int:
        return len(self.X.lengths)

    def __getitem__(self, row: int) -> NoReturn:
        raise TypeError("Rows are gathered a batch at a time. Use net.get_iterator(dataset).")

    def batch(self, rows: Rows) -> Batch:
        inputs = self.X.batch(rows)
        if self.weights is not None:
            inputs = _WatchedInputs(inputs, sample_weight=self.weights[rows.indices])
            inputs.keys_read = self.keys_read
        return inputs, None if self.targets is None else self.targets[rows.indices]


@dataclass(frozen=True, eq=False)
class Targets:
    """What a network learns to give for each row."""

    codec: LabelCodec
    codes: np.ndarray
    weights: np.ndarray
    soft: np.ndarray | None
    is_weighted: bool

    @classmethod
    def check(
        cls,
        codec: LabelCodec,
        codes: np.ndarray,
        sample_weight: Any = None,
        soft_targets: Any = None,
    ) -> Self:
        soft = None if soft_targets is None else check_soft_targets(soft_targets, codec, len(codes))
        weights = check_sample_weight(sample_weight, len(codes))
        return cls(codec, codes, weights, soft, sample_weight is not None)

    def take(self, rows: np.ndarray) -> Self:
        soft = None if self.soft is None else self.soft[rows]
        return replace(self, codes=self.codes[rows], weights=self.weights[rows], soft=soft)

    def with_each_class(self) -> Self:
        """These rows, and then one of each class, with its rows' mean weight."""
        classes = np.arange(len(self.codec.classes))
        counts, sums = (np.bincount(self.codes, w, len(classes)) for w in (None, self.weights))
        weights = np.where(counts, sums / counts.clip(1), self.weights.mean())
        soft = None if self.soft is None else np.vstack([self.soft, np.eye(len(classes))])
        codes, weights = np.append(self.codes, classes), np.append(self.weights, weights)
        return replace(self, codes=codes, weights=weights, soft=soft)

    def to_dataset(self, inputs: Inputs) -> EncodedDataset:
        def floats(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=inputs.device)

        codes = torch.tensor(self.codes, device=inputs.device)
        targets = codes if self.soft is None else floats(self.soft)
        weights = floats(self.weights / self.weights.mean()) if self.is_weighted else None
        return EncodedDataset(inputs, self.codec.decode(self.codes), codes, targets, weights)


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

    def rows(self, inputs: Inputs) -> Iterator[Rows]:
        on_device = send(torch.from_numpy(self.order), inputs.device)
        for start, stop, width in self.spans:
            chosen = self.order[start:stop]
            yield Rows(on_device[start:stop], chosen, inputs.shape_of(chosen, width))


def plan_batches(
    lengths: np.ndarray,
    batch_size: int,
    rng: np.random.Generator | None = None,
    max_tokens: int = TOKENS_PER_BATCH,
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


def plan_in_order(lengths: np.ndarray, batch_size: int) -> BatchPlan:
    """Keep the rows as they come, at the cost of more padding."""
    widths, spans, start = padded_widths(lengths), [], 0
    while start < len(widths):
        widest = np.maximum.accumulate(widths[start : start + batch_size])
        size = max(int((widest * np.arange(1, len(widest) + 1) <= TOKENS_PER_BATCH).sum()), 1)
        spans.append((start, start + size, int(widest[size - 1])))
        start += size
    return BatchPlan(np.arange(len(widths)), spans)


def plan_inference(inputs: Inputs, batch_size: int | str) -> BatchPlan:
    """No activations are kept, so a GPU has room for the large batches that keep it busy."""
    size = 256 if batch_size == "auto" else int(batch_size)
    if inputs.device.type == "cuda":
        return plan_batches(inputs.lengths, 16 * size, max_tokens=4 * TOKENS_PER_BATCH)
    return plan_batches(inputs.lengths, size)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the CPU without waiting for the device to finish its work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
