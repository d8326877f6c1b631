"""The leading steps of pipelines, fitted once for all the models that have them."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sktext.base.inputs import take_rows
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
    cutbacks: tuple[tuple[str, Any], ...] = ()
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0

    def transform(self, X: Any) -> Any:
        return transform_through(self.steps, X)

    def through(self, step: Any, y: Any = None) -> Self:
        """Fit one more step, in place."""
        started, params = time.perf_counter(), {}
        if self.unlabelled is not None and learns_from_unlabelled(step):
            params["unlabelled"] = self.transform(self.unlabelled)
        if hasattr(step, "fit_transform"):
            train = step.fit_transform(self.train, y, **params)
        else:
            train = step.fit(self.train, y, **params).transform(self.train)
        fitted = time.perf_counter()
        return self._replace(
            train=train,
            validation=None if self.validation is None else step.transform(self.validation),
            steps=(*self.steps, step),
            fit_seconds=self.fit_seconds + fitted - started,
            predict_seconds=self.predict_seconds + time.perf_counter() - fitted,
        )

    def with_cutbacks(self, params: dict[str, Any]) -> Self:
        return self._replace(cutbacks=(*self.cutbacks, *params.items()))

    def with_first_unlabelled(self, n_texts: float) -> Self:
        if self.unlabelled is None or n_texts >= len(self.unlabelled):
            return self
        n = max(int(n_texts), 0)
        first = take_rows(self.unlabelled, np.arange(n)) if n else None
        return self._replace(unlabelled=first).with_cutbacks({"unlabelled": n})


class SharedSteps:
    """The output of each run of leading steps, which are known by their parameters."""

    def __init__(self) -> None:
        self._outputs: dict[tuple[str, ...], Features] = {}

    def find(self, steps: list[Any], start: Features) -> Features:
        """The output of as many of the steps as are fitted already, or else `start`."""
        keys = [key for key in _prefix_keys(steps) if key in self._outputs]
        return self._outputs[keys[-1]] if keys else start

    def fit(self, steps: list[Any], features: Features, copies: Any, y: Any = None) -> Features:
        """Go on from what `find` gave, with `copies`, perhaps cheaper ones, of the other steps."""
        for key, step in zip(_prefix_keys(steps)[len(features.steps) :], copies, strict=True):
            features = self._outputs[key] = features.through(step, y)
        return features

    def keep_for(self, models_steps: Iterable[Iterable[Any]]) -> None:
        wanted = {key for steps in models_steps for key in _prefix_keys(steps)}
        self._outputs = {key: each for key, each in self._outputs.items() if key in wanted}

    def drop_matrices(self) -> None:
        self._outputs = {k: f for k, f in self._outputs.items() if not sparse.issparse(f.train)}


def _prefix_keys(steps: Iterable[Any]) -> list[tuple[str, ...]]:
    own = tuple(stable_hash(step) or repr(step.get_params()) for step in steps)
    return [own[: n + 1] for n in range(len(own))]
