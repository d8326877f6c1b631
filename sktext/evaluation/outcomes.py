"""A model's answers beside the right ones, and the metrics of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "micro_f1")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`truth` and `chosen` are boolean, with a column for each class, however many a row has."""

    classes: np.ndarray
    multilabel: bool
    truth: np.ndarray
    chosen: np.ndarray
    probabilities: np.ndarray | None = None

    @classmethod
    def from_codes(
        cls,
        classes: np.ndarray,
        truth: np.ndarray,
        chosen: np.ndarray,
        probabilities: np.ndarray | None = None,
    ) -> Self:
        multilabel = truth.ndim == 2
        if not multilabel:
            truth, chosen = (codes[:, None] == np.arange(len(classes)) for codes in (truth, chosen))
        return cls(classes, multilabel, truth, chosen, probabilities)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Some folds' rows, end to end. The folds may know different classes."""
        classes = np.unique(np.concatenate([part.classes for part in parts]))

        def widen(part: Self) -> np.ndarray:
            wide = np.zeros((2, len(part.truth), len(classes)), bool)
            wide[:, :, np.searchsorted(classes, part.classes)] = part.truth, part.chosen
            return wide

        return cls(classes, parts[0].multilabel, *np.hstack([widen(part) for part in parts]))

    @property
    def right(self) -> np.ndarray:
        """Whether each row has exactly its labels."""
        return (self.truth == self.chosen).all(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        """The probability that the model gives to each row's answer."""
        if self.probabilities is None:
            raise ValueError("This model has no predict_proba, so its confidence is unknown.")
        return confidence_in(self.chosen, self.probabilities, self.multilabel)

    def take(self, rows: np.ndarray) -> Self:
        shares = None if self.probabilities is None else self.probabilities[rows]
        return replace(self, truth=self.truth[rows], chosen=self.chosen[rows], probabilities=shares)

    def counts(self) -> sparse.csr_matrix:
        """What each row adds to the sums that `measure` reads."""
        rows = np.column_stack([np.ones(len(self.truth), bool), self.right])
        parts = [rows, self.truth & self.chosen, self.chosen, self.truth]
        return sparse.hstack([sparse.csr_matrix(part) for part in parts], "csr", dtype=float)

    def score(self, metric: str, weights: np.ndarray | None = None) -> float:
        weights = np.ones(len(self.truth)) if weights is None else weights
        return float(measure(weights @ self.counts(), metric))


def confidence_in(chosen: np.ndarray, probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    """The probability of the chosen class, or of the whole chosen set of labels."""
    if multilabel:
        return np.where(chosen, probabilities, 1 - probabilities).prod(axis=1)
    return (probabilities * chosen).sum(axis=1)


def measure(sums: np.ndarray, metric: str) -> np.ndarray:
    """A metric from sums of `Outcomes.counts`, which lie along the last axis.

    A macro average is over the classes that the rows hold. Answering with another class costs the
    row's own class its recall.
    """
    right, claimed, support = np.split(sums[..., 2:], 3, axis=-1)
    if metric == "accuracy":
        return _ratio(sums[..., 1], sums[..., 0])
    if metric == "micro_f1":
        return _ratio(2 * right.sum(axis=-1), (claimed + support).sum(axis=-1))
    sizes = support if metric == "balanced_accuracy" else (claimed + support) / 2
    return _ratio(_ratio(right, sizes).sum(axis=-1), (support > 0).sum(axis=-1))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
