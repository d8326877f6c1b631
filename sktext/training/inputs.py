"""The kinds of `Inputs`: vectors, token sequences, and documents in sentences or chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktext.base.tokens import TokenIds, offsets_of, ragged_positions
from sktext.encoders.cache import FrozenStates
from sktext.encoders.encoder import Encoder
from sktext.system.devices import has_room_for
from sktext.training.batching import BatchPlan, Rows, Shape, padded_widths, plan_batches, send

# With BERT-base, a step on a block of this many positions takes about 2 GB.
_LARGEST_BLOCK = 2**17

# From the numbers of some chunks and a width, to their padded ids or states and a mask.
_Load = Callable[[Any, int], tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class Vectors:
    """A dense vector for each row."""

    vectors: Tensor
    device: torch.device

    @property
    def is_resident(self) -> bool:
        return self.vectors.device.type == self.device.type

    @property
    def lengths(self) -> np.ndarray:
        return np.ones(len(self.vectors), np.int64)

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        return Shape(width, self.is_resident)

    def batch(self, rows: Rows) -> dict[str, Tensor]:
        indices = rows.indices if self.is_resident else torch.from_numpy(rows.on_host)
        return {"vectors": send(self.vectors[indices], self.device)}


class Sequences:
    """A corpus as flat tensors. Each ends in one more entry, to which all padding points.

    A corpus too large for its `device` stays on the CPU, and is sent a batch at a time.
    """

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

        self.device, self.lengths = device, tokens.lengths
        self.offsets = torch.tensor(tokens.offsets, device=home)
        # Which of the corpus's distinct words each token is, and each such word's id in the model.
        self.words = with_padding(tokens.ids, len(word_ids))
        self.word_ids = with_padding(word_ids.astype(np.int64))
        self.word_vectors, self.weights = floats(word_vectors), floats(weights)
        self.document_vectors = floats(document_vectors)

    @property
    def is_resident(self) -> bool:
        return self.offsets.device.type == self.device.type

    def shape_of(self, rows: np.ndarray, width: int) -> Shape:
        return Shape(width, self.is_resident)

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
class Parts:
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
            return cls(device, offsets, lengths, _LARGEST_BLOCK, _keep(states, windows, device))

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


def _keep(states: FrozenStates, windows: list[np.ndarray], device: torch.device) -> _Load:
    lengths = np.array(list(map(len, windows)))
    bounds = offsets_of(lengths)
    table = torch.zeros(bounds[-1] + 1, states.width, dtype=torch.float16, device=device)
    for part, found in states.read(windows):
        table[bounds[part] : bounds[part + 1]] = send(torch.from_numpy(found), device)
    return _gather_from(table, lengths)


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
