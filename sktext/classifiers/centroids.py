"""A linear head for unit vectors, from the classes' centres and names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

# How many labelled rows a class's name may count for.
_NAME_WEIGHTS = (0.0, 1.0, 2.0, 4.0)


def describe_classes(classes: np.ndarray, descriptions: Mapping[Any, str] | None) -> list[str]:
    """Each class's description, or else its name as words: "CardArrival" is "card arrival"."""
    given = descriptions or {}
    return [given.get(label) or _as_words(str(label)) for label in classes.tolist()]


def _as_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[_/]+", " ", name.removeprefix("__label__"))
    return " ".join(spaced.split()).lower()


def weigh_names(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, names: np.ndarray
) -> np.ndarray:
    """The names' vectors, times the number of rows that they are worth. Misleading ones get 0."""
    shares = _shares(targets, weights)
    return names * max(_NAME_WEIGHTS, key=lambda w: _left_out_accuracy(vectors, shares, w * names))


def centroid_head(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, names: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights and biases whose scores are the cosines to the classes' centres.

    `targets` has a column for each class. Without `names`, which are those of `weigh_names`, a row
    has several labels.
    """
    sums = _shares(targets, weights).T @ vectors
    if names is not None:
        return normalize(sums + names), np.zeros(len(sums))
    centres = normalize(sums)
    cosines = vectors @ centres.T
    # Midway between the rows that have a label and those that don't.
    means = [(cosines * side).sum(0) / side.sum(0).clip(1e-9) for side in (targets, 1 - targets)]
    return centres, np.where(targets.any(axis=0), -(means[0] + means[1]) / 2, -1.0)


def _shares(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return targets * (weights / weights.mean())[:, None]


def _left_out_accuracy(vectors: np.ndarray, shares: np.ndarray, names: np.ndarray) -> float:
    """Of the nearest centre, each row left out of its own."""
    sums = shares.T @ vectors + names
    dots = vectors @ sums.T
    squares = np.square(sums).sum(axis=1) - 2 * shares * dots + np.square(shares)
    cosines = (dots - shares) / np.sqrt(squares.clip(1e-6))
    return float(shares[np.arange(len(shares)), cosines.argmax(axis=1)].sum())
