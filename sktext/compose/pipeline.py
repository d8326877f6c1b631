"""The Pipeline in which a step can add copies of rows. No other file knows that protocol."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config, pipeline
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from sktext.base.estimator import looks_fitted
from sktext.base.inputs import as_pandas, check_labels_match
from sktext.base.state import SavedByName, public
from sktext.compose.fit_params import (
    check_labels_early,
    fit_clone,
    take_rows,
    take_weights,
    warn_of_ignored_columns,
)
from sktext.compose.nesting import all_steps

_RECOPY = ".copies"


class Oversampler:
    """A transformer that asks for some training rows to be repeated, as many as `lam` says."""

    lam: float
    memory: Any

    @property
    def adds_rows(self) -> bool:
        """Whether it leaves the repeating to the pipeline around it, or calls `fit_oversampled`."""
        raise NotImplementedError

    def fit_resample_rows(self, X: Any, memory: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Fit. Return X transformed, and positions: every row in order, and then the copies."""
        raise NotImplementedError


def _last_step_has(method: str) -> Callable[[Any], bool]:
    # The step's own AttributeError, which may say what to change, becomes the cause.
    return lambda self: getattr(self.steps[-1][1], method) is not None


@public
class Pipeline(pipeline.Pipeline, metaclass=SavedByName):
    """scikit-learn's Pipeline, in which a `Doc2VecIncentive` step can add rows.

    In `fit`, the steps after the incentive get the drawn rows a second time, with their labels
    and sample weights. The incentive may stand inside a nested Pipeline, and is handed `memory`.
    Labels that the classifier cannot learn from are refused before any step is fitted. It also
    has `partial_fit`. Everything else is as in :class:`sklearn.pipeline.Pipeline`.

    See Also
    --------
    make_pipeline : Names the steps for you.
    make_recipe : Ready-made pipelines.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from sktext import Doc2VecIncentive, Pipeline
    >>> model = Pipeline([("d2v", Doc2VecIncentive(lam=1.0, vector_size=8)), ("clf", SVC())])
    >>> model.fit(["good", "bad", "a good film", "a bad film"], [1, 0, 1, 0])["clf"].shape_fit_
    (6, 16)
    """

    steps: list[tuple[str, Any]]

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step in turn. See :meth:`sklearn.pipeline.Pipeline.fit`.

        ``unlabelled=`` rows pass through the earlier steps to a last step that learns from them.
        The steps are then replaced by fitted clones, as they are under `memory`.
        """
        check_labels_early(self, X, y, _classes_in(params))
        if "unlabelled" in params and not get_config()["enable_metadata_routing"]:
            return self._fit_with_unlabelled(X, y, **params)
        warn_of_ignored_columns(self, as_pandas(X), as_pandas(y))
        flat = list(_flatten(self))
        at = next((n for n, leaf in enumerate(flat[:-1]) if _adds_rows(leaf.step)), None)
        if at is None:
            with _shared_memory(self):
                return super().fit(X, y, **params)
        if y is not None:
            check_labels_match(X, y)
        before, sampler, after = flat[:at], flat[at].step, flat[at + 1 :]
        # A last step is never cached, so the head ends in one that does nothing.
        head = self._join([*before, _FlatStep(self, -1, ".end", "passthrough")])
        tail = self._join(after)
        head_params, tail_params = _share_params(params, (head, before), (tail, after))

        X = head.fit_transform(X, y, **head_params)
        vectors, rows = sampler.fit_resample_rows(X, self.memory)
        _put_back(head, before)
        for name in set(self.transform_input or []) & set(tail_params):
            for _, step in [*head.steps, ("", sampler)]:
                if step not in (None, "passthrough"):
                    tail_params[name] = step.transform(tail_params[name])
        tail = _with_exact_copies(tail, rows)
        tail.fit(vectors[rows], take_rows(as_pandas(y), rows), **take_weights(tail_params, rows))
        _put_back(_without_exact_copies(tail), after)
        return self

    @available_if(lambda self: hasattr(self.steps[-1][1], "partial_fit"))
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train the last step on one more part of a corpus.

        The steps before it are fitted on the first part, and then only transform. The first call
        also fixes `classes`, by default those in y.
        """
        if _repeats_rows(self):
            raise ValueError("The incentive needs the whole corpus's median. Use fit, or lam=0.")
        is_first = not hasattr(self.steps[-1][1], "classes_")
        if is_first:
            check_labels_early(self, X, y, classes)
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.fit_transform(X, y) if is_first else step.transform(X)
        self.steps[-1][1].partial_fit(X, y, classes=classes, sample_weight=sample_weight)
        return self

    @available_if(_last_step_has("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Transform X, and predict. See :meth:`sklearn.pipeline.Pipeline.predict`."""
        return self._answer("predict", X, params)

    @available_if(_last_step_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's probabilities."""
        return self._answer("predict_proba", X, params)

    @available_if(_last_step_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's scores."""
        return self._answer("decision_function", X, params)

    def _fit_with_unlabelled(self, X: Any, y: Any, unlabelled: Any, **params: Any) -> Self:
        if unlabelled is None:
            return self.fit(X, y, **params)
        last = self.steps[-1][1]
        while isinstance(last, pipeline.Pipeline):
            last = last.steps[-1][1]
        if not has_fit_parameter(last, "unlabelled"):
            raise ValueError(
                f"{type(last).__name__} cannot learn from unlabelled rows. Leave them out, or end "
                "the pipeline with a classifier whose fit takes unlabelled."
            )
        self.steps = fit_clone(self, X, y, unlabelled=unlabelled, **params).steps
        return self

    def _answer(self, method: str, X: Any, params: dict[str, Any]) -> Any:
        """scikit-learn gathers every step's tags at each call, which outlasts one text's work."""
        last = self.steps[-1][1]
        if params or not looks_fitted(last):
            return getattr(super(), method)(X, **params)
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return getattr(last, method)(X)

    def _join(self, flat: list["_FlatStep"]) -> pipeline.Pipeline:
        steps = [(leaf.name, leaf.step) for leaf in flat]
        settings = {name: getattr(self, name) for name in ("memory", "verbose", "transform_input")}
        return pipeline.Pipeline(steps, **settings)


def make_pipeline(*steps: Any, **settings: Any) -> Pipeline:
    """Like :func:`sklearn.pipeline.make_pipeline`, for sktext's `Pipeline`.

    Parameters
    ----------
    *steps : estimators
    **settings
        For `Pipeline`, such as ``memory``.

    Returns
    -------
    Pipeline
        Each step is named after its class, in lower case.

    See Also
    --------
    make_recipe : Ready-made pipelines.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from sktext import Doc2VecIncentive, make_pipeline
    >>> list(make_pipeline(Doc2VecIncentive(lam=0.3), SVC()).named_steps)
    ['doc2vecincentive', 'svc']
    """
    return Pipeline(pipeline.make_pipeline(*steps).steps, **settings)


def fit_oversampled(
    estimator: Any, rows: np.ndarray, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any
) -> Any:
    """Fit a clone on the rows that an `Oversampler` asked for."""
    X, y, sample_weight = (take_rows(part, rows) for part in (X, y, sample_weight))
    fitted = fit_clone(_with_exact_copies(estimator, rows), X, y, sample_weight, X_val, y_val)
    return _without_exact_copies(fitted)


def separable_steps(model: Any) -> list[tuple[str, Any]]:
    """The leading steps that can be fitted one by one, outside their pipeline, to the same end."""
    if type(model) not in (pipeline.Pipeline, Pipeline):
        return []
    return list(takewhile(lambda pair: not _repeats_rows(pair[1]), model.steps[:-1]))


class _Recopy(BaseEstimator):
    """Makes copies identical again, just before the classifier.

    A step such as PCA can give a row and its copy different last bits, and the classifier's
    validation split would then take them for two documents.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return take_rows(X, self.rows)

    def transform(self, X: Any) -> Any:
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _with_exact_copies(model: Any, rows: np.ndarray) -> Any:
    if not isinstance(model, pipeline.Pipeline):
        return model
    *earlier, (name, last) = model.steps
    model = copy.copy(model)
    recopy = [(_RECOPY, _Recopy(rows))] if earlier else []
    model.steps = [*earlier, *recopy, (name, _with_exact_copies(last, rows))]
    return model


def _without_exact_copies(model: Any) -> Any:
    if isinstance(model, pipeline.Pipeline):
        model.steps = [(n, _without_exact_copies(s)) for n, s in model.steps if n != _RECOPY]
    return model


class _FlatStep(NamedTuple):
    """A step, and where it stands in a pipeline that may be nested."""

    owner: pipeline.Pipeline
    position: int
    name: str  # with "." for the "__" that a step's name may not hold
    step: Any


@contextmanager
def _shared_memory(owner: pipeline.Pipeline) -> Iterator[None]:
    """A last step is never cached, so an oversampler that holds its classifier caches itself."""
    last: Any = all_steps(owner)[-1] if owner.memory is not None else None
    if not isinstance(last, Oversampler) or last.memory is not None:
        yield
        return
    last.memory = owner.memory
    try:
        yield
    finally:
        last.memory = None


def _classes_in(params: dict[str, Any]) -> Any:
    given = {key.rpartition("__")[2]: value for key, value in params.items()}
    return given.get("classes", getattr(given.get("soft_targets"), "columns", None))


def _adds_rows(step: Any) -> bool:
    return isinstance(step, Oversampler) and step.adds_rows


def _repeats_rows(model: Any) -> bool:
    return any(_adds_rows(step) and step.lam for step in all_steps(model))


def _flatten(owner: pipeline.Pipeline, prefix: str = "") -> Iterator[_FlatStep]:
    for position, (name, step) in enumerate(owner.steps):
        if isinstance(step, pipeline.Pipeline) and any(map(_adds_rows, all_steps(step))):
            yield from _flatten(step, f"{prefix}{name}.")
        else:
            yield _FlatStep(owner, position, prefix + name, step)


def _put_back(fitted: pipeline.Pipeline, flat: list[_FlatStep]) -> None:
    """A pipeline with a memory fits clones of its steps."""
    for leaf, (_, step) in zip(flat, fitted.steps, strict=False):
        steps = list(leaf.owner.steps)
        steps[leaf.position] = (steps[leaf.position][0], step)
        leaf.owner.steps = steps


def _share_params(
    params: dict[str, Any], *parts: tuple[pipeline.Pipeline, list[_FlatStep]]
) -> list[dict[str, Any]]:
    """Give each part its fit parameters: by request under metadata routing, else by prefix."""
    shares: list[dict[str, Any]] = []
    unclaimed = set(params)
    for part, flat in parts:
        if get_config()["enable_metadata_routing"]:
            names = {key: key for key in part.get_metadata_routing().consumes("fit", params)}
        else:
            prefixes = {leaf.name.replace(".", "__") + "__": leaf.name for leaf in flat}
            names = {
                key: f"{name}__{key.removeprefix(prefix)}"
                for prefix, name in prefixes.items()
                for key in params
                if key.startswith(prefix)
            }
        shares.append({name: params[key] for key, name in names.items()})
        unclaimed -= set(names)
    if unclaimed:
        raise ValueError(
            f"No step before or after the incentive takes {sorted(unclaimed)}. Name the step, as "
            "in clf__sample_weight; under metadata routing, call its set_fit_request instead."
        )
    return shares
