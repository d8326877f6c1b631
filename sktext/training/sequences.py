"""Token sequences on a device."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktext.base.tokens import TokenIds
from sktext.system.devices import has_room_for
from sktext.training.batching import Rows, Shape, padded_widths, send


@dataclass(frozen=True, eq=False)
class Sequences:
    """A corpus as flat tensors. Each ends in one more entry, to which all padding points.

    A corpus too large for its `device` stays on the CPU, and is sent a batch at a time.
    """

    device: torch.device
    lengths: np.ndarray
    offsets: Tensor
    words: Tensor  # for each token, which of the corpus's distinct words it is
    word_ids: Tensor  # for each distinct word, its id in the model
    word_vectors: Tensor | None
    weights: Tensor | None
    document_vectors: Tensor | None

    @classmethod
    def build(
        cls,
        tokens: TokenIds,
        word_ids: np.ndarray,
        device: torch.device,
        word_vectors: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        document_vectors: np.ndarray | None = None,
    ) -> Self:
        arrays = [tokens.ids, tokens.offsets, word_ids, word_vectors, weights, document_vectors]
        size = sum(array.nbytes for array in arrays if array is not None)
        home = device if has_room_for(size, device) else torch.device("cpu")

        def with_padding(values: np.ndarray, padding: int = 0) -> Tensor:
            end = np.full((1, *values.shape[1:]), padding, values.dtype)
            return torch.from_numpy(np.concatenate([values, end])).to(home)

        def floats(values: np.ndarray | None) -> Tensor | None:
            return None if values is None else with_padding(values.astype(np.float32, copy=False))

        return cls(
            device,
            tokens.lengths,
            torch.tensor(tokens.offsets, device=home),
            with_padding(tokens.ids, len(word_ids)),
            with_padding(word_ids.astype(np.int64)),
            floats(word_vectors),
            floats(weights),
            floats(document_vectors),
        )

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
