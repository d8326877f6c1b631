"""Datasets that are encoded once, and their batches of like length, gathered on the device.

The kinds of `Inputs` are vectors, token sequences, and documents in sentences or chunks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor
from torch.nn import functional as F

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, check_soft_targets
from sktext.base.tokens import TokenIds, offsets_of, ragged_positions
from sktext.encoders.cache import FrozenStates
from sktext.encoders.encoder import Encoder
from sktext.system.devices import has_room_for

# Long documents come in smaller batches, so that a batch's memory has a bound.
TOKENS_PER_BATCH = 32_768

Batch = tuple[dict[str, Any], Any]

# With BERT-base, a step on a block of this many positions takes about 2 GB.
_LARGEST_BLOCK = 2**17

# From the numbers of some chunks and a width, to their padded ids or states and a mask.
_Load = Callable[[Any, int], tuple[Tensor, Tensor]]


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


class Inputs:
    """Documents that are encoded for a device."""

    device: torch.device
    lengths: np.ndarray  # the number of positions in each row
    is_resident: bool  # on the device, and not sent from the CPU a batch at a time

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        """The shape of a batch of these rows, none of which is longer than `width`."""
        return Shape(width, self.is_resident)

    def batch(self, rows: Rows) -> dict[str, Any]:
        """The module's arguments."""
        raise NotImplementedError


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


class Vectors(Inputs):
    """A dense vector for each row."""

    def __init__(self, vectors: Tensor, device: torch.device) -> None:
        self.vectors, self.device, self.lengths = vectors, device, np.ones(len(vectors), np.int64)
        self.is_resident = vectors.device.type == device.type

    def batch(self, rows: Rows) -> dict[str, Tensor]:
        indices = rows.indices if self.is_resident else torch.from_numpy(rows.on_host)
        return {"vectors": send(self.vectors[indices], self.device)}


class Sequences(Inputs):
    """A corpus as flat tensors. Each ends in one more entry, to which all padding points."""

    def __init__(
        self,
        tokens: TokenIds,
        word_ids: np.ndarray,
        device: torch.device,
        word_vectors: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        document_vectors: np.ndarray | None = None,
    ) -> None:
        arrays = [tokens.ids, tokens.offsets, word_ids, word_vectors, weights, document_vectors]
        size = sum(array.nbytes for array in arrays if array is not None)
        home = device if has_room_for(size, device) else torch.device("cpu")

        def with_padding(values: np.ndarray, padding: int = 0) -> Tensor:
            end = np.full((1, *values.shape[1:]), padding, values.dtype)
            return torch.from_numpy(np.concatenate([values, end])).to(home)

        def floats(values: np.ndarray | None) -> Tensor | None:
            return None if values is None else with_padding(values.astype(np.float32, copy=False))

        self.device, self.lengths, self.is_resident = device, tokens.lengths, home == device
        self.offsets = torch.tensor(tokens.offsets, device=home)
        # Which of the corpus's distinct words each token is, and each such word's id in the model.
        self.words = with_padding(tokens.ids, len(word_ids))
        self.word_ids = with_padding(word_ids.astype(np.int64))
        self.word_vectors, self.weights = floats(word_vectors), floats(weights)
        self.document_vectors = floats(document_vectors)

    def batch(self, rows: Rows) -> dict[str, Tensor]:
        indices = rows.indices if self.is_resident else torch.from_numpy(rows.on_host)
        return self.gather(indices, rows.shape.width)

    def gather(self, rows: Tensor, width: int, compact: bool = False) -> dict[str, Tensor]:
        """`compact` lists each word once on a GPU too, for which the host has to wait."""
        rows = send(rows, self.offsets.device)
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        positions = starts[:, None] + torch.arange(width, device=rows.device)
        positions = torch.where(positions < stops[:, None], positions, len(self.words) - 1)
        share_slots = self._distinct_words if compact or rows.is_cpu else self._first_occurrences
        words, slots = share_slots(self.words[positions])
        batch = {"ids": self.word_ids[words], "slots": slots, "lengths": stops - starts}
        if self.word_vectors is not None:
            batch["vectors"] = torch.embedding(self.word_vectors, words)
        if self.weights is not None:
            batch["weights"] = self.weights[positions]
        if self.document_vectors is not None:
            batch["document"] = self.document_vectors[rows]
        return batch if self.is_resident else {k: send(v, self.device) for k, v in batch.items()}

    def _first_occurrences(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """A slot for each position, so that sizes are fixed. A word uses only its first."""
        listed = words.flatten().sort().values
        return listed, torch.searchsorted(listed, words)

    def _distinct_words(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """List a batch's words, and say which of them stands at each position."""
        distinct, slots = words.unique(return_inverse=True)
        # A kernel is compiled for each new shape, so there must be few.
        spare = int(padded_widths(np.array(len(distinct)))) - len(distinct)
        return F.pad(distinct, (0, spare), value=len(self.word_ids) - 1), slots


@dataclass(eq=False)
class Parts(Inputs):
    """Document ``i`` is made of the sentences or chunks ``offsets[i]`` to ``offsets[i + 1]``.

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

    def __post_init__(self) -> None:
        self.lengths = np.diff(offsets_of(self.part_lengths)[self.offsets])
        # Now, since a step that is being recorded cannot copy from the host.
        self._device_offsets = send(torch.from_numpy(self.offsets), self.device)

    def gather_groups(self, groups: BatchPlan) -> dict[str, Any]:
        """The module's arguments for the parts in these groups."""
        raise NotImplementedError

    def gather_block(self, parts: Tensor, width: int) -> dict[str, Any]:
        """The same for one group, with no help from the host."""
        raise NotImplementedError

    @cached_property
    def _longest_parts(self) -> np.ndarray:
        return np.maximum.reduceat(self.part_lengths, self.offsets[:-1])

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        if self.largest_block:
            counts = self.offsets[rows + 1] - self.offsets[rows]
            n_parts, per_row = _round_up(counts.sum()), _round_up(counts.max())
            longest = min(self._widen(self._longest_parts[rows].max()), self._longest_parts.max())
            block = Shape(max(int(longest), 1), True, n_parts, per_row)
            if max(n_parts * block.width, len(rows) * per_row) <= self.largest_block:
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


@dataclass(eq=False)
class Chunks(Parts):
    """A pretrained encoder's chunks: their token ids, or its frozen states.

    A group is loaded only when the module comes to it, so that few are in memory at once.
    """

    load: _Load

    @classmethod
    def of_ids(
        cls, by_document: list[list[np.ndarray]], encoder: Encoder, device: torch.device
    ) -> Self:
        windows, offsets, lengths = _flatten(by_document)

        def load(parts: np.ndarray, width: int) -> tuple[Tensor, Tensor]:
            return encoder.pad([windows[part] for part in parts], lengths[parts].max(), device)

        return cls(device, offsets, lengths, 0, load)

    @classmethod
    def of_states(
        cls,
        by_document: list[list[np.ndarray]],
        states: FrozenStates,
        device: torch.device,
        keep: bool,
    ) -> Self:
        """With `keep`, the states stay on a GPU that has room for them."""
        windows, offsets, lengths = _flatten(by_document)
        size = 2 * int(lengths.sum()) * states.width
        if keep and prefers_blocks(device) and has_room_for(size, device):
            bounds = offsets_of(lengths)
            table = torch.zeros(bounds[-1] + 1, states.width, dtype=torch.float16, device=device)
            for part, found in states.read(windows):
                table[bounds[part] : bounds[part + 1]] = send(torch.from_numpy(found), device)
            return cls(device, offsets, lengths, _LARGEST_BLOCK, _gather_from(table, lengths))

        def load(parts: np.ndarray, width: int) -> tuple[Tensor, Tensor]:
            padded = np.zeros((len(parts), width, states.width), np.float16)
            for row, found in states.read([windows[part] for part in parts]):
                padded[row, : len(found)] = found
            mask = torch.from_numpy(np.arange(width) < lengths[parts, None])
            return send(torch.from_numpy(padded), device).float(), send(mask, device)

        return cls(device, offsets, lengths, 0, load)

    def gather_groups(self, groups: BatchPlan) -> dict[str, Any]:
        order = groups.order
        return {"groups": [partial(self.load, order[a:b], width) for a, b, width in groups.spans]}

    def gather_block(self, parts: Tensor, width: int) -> dict[str, Any]:
        return {"groups": [partial(self.load, parts, width)]}


class Windows(Chunks):
    """Token ids for an encoder that is being tuned, whose every position is dear."""

    # BERT-base keeps 0.7 MB of activations for each.
    tokens_per_group = 2_048

    @classmethod
    def on_device(
        cls, by_document: list[list[np.ndarray]], padding_id: int, widest: int, device: torch.device
    ) -> Self:
        """Padding stops at `widest`, past which the encoder may have no positions."""
        windows, offsets, lengths = _flatten(by_document)
        table = torch.from_numpy(np.concatenate([*windows, [padding_id]])).to(device)
        largest_block = 8 * cls.tokens_per_group if prefers_blocks(device) else 0
        gather = _gather_from(table, lengths)

        def load(parts: Any, width: int) -> tuple[Tensor, Tensor]:
            return gather(parts, min(width, widest))

        return cls(device, offsets, lengths, largest_block, load)

    def _widen(self, length: Any) -> int:
        return int(padded_widths(np.array(length)))


def _flatten(by_document: list[list[np.ndarray]]) -> tuple[list[np.ndarray], Any, Any]:
    windows = list(chain.from_iterable(by_document))
    counts, lengths = (np.array(list(map(len, each)), np.int64) for each in (by_document, windows))
    return windows, offsets_of(counts), lengths


def _gather_from(table: Tensor, lengths: np.ndarray) -> _Load:
    """The table holds the chunks end to end, and one more row, to which all padding points."""
    offsets = torch.from_numpy(offsets_of(lengths)).to(table.device)

    def load(parts: Any, width: int) -> tuple[Tensor, Tensor]:
        parts = send(torch.as_tensor(parts), table.device)
        positions = offsets[parts, None] + torch.arange(width, device=table.device)
        mask = positions < offsets[parts + 1, None]
        found = table[torch.where(mask, positions, len(table) - 1)]
        return found.float() if found.is_floating_point() else found, mask

    return load
