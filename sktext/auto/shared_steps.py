"""The leading steps of pipelines, fitted once for every candidate and fold that has them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from sktext.base.abilities import Ability, can
from sktext.base.inputs import take_rows
from sktext.base.state import is_public
from sktext.compose.nesting import learns_from_unlabelled, transform_through
from sktext.system.files import stable_hash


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


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """A model's steps that can be shared, and its classifier: the whole, unless all of them can."""
    if isinstance(model, Pipeline):
        *steps, classifier = (step for _, step in model.steps if step not in (None, "passthrough"))
        # These read no label, so they may see the texts that a fold holds out. A subclass might.
        if all(is_public(type(step)) and can(step, Ability.UNSUPERVISED) for step in steps):
            return steps, classifier
    return [], model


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
    return tuple(stable_hash(step) or repr(step.get_params()) for step in steps)


def _advance(features: Features, step: Any) -> Features:
    is_wanted = features.unlabelled is not None and learns_from_unlabelled(step)
    params = {"unlabelled": features.transform(features.unlabelled)} if is_wanted else {}
    train = step.fit_transform(features.train, **params)
    validation = None if features.validation is None else step.transform(features.validation)
    return features._replace(train=train, validation=validation, steps=(*features.steps, step))
