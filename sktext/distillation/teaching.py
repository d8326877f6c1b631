"""Fitting any classifier to probabilities."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from sktext.base.labels import LabelCodec
from sktext.compose.fit_params import fit_clone, take_rows
from sktext.compose.nesting import all_steps, last_step
from sktext.compose.scores import label_form

# Besides the likeliest, a class gets a copy of a row from this probability up.
_LEAST_COPIED = 0.15


def takes_soft_targets(student: Any) -> bool:
    return has_fit_parameter(all_steps(student)[-1], "soft_targets")


def teach(
    student: Any, X: Any, targets: np.ndarray, weights: Any, codec: LabelCodec, **validation: Any
) -> Any:
    """Fit a clone. One that takes no soft targets gets weighted copies of its doubtful rows."""
    classifier, rows, params = all_steps(student)[-1], np.arange(len(targets)), {}
    codes = codec.choose(targets)
    if takes_soft_targets(student):
        params["soft_targets"] = pd.DataFrame(targets, columns=codec.classes)
    elif has_fit_parameter(classifier, "sample_weight"):
        rows, codes, shares = (_copy_for_labels if codec.multilabel else _copy_for_class)(targets)
        weights = shares if weights is None else shares * weights[rows]
    # A matrix names every class, even one that no row has.
    y = pd.DataFrame(codes * 1, columns=codec.classes) if codec.multilabel else codec.classes[codes]
    fitted = fit_clone(student, take_rows(X, rows), y, weights, **validation, **params)
    if label_form(fitted):
        last_step(fitted).label_form_ = codec.form
    return fitted


def soften(probabilities: np.ndarray, temperature: float, multilabel: bool) -> np.ndarray:
    """The probabilities that the teacher would give with its scores divided by `temperature`."""
    if multilabel:
        pairs = np.stack([probabilities, 1 - probabilities], axis=-1)
        return soften(pairs, temperature, multilabel=False)[..., 0]
    probabilities = probabilities.clip(1e-30, 1)
    powers = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=-1, keepdims=True)


def _copy_for_class(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, class and weight of each copy. Every class gets one, so that the student has it."""
    is_copied = targets >= _LEAST_COPIED
    is_copied[range(len(targets)), targets.argmax(axis=1)] = True
    is_copied[targets.argmax(axis=0), range(targets.shape[1])] = True
    rows, codes = np.nonzero(is_copied)
    return rows, codes, (targets / (targets * is_copied).sum(axis=1, keepdims=True))[rows, codes]


def _copy_for_labels(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row with a doubtful label is there twice at half the weight: without it, and with it."""
    sure, possible = targets > 2 / 3, targets > 1 / 3
    is_split = (sure != possible).any(axis=1)
    rows = np.append(np.arange(len(targets)), np.flatnonzero(is_split))
    return rows, np.vstack([sure, possible[is_split]]), np.where(is_split[rows], 0.5, 1)
