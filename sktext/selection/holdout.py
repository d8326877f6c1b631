"""The rows that `AutoTextClassifier` trains its members on, and those that it weighs them by."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.tokens import TokenIds
from sktext.features.terms import title_lengths
from sktext.selection.folds import Fold, deal_folds, list_folds
from sktext.validation.calibration import as_if_new
from sktext.validation.splits import MOST_HELD_OUT, group_copies

_N_FOLDS = 5
_SAMPLE_STEP = 20
# A title on more than this share of the rows is a placeholder, such as "no subject".
_LONGEST_THREAD = 0.02


class Features(NamedTuple):
    """One featurizer's output for the training rows, and for validation rows if there are any."""

    train: Any
    given: Any = None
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
    def plan(
        cls,
        tokens: TokenIds,
        codes: np.ndarray,
        weights: np.ndarray,
        given_codes: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Self:
        rows = np.arange(len(codes))
        # One row of each class always trains, with its copies, so that no member lacks a class.
        heaviest = np.argsort(-weights, kind="stable")
        firsts = np.unique(codes[heaviest], return_index=True)[1] if codes.ndim == 1 else [0]
        pinned = heaviest[firsts]
        sample = np.union1d(pinned, rng.permutation(rows)[::_SAMPLE_STEP])
        if given_codes is not None:
            fold = Fold(rows, np.arange(len(given_codes)))
            return cls(codes, weights, [fold], given_codes, np.ones(len(given_codes)), sample)
        groups = _group_threads(tokens)
        numbers = deal_folds(codes, groups, max(_N_FOLDS, len(rows) // MOST_HELD_OUT), rng)
        numbers[np.isin(groups, groups[pinned]) | (weights == 0) | (numbers >= _N_FOLDS)] = -1
        folds = list_folds(numbers)
        held = np.concatenate([rows[:0], *(fold.held for fold in folds)])
        return cls(codes, weights, folds, codes[held], weights[held], sample)

    def fit(self, model: Any, X: Any, rows: np.ndarray, **params: Any) -> Any:
        """Fit on X, which holds these rows."""
        return model.fit(X, self.codes[rows].astype(int), self.weights[rows], **params)

    def sides(self, features: Features, number: int) -> tuple[Any, Any]:
        """A fold's training features, and its held-out ones."""
        if features.given is not None:
            return features.train, features.given
        train, held = (features.train[rows] for rows in self.folds[number])
        return train, as_if_new(held, train, features.min_df) if sparse.issparse(held) else held

    def labels(self, number: int) -> np.ndarray:
        start = sum(len(fold.held) for fold in self.folds[:number])
        return self.held_codes[start : start + len(self.folds[number].held)].astype(int)


def _group_threads(tokens: TokenIds) -> np.ndarray:
    """Join copies, and rows under one title: replies quote each other, and flatter a model."""
    documents = tokens.split(tokens.ids)
    copies = group_copies(ids.tobytes() for ids in documents)
    lengths = title_lengths(tokens)
    titles = group_copies(ids[:n].tobytes() for ids, n in zip(documents, lengths, strict=True))
    is_thread = (lengths > 0) & (np.bincount(titles)[titles] <= _LONGEST_THREAD * len(titles))
    return pd.factorize(np.where(is_thread, -1 - titles, copies))[0]
