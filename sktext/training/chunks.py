"""Documents as chunks for a pretrained encoder: their token ids, or its frozen states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sktext.base.tokens import offsets_of
from sktext.encoders.cache import FrozenStates
from sktext.encoders.encoder import Encoder
from sktext.system.devices import has_room_for
from sktext.training.batching import BatchPlan, padded_widths, send
from sktext.training.parts import Parts, prefers_blocks

# With BERT-base, a step on a block of this many positions takes about 2 GB.
_LARGEST_BLOCK = 2**17

# From the numbers of some chunks and a width, to their padded ids or states and a mask.
_Load = Callable[[Any, int], tuple[Tensor, Tensor]]


@dataclass(eq=False)
class Chunks(Parts):
    """A group is loaded only when the module comes to it, so that few are in memory at once."""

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
