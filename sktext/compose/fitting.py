"""The one way to fit any model: on some rows, or on the training rows of each fold."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from sktext.base.estimator import LabelledClassifier, check_validation_pair
from sktext.base.inputs import (
    as_pandas,
    check_labels_match,
    check_sample_weight,
    count_rows,
    take_rows,
)
from sktext.base.labels import LabelCodec
from sktext.compose.nesting import (
    is_search,
    keys_named,
    last_step,
    learns_from_unlabelled,
    readable_X,
    routing_for,
    transform_through,
    usable_unlabelled,
    warn_of_ignored_columns,
)
from sktext.compose.pipeline import (
    check_labels_early,
    fit_steps,
    flatten,
    is_plain,
    take_row_params,
)
from sktext.compose.splits import Fold, assign_folds, hold_out, list_folds


@dataclass(frozen=True, eq=False)
class Rows:
    """The arguments of a fit. `params` are the last step's, but for any that name their step.

    With a `codec`, several labels a row reach other libraries' classifiers as a 0/1 matrix.
    """

    X: Any
    y: Any = None
    weights: Any = None
    validation: "Rows | None" = None
    unlabelled: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    codec: LabelCodec | None = None

    @classmethod
    def given_to(
        cls,
        model: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
        **params: Any,
    ) -> Self:
        """Check the arguments of a meta-estimator's fit. A classifier learns its classes."""
        X, y, X_val, y_val = map(as_pandas, (X, y, X_val, y_val))
        check_validation_pair(X_val, y_val)
        check_labels_match(X, y)
        codec, n_rows = None, count_rows(y)
        if isinstance(model, LabelledClassifier):
            model._learn_labels(y, n_rows)
            codec = model._codec
        weights = None if sample_weight is None else check_sample_weight(sample_weight, n_rows)
        validation = None if X_val is None else cls(X_val, y_val)
        return cls(X, y, weights, validation, usable_unlabelled(model, unlabelled), params, codec)

    @property
    def codes(self) -> np.ndarray:
        return (self.codec or LabelCodec.learn(self.y)).encode(self.y, count_rows(self.y))

    def take(self, rows: np.ndarray) -> Self:
        """Some of the labelled rows, by position."""
        X, y, weights = (take_rows(part, rows) for part in (self.X, self.y, self.weights))
        return replace(self, X=X, y=y, weights=weights, params=take_row_params(self.params, rows))

    def convert(self, convert_X: Callable[[Any], Any]) -> Self:
        """With X, the validation rows and the unlabelled ones all in another form."""
        validation = self.validation and self.validation.convert(convert_X)
        unlabelled = None if self.unlabelled is None else convert_X(self.unlabelled)
        return replace(self, X=convert_X(self.X), validation=validation, unlabelled=unlabelled)

    def hold_out(self, groups: np.ndarray, fraction: float, seed: int) -> Self:
        """With some rows moved to `validation`, if any can be spared. Groups stay whole."""
        kept, held = hold_out(self.codes, groups, fraction, np.random.default_rng(seed))
        if not len(held) or (self.weights is not None and not self.weights[held].any()):
            return self
        return replace(self.take(kept), validation=Rows(self.X, self.y, self.weights).take(held))

    def folds(self, groups: np.ndarray, n_folds: int, seed: int) -> list[Fold]:
        """Stratified folds of whole groups, but for any that leaves nothing to learn from."""
        codes, rng = self.codes, np.random.default_rng(seed)
        counts = np.ones(len(codes), bool) if self.weights is None else self.weights > 0

        def n_classes(rows: np.ndarray) -> int:
            left = codes[rows[counts[rows]]]
            return left.any(axis=0).sum() if codes.ndim == 2 else len(np.unique(left))

        folds = list_folds(assign_folds(codes, groups, n_folds, rng))
        return [fold for fold in folds if n_classes(fold.train) > 1]


def fit_clone(model: Any, rows: Rows, copies: np.ndarray | None = None) -> Any:
    """Fit a clone, on rows in a form that it reads, with no routing set up.

    Validation rows go to the last step, and unlabelled ones to every step that can use them. A
    model with no use for either goes without. `copies` is as in `fit_steps`.
    """
    model = clone(model)
    rows = readable_rows(model, rows)
    if not isinstance(model, Pipeline):
        params = _last_step_params(model, rows) | rows.params
        if rows.unlabelled is not None and learns_from_unlabelled(model):
            params["unlabelled"] = rows.unlabelled
        with routing_for(model, params):
            return model.fit(rows.X, rows.y, **params)
    last = flatten(model)[-1]
    params = _name_step(last.path, _last_step_params(last.step, rows), rows.params)
    if not params and rows.unlabelled is None and copies is None:
        return model.fit(rows.X, rows.y)
    check_labels_early(model, rows.X, rows.y, params)
    with config_context(enable_metadata_routing=False):
        if not is_plain(model):
            return _fit_subclass(model, rows)
        warn_of_ignored_columns(model, rows.X, rows.y)
        return fit_steps(model, rows.X, rows.y, params, ["X_val"], rows.unlabelled, copies)


def cross_fit(model: Any, rows: Rows, folds: Iterable[Fold]) -> Iterator[tuple[np.ndarray, Any]]:
    """Each fold's held-out rows, and a clone fitted without them. The caller may stop early."""
    for fold in folds:
        yield fold.held, fit_clone(without_checkpoint(model), rows.take(fold.train))


def without_checkpoint(model: Any) -> Any:
    """A clone for a further fit, which must not resume or overwrite the main one."""
    keys = keys_named(model, "checkpoint")
    return clone(model).set_params(**dict.fromkeys(keys)) if keys else model


def readable_rows(model: Any, rows: Rows) -> Rows:
    rows, codec = rows.convert(lambda X: readable_X(model, X)), rows.codec
    if codec is None or not needs_matrix(model, codec):
        return rows

    def as_matrix(part: Rows) -> Rows:
        return replace(part, y=codec.encode(part.y, count_rows(part.y)).astype(int))

    return replace(as_matrix(rows), validation=rows.validation and as_matrix(rows.validation))


def needs_matrix(model: Any, codec: LabelCodec) -> bool:
    """scikit-learn's own classifiers take several labels a row only as a 0/1 matrix."""
    return codec.form == "lists" and not isinstance(last_step(model), LabelledClassifier)


class _Recorder(BaseEstimator):
    """Takes a last step's place, to learn what its pipeline would fit it on."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self.rows_ = Rows(X, y, sample_weight, params=params)
        return self


def _fit_subclass(model: Pipeline, rows: Rows) -> Pipeline:
    """It may add or drop rows, as imbalanced-learn's does, so it fits the earlier steps itself."""
    *earlier, (name, last) = model.steps
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    params, more, held = _name_step(name, weights, rows.params), rows.unlabelled, rows.validation
    for position, (own_name, step) in enumerate(earlier):
        if more is not None and learns_from_unlabelled(step):
            before = [pair for pair in earlier[:position] if hasattr(pair[1], "transform")]
            head = clone(Pipeline([*before, (name, "passthrough")])).fit(rows.X, rows.y)
            params[f"{own_name}__unlabelled"] = transform_through(head.named_steps.values(), more)
    # X_val is transformed below. transform_input would need metadata routing.
    routed, model.transform_input = model.transform_input, None
    model.steps[-1] = name, (recorder := _Recorder())
    steps = [step for _, step in model.fit(rows.X, rows.y, **params).steps]
    held = held and held.convert(lambda X: transform_through(steps, X))
    more = None if more is None else transform_through(steps, more)
    reaching = replace(recorder.rows_, validation=held, unlabelled=more)
    model.steps[-1] = name, fit_clone(last, reaching)
    return model.set_params(transform_input=routed)


def _name_step(path: str, own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A step's fit parameters as its pipeline takes them. Those `given` may name another step."""
    named = {key if "__" in key else f"{path}__{key}": value for key, value in given.items()}
    return {f"{path}__{key}": value for key, value in own.items()} | named


def _last_step_params(step: Any, rows: Rows) -> dict[str, Any]:
    params = {}
    if rows.weights is not None:
        # A search takes any parameter, and a frozen model ignores them all.
        is_open = is_search(step) or isinstance(step, FrozenEstimator | Pipeline)
        if not (is_open or has_fit_parameter(step, "sample_weight")):
            raise ValueError(f"{type(step).__name__} takes no sample_weight. Leave it out.")
        params[_weight_name(step)] = rows.weights
    if rows.validation is not None and has_fit_parameter(step, "X_val"):
        params |= {"X_val": rows.validation.X, "y_val": rows.validation.y}
    return params


def _weight_name(model: Any) -> str:
    if is_search(model):
        return _weight_name(model.estimator)
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_weight_name(model[-1])}"
    return "sample_weight"
