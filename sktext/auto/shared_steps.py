"""The leading steps of pipelines, fitted once for every candidate and fold that has them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from sktext.base.state import is_public
from sktext.base.tokens import TokenIds
from sktext.compose.fit_params import take_rows, transform_through
from sktext.evaluation.trials import fingerprint

# These never read a label, so they may see the texts that a fold holds out.
_UNSUPERVISED = (
    *("TextAnalyzer", "TextCleaner", "JiebaTokenizer", "TfidfWeighter", "NgramHasher"),
    *("Word2VecEmbedder", "LDATopics", "BertEmbedder"),
)


class Features(NamedTuple):
    """Fitted steps, and their output for the training and validation rows.

    The unlabelled texts stay raw, since they may be very many, and few models read them.
    """

    train: Any
    validation: Any = None
    unlabelled: Any = None
    steps: tuple[Any, ...] = ()
    # The parameters that were changed to save time.
    economies: tuple[tuple[str, Any], ...] = ()

    def transform(self, X: Any) -> Any:
        return transform_through(self.steps, X)

    def with_economies(self, params: dict[str, Any]) -> "Features":
        return self._replace(economies=(*self.economies, *params.items()))

    def with_first_unlabelled(self, n_texts: float) -> "Features":
        if self.unlabelled is None or n_texts >= len(self.unlabelled):
            return self
        n = max(int(n_texts), 0)
        first = take_rows(self.unlabelled, np.arange(n)) if n else None
        return self._replace(unlabelled=first).with_economies({"unlabelled": n})


def learns_vectors(step: Any) -> bool:
    """Whether a step would learn from unlabelled texts, and has none of its own."""
    return getattr(step, "unlabelled", "") is None and getattr(step, "pretrained", None) is None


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

    def fit(self, steps: list[Any], features: Features, copies: list[Any]) -> Features:
        """Go on from what `find` gave, with `copies`, perhaps cheaper ones, of the other steps."""
        self._outputs = {k: f for k, f in self._outputs.items() if not sparse.issparse(f.train)}
        for n, step in enumerate(copies, start=len(steps) - len(copies) + 1):
            features = self._outputs[_key(steps[:n])] = _advance(features, step)
        return features


def _key(steps: list[Any]) -> tuple[Any, ...]:
    return tuple(fingerprint(step) or repr(step.get_params()) for step in steps)


def _advance(features: Features, step: Any) -> Features:
    if features.unlabelled is not None and learns_vectors(step):
        step.set_params(unlabelled=features.transform(features.unlabelled))
        train = step.fit_transform(features.train)
        step.set_params(unlabelled=None)
    else:
        train = step.fit_transform(features.train)
    validation = None if features.validation is None else step.transform(features.validation)
    return features._replace(train=train, validation=validation, steps=(*features.steps, step))
