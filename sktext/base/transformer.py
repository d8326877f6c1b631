"""What every featurizer has in common."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sktext.base.params import check_nested_params
from sktext.base.state import SavedState


def tag_text_input(tags: Tags) -> Tags:
    tags.input_tags.string = True
    tags.input_tags.one_d_array = True
    tags.input_tags.two_d_array = False
    return tags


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
        tags = tag_text_input(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = []
        return tags


class TextPreprocessor(TextTransformer):
    """A transformer whose output is still documents."""

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Pass the names on, so that a Pipeline can give those of a later step."""
        return np.asarray(["text"] if input_features is None else input_features, dtype=object)
