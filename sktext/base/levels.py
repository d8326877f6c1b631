"""Reading labels as paths, such as "billing/refund"."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.inputs import object_array


def check_separator(classes: np.ndarray, separator: Any) -> None:
    if not (isinstance(separator, str) and separator):
        raise ValueError(f"level_separator must be a string, such as '/'; got {separator!r}.")
    if not any(separator in str(label) for label in classes):
        raise ValueError(
            f"No label holds the level separator {separator!r}: the first is {str(classes[0])!r}. "
            f"Train on labels such as 'billing{separator}refund', or name their own separator."
        )


def cut_paths(classes: np.ndarray, separator: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each level from the top: its paths, and which of them each class lies under.

    A shorter path stands for itself at the levels below its end.
    """
    paths = [str(label).split(separator) for label in classes.tolist()]
    levels = []
    for length in range(1, max(map(len, paths)) + 1):
        cut = [separator.join(p[:length]) for p in paths]
        # "billing / refund" lies under "billing", but a whole label stays as it was written.
        cut = [c.rstrip() if len(p) > length else c for c, p in zip(cut, paths, strict=True)]
        parents, names = pd.factorize(object_array(cut))
        levels.append((names, parents))
    return levels


def add_up(columns: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Sum a column for each class into one for each path above them."""
    return columns @ sparse.csr_matrix((np.ones(len(parents)), (np.arange(len(parents)), parents)))
