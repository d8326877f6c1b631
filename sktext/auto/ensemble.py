"""From trained candidates to the members of a blend, and how those score documents."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

from sktext.auto.blending import (
    cross_blend,
    fit_blend,
    fit_matrix_scaling,
    scale_by_matrix,
    tune_offsets,
)
from sktext.auto.holdout import Holdout
from sktext.auto.shared_steps import Features
from sktext.base.inputs import as_pandas, check_documents
from sktext.base.labels import LabelCodec
from sktext.compose.calibration import fit_scale
from sktext.compose.nesting import all_steps, learns_from_unlabelled
from sktext.compose.scores import predict_scores

# Plain data, since it is saved: name, steps (fitted featurizers, which members share), models
# (whose scores are averaged), matrix (which corrects that mean, if there is one) and weight.
Member = dict[str, Any]

# Timing stops after this long, which a slow model takes for one text.
_TIMING_SECONDS = 0.2
# Of a blend's weight. A member with less is unlikely to survive the pruning.
_LEAST_SHARE = 0.02


def check_rows(X: Any) -> Any:
    """A table stays whole, since some member may read its titles or its other columns."""
    is_table = (
        isinstance(X := as_pandas(X), pd.DataFrame) and "text" in X.columns and X.shape[1] > 1
    )
    return X if is_table else check_documents(X)


def score_members(members: list[Member], X: Any, codec: LabelCodec) -> Iterator[np.ndarray]:
    """Each member's logits. Leading steps that members share run once."""
    outputs: dict[tuple[int, ...], Any] = {}
    for member in members:
        path, features = tuple(map(id, member["steps"])), X
        outputs = {k: out for k, out in outputs.items() if k == path or not sparse.issparse(out)}
        for n, step in enumerate(member["steps"], start=1):
            if path[:n] not in outputs:
                outputs[path[:n]] = step.transform(features)
            features = outputs[path[:n]]
        scores = [predict_scores(model, features, codec, logits=True) for model in member["models"]]
        yield scale_by_matrix(np.mean(scores, axis=0), member["matrix"])


def measure_latency(predict: Callable[[Any], object], documents: list[Any]) -> float:
    """The median seconds for one document. Each of `documents` is a batch of one."""
    predict(documents[0])  # A first call may load something.
    times: list[float] = []
    for document in documents:
        started = time.perf_counter()
        predict(document)
        times.append(time.perf_counter() - started)
        if sum(times) > _TIMING_SECONDS:
            break
    return float(np.median(times))


class Calibrated(NamedTuple):
    """A candidate's held-out logits as ``scale * scale_by_matrix(logits, matrix)``."""

    scores: np.ndarray
    scale: float
    matrix: np.ndarray | None


@dataclass(eq=False)
class Trained:
    """A candidate. `scores` are on the first folds' held-out rows, and `models` answer new texts.

    `round_seconds` is the time for one fit, or several side by side, and `reading_seconds` for
    reading one text. Both start as estimates.
    """

    name: str
    classifier: Any
    features: Features
    note: str = ""
    round_seconds: float = 0.0
    reading_seconds: float = 0.0
    # To fit on all the rows, if it is not the same.
    final_classifier: Any = None
    models: list[Any] = field(default_factory=list)
    # The first fold's, kept only for a student to learn from.
    first_model: Any = None
    scores: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0.0
    # Kept from one blend to the next.
    calibrated: Calibrated | None = None

    @property
    def is_bagged(self) -> bool:
        """A model that stops early needs held-out rows, so new texts get its folds' mean."""
        last = all_steps(self.classifier)[-1]
        return getattr(last, "early_stopping", False) is True and has_fit_parameter(last, "X_val")

    @property
    def takes_unlabelled(self) -> bool:
        return any(map(learns_from_unlabelled, [*self.features.steps, self.classifier]))

    def add(self, model: Any, scores: np.ndarray | None) -> None:
        """A model with no scores was fitted on all the rows."""
        if scores is None:
            self.models = [model]
            return
        if self.is_bagged or not self.models:
            self.models = [*self.models, model]
        self.scores.append(scores)

    def calibrate(self, holdout: Holdout, n_folds: int, may_correct: bool) -> Calibrated:
        """By its scores on so many folds."""
        scores = np.concatenate(self.scores[:n_folds])
        if self.calibrated is None or len(self.calibrated.scores) != len(scores):
            labelled = holdout.held_codes[: len(scores)], holdout.held_weights[: len(scores)]
            scale = fit_scale(scores, *labelled, usual=1)
            matrix, scores = None, scale * scores
            if may_correct:
                matrix, scores = fit_matrix_scaling(
                    scores, *labelled, holdout.held_halves[: len(scores)]
                )
            if matrix is not None:
                # It was fitted to scaled logits, and a member's weight brings the scale back.
                matrix[-1] /= scale
            self.calibrated = Calibrated(scores, scale, matrix)
        return self.calibrated

    def release_features(self) -> None:
        """There will be no further fit."""
        self.features = Features(None, steps=self.features.steps)

    def as_member(self, weight: float = 1.0, first_fold: bool = False) -> Member:
        models = [self.first_model] if first_fold else self.models
        return {
            "name": self.name,
            "steps": [*self.features.steps],
            "models": models,
            "matrix": None if self.calibrated is None else self.calibrated.matrix,
            "weight": weight,
        }


class Ensemble(NamedTuple):
    """Each candidate's weight on its own logits and its share, and the held-out rows' logits."""

    weights: dict[Trained, float]
    shares: dict[Trained, float]
    offsets: np.ndarray
    held_scores: np.ndarray

    def members(self, first_fold: bool = False) -> list[Member]:
        return [entry.as_member(weight, first_fold) for entry, weight in self.weights.items()]


def blend(
    entries: list[Trained], holdout: Holdout, metric: str, has_time: Callable[[], bool]
) -> Ensemble:
    """Weigh the candidates by their held-out scores, and keep those that add something."""
    if not holdout.folds:
        only, n_classes = {entries[0]: 1.0}, len(holdout.codec.classes)
        return Ensemble(only, only, np.zeros(n_classes), np.zeros((0, n_classes)))
    codes, row_weights = holdout.held_codes, holdout.held_weights
    scores, scales = _calibrate(entries, holdout, has_time)
    weights, offsets = fit_blend(scores, codes, row_weights, has_time)
    n = min(len(own) for own, weight in zip(scores, weights, strict=True) if weight)
    blended = sum((w * s[:n] for w, s in zip(weights, scores, strict=True) if w), offsets)
    tuned = tune_offsets(metric, blended, codes[:n], row_weights[:n])
    blended = blended + tuned
    # On many rows the weights flatter them very little, and a second blend takes time.
    halves = holdout.held_halves[:n]
    if 0 < halves.sum() < n and (has_time() or n * len(offsets) < 100_000):
        whole = [own[:n] for own in scores if len(own) >= n]
        blended = cross_blend(metric, whole, codes[:n], row_weights[:n], halves)
    kept = np.flatnonzero(weights)
    return Ensemble(
        {entries[k]: float(weights[k] * scales[k]) for k in kept},
        {entries[k]: float(weights[k] / weights.sum()) for k in kept},
        offsets + tuned,
        blended,
    )


def weigh_roughly(
    entries: list[Trained], holdout: Holdout, has_time: Callable[[], bool]
) -> np.ndarray:
    """A blend's weights, without the time that pruning takes."""
    scores, _ = _calibrate(entries, holdout, has_time)
    weights, _ = fit_blend(scores, holdout.held_codes, holdout.held_weights, lambda: False)
    return np.where(weights > _LEAST_SHARE * weights.sum(), weights, 0)


def _calibrate(
    entries: list[Trained], holdout: Holdout, has_time: Callable[[], bool]
) -> tuple[list[np.ndarray], list[float]]:
    # Networks go on through the folds for the sake of their mean, not of their weight.
    n_folds = max(len(e.scores) for e in [e for e in entries if not e.is_bagged] or entries)
    calibrated = [entry.calibrate(holdout, n_folds, has_time()) for entry in entries]
    return [each.scores for each in calibrated], [each.scale for each in calibrated]
