"""The rows that `AutoTextClassifier` trains its members on, and those that it weighs them by."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.duplicates import group_by_part, group_duplicates, merge_groups
from sktext.base.inputs import check_documents, check_titled_texts, has_titles, take_rows
from sktext.base.labels import LabelCodec
from sktext.compose.calibration import drop_unseen_terms
from sktext.compose.fitting import Rows
from sktext.compose.nesting import keys_named
from sktext.compose.splits import MOST_HELD_OUT, Fold, assign_folds, list_folds
from sktext.evaluation.scores import Outcomes
from sktext.evaluation.shared_steps import Features

_N_FOLDS = 5


class Holdout:
    """The `held_` arrays follow `folds`. `held_halves` halves them, with copies on one side."""

    def __init__(self, given: Rows, rng: np.random.Generator) -> None:
        X, codes, rows = given.X, given.codes, np.arange(len(given.X))
        self.codec = given.codec or LabelCodec.learn(given.y)
        self.codes, self._weights = codes, given.weights
        weights = np.ones(len(rows)) if given.weights is None else given.weights
        # One row of each class always trains, with its copies, so that no member lacks a class.
        heaviest = np.argsort(-weights, kind="stable")
        firsts = np.unique(codes[heaviest], return_index=True)[1] if codes.ndim == 1 else [0]
        self._pinned = heaviest[firsts]
        if given.validation is None:
            groups = _group_threads(X)
            numbers = assign_folds(codes, groups, max(_N_FOLDS, len(rows) // MOST_HELD_OUT), rng)
            always_train = np.isin(groups, groups[self._pinned]) | (weights == 0)
            self.folds = list_folds(np.where(always_train | (numbers >= _N_FOLDS), -1, numbers))
            held = np.concatenate([rows[:0], *(fold.held for fold in self.folds)])
            self.held_codes, self.held_weights, groups = codes[held], weights[held], groups[held]
        else:
            groups = _group_threads(given.validation.X)
            self.folds = [Fold(rows, np.arange(len(groups)))]
            self.held_codes = self.codec.encode(given.validation.y, len(groups))
            self.held_weights = np.ones(len(groups))
        lengths = np.array(list(map(len, check_documents(X))))
        self.by_length = np.lexsort([rng.permutation(rows), lengths])
        distinct, groups = np.unique(groups, return_inverse=True)
        self.held_halves = rng.permutation(len(distinct))[groups] % 2 == 0

    def first_held(self, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.held_codes[:n_rows], self.held_weights[:n_rows], self.held_halves[:n_rows]

    def score(self, metric: str, logits: np.ndarray) -> float:
        codes, weights, _ = self.first_held(len(logits))
        return score_logits(metric, logits, codes, weights) if len(logits) else np.nan

    def sample(self, size: int) -> np.ndarray:
        """About this many rows, with the lengths of the whole, and with two classes at least."""
        places = ((np.arange(size) + 0.5) / size * len(self.codes)).astype(int)
        return np.union1d(self.by_length[places], self._pinned[:2])

    def rows(self, features: Features, rows: np.ndarray | None = None) -> Rows:
        """The arguments of a fit on these rows, or on all."""
        whole = Rows(features.train, self._decode(self.codes), self._weights)
        return whole if rows is None else whole.take(rows)

    def split(self, features: Features, number: int) -> Rows:
        """A fold's training rows, with its held-out ones as their validation."""
        fold, start = self.folds[number], sum(len(fold.held) for fold in self.folds[:number])
        labels = self._decode(self.held_codes[start : start + len(fold.held)])
        if features.validation is not None:
            return replace(self.rows(features), validation=Rows(features.validation, labels))
        train, held = self.rows(features, fold.train), take_rows(features.train, fold.held)
        if sparse.issparse(held) and keys_named(features.steps[-1], "min_df"):
            # That parameter may be "auto", so the rarest term shows what it came to.
            frequencies = np.bincount(features.train.indices)
            held = drop_unseen_terms(held, train.X, frequencies[frequencies > 0].min())
        return replace(train, validation=Rows(held, labels))

    def _decode(self, codes: np.ndarray) -> Any:
        """Labels by name, which an encoder reads. A matrix has every class, whatever the rows."""
        if self.codec.multilabel:
            return pd.DataFrame(codes.astype(int), columns=self.codec.classes)
        return self.codec.classes[codes]


def choose(logits: np.ndarray, multilabel: bool) -> np.ndarray:
    return logits > 0 if multilabel else logits.argmax(axis=1)


def score_logits(metric: str, logits: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    classes, chosen = np.arange(logits.shape[1]), choose(logits, codes.ndim == 2)
    return Outcomes.from_codes(classes, codes, chosen).score(metric, weights)


def _group_threads(X: Any) -> np.ndarray:
    """Join duplicates, and rows under one title: replies quote each other, and flatter a model."""
    duplicates = group_duplicates(X)
    if not has_titles(X):
        return duplicates
    return merge_groups(duplicates, group_by_part(check_titled_texts(X)[0]))
