"""Folds across which nothing leaks."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktext.base.inputs import check_texts, has_titles
from sktext.preprocessing.normalize import normalize
from sktext.validation.splits import group_copies, stratify_groups

_MARKS = re.compile(r"\W+")
# A shorter body, such as "as in the title", is shared by rows that have nothing in common.
_SHORTEST_BODY = 30


class Fold(NamedTuple):
    """Positions of the rows to train on, and of those to score."""

    train: np.ndarray
    held: np.ndarray


def group_rows(X: Any, groups: Any = None) -> np.ndarray:
    """Number the rows, so that those linked by their text, body or `groups` share a number."""
    keys = [group_copies(map(_essence, check_texts(X)))]
    n = len(keys[0])
    if has_titles(X):
        bodies = enumerate(X["text"])
        keys.append(
            group_copies(
                _essence(b) if len(b) >= _SHORTEST_BODY else b"\0%d" % row for row, b in bodies
            )
        )
    if groups is not None:
        if np.ndim(groups) != 1 or len(groups) != n:
            raise ValueError(f"groups must hold one value for each of the {n} rows.")
        given, _ = pd.factorize(np.asarray(groups, dtype=object))
        if (given < 0).any():
            raise ValueError(f"Row {given.argmin()} has no group. Give it one, even if its own.")
        keys.append(given)
    firsts = np.concatenate([np.unique(key, return_index=True)[1][key] for key in keys])
    rows = np.tile(np.arange(n), len(keys))
    links = sparse.coo_matrix((np.ones(len(rows)), (rows, firsts)), shape=(n, n))
    return pd.factorize(connected_components(links, directed=False)[1])[0]


def _essence(text: str) -> bytes:
    """What a repost keeps: all but case, width, white space and punctuation."""
    plain = normalize(text, True)
    return (_MARKS.sub("", plain) or "".join(plain.split())).encode(errors="surrogatepass")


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
