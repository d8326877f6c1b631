"""What every classifier has in common: labels in, the same kind of labels out."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, LabelForm
from sktext.base.state import SavedState, installed_versions


class LabelledClassifier(SavedState, ClassifierMixin):
    """Derives `predict` and `score` from `predict_proba`, for one label a row or several."""

    # Held-out rows are only ever passed in order to be used, so they need no set_fit_request.
    __metadata_request__fit = {"X_val": True, "y_val": True}  # noqa: RUF012

    label_names_: np.ndarray
    label_form_: LabelForm

    if TYPE_CHECKING:

        def predict_proba(self, X: Any) -> np.ndarray: ...

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.label_names_

    @property
    def _codec(self) -> LabelCodec:
        return LabelCodec(self.label_names_, self.label_form_)

    def _learn_labels(self, y: Any, n_rows: int, classes: Any = None) -> np.ndarray:
        codec = LabelCodec.learn(y, classes)
        self.label_names_, self.label_form_ = codec.classes, codec.form
        self.n_training_rows_, self.fitted_with_ = n_rows, dict(installed_versions())
        return codec.encode(y, n_rows)

    def _stream_labels(self, y: Any, n_rows: int, classes: Any, is_first: bool) -> np.ndarray:
        """Encode the labels of a `partial_fit`, whose first call fixes the classes."""
        if is_first:
            return self._learn_labels(y, n_rows, classes)
        if classes is not None and set(classes) != set(self.classes_.tolist()):
            raise ValueError(f"classes must stay {self.classes_.tolist()}; got {list(classes)}.")
        codes = self._codec.encode(y, n_rows)
        self.n_training_rows_ += n_rows
        return codes

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest label of each row.

        After a multi-label fit, return every label whose probability is above one half, as
        lists or as a 0/1 matrix: whichever `fit` was given.
        """
        probabilities = self.predict_proba(X)
        return self._codec.decode(self._codec.choose(probabilities))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A row with several labels counts if all of them are right."""
        probabilities = self.predict_proba(X)
        right = self._codec.matches(self._codec.choose(probabilities), y)
        return float(np.average(right, weights=check_sample_weight(sample_weight, len(right))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def check_validation_pair(X_val: Any, y_val: Any) -> None:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
