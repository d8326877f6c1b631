"""The rows that `AutoTextClassifier` trains its members on, and those that it weighs them by."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.auto.shared_steps import Features
from sktext.base.duplicates import group_by_part, group_duplicates, merge_groups
from sktext.base.inputs import (
    check_documents,
    check_sample_weight,
    check_titled_texts,
    has_titles,
    take_rows,
)
from sktext.base.labels import LabelCodec
from sktext.compose.calibration import drop_unseen_terms
from sktext.compose.fitting import Rows
from sktext.compose.nesting import keys_named
from sktext.compose.splits import MOST_HELD_OUT, Fold, assign_folds, list_folds

_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Holdout:
    """The `held_` arrays follow `folds`. `weights` is None if none were given.

    `held_halves` parts those rows at random, with copies on one side.
    """

    codec: LabelCodec
    codes: np.ndarray
    weights: np.ndarray | None
    folds: list[Fold]
    held_codes: np.ndarray
    held_weights: np.ndarray
    held_halves: np.ndarray
    by_length: np.ndarray
    pinned: np.ndarray

    @classmethod
    def make(
        cls,
        X: Any,
        codec: LabelCodec,
        codes: np.ndarray,
        sample_weight: Any,
        X_val: Any,
        validation_codes: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Self:
        rows, weights = np.arange(len(codes)), check_sample_weight(sample_weight, len(codes))
        # One row of each class always trains, with its copies, so that no member lacks a class.
        heaviest = np.argsort(-weights, kind="stable")
        firsts = np.unique(codes[heaviest], return_index=True)[1] if codes.ndim == 1 else [0]
        pinned = heaviest[firsts]
        if validation_codes is None:
            groups = _group_threads(X)
            numbers = assign_folds(codes, groups, max(_N_FOLDS, len(rows) // MOST_HELD_OUT), rng)
            numbers[np.isin(groups, groups[pinned]) | (weights == 0) | (numbers >= _N_FOLDS)] = -1
            folds = list_folds(numbers)
            held = np.concatenate([rows[:0], *(fold.held for fold in folds)])
            held_out, groups = (codes[held], weights[held]), groups[held]
        else:
            folds = [Fold(rows, np.arange(len(validation_codes)))]
            held_out = validation_codes, np.ones(len(validation_codes))
            groups = _group_threads(X_val)
        lengths = np.array(list(map(len, check_documents(X))))
        by_length = np.lexsort([rng.permutation(rows), lengths])
        given = None if sample_weight is None else weights
        distinct, groups = np.unique(groups, return_inverse=True)
        halves = rng.permutation(len(distinct))[groups] % 2 == 0
        return cls(codec, codes, given, folds, *held_out, halves, by_length, pinned)

    def sample(self, size: int) -> np.ndarray:
        """About this many rows, with the lengths of the whole, and with two classes at least."""
        places = ((np.arange(size) + 0.5) / size * len(self.codes)).astype(int)
        return np.union1d(self.by_length[places], self.pinned[:2])

    def rows(self, features: Features, rows: np.ndarray | None = None) -> Rows:
        """The arguments of a fit on these rows, or on all."""
        whole = Rows(features.train, self.decode(self.codes), self.weights)
        return whole if rows is None else whole.take(rows)

    def split(self, features: Features, number: int) -> Rows:
        """A fold's training rows, with its held-out ones as their validation."""
        fold, start = self.folds[number], sum(len(fold.held) for fold in self.folds[:number])
        labels = self.decode(self.held_codes[start : start + len(fold.held)])
        if features.validation is not None:
            return replace(self.rows(features), validation=Rows(features.validation, labels))
        train, held = self.rows(features, fold.train), take_rows(features.train, fold.held)
        if sparse.issparse(held) and keys_named(features.steps[-1], "min_df"):
            # That parameter may be "auto", so the rarest term shows what it came to.
            frequencies = np.bincount(features.train.indices)
            held = drop_unseen_terms(held, train.X, frequencies[frequencies > 0].min())
        return replace(train, validation=Rows(held, labels))

    def decode(self, codes: np.ndarray) -> Any:
        """Labels by name, which an encoder reads. A matrix has every class, whatever the rows."""
        if self.codec.multilabel:
            return pd.DataFrame(codes.astype(int), columns=self.codec.classes)
        return self.codec.classes[codes]


def _group_threads(X: Any) -> np.ndarray:
    """Join duplicates, and rows under one title: replies quote each other, and flatter a model."""
    duplicates = group_duplicates(X)
    if not has_titles(X):
        return duplicates
    return merge_groups(duplicates, group_by_part(check_titled_texts(X)[0]))
