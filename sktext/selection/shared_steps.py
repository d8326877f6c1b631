"""The leading steps of pipelines, fitted once for every candidate and fold that has them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from sktext.base.state import is_public
from sktext.base.tokens import TokenIds
from sktext.compose.fit_params import take_rows
from sktext.selection.trials import fingerprint

# These never read a label, so they may see the texts that a fold holds out.
_UNSUPERVISED = (
    *("TextAnalyzer", "TextCleaner", "JiebaTokenizer", "TfidfWeighter", "NgramHasher"),
    *("Word2VecEmbedder", "LDATopics", "BertEmbedder"),
)


class Features(NamedTuple):
    """Fitted steps, and their output for the training, validation and unlabelled rows."""

    train: Any
    validation: Any = None
    unlabelled: Any = None
    steps: tuple[Any, ...] = ()
    # The parameters that were changed to save time.
    economies: tuple[tuple[str, Any], ...] = ()


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """A model's steps that can be shared, and its classifier: the whole, unless all of them can."""
    if isinstance(model, Pipeline):
        *steps, classifier = (step for _, step in model.steps if step not in (None, "passthrough"))
        if all(is_public(type(step)) and type(step).__name__ in _UNSUPERVISED for step in steps):
            return steps, classifier
    return [], model


def take_features(features: Any, rows: np.ndarray) -> Any:
    return features.take(rows)[0] if isinstance(features, TokenIds) else take_rows(features, rows)


@dataclass(eq=False)
class SharedSteps:
    """Keeps each run of steps' output. Sparse matrices are large, so only the latest stays."""

    documents: Features
    _outputs: dict[tuple[Any, ...], Features] = field(default_factory=dict)

    def find(self, steps: list[Any]) -> tuple[Features, list[Any]]:
        """The output of as many leading steps as are fitted already, and the other steps."""
        for n in range(len(steps), 0, -1):
            if (features := self._outputs.get(_key(steps[:n]))) is not None:
                return features, steps[n:]
        return self.documents, steps

    def fit(self, steps: list[Any], copies: list[Any], economies: dict[str, Any]) -> Features:
        """Fit `copies`, perhaps cheaper ones, of the steps that are still to be fitted."""
        features, _ = self.find(steps)
        if copies:
            self._outputs = {k: f for k, f in self._outputs.items() if not sparse.issparse(f.train)}
        features = features._replace(economies=(*features.economies, *economies.items()))
        for n, step in enumerate(copies, start=len(steps) - len(copies) + 1):
            features = self._outputs[_key(steps[:n])] = _advance(features, step)
        return features


def _key(steps: list[Any]) -> tuple[Any, ...]:
    return tuple(fingerprint(step) or repr(step.get_params()) for step in steps)


def _advance(features: Features, step: Any) -> Features:
    """Unlabelled texts go only as far as the word vectors, which learn from them."""
    train, validation, more, steps, economies = features
    if more is not None and getattr(step, "unlabelled", "") is None and step.pretrained is None:
        train = step.set_params(unlabelled=more).fit_transform(train)
        step.set_params(unlabelled=None)
    else:
        train = step.fit_transform(train)
    is_text = isinstance(train, TokenIds | list)
    more = step.transform(more) if more is not None and is_text else None
    validation = None if validation is None else step.transform(validation)
    return Features(train, validation, more, (*steps, step), economies)
