"""The rows that candidates are scored on, and the blend that corrects and weighs them by those."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_softmax, logit
from sklearn.utils.validation import has_fit_parameter

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_by_part, group_duplicates, merge_groups
from sktext.base.inputs import check_documents, check_titled_texts, has_titles, take_rows
from sktext.base.labels import LabelCodec
from sktext.compose.calibration import drop_unseen_terms, fit_scale
from sktext.compose.fitting import Rows
from sktext.compose.nesting import all_steps, find, keys_named
from sktext.compose.regression import SoftmaxRegression, ridge
from sktext.compose.scores import predict_scores
from sktext.compose.splits import MOST_HELD_OUT, Fold, assign_folds, list_folds
from sktext.evaluation.scores import Outcomes, one_hot
from sktext.evaluation.shared_steps import Features

_N_FOLDS = 5

# Plain data, since it is saved: name, steps (fitted featurizers, which members share), models
# (whose scores are averaged), matrix (which corrects that mean, if there is one) and weight.
Member = dict[str, Any]
HasTime = Callable[[], bool]

# Of a blend's weight. A member with less is unlikely to survive the pruning.
_LEAST_SHARE = 0.02
# The prior's strength against the summed log loss. It spreads weight over members that agree.
_WEIGHT_PRIOR = 10.0
_OFFSET_PRIOR = 20.0
# A member stays if leaving it out raises the summed loss by more than this, as in Akaike's rule.
_AIC_PENALTY = 1.0
# With this many rows, a tuned encoder is expected to do as well as a few-shot model.
ROWS_TO_RIVAL, _MOST_ODDS = 120, 4
# Means and strengths: for the scale of the named classes, a catch-all's own, and its floor.
_CATCH_ALL_PRIOR = (1.0, 0.3, 1.0), (3.0, 3.0, 0.3)
# Of matrix scaling, which it pulls towards no correction.
_MATRIX_PRIOR = 10.0
_MOST_STEPS = 50


class Holdout:
    """The `held_` arrays follow `folds`. `held_halves` halves them, with copies on one side."""

    def __init__(self, given: Rows, rng: np.random.Generator) -> None:
        X, codes, rows = given.X, given.codes, np.arange(len(given.X))
        self.codec = given.codec or LabelCodec.learn(given.y)
        self.codes, self._weights = codes, given.weights
        weights = np.ones(len(rows)) if given.weights is None else given.weights
        # One row of each class always trains, with its copies, so that no member lacks a class.
        heaviest = np.argsort(-weights, kind="stable")
        firsts = np.unique(codes[heaviest], return_index=True)[1] if codes.ndim == 1 else [0]
        self._pinned = heaviest[firsts]
        if given.validation is None:
            groups = _group_threads(X)
            numbers = assign_folds(codes, groups, max(_N_FOLDS, len(rows) // MOST_HELD_OUT), rng)
            always_train = np.isin(groups, groups[self._pinned]) | (weights == 0)
            self.folds = list_folds(np.where(always_train | (numbers >= _N_FOLDS), -1, numbers))
            held = np.concatenate([rows[:0], *(fold.held for fold in self.folds)])
            self.held_codes, self.held_weights, groups = codes[held], weights[held], groups[held]
        else:
            groups = _group_threads(given.validation.X)
            self.folds = [Fold(rows, np.arange(len(groups)))]
            self.held_codes = self.codec.encode(given.validation.y, len(groups))
            self.held_weights = np.ones(len(groups))
        lengths = np.array(list(map(len, check_documents(X))))
        self.by_length = np.lexsort([rng.permutation(rows), lengths])
        distinct, groups = np.unique(groups, return_inverse=True)
        self.held_halves = rng.permutation(len(distinct))[groups] % 2 == 0

    def first_held(self, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.held_codes[:n_rows], self.held_weights[:n_rows], self.held_halves[:n_rows]

    def score(self, metric: str, logits: np.ndarray, codec: LabelCodec | None = None) -> float:
        codes, weights, _ = self.first_held(len(logits))
        if not len(logits):
            return np.nan
        return score_logits(metric, logits, codes, weights, codec or self.codec)

    def sample(self, size: int) -> np.ndarray:
        """About this many rows, with the lengths of the whole, and with two classes at least."""
        places = ((np.arange(size) + 0.5) / size * len(self.codes)).astype(int)
        return np.union1d(self.by_length[places], self._pinned[:2])

    def rows(self, features: Features) -> Rows:
        """The arguments of a fit on all the rows."""
        return Rows(features.train, self._decode(self.codes), self._weights)

    def split(self, features: Features, number: int) -> Rows:
        """A fold's training rows, with its held-out ones as their validation."""
        fold, start = self.folds[number], sum(len(fold.held) for fold in self.folds[:number])
        labels = self._decode(self.held_codes[start : start + len(fold.held)])
        if features.validation is not None:
            return replace(self.rows(features), validation=Rows(features.validation, labels))
        train, held = self.rows(features).take(fold.train), take_rows(features.train, fold.held)
        if sparse.issparse(held) and keys_named(features.steps[-1], "min_df"):
            # That parameter may be "auto", so the rarest term shows what it came to.
            frequencies = np.bincount(features.train.indices)
            held = drop_unseen_terms(held, train.X, frequencies[frequencies > 0].min())
        return replace(train, validation=Rows(held, labels))

    def _decode(self, codes: np.ndarray) -> Any:
        """Labels by name, which an encoder reads. A matrix has every class, whatever the rows."""
        if self.codec.multilabel:
            return pd.DataFrame(codes.astype(int), columns=self.codec.classes)
        return self.codec.classes[codes]


def score_logits(
    metric: str, logits: np.ndarray, codes: np.ndarray, weights: np.ndarray, codec: LabelCodec
) -> float:
    chosen = codec.choose(expit(logits) if codec.multilabel else logits)
    return Outcomes.from_codes(np.arange(logits.shape[1]), codes, chosen).score(metric, weights)


def _group_threads(X: Any) -> np.ndarray:
    """Join duplicates, and rows under one title: replies quote each other, and flatter a model."""
    duplicates = group_duplicates(X)
    if not has_titles(X):
        return duplicates
    return merge_groups(duplicates, group_by_part(check_titled_texts(X)[0]))


@dataclass(eq=False)
class Trained:
    """A candidate. `scores` are on the first folds' held-out rows, and `models` answer new texts.

    `round_seconds` is the time for one fit, or several side by side, and `reading_seconds` for
    reading one text. Both start as estimates.
    """

    name: str
    classifier: Any
    features: Features
    note: str = ""
    round_seconds: float = 0.0
    reading_seconds: float = 0.0
    # Of its rows, if there is no time to train on them all.
    share: float = 1.0
    # To fit on all the rows, if it is not the same.
    final_classifier: Any = None
    models: list[Any] = field(default_factory=list)
    # The first fold's, kept only for a student to learn from.
    first_model: Any = None
    scores: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0.0
    # `scores` as `scale` and `matrix` correct them. They are kept from one blend to the next.
    calibrated: np.ndarray | None = None
    scale: float = 1.0
    matrix: np.ndarray | None = None

    @property
    def is_bagged(self) -> bool:
        """A model that stops early needs held-out rows, so new texts get its folds' mean."""
        last = all_steps(self.classifier)[-1]
        return getattr(last, "early_stopping", False) is True and has_fit_parameter(last, "X_val")

    def add(self, model: Any, scores: np.ndarray | None) -> None:
        """A model with no scores was fitted on all the rows."""
        if scores is None:
            self.models = [model]
            return
        if self.is_bagged or not self.models:
            self.models = [*self.models, model]
        self.scores.append(scores)

    def calibrate(self, holdout: Holdout, n_folds: int, may_correct: bool) -> np.ndarray:
        """Learn `scale` and `matrix` from so many folds, and return those folds' scores."""
        scores = np.concatenate(self.scores[:n_folds])
        if self.calibrated is None or len(self.calibrated) != len(scores):
            codes, weights, halves = holdout.first_held(len(scores))
            scale = fit_scale(scores, codes, weights, usual=1)
            matrix, scores = None, scale * scores
            if may_correct:
                matrix, scores = fit_matrix_scaling(scores, codes, weights, halves)
            if matrix is not None:
                # It was fitted to scaled logits, and a member's weight brings the scale back.
                matrix[-1] /= scale
            self.calibrated, self.scale, self.matrix = scores, scale, matrix
        return self.calibrated

    def release_features(self) -> None:
        """There will be no further fit."""
        self.features = Features(None, steps=self.features.steps)

    def as_member(self, weight: float = 1.0, first_fold: bool = False) -> Member:
        return {
            "name": self.name,
            "steps": [*self.features.steps],
            "models": [self.first_model] if first_fold else self.models,
            "matrix": self.matrix,
            "weight": weight * self.scale,
        }


class Ensemble(NamedTuple):
    """The weight of each candidate that was kept, and the blend's logits on held-out rows."""

    weights: dict[Trained, float]
    offsets: np.ndarray
    held_scores: np.ndarray

    def members(self, first_fold: bool = False) -> list[Member]:
        return [entry.as_member(weight, first_fold) for entry, weight in self.weights.items()]


def score_members(members: list[Member], X: Any, codec: LabelCodec) -> Iterator[np.ndarray]:
    """Each member's weighted logits. Leading steps that members share run once."""
    outputs: dict[tuple[int, ...], Any] = {}
    for member in members:
        path, features = tuple(map(id, member["steps"])), X
        outputs = {k: out for k, out in outputs.items() if k == path or not sparse.issparse(out)}
        for n, step in enumerate(member["steps"], start=1):
            if path[:n] not in outputs:
                outputs[path[:n]] = step.transform(features)
            features = outputs[path[:n]]
        scores = [predict_scores(model, features, codec, logits=True) for model in member["models"]]
        yield member["weight"] * scale_by_matrix(np.mean(scores, axis=0), member["matrix"])


def blend(entries: list[Trained], holdout: Holdout, metric: str, has_time: HasTime) -> Ensemble:
    """Weigh the candidates by their held-out scores, and keep those that add something."""
    n_classes = len(holdout.codec.classes)
    if not holdout.folds:
        return Ensemble({entries[0]: 1.0}, np.zeros(n_classes), np.zeros((0, n_classes)))
    scores, priors = _calibrate(entries, holdout, has_time), _expect(entries, len(holdout.codes))
    found = fit_blend(scores, holdout.held_codes, holdout.held_weights, has_time, priors)
    kept = np.flatnonzero(found.weights)
    n = min(len(scores[k]) for k in kept)
    blended, (codes, row_weights, halves) = found.apply(scores, n), holdout.first_held(n)
    tuned = _tune_offsets(metric, holdout.codec, blended, codes, row_weights)
    blended = blended + tuned
    # On many rows the weights flatter them very little, and a second blend takes time.
    if 0 < halves.sum() < n and (has_time() or n * n_classes < 100_000):
        whole = [k for k, own in enumerate(scores) if len(own) >= n]
        blended = cross_blend(metric, [scores[k][:n] for k in whole], holdout, priors[whole])
    weights = {entries[k]: float(found.weights[k]) for k in kept}
    return Ensemble(weights, found.offsets + tuned, blended)


def most_useful(entries: list[Trained], holdout: Holdout, has_time: HasTime) -> list[Trained]:
    """Those that a blend is likely to keep, the heaviest first. It takes no time for pruning."""
    scores, priors = _calibrate(entries, holdout, has_time), _expect(entries, len(holdout.codes))
    weights, _ = fit_blend(scores, holdout.held_codes, holdout.held_weights, lambda: False, priors)
    order = np.argsort(-weights, kind="stable")
    return [entries[n] for n in order if weights[n] > _LEAST_SHARE * weights.sum()]


def only_reads(model: Any) -> bool:
    """Whether it is a few-shot model with an encoder: quick to refit, and hard to beat."""
    last = all_steps(model)[-1]
    return can(last, Ability.FEW_SHOT) and can(last, Ability.EMBEDS)


def _expect(entries: list[Trained], n_rows: int) -> np.ndarray:
    """The weights to expect, or zeros. A few held-out rows can move them only a little.

    A few-shot model is seldom much worse than any other, until there are rows enough to tune on.
    """
    is_few_shot, is_tuned, is_columns = (
        np.array([bool(find(entry.classifier, ability)) for entry in entries])
        for ability in (Ability.FEW_SHOT, Ability.TUNES_ENCODER, Ability.COLUMNS)
    )
    if not is_few_shot.any():
        return np.zeros(len(entries))
    rivals = is_tuned if any(only_reads(e.classifier) for e in entries) else ~is_few_shot
    odds = min((n_rows / ROWS_TO_RIVAL) ** 2, _MOST_ODDS)
    return is_few_shot / is_few_shot.sum() + is_columns + odds * rivals / max(rivals.sum(), 1)


def _calibrate(entries: list[Trained], holdout: Holdout, has_time: HasTime) -> list[np.ndarray]:
    # Networks go on through the folds for the sake of their mean, not of their weight.
    n_folds = max(len(e.scores) for e in [e for e in entries if not e.is_bagged] or entries)
    return [entry.calibrate(holdout, n_folds, has_time()) for entry in entries]


class Blend(NamedTuple):
    """A weight for each member, and an offset for each class."""

    weights: np.ndarray
    offsets: np.ndarray

    def apply(self, scores: list[np.ndarray], n_rows: int | None = None) -> np.ndarray:
        """The blended logits of all the rows, or of the first."""
        pairs = zip(self.weights, scores, strict=True)
        return sum((weight * own[:n_rows] for weight, own in pairs if weight), self.offsets)


def fit_blend(
    scores: list[np.ndarray],
    codes: np.ndarray,
    row_weights: np.ndarray,
    has_time: HasTime,
    priors: np.ndarray,
) -> Blend:
    """Blend members that have scored the first rows of `codes`, some more rows than others.

    Those with the most rows are blended first. That blend is then one member among the next.
    Without `priors`, the first are expected to be equal, and later ones to add nothing.
    """
    weights, offsets = np.zeros(len(scores)), np.zeros(scores[0].shape[1])
    for n_rows in sorted({len(own) for own in scores}, reverse=True):
        joining = [member for member, own in enumerate(scores) if len(own) == n_rows]
        inputs = [scores[member] for member in joining]
        expected = priors[joining]
        if weights.any():
            inputs.append(Blend(weights, offsets).apply(scores, n_rows))
            expected = np.append(expected, priors[[len(own) > n_rows for own in scores]].sum())
        if not expected.any():
            expected = np.eye(len(inputs))[-1] if weights.any() else np.ones(len(inputs))
        prior_mean = expected / expected.sum()
        labelled = codes[:n_rows], row_weights[:n_rows]
        stage = _fit_and_prune(np.stack(inputs), *labelled, prior_mean, has_time)
        carried = stage.weights[-1] if weights.any() else 0
        weights, offsets = weights * carried, offsets * carried + stage.offsets
        weights[joining] = stage.weights[: len(joining)]
    return Blend(weights, offsets)


def cross_blend(
    metric: str, scores: list[np.ndarray], holdout: Holdout, priors: np.ndarray
) -> np.ndarray:
    """Blended scores that flatter no row, since each half is blended as suits the other."""
    codes, row_weights, halves = holdout.first_held(len(scores[0]))
    blended = np.empty_like(scores[0])
    for own, other in permutations([halves, ~halves]):
        seen, labelled = [each[other] for each in scores], (codes[other], row_weights[other])
        found = fit_blend(seen, *labelled, lambda: False, priors)
        offsets = _tune_offsets(metric, holdout.codec, found.apply(seen), *labelled)
        blended[own] = found.apply([each[own] for each in scores]) + offsets
    return blended


def _tune_offsets(
    metric: str, codec: LabelCodec, scores: np.ndarray, codes: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Offsets that favour rare classes, or all labels, as far as that raises the metric."""
    n_classes, multilabel = scores.shape[1], codes.ndim == 2
    if not multilabel and metric in ("accuracy", "micro_f1"):
        return np.zeros(n_classes)
    shares = (row_weights @ one_hot(codes, n_classes) + 1) / (row_weights.sum() + 2)
    rarity = -logit(shares) if multilabel else -np.log(shares)
    shifts = (0, 0.25, 0.5, 1, -0.25) if multilabel and metric != "accuracy" else (0,)
    tilts = (0, 0.1, 0.25, 0.5, 0.75, 1) if metric != "accuracy" else (0,)
    options = [tilt * rarity + shift for tilt in tilts for shift in shifts]
    return max(
        options, key=lambda each: score_logits(metric, scores + each, codes, row_weights, codec)
    )


def _fit_and_prune(
    inputs: np.ndarray,
    codes: np.ndarray,
    row_weights: np.ndarray,
    prior_mean: np.ndarray,
    has_time: HasTime,
) -> Blend:
    """Weigh the members, and then try to do without each, from the lightest up."""
    n_members, _, n_classes = inputs.shape
    row_weights = row_weights / row_weights.mean()

    def fit(kept: np.ndarray, start: Blend) -> tuple[Blend, float]:
        n_kept, weights = kept.sum(), np.zeros(n_members)
        model = SoftmaxRegression(codes, row_weights, codes.ndim == 2, inputs[kept])
        strengths = np.repeat([_WEIGHT_PRIOR, _OFFSET_PRIOR], [n_kept, n_classes])
        prior = ridge(np.append(prior_mean[kept], np.zeros(n_classes)), strengths)
        bounds = [(0, None)] * n_kept + [(None, None)] * n_classes
        params = np.append(start.weights[kept], start.offsets)
        params, cost = model.fit(params, prior, bounds, ftol=1e-6)
        weights[kept], offsets = np.split(params, [n_kept])
        return Blend(weights, offsets), cost + _WEIGHT_PRIOR * (prior_mean[~kept] ** 2).sum()

    kept = np.ones(n_members, bool)
    best, cost = fit(kept, Blend(prior_mean, np.zeros(n_classes)))
    for member in np.argsort(best.weights):
        others = kept & (np.arange(n_members) != member)
        if not (others.any() and has_time()):
            break
        smaller, its_cost = fit(others, best)
        if its_cost < cost + _AIC_PENALTY:
            kept, best, cost = others, smaller, its_cost
    # On labels that are pure noise, some member must still be there to give the answer.
    return Blend(np.maximum(best.weights, 1e-3) * kept, best.offsets)


def fit_catch_all(scores: np.ndarray, holdout: Holdout, is_other: np.ndarray) -> np.ndarray:
    """A matrix under which a class such as "other" also takes the texts that no class scores well.

    A few rows cannot show all that belongs to it, so its own score says less than the others do.
    """
    codes, weights, _ = holdout.first_held(len(scores))
    centring = np.eye(len(is_other)) - 1 / len(is_other)
    centred = scores @ centring
    parts = np.stack([centred * ~is_other, centred * is_other, np.ones_like(centred) * is_other])
    model = SoftmaxRegression(codes, weights / weights.mean(), False, parts, centred[:, :0])
    start, bounds = np.array(_CATCH_ALL_PRIOR[0]), [(0.1, None), (0, None), (None, None)]
    (named, own, floor), _ = model.fit(start, ridge(start, np.array(_CATCH_ALL_PRIOR[1])), bounds)
    return np.vstack([centring * np.where(is_other, own, named), floor * is_other])


def scale_by_matrix(scores: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    """`matrix` has a row for each class, and a last one of offsets."""
    return scores if matrix is None else scores @ matrix[:-1] + matrix[-1]


def fit_matrix_scaling(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Matrix scaling (Guo et al. 2017), in which each class's score is corrected by the others'.

    A one-vs-rest model cannot know that a text between two grades has the middle one, or that one
    class is often taken for another. Its held-out scores show both.

    Return the matrix, or None if it does not help; and the scores as it would give new rows'.
    Each half of the rows is corrected as suits the other, so none is flattered.
    """
    n_rows, n_classes = scores.shape
    # It would learn that a class which these rows lack never occurs.
    has_every_class = codes.ndim == 1 and len(np.unique(codes)) == n_classes
    if not has_every_class or n_classes < 3 or n_rows < n_classes**2:
        return None, scores
    weights, crossed = weights / weights.mean(), np.empty_like(scores)
    for own, other in permutations([halves, ~halves]):
        matrix = _fit_matrix(scores[other], codes[other], weights[other])
        crossed[own] = scale_by_matrix(scores[own], matrix)
    before, after = (
        -log_softmax(each, axis=1)[np.arange(n_rows), codes] @ weights for each in (scores, crossed)
    )
    return (_fit_matrix(scores, codes, weights), crossed) if after < before else (None, scores)


def _fit_matrix(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_classes = scores.shape[1]
    # A constant added to a row's scores means nothing, and must change nothing.
    centring = np.eye(n_classes + 1)
    centring[:-1, :-1] -= 1 / n_classes
    inputs = np.column_stack([scores, np.ones(len(scores))]) @ centring
    model = SoftmaxRegression(codes, weights, False, scores[None], inputs)
    start = np.append(1, np.zeros((n_classes + 1) * n_classes))
    bounds = [(1, 1)] + [(None, None)] * (len(start) - 1)
    found, _ = model.fit(start, ridge(start, _MATRIX_PRIOR), bounds, maxiter=_MOST_STEPS, ftol=1e-6)
    return np.eye(n_classes + 1, n_classes) + centring @ model.split(found)[1]
