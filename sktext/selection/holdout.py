"""The rows that `AutoTextClassifier` trains its members on, and those that it weighs them by."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sktext.base.inputs import check_titled_texts, has_titles
from sktext.selection.folds import Fold, assign_folds, list_folds
from sktext.validation.calibration import drop_unseen_terms
from sktext.validation.duplicates import group_by_part, group_duplicates, merge_groups
from sktext.validation.splits import MOST_HELD_OUT

_N_FOLDS = 5
_SAMPLE_STEP = 20


class Features(NamedTuple):
    """One featurizer's output for the training rows, and for validation rows if there are any."""

    train: Any
    validation: Any = None
    min_df: int = 1


@dataclass(frozen=True, eq=False)
class Holdout:
    """`held_codes` and `held_weights` follow `folds`. `sample` is a few rows, with every class."""

    codes: np.ndarray
    weights: np.ndarray
    folds: list[Fold]
    held_codes: np.ndarray
    held_weights: np.ndarray
    sample: np.ndarray

    @classmethod
    def make(
        cls,
        X: Any,
        codes: np.ndarray,
        weights: np.ndarray,
        validation_codes: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Self:
        rows = np.arange(len(codes))
        # One row of each class always trains, with its copies, so that no member lacks a class.
        heaviest = np.argsort(-weights, kind="stable")
        firsts = np.unique(codes[heaviest], return_index=True)[1] if codes.ndim == 1 else [0]
        pinned = heaviest[firsts]
        sample = np.union1d(pinned, rng.permutation(rows)[::_SAMPLE_STEP])
        if validation_codes is not None:
            fold = Fold(rows, np.arange(len(validation_codes)))
            return cls(
                codes, weights, [fold], validation_codes, np.ones(len(validation_codes)), sample
            )
        groups = _group_threads(X)
        numbers = assign_folds(codes, groups, max(_N_FOLDS, len(rows) // MOST_HELD_OUT), rng)
        numbers[np.isin(groups, groups[pinned]) | (weights == 0) | (numbers >= _N_FOLDS)] = -1
        folds = list_folds(numbers)
        held = np.concatenate([rows[:0], *(fold.held for fold in folds)])
        return cls(codes, weights, folds, codes[held], weights[held], sample)

    def fit(self, model: Any, X: Any, rows: np.ndarray, **params: Any) -> Any:
        """Fit on X, which holds these rows."""
        return model.fit(X, self.codes[rows].astype(int), self.weights[rows], **params)

    def split(self, features: Features, number: int) -> tuple[Any, Any]:
        """A fold's training features, and its held-out ones."""
        if features.validation is not None:
            return features.train, features.validation
        train, held = (features.train[rows] for rows in self.folds[number])
        if sparse.issparse(held):
            held = drop_unseen_terms(held, train, features.min_df)
        return train, held

    def labels(self, number: int) -> np.ndarray:
        start = sum(len(fold.held) for fold in self.folds[:number])
        return self.held_codes[start : start + len(self.folds[number].held)].astype(int)


def _group_threads(X: Any) -> np.ndarray:
    """Join duplicates, and rows under one title: replies quote each other, and flatter a model."""
    duplicates = group_duplicates(X)
    if not has_titles(X):
        return duplicates
    return merge_groups(duplicates, group_by_part(check_titled_texts(X)[0]))
