"""The Pipeline that applies the incentive's lambda, and learns from a stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from sklearn import get_config, pipeline
from sklearn.utils.metaestimators import available_if

from sktext.base.inputs import check_labels_match
from sktext.base.state import SavedByName, public
from sktext.compose.copies import with_exact_copies, without_exact_copies
from sktext.compose.fit_params import take_rows, take_weights
from sktext.compose.nesting import adds_rows, all_steps, applies_lambda, is_incentive


@public
class Pipeline(pipeline.Pipeline, metaclass=SavedByName):
    """scikit-learn's Pipeline, in which a `Doc2VecIncentive` step can add rows.

    In `fit`, the steps after the incentive get the drawn rows a second time, with their labels
    and sample weights. The incentive may stand inside a nested Pipeline, and is handed `memory`.
    It also has `partial_fit`. Everything else is as in :class:`sklearn.pipeline.Pipeline`.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from sktext import Doc2VecIncentive, Pipeline
    >>> model = Pipeline([("d2v", Doc2VecIncentive(lam=1.0, vector_size=8)), ("clf", SVC())])
    >>> model.fit(["good", "bad", "a good film", "a bad film"], [1, 0, 1, 0])["clf"].shape_fit_
    (6, 16)
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step in turn. See :meth:`sklearn.pipeline.Pipeline.fit`."""
        places = list(_flatten(self)) if _has_incentive(self) else []
        at = next((n for n, place in enumerate(places[:-1]) if adds_rows(place.step)), None)
        if at is None:
            with _lending_memory(self):
                return super().fit(X, y, **params)
        if y is not None:
            check_labels_match(X, y)
        before, incentive, after = places[:at], places[at].step, places[at + 1 :]
        # A last step is never cached, so the head ends in one that does nothing.
        head = self._join([*before, _Place(self, -1, ".end", "passthrough")])
        tail = self._join(after)
        head_params, tail_params = _share_params(params, (head, before), (tail, after))

        X = head.fit_transform(X, y, **head_params)
        vectors, rows = incentive.fit_resample_rows(X, self.memory)
        _put_back(head, before)
        for name in set(self.transform_input or []) & set(tail_params):
            for _, step in [*head.steps, ("", incentive)]:
                if step not in (None, "passthrough"):
                    tail_params[name] = step.transform(tail_params[name])
        tail = with_exact_copies(tail, rows)
        tail.fit(vectors[rows], take_rows(y, rows), **take_weights(tail_params, rows))
        _put_back(without_exact_copies(tail), after)
        return self

    @available_if(lambda self: hasattr(self.steps[-1][1], "partial_fit"))
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train the last step on one more part of a corpus.

        The steps before it are fitted on the first part, and then only transform. The first call
        also fixes `classes`, by default those in y.
        """
        if applies_lambda(self):
            raise ValueError("The incentive needs the whole corpus's median. Use fit, or lam=0.")
        is_first = not hasattr(self.steps[-1][1], "classes_")
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.fit_transform(X, y) if is_first else step.transform(X)
        self.steps[-1][1].partial_fit(X, y, classes=classes, sample_weight=sample_weight)
        return self

    def _join(self, places: list["_Place"]) -> pipeline.Pipeline:
        steps = [(place.name, place.step) for place in places]
        settings = {name: getattr(self, name) for name in ("memory", "verbose", "transform_input")}
        return pipeline.Pipeline(steps, **settings)


def make_pipeline(*steps: Any, **settings: Any) -> Pipeline:
    """Like :func:`sklearn.pipeline.make_pipeline`, for sktext's `Pipeline`.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from sktext import Doc2VecIncentive, make_pipeline
    >>> list(make_pipeline(Doc2VecIncentive(lam=0.3), SVC()).named_steps)
    ['doc2vecincentive', 'svc']
    """
    return Pipeline(pipeline.make_pipeline(*steps).steps, **settings)


class _Place(NamedTuple):
    """A step, and where it stands in a pipeline that may be nested."""

    owner: pipeline.Pipeline
    position: int
    name: str  # with "." for the "__" that a step's name may not hold
    step: Any


@contextmanager
def _lending_memory(owner: pipeline.Pipeline) -> Iterator[None]:
    """A last step is never cached, so an incentive that holds its classifier caches itself."""
    last: Any = all_steps(owner)[-1] if owner.memory is not None else None
    if not is_incentive(last) or last.memory is not None:
        yield
        return
    last.memory = owner.memory
    try:
        yield
    finally:
        last.memory = None


def _has_incentive(step: Any) -> bool:
    if isinstance(step, pipeline.Pipeline):
        return any(_has_incentive(inner) for _, inner in step.steps)
    return adds_rows(step)


def _flatten(owner: pipeline.Pipeline, prefix: str = "") -> Iterator[_Place]:
    for position, (name, step) in enumerate(owner.steps):
        if isinstance(step, pipeline.Pipeline) and _has_incentive(step):
            yield from _flatten(step, f"{prefix}{name}.")
        else:
            yield _Place(owner, position, prefix + name, step)


def _put_back(fitted: pipeline.Pipeline, places: list[_Place]) -> None:
    """A pipeline with a memory fits clones of its steps."""
    for place, (_, step) in zip(places, fitted.steps, strict=False):
        steps = list(place.owner.steps)
        steps[place.position] = (steps[place.position][0], step)
        place.owner.steps = steps


def _share_params(
    params: dict[str, Any], *parts: tuple[pipeline.Pipeline, list[_Place]]
) -> list[dict[str, Any]]:
    """Give each part its fit parameters: by request under metadata routing, else by prefix."""
    shares: list[dict[str, Any]] = []
    unclaimed = set(params)
    for part, places in parts:
        if get_config()["enable_metadata_routing"]:
            names = {key: key for key in part.get_metadata_routing().consumes("fit", params)}
        else:
            prefixes = {place.name.replace(".", "__") + "__": place.name for place in places}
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
