"""The split that a classifier makes inside `fit`."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

# More held-out rows than this would sharpen an estimate less than they help in training.
MOST_HELD_OUT = 5_000


def group_copies(contents: Iterable[bytes]) -> np.ndarray:
    """Number the rows so that rows with the same content share a number."""
    groups: dict[bytes, int] = {}
    digests = (blake2b(content, digest_size=16).digest() for content in contents)
    return np.array([groups.setdefault(digest, len(groups)) for digest in digests], dtype=np.int64)


def row_contents(X: Any) -> Iterator[bytes]:
    if not sparse.issparse(X):
        return (row.tobytes() for row in X)
    X = X.tocsr()
    spans = pairwise(X.indptr.tolist())
    return (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans)


def hold_out(
    codes: np.ndarray, groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return training rows and held-out rows, stratified by class.

    A group stays on one side. Each class gives up `fraction` of its groups, rounded down, so a
    rare class stays in training, and a tiny corpus holds nothing out.
    """
    names, group_strata = stratify_groups(codes, groups)
    chosen = []
    for stratum in np.unique(group_strata):
        members = rng.permutation(names[group_strata == stratum])
        chosen.append(members[: int(len(members) * fraction)])
    held = np.isin(groups, np.concatenate(chosen))
    return np.flatnonzero(~held), np.flatnonzero(held)


def stratify_groups(codes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups' numbers in order, and the class that each counts under: its rarest."""
    strata = codes if codes.ndim == 1 else _rarest_label(codes)
    by_rarity = np.argsort(np.bincount(strata)[strata], kind="stable")
    names, first = np.unique(groups[by_rarity], return_index=True)
    return names, strata[by_rarity[first]]


def _rarest_label(matrix: np.ndarray) -> np.ndarray:
    rarest = np.where(matrix, matrix.sum(axis=0), np.inf).argmin(axis=1)
    return np.where(matrix.any(axis=1), rarest, matrix.shape[1])
