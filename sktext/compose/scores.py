"""The one way to read any model's scores and answers. An export's need no scikit-learn."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sktext.base.abilities import Ability, can
from sktext.base.multilabel import choose_labels
from sktext.runtime.model import ExportedModel

if TYPE_CHECKING:
    from sktext.base.labels import LabelCodec

_FLOOR = 1e-12


class Answers(NamedTuple):
    """`chosen` is boolean. It and `probabilities` have a column for each class."""

    chosen: np.ndarray
    probabilities: np.ndarray | None
    multilabel: bool


def predict_scores(
    model: Any, X: Any, codec: "LabelCodec | None" = None, *, logits: bool = False
) -> np.ndarray:
    """A column for each class: probabilities, or with none, the model's decision function.

    The classes are the `codec`'s, or else the model's own. With `logits`, the scores are those that
    a softmax, or with several labels a row a sigmoid, turns into the probabilities.
    """
    if isinstance(model, ExportedModel):
        scores = model.predict_proba(X)
    elif logits and can(model, Ability.LOGITS):
        return model._logits(X)
    else:
        from sktext.compose.nesting import readable_X

        if not hasattr(model, "predict_proba"):
            scores = model.decision_function(readable_X(model, X))
            return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        scores = model.predict_proba(readable_X(model, X))
    if isinstance(scores, list):
        # scikit-learn's forests and neighbours give a pair of columns for each label.
        pairs = zip(scores, model.classes_, strict=True)
        scores = np.column_stack([pair @ (np.asarray(classes) == 1) for pair, classes in pairs])
    scores = np.asarray(scores, dtype=float)
    if codec is not None and codec.form != "matrix":
        scores = _align(scores, model, codec)
    if not logits:
        return scores
    return to_logits(scores, is_multilabel(model) if codec is None else codec.multilabel)


def answer(model: Any, X: Any) -> Answers:
    """What the model's `predict` says, and its probabilities if it has any."""
    classes, multilabel = classes_of(model), is_multilabel(model)
    probabilities = predict_scores(model, X) if hasattr(model, "predict_proba") else None
    if probabilities is not None and label_form(model):
        if multilabel:
            return Answers(choose_labels(probabilities, *label_rule(model)), probabilities, True)
        chosen = probabilities.argmax(axis=1)[:, None] == range(len(classes))
        return Answers(chosen, probabilities, False)
    from sktext.compose.nesting import readable_X

    # Another library's predict need not be its likeliest class.
    predictions = model.predict(readable_X(model, X))
    predictions = predictions.toarray() if hasattr(predictions, "toarray") else predictions
    if (predictions := np.asarray(predictions)).ndim == 2:
        return Answers(predictions > 0, probabilities, True)
    return Answers(predictions[:, None] == classes, probabilities, False)


def classes_of(model: Any) -> np.ndarray:
    """The name of each column of the answers. A multi-output forest has only their numbers."""
    if not isinstance(model, ExportedModel):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    classes = model.classes_
    return np.arange(len(classes)) if isinstance(classes, list) else np.asarray(classes)


def label_form(model: Any) -> str | None:
    """The form of the labels that one of our models was fitted on. Other libraries' have none."""
    return getattr(_classifier(model), "label_form_", None)


def label_rule(model: Any) -> tuple[float, int]:
    """With several labels a row: the model's threshold, and the fewest labels that it gives."""
    if not isinstance(model, ExportedModel):
        from sktext.compose.nesting import all_steps

        # A student's wrapper has a rule of its own. Any other holder's is its classifier's.
        last = all_steps(model)[-1]
        model = last if hasattr(last, "label_threshold_") else _classifier(model)
    return getattr(model, "label_threshold_", 0.5), getattr(model, "min_labels_", 0)


def is_multilabel(model: Any) -> bool:
    if form := label_form(model):
        return form != "single"
    # scikit-learn's classifiers each say so in their own way.
    classifier = _classifier(model)
    has_sigmoids = getattr(classifier, "out_activation_", "") == "logistic"
    return (
        bool(getattr(classifier, "multilabel_", False))
        or isinstance(model.classes_, list)
        or (has_sigmoids and classifier.n_outputs_ > 1)
    )


def to_logits(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    clipped = np.clip(probabilities, _FLOOR, 1 - _FLOOR)
    return np.log(clipped) - np.log1p(-clipped) if multilabel else np.log(clipped)


def _align(own: np.ndarray, model: Any, codec: "LabelCodec") -> np.ndarray:
    """A fold's model may lack a class, and an open set has one more."""
    if codec.multilabel and not label_form(model):
        return own
    classes, wanted = np.asarray(model.classes_).tolist(), codec.classes.tolist()
    if classes == wanted:
        return own
    columns = {label: column for column, label in enumerate(wanted)}
    places = np.array([columns.get(label, -1) for label in classes])
    aligned = np.zeros((len(own), len(wanted)))
    aligned[:, places[places >= 0]] = own[:, places >= 0]
    if (places < 0).any() and not codec.multilabel:
        aligned /= np.maximum(aligned.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return aligned


def _classifier(model: Any) -> Any:
    if isinstance(model, ExportedModel):
        return model
    from sktext.compose.nesting import last_step

    return last_step(model)
