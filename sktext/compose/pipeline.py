"""The Pipeline in which a step can add copies of rows, and learn from unlabelled ones."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from pandas.api.types import is_scalar
from sklearn import get_config, pipeline
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from sktext.base.abilities import Ability, can
from sktext.base.estimator import LabelledClassifier, looks_fitted
from sktext.base.inputs import check_labels_match, check_sample_weight, take_rows
from sktext.base.labels import LabelCodec, read_labels
from sktext.base.record import migrate_record, outdate_record
from sktext.base.state import SavedByName, public
from sktext.compose.nesting import (
    all_steps,
    last_step,
    learns_from_unlabelled,
    routing_for,
    transform_through,
    usable_unlabelled,
    warn_of_ignored_columns,
)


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

    def fit(self, X: Any, y: Any = None, *, unlabelled: Any = None, **params: Any) -> Self:
        """Fit each step in turn. See :meth:`sklearn.pipeline.Pipeline.fit`.

        ``unlabelled=`` texts pass through the steps beside X, and reach each that can learn from
        them, inside scikit-learn's containers too. If none can, it warns. They are not saved.
        """
        self.__dict__.pop("record_", None)
        check_labels_early(self, X, y, params)
        warn_of_ignored_columns(self, X, y)
        unlabelled = usable_unlabelled(self, unlabelled)
        if unlabelled is None and not any(can(s, Ability.ADDS_ROWS) for s in all_steps(self)[:-1]):
            with _shared_memory(self):
                return super().fit(X, y, **params)
        return fit_steps(self, X, y, params, self.transform_input or (), unlabelled)

    @available_if(lambda self: hasattr(super(), "fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, *, unlabelled: Any = None, **params: Any) -> Any:
        """Fit, with any ``unlabelled=`` texts as in `fit`, and return X transformed."""
        if unlabelled is None:
            return super().fit_transform(X, y, **params)
        return self.fit(X, y, unlabelled=unlabelled, **params).transform(X)

    @available_if(_last_step_has("partial_fit"))
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train the last step on one more part of a corpus.

        The steps before it are fitted on the first part, and then only transform. The first call
        also fixes `classes`, by default those in y.
        """
        if _repeats_rows(self):
            raise ValueError("The incentive needs the whole corpus's median. Use fit, or lam=0.")
        outdate_record(self)
        is_first = not hasattr(self.steps[-1][1], "classes_")
        if is_first:
            check_labels_early(self, X, y, {"classes": classes})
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

    def _answer(self, method: str, X: Any, params: dict[str, Any]) -> Any:
        """scikit-learn gathers every step's tags at each call, which outlasts one text's work."""
        last = self.steps[-1][1]
        if params or not looks_fitted(last):
            return getattr(super(), method)(X, **params)
        return getattr(last, method)(transform_through((s for _, s in self.steps[:-1]), X))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_record(state))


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


class FlatStep(NamedTuple):
    """A step, and where it stands in a pipeline that may be nested."""

    owner: pipeline.Pipeline
    position: int
    path: str
    step: Any


def is_plain(model: Any) -> bool:
    """Whether it is a Pipeline, but not of a subclass, which may fit its steps in its own way."""
    return type(model) in (pipeline.Pipeline, Pipeline)


def flatten(owner: pipeline.Pipeline, prefix: str = "") -> list[FlatStep]:
    flat = []
    for position, (name, step) in enumerate(owner.steps):
        if is_plain(step) or (isinstance(step, pipeline.Pipeline) and _repeats_rows(step)):
            flat += flatten(step, f"{prefix}{name}__")
        else:
            flat.append(FlatStep(owner, position, prefix + name, step))
    return flat


def fit_steps(
    model: pipeline.Pipeline,
    X: Any,
    y: Any,
    params: dict[str, Any],
    like_X: Collection[str],
    unlabelled: Any,
    copies: np.ndarray | None = None,
) -> Any:
    """Fit any Pipeline in place, a step at a time, so that a step can add rows.

    `unlabelled` and the parameters named in `like_X` pass through the steps before one that takes
    them. `copies` has, for each row of X, the position of the row that it repeats, or its own.
    """
    *earlier, last = flat = flatten(model)
    shares = _share_params(flat, params)
    for leaf, share in zip(flat, shares, strict=True):
        vars(leaf.owner).pop("record_", None)
        if unlabelled is not None and learns_from_unlabelled(leaf.step):
            share["unlabelled"] = unlabelled
    for leaf in earlier:
        step, own = leaf.step, shares.pop(0)
        if step in (None, "passthrough"):
            continue
        if can(step, Ability.ADDS_ROWS):
            if y is not None:
                check_labels_match(X, y)
            X, copies = step.fit_resample_rows(X, model.memory, *own.values())
            X, y = X[copies], take_rows(y, copies)
            for share in shares:
                share |= take_row_params(share, copies, n_rows=copies.max() + 1)
        else:
            step, X = _fit_step(model, leaf, X, y, own, is_last=False)
            steps = list(leaf.owner.steps)
            steps[leaf.position] = steps[leaf.position][0], step
            leaf.owner.steps = steps
        for share in shares:
            for key in [key for key in share if key.rpartition("__")[2] in ("unlabelled", *like_X)]:
                share[key] = step.transform(share[key])
    # A step such as PCA can give a row and its copy different last bits, and the classifier's
    # validation split would then take them for two documents.
    X = X if copies is None else take_rows(X, copies)
    with _shared_memory(model):
        _fit_step(model, last, X, y, shares[0], is_last=True)
    return model


def separable_steps(model: Any) -> list[tuple[str, Any]]:
    """The leading steps that can be fitted one by one, outside their pipeline, to the same end."""
    leading = model.steps[:-1] if is_plain(model) else []
    return list(takewhile(lambda pair: not _repeats_rows(pair[1]), leading))


def take_row_params(
    params: dict[str, Any], rows: np.ndarray, n_rows: int | None = None
) -> dict[str, Any]:
    """Select `rows` of any weights and soft targets. Weights must be `n_rows`, if that is given."""
    taken = dict(params)
    for name, value in params.items():
        if n_rows and name.endswith("sample_weight") and value is not None:
            check_sample_weight(value, n_rows)
        if name.endswith(("sample_weight", "soft_targets")):
            taken[name] = take_rows(value, rows)
    return taken


def check_labels_early(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    """Refuse labels that the model's classifier cannot learn from, before any step is fitted."""
    classifier = last_step(model)
    if getattr(classifier, "warm_start", False) and hasattr(classifier, "classes_"):
        return
    is_sequence = isinstance(y, list | tuple) or getattr(y, "ndim", 0) == 1
    if isinstance(classifier, LabelledClassifier):
        if y is not None or get_tags(classifier).target_tags.required:
            given = {key.rpartition("__")[2]: value for key, value in params.items()}
            taught = getattr(given.get("soft_targets"), "columns", None)
            LabelCodec.learn(y, given.get("classes", taught))
            check_labels_match(X, y)
    elif isinstance(classifier, ClassifierMixin) and is_sequence and all(map(is_scalar, y)):
        # Other libraries take labels that ours refuse, such as one class, but no missing ones.
        read_labels(y)
        check_labels_match(X, y)


def _fit_step(
    model: pipeline.Pipeline, leaf: FlatStep, X: Any, y: Any, params: dict[str, Any], is_last: bool
) -> tuple[Any, Any]:
    """Return it fitted, and its output. scikit-learn caches and reports it, as in the whole."""
    memory = model.memory if leaf.owner.memory is None else leaf.owner.memory
    # A last step is never cached, so any other is followed by one that does nothing.
    steps = [("step", leaf.step)] + ([] if is_last else [("end", "passthrough")])
    stage = pipeline.Pipeline(steps, memory=memory, verbose=model.verbose)
    with routing_for(leaf.step, params):
        if not get_config()["enable_metadata_routing"]:
            params = {f"step__{key}": value for key, value in params.items()}
        output = (stage.fit if is_last else stage.fit_transform)(X, y, **params)
    return stage[0], output


def _share_params(flat: list[FlatStep], params: dict[str, Any]) -> list[dict[str, Any]]:
    """Give each step its fit parameters: by request under routing, else by prefix."""
    shares, unclaimed = [], {key for key, value in params.items() if value is not None}
    for leaf in flat:
        if get_config()["enable_metadata_routing"]:
            claimed = get_routing_for_object(leaf.step).consumes("fit", params)
        else:
            claimed = {key for key in params if key.startswith(f"{leaf.path}__")}
        shares.append({key.removeprefix(f"{leaf.path}__"): params[key] for key in claimed})
        unclaimed -= claimed
    if unclaimed:
        raise ValueError(
            f"No step takes {sorted(unclaimed)}. Name the step, as in clf__sample_weight; under "
            "metadata routing, call its set_fit_request instead."
        )
    return shares


@contextmanager
def _shared_memory(owner: pipeline.Pipeline) -> Iterator[None]:
    """A last step is never cached, so an incentive that holds its classifier caches itself."""
    last: Any = all_steps(owner)[-1] if owner.memory is not None else None
    if not (can(last, Ability.DELEGATES) and can(last, Ability.LEARNS_VECTORS)) or last.memory:
        yield
        return
    last.memory = owner.memory
    try:
        yield
    finally:
        last.memory = None


def _repeats_rows(model: Any) -> bool:
    return any(can(step, Ability.ADDS_ROWS) and step.lam for step in all_steps(model))
