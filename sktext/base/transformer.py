"""What every featurizer has in common."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sktext.base.state import SavedState


def tag_text_input(tags: Tags) -> Tags:
    tags.input_tags.string = True
    tags.input_tags.one_d_array = True
    tags.input_tags.two_d_array = False
    return tags


class TextTransformer(SavedState, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer of documents, whose output is never wrapped in a DataFrame."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn decides on wrapping anew for each subclass.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept the call and change nothing: texts, tokens and sparse rows are not tables."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = tag_text_input(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = []
        return tags
