"""What every classifier and every featurizer has in common."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import InputTags, Tags
from sklearn.utils.validation import check_is_fitted

from sktext.base.inputs import check_sample_weight
from sktext.base.labels import LabelCodec, LabelForm
from sktext.base.multilabel import learn_threshold
from sktext.base.params import check_nested_params
from sktext.base.record import outdate_record
from sktext.base.state import SavedState, installed_versions

TEXT_INPUT = InputTags(string=True, one_d_array=True, two_d_array=False)


class LabelledClassifier(SavedState, ClassifierMixin):
    """Derives `predict` and `score` from `predict_proba`, for one label a row or several."""

    # Held-out rows are only ever passed in order to be used, so they need no set_fit_request.
    __metadata_request__fit = {"X_val": True, "y_val": True}  # noqa: RUF012

    _input_tags = TEXT_INPUT

    label_names_: np.ndarray
    label_form_: LabelForm
    # With several labels a row. A model that was saved before these were learnt has neither.
    label_threshold_ = 0.5
    min_labels_ = 0

    if TYPE_CHECKING:

        def predict_proba(self, X: Any) -> np.ndarray: ...

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.label_names_

    @property
    def _codec(self) -> LabelCodec:
        return LabelCodec(
            self.label_names_, self.label_form_, self.label_threshold_, self.min_labels_
        )

    def _learn_labels(self, y: Any, n_rows: int, classes: Any = None) -> np.ndarray:
        codec = LabelCodec.learn(y, classes)
        self.__dict__.pop("record_", None)
        self.label_names_, self.label_form_ = codec.classes, codec.form
        self.n_training_rows_, self.fitted_with_ = n_rows, dict(installed_versions())
        codes = codec.encode(y, n_rows)
        self.label_threshold_ = 0.5
        self.min_labels_ = int(codec.multilabel and codes.any(axis=1).all())
        return codes

    def _learn_threshold(
        self, probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        """With several labels a row, from these rows, which are best held out."""
        # A threshold would undo any class weights.
        if self._codec.multilabel and getattr(self, "class_weight", None) is None:
            self.label_threshold_ = learn_threshold(probabilities, codes, weights, self.min_labels_)

    def _stream_labels(self, y: Any, n_rows: int, classes: Any, is_first: bool) -> np.ndarray:
        """Encode the labels of a `partial_fit`, whose first call fixes the classes."""
        if is_first:
            return self._learn_labels(y, n_rows, classes)
        if classes is not None and set(classes) != set(self.classes_.tolist()):
            raise ValueError(f"classes must stay {self.classes_.tolist()}; got {list(classes)}.")
        codes = self._codec.encode(y, n_rows)
        self.n_training_rows_ += n_rows
        self.min_labels_ = int(self.min_labels_ and codes.any(axis=1).all())
        outdate_record(self)
        return codes

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest label of each row.

        After a multi-label fit, return every label whose probability is above the learnt
        `label_threshold_`, as lists or as a 0/1 matrix: whichever `fit` was given. If every
        training row had a label, `min_labels_` is 1, and a row's likeliest label is always given.
        """
        probabilities = self.predict_proba(X)
        return self._codec.decode(self._codec.choose(probabilities))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A row with several labels counts if all of them are right."""
        probabilities = self.predict_proba(X)
        right = self._codec.matches(self._codec.choose(probabilities), y)
        return float(np.average(right, weights=check_sample_weight(sample_weight, len(right))))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of any estimator inside too."""
        check_nested_params(self, params)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags = replace(self._input_tags)
        return tags


def check_validation_pair(X_val: Any, y_val: Any) -> None:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")


class TextTransformer(SavedState, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """A transformer of documents. scikit-learn's wrapping would force any output into a table."""

    _output: str | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn decides on wrapping anew for each subclass.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def set_output(self, *, transform: str | None = None) -> Self:
        """With "pandas", an array that is made from a Series or DataFrame keeps its index.

        Sparse matrices and `EmbeddedDocuments` stay as they are.
        """
        self._output = transform or self._output
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters."""
        check_nested_params(self, params)
        return super().set_params(**params)

    def _indexed_like(self, X: Any, output: Any) -> Any:
        if not (isinstance(X, pd.Series | pd.DataFrame) and isinstance(output, np.ndarray)):
            return output
        if (self._output or get_config()["transform_output"]) != "pandas":
            return output
        if output.ndim == 1:
            return pd.Series(output, X.index, dtype=object)
        return pd.DataFrame(output, X.index, self.get_feature_names_out())

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        return twin.set_output(transform=self._output) if self._output else twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(TEXT_INPUT)
        tags.transformer_tags.preserves_dtype = []
        return tags


class TextPreprocessor(TextTransformer):
    """A transformer whose output is still documents."""

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Pass the names on, so that a Pipeline can give those of a later step."""
        return np.asarray(["text"] if input_features is None else input_features, dtype=object)


def looks_fitted(estimator: Any) -> bool:
    """scikit-learn's test, but False too for an estimator that needs no fit."""
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return estimator.__sklearn_is_fitted__()
    # What a fit learns is set after the parameters.
    names = reversed(getattr(estimator, "__dict__", {}))
    return any(name.endswith("_") and not name.startswith("__") for name in names)


def check_fitted(estimator: Any) -> None:
    """As `check_is_fitted`, for the methods that answer one text in microseconds."""
    if not looks_fitted(estimator):
        check_is_fitted(estimator)
