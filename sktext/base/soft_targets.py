"""Probabilities that a classifier learns in place of labels."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.inputs import as_pandas
from sktext.base.labels import LabelCodec, read_labels


def classes_named_by(soft_targets: Any, y: Any) -> list[Any] | None:
    """A teacher may know a class that it gives to no row. A 0/1 matrix has them all already."""
    soft_targets = as_pandas(soft_targets)
    if isinstance(soft_targets, pd.DataFrame) and read_labels(y)[0] != "matrix":
        return soft_targets.columns.tolist()
    return None


def check_soft_targets(given: Any, codec: LabelCodec, n_rows: int) -> np.ndarray:
    classes = codec.classes.tolist()
    is_frame = isinstance(given := as_pandas(given), pd.DataFrame)
    if is_frame and sorted(map(repr, given.columns.tolist())) != sorted(map(repr, classes)):
        raise ValueError(
            f"soft_targets must have the columns {reprlib.repr(classes)}, the classes."
        )
    soft = np.asarray(
        given.iloc[:, given.columns.get_indexer(classes)] if is_frame else given, dtype=float
    )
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
