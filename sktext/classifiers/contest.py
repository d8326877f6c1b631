"""The contest between classifiers, in which the most confident gives the whole answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import as_pandas, check_texts, count_rows
from sktext.base.labels import LabelCodec
from sktext.compose.calibration import confidence, fit_scale, to_probabilities
from sktext.compose.fit_params import fit_clone, take_rows
from sktext.compose.nesting import input_readers, last_step
from sktext.compose.splits import hold_out

_FLOOR = 1e-12


class Rows(NamedTuple):
    """Arguments of a member's fit."""

    X: Any
    y: Any
    weights: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(take_rows(part, rows) for part in self))


def split_rows(
    data: Rows, codes: np.ndarray, groups: np.ndarray, fraction: float, seed: int
) -> tuple[Rows, Rows | None]:
    """Return training rows, and held-out rows if any can be spared. Groups stay whole."""
    kept, held = hold_out(codes, groups, fraction, np.random.default_rng(seed))
    if not len(held) or (data.weights is not None and not data.weights[held].any()):
        return data, None
    return data.take(kept), data.take(held)


def fit_member(member: Any, train: Rows, held: Rows | None, codec: LabelCodec) -> Any:
    """Fit a clone, on X and y in forms that it can read."""
    validation = readable_rows(member, held, codec) if held else ()
    return fit_clone(member, *readable_rows(member, train, codec), train.weights, *validation)


def readable_rows(member: Any, data: Rows, codec: LabelCodec) -> tuple[Any, Any]:
    """X and y, in forms that this classifier can read."""
    if _gets_matrix(member, codec):
        data = data._replace(y=codec.encode(data.y, count_rows(data.y)).astype(int))
    return readable_X(member, data.X), data.y


def member_probabilities(member: Any, X: Any, codec: LabelCodec, scale: float = 1.0) -> np.ndarray:
    """A member's probabilities for all of the codec's classes, sharpened by `scale`."""
    own = probabilities_of(member, X)
    if codec.form == "matrix" or _gets_matrix(member, codec):
        return _rescale(own, codec, scale)
    columns = {label: column for column, label in enumerate(codec.classes.tolist())}
    aligned = np.zeros((len(own), len(columns)))
    places = np.array([columns.get(label, -1) for label in np.asarray(member.classes_).tolist()])
    aligned[:, places[places >= 0]] = own[:, places >= 0]
    if (places < 0).any() and not codec.multilabel:
        # An open-set member has a class that y lacks, and here must choose among y's.
        aligned /= np.maximum(aligned.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return _rescale(aligned, codec, scale)


def probabilities_of(model: Any, X: Any) -> np.ndarray:
    """Any classifier's probabilities, as one matrix."""
    own = model.predict_proba(readable_X(model, X))
    if isinstance(own, list):
        # scikit-learn's forests and neighbours give a pair of columns for each label.
        pairs = zip(own, model.classes_, strict=True)
        return np.column_stack([p @ (np.asarray(c) == 1) for p, c in pairs])
    return np.asarray(own, dtype=float)


def calibrate_member(member: Any, held: Rows, codec: LabelCodec) -> float:
    """The scale under which a member's confidence on held-out rows is honest."""
    scores = log_scores(member_probabilities(member, held.X, codec), codec)
    weights = np.ones(len(scores)) if held.weights is None else held.weights
    return fit_scale(scores, codec.encode(held.y, len(scores)), weights, usual=1.0)


def pick_winners(
    entries: Sequence[np.ndarray], codec: LabelCodec, allowed: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's winning entry and its probabilities. A tie goes to the first."""
    stacked = np.stack(entries)  # (n_members, n_rows, n_classes)
    winners = np.where(allowed, confidence(stacked, codec.multilabel), -1).argmax(axis=0)
    return winners, stacked[winners, np.arange(len(winners))]


def _gets_matrix(member: Any, codec: LabelCodec) -> bool:
    """scikit-learn's own classifiers take several labels a row only as a 0/1 matrix."""
    return codec.form == "lists" and not isinstance(last_step(member), LabelledClassifier)


def readable_X(member: Any, X: Any) -> Any:
    """scikit-learn's vectorizers would take a table's column names for the texts."""
    vectorizes = any(
        isinstance(r, CountVectorizer | HashingVectorizer) for r in input_readers(member)
    )
    return check_texts(X) if vectorizes and isinstance(as_pandas(X), pd.DataFrame) else X


def log_scores(probabilities: np.ndarray, codec: LabelCodec) -> np.ndarray:
    """What a softmax, or with several labels a row a sigmoid, turns into these probabilities."""
    clipped = np.clip(probabilities, _FLOOR, 1 - _FLOOR)
    return logit(clipped) if codec.multilabel else np.log(clipped)


def _rescale(probabilities: np.ndarray, codec: LabelCodec, scale: float) -> np.ndarray:
    if scale == 1:
        return probabilities
    scores = log_scores(probabilities, codec) * scale
    return to_probabilities(scores, codec.multilabel)
