"""Holding rows out, once or fold by fold, with duplicates on one side."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from sktext.base.duplicates import group_duplicates, merge_groups
from sktext.system.messages import warn

# More held-out rows than this would sharpen an estimate less than they help in training.
MOST_HELD_OUT = 5_000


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


class Fold(NamedTuple):
    """Positions of the rows to train on, and of those to score."""

    train: np.ndarray
    held: np.ndarray


def group_rows(X: Any, groups: Any = None) -> np.ndarray:
    """Number the rows, so that duplicates and those linked by `groups` share a number."""
    duplicates = group_duplicates(X)
    if groups is None:
        return duplicates
    if np.ndim(groups) != 1 or len(groups) != len(duplicates):
        raise ValueError(f"groups must hold one value for each of the {len(duplicates)} rows.")
    given, _ = pd.factorize(np.asarray(groups, dtype=object))
    if (given < 0).any():
        raise ValueError(f"Row {given.argmin()} has no group. Give it one, even if its own.")
    return merge_groups(duplicates, given)


def stratified_group_folds(
    n_folds: int, codes: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> list[Fold]:
    if (n_groups := groups.max() + 1) < n_folds:
        raise ValueError(
            f"{n_folds} folds need as many distinct texts or groups, but there are {n_groups}. "
            "Lower cv, or add rows."
        )
    return list_folds(assign_folds(codes, groups, n_folds, rng))


def splitter_folds(cv: Any, X: Any, y: Any, groups: Any) -> list[Fold]:
    """The folds of a scikit-learn splitter, or of (train, test) pairs, just as they come."""
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv must be a number of folds, at least 2, a splitter such as KFold(5), or a list of "
            f"(train, test) positions; got {cv!r}."
        )
    duplicates, splitter = group_duplicates(X), check_cv(cv)
    if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
        groups = duplicates
    rows = np.arange(len(X))
    splits = list(splitter.split(X, y, groups))
    if not splits or not all(len(side) for split in splits for side in split):
        raise ValueError("cv must give at least one split, with rows on both of its sides.")
    folds = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in splits]
    leaked = [held[np.isin(duplicates[held], duplicates[train])] for train, held in folds]
    if n_leaked := len(np.unique(np.concatenate(leaked))):
        warn(
            f"cv tests {n_leaked:,} rows on models that trained on their duplicates, which "
            "flatters the scores. A number of folds, such as cv=5, keeps duplicates together."
        )
    return folds


def assign_folds(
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


def answerable(folds: list[Fold], codes: np.ndarray, counts: np.ndarray) -> list[Fold]:
    """The folds, holding out only the rows that count, and whose class they train on."""
    kept = []
    for train, held in folds:
        is_learnt = codes.ndim == 2 or np.isin(codes[held], codes[train])
        kept.append(Fold(train, held[counts[held] & is_learnt]))
    return [fold for fold in kept if len(fold.held)]
