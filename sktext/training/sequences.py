"""Token sequences on a device."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sktext.base.tokens import TokenIds


@dataclass(frozen=True, eq=False)
class Sequences:
    """A corpus as flat tensors. Each ends in one more entry, to which all padding points."""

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
        def with_padding(values: np.ndarray, padding: int = 0) -> Tensor:
            end = np.full((1, *values.shape[1:]), padding, values.dtype)
            return torch.from_numpy(np.concatenate([values, end])).to(device)

        def floats(values: np.ndarray | None) -> Tensor | None:
            return None if values is None else with_padding(values.astype(np.float32, copy=False))

        return cls(
            tokens.lengths,
            torch.tensor(tokens.offsets, device=device),
            with_padding(tokens.ids, len(word_ids)),
            with_padding(word_ids.astype(np.int64)),
            floats(word_vectors),
            floats(weights),
            floats(document_vectors),
        )

    def batch(self, rows: Tensor, width: int) -> dict[str, Tensor]:
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        positions = starts[:, None] + torch.arange(width, device=rows.device)
        positions = torch.where(positions < stops[:, None], positions, len(self.words) - 1)
        words = self.words[positions]
        batch = {"ids": self.word_ids[words], "lengths": stops - starts}
        if self.word_vectors is not None:
            batch["vectors"] = torch.embedding(self.word_vectors, words)
        if self.weights is not None:
            batch["weights"] = self.weights[positions]
        if self.document_vectors is not None:
            batch["document"] = self.document_vectors[rows]
        return batch
