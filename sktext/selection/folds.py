"""Folds across which nothing leaks."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktext.base.splits import group_copies, stratify_groups
from sktext.preprocessing.normalize import normalize


class Fold(NamedTuple):
    """Positions of the rows to train on, and of those to score."""

    train: np.ndarray
    held: np.ndarray


def group_rows(texts: Iterable[str], groups: Any = None) -> np.ndarray:
    """Number the rows, so that those linked by their text or by `groups` share a number.

    Texts that differ only in case, width or white space are the same to a tokenizer, and so here.
    """
    copies = group_copies("".join(normalize(text, True).split()).encode() for text in texts)
    if groups is None:
        return copies
    if np.ndim(groups) != 1 or len(groups) != len(copies):
        raise ValueError(f"groups must hold one value for each of the {len(copies)} rows.")
    given, _ = pd.factorize(np.asarray(groups, dtype=object))
    if (given < 0).any():
        raise ValueError(f"Row {given.argmin()} has no group. Give it one, even if its own.")
    n = len(copies)
    links = sparse.coo_matrix((np.ones(n), (copies, n + given)), shape=(2 * n, 2 * n))
    return pd.factorize(connected_components(links, directed=False)[1][copies])[0]


def deal_folds(
    codes: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each row a fold's number. Groups stay whole, and each class is spread evenly."""
    _, strata = stratify_groups(codes, groups)
    sizes, numbers = np.bincount(groups), np.empty(len(strata), np.int64)
    totals = [0] * n_folds
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        members = members[np.argsort(-sizes[members], kind="stable")]
        filled = [0] * n_folds
        for group, size in zip(members.tolist(), sizes[members].tolist(), strict=True):
            numbers[group] = emptiest = min(zip(filled, totals, range(n_folds), strict=True))[2]
            filled[emptiest] += size
            totals[emptiest] += size
    return numbers[groups]


def list_folds(numbers: np.ndarray) -> list[Fold]:
    """Hold out each number in turn. Rows numbered -1 always train."""
    return [
        Fold(np.flatnonzero(numbers != number), np.flatnonzero(numbers == number))
        for number in np.unique(numbers[numbers >= 0])
    ]
