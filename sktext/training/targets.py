"""What a network learns to give for each row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, check_soft_targets
from sktext.training.batching import EncodedDataset, Inputs


@dataclass(frozen=True, eq=False)
class Targets:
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

    def label(self, inputs: Inputs) -> EncodedDataset:
        def floats(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=inputs.device)

        codes = torch.tensor(self.codes, device=inputs.device)
        targets = codes if self.soft is None else floats(self.soft)
        weights = floats(self.weights / self.weights.mean()) if self.is_weighted else None
        return EncodedDataset(inputs, self.codec.decode(self.codes), codes, targets, weights)
