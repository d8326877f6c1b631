"""What an estimator declares that it can do, so that general code need not know its class."""

from enum import Flag, auto
from typing import Any


class Ability(Flag):
    """An estimator lists its own as `_abilities`. Other libraries' estimators have none."""

    NONE = 0
    # A transformer whose fit reads no label, and one that reads no row either.
    UNSUPERVISED = auto()
    STATELESS = auto()
    # It learns from ``fit(..., unlabelled=)`` itself, and does not merely pass the texts on.
    LEARNS_UNLABELLED = auto()
    # It trains vectors for words, n-grams or paragraphs, which is slow.
    LEARNS_VECTORS = auto()
    # As a step, it has `fit_resample_rows`, and the steps after it get some rows twice.
    ADDS_ROWS = auto()
    # It runs in torch, on a `device`.
    TORCH = auto()
    # It trains for `max_epochs` or until `time_limit`, and may stop early.
    NETWORK = auto()
    # Once fitted, its `embed(X)` gives a pretrained encoder's unit vectors.
    EMBEDS = auto()
    TUNES_ENCODER = auto()
    # It learns from its classes' names, and from no label.
    ZERO_SHOT = auto()
    # It needs only a few rows a class, and with them is seldom worse than with fewer.
    FEW_SHOT = auto()
    # Its fit holds rows out, and keeps `held_out_labels_` and a `leaderboard_`.
    SCORES_ITSELF = auto()
    # It has `_logits(X)`, which unlike probabilities never saturate.
    LOGITS = auto()
    # It has the method of that name.
    ATTENTION = auto()
    FAMILIARITY = auto()
    # Its answers are its main member's; or they are its own, and start from that member's.
    DELEGATES = auto()
    WRAPS = auto()
    # It has `columns` and `column_weights`; `level_separator`; `unknown_label` and `novelty`.
    COLUMNS = auto()
    LEVELS = auto()
    OPEN_SET = auto()


def can(estimator: Any, ability: Ability) -> bool:
    """Whether it has this ability, or any of several that are joined with ``|``."""
    return bool(getattr(estimator, "_abilities", Ability.NONE) & ability)
