"""Which of the rows that a model is scored on it was trained on."""

from typing import Any, NamedTuple

import numpy as np

from sktext.base.fingerprint import Fingerprint
from sktext.base.record import fingerprint_of, update_record
from sktext.system.warning import warn
from sktext.validation.duplicates import document_digests

# Short texts recur by chance in any honest split, and so few move a score by under a point.
_HARMLESS_SHARE = 0.01


class Overlap(NamedTuple):
    """About `n_rows` were trained on. `rows` marks them all, and one in sixteen of the others."""

    rows: np.ndarray
    n_rows: int = 0

    @property
    def is_flattering(self) -> bool:
        return self.n_rows >= _HARMLESS_SHARE * len(self.rows)


def remember_rows(model: Any, X: Any) -> None:
    update_record(model, fingerprint=Fingerprint.of(document_digests(X)).to_json())


def find_overlap(model: Any, X: Any) -> Overlap:
    """The rows that are training rows, or near copies of them. Warn if they flatter a score."""
    if (fingerprint := fingerprint_of(model)) is None:
        return Overlap(np.zeros(len(X), bool))
    if not (share := fingerprint.share_of(digests := document_digests(X))):
        return Overlap(np.zeros(len(X), bool))
    # An empty text has no hash, but among nothing but training rows it is one too.
    found = Overlap(fingerprint.passes(digests) | (share == 1), round(share * len(X)))
    if found.is_flattering:
        warn(
            f"The model was trained on {'about ' * (share < 1)}{found.n_rows:,} of these "
            f"{len(X):,} rows, or on their duplicates, so the scores are too high. Score it on "
            "rows that it has not seen."
        )
    return found
