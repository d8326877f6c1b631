"""What a network learns to give for each row."""

import reprlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, read_labels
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
        soft = None if soft_targets is None else _check_soft(soft_targets, codec, len(codes))
        weights = check_sample_weight(sample_weight, len(codes))
        return cls(codec, codes, weights, soft, sample_weight is not None)

    def take(self, rows: np.ndarray) -> Self:
        soft = None if self.soft is None else self.soft[rows]
        return replace(self, codes=self.codes[rows], weights=self.weights[rows], soft=soft)

    def label(self, inputs: Inputs) -> EncodedDataset:
        def floats(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=inputs.device)

        codes = torch.tensor(self.codes, device=inputs.device)
        targets = codes if self.soft is None else floats(self.soft)
        weights = floats(self.weights / self.weights.mean()) if self.is_weighted else None
        return EncodedDataset(inputs, self.codec.decode(self.codes), codes, targets, weights)


def classes_named_by(soft_targets: Any, y: Any) -> list[Any] | None:
    """A teacher may know a class that it gives to no row. A 0/1 matrix has them all already."""
    if isinstance(soft_targets, pd.DataFrame) and read_labels(y)[0] != "matrix":
        return soft_targets.columns.tolist()
    return None


def _check_soft(given: Any, codec: LabelCodec, n_rows: int) -> np.ndarray:
    classes = codec.classes.tolist()
    is_frame = isinstance(given, pd.DataFrame)
    if is_frame and sorted(map(repr, given.columns.tolist())) != sorted(map(repr, classes)):
        raise ValueError(
            f"soft_targets must have the columns {reprlib.repr(classes)}, the classes."
        )
    soft = np.asarray(given[classes] if is_frame else given, dtype=float)
    if soft.shape != (n_rows, len(classes)):
        raise ValueError(
            f"soft_targets must have a row for each of the {n_rows} documents and a column for "
            f"each of the {len(classes)} classes in y; got shape {soft.shape}. A DataFrame with "
            "the classes as its columns can add classes that y lacks."
        )
    adds_up = codec.multilabel or np.allclose(soft.sum(axis=1), 1, atol=0.01)
    if not (adds_up and (soft >= 0).all() and (soft <= 1).all()):
        raise ValueError(
            "soft_targets must be probabilities, as predict_proba gives: from 0 to 1 and, with one "
            "label a row, adding up to 1 in each row."
        )
    return soft
