"""Any model's answers in one form. An exported model's need no scikit-learn."""

from typing import Any, NamedTuple

import numpy as np

from sktext.runtime.model import ExportedModel


class Answers(NamedTuple):
    """`chosen` is boolean. It and `probabilities` have a column for each of the model's classes."""

    chosen: np.ndarray
    probabilities: np.ndarray | None
    multilabel: bool


def answer(model: Any, X: Any) -> Answers:
    classes, multilabel = classes_of(model), is_multilabel(model)
    if isinstance(model, ExportedModel):
        return _likeliest(model.predict_proba(X), multilabel, model.config["label_threshold"])
    from sktext.classifiers.contest import probabilities_of, readable_X

    probabilities = probabilities_of(model, X) if hasattr(model, "predict_proba") else None
    if probabilities is not None and label_form(model):
        return _likeliest(probabilities, multilabel)
    # Another library's predict need not be its likeliest class.
    predictions = np.asarray(model.predict(readable_X(model, X)))
    if predictions.ndim == 2:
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


def is_multilabel(model: Any) -> bool:
    if form := label_form(model):
        return form != "single"
    classifier = _classifier(model)
    has_sigmoids = getattr(classifier, "out_activation_", "") == "logistic"
    return (
        bool(getattr(classifier, "multilabel_", False))
        or isinstance(model.classes_, list)
        or (has_sigmoids and classifier.n_outputs_ > 1)
    )


def confidence_threshold(model: Any, given: float | None) -> float | None:
    """The `min_confidence` given, or else the one that the model was exported with."""
    is_saved = given is None and isinstance(model, ExportedModel)
    return model.config["min_confidence"] if is_saved else given


def _classifier(model: Any) -> Any:
    if isinstance(model, ExportedModel):
        return model
    from sktext.compose.nesting import last_step

    return last_step(model)


def _likeliest(probabilities: np.ndarray, multilabel: bool, threshold: float = 0.5) -> Answers:
    likeliest = probabilities.argmax(axis=1)[:, None] == range(probabilities.shape[1])
    return Answers(
        probabilities > threshold if multilabel else likeliest, probabilities, multilabel
    )
