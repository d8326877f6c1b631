"""Which of the rows that a model is scored on it was trained on."""

from typing import Any

import numpy as np

from sktext.system.warning import warn
from sktext.validation.duplicates import document_digests

# Short texts recur by chance in any honest split, and so few move a score by under a point.
_HARMLESS_SHARE = 0.01


def remember_rows(model: Any, X: Any) -> None:
    """The model keeps a hash of each text, from which the text cannot be read."""
    model.training_digests_ = np.setdiff1d(document_digests(X), np.zeros(1, np.uint64))


def trained_on(model: Any, X: Any) -> np.ndarray:
    """Whether each row, or a duplicate of it, is among those that `remember_rows` was given."""
    if not hasattr(model, "training_digests_"):
        return np.zeros(len(X), bool)
    digests = document_digests(X)
    seen, has_text = np.isin(digests, model.training_digests_), digests != 0
    # An empty text has no hash, but among nothing but training rows it is one too.
    return seen | (seen.any() and seen[has_text].all())


def is_flattering(seen: np.ndarray) -> bool:
    return bool(seen.mean() >= _HARMLESS_SHARE)


def warn_of_overlap(seen: np.ndarray) -> None:
    if is_flattering(seen):
        warn(
            f"The model was trained on {seen.sum():,} of these {len(seen):,} rows, or on their "
            "duplicates, so the scores are too high. Score it on rows that it has not seen."
        )
