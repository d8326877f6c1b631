"""Which of the rows that a model is scored on it was trained on."""

from typing import Any

import numpy as np

from sktext.base.fingerprint import Fingerprint
from sktext.base.record import fingerprint_of, update_record
from sktext.system.warning import warn
from sktext.validation.duplicates import document_digests

# Short texts recur by chance in any honest split, and so few move a score by under a point.
_HARMLESS_SHARE = 0.01


def remember_rows(model: Any, X: Any) -> None:
    update_record(model, fingerprint=Fingerprint.of(document_digests(X)).to_json())


def trained_on(model: Any, X: Any) -> np.ndarray:
    """Whether each row may be a training row. If the rows as a whole show none, none is.

    Otherwise about one in sixteen of the others is marked too. `count_trained_on` allows for that.
    """
    if not count_trained_on(model, X):
        return np.zeros(len(X), bool)
    digests = document_digests(X)
    seen = fingerprint_of(model).passes(digests)  # type: ignore[union-attr]
    # An empty text has no hash, but among nothing but training rows it is one too.
    return seen | seen[digests != 0].all()


def count_trained_on(model: Any, X: Any) -> int:
    """About how many of the rows the model was trained on, or on near copies of."""
    fingerprint = fingerprint_of(model)
    return 0 if fingerprint is None else round(len(X) * fingerprint.share_of(document_digests(X)))


def is_flattering(seen: np.ndarray) -> bool:
    return bool(seen.mean() >= _HARMLESS_SHARE)


def warn_of_overlap(seen: np.ndarray) -> None:
    if is_flattering(seen):
        warn(
            f"The model was trained on {seen.sum():,} of these {len(seen):,} rows, or on their "
            "duplicates, so the scores are too high. Score it on rows that it has not seen."
        )
