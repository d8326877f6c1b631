"""Training candidates in their order, as far as the time allows, by timing them on samples."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.parallel import Parallel, delayed

from sktext.auto.blending import ROWS_TO_RIVAL, Holdout, Trained, most_useful, only_reads
from sktext.auto.candidates import FEW_ROWS
from sktext.base.abilities import Ability, can
from sktext.base.inputs import check_documents, count_rows, take_rows
from sktext.base.labels import LabelCodec
from sktext.base.state import is_public
from sktext.compose.fitting import Rows, fit_clone, without_checkpoint
from sktext.compose.nesting import (
    all_steps,
    find,
    keys_named,
    learns_from_unlabelled,
    readable_columns,
)
from sktext.compose.scores import predict_scores
from sktext.compose.splits import MOST_HELD_OUT, hold_out
from sktext.evaluation.shared_steps import Features, SharedSteps
from sktext.preprocessing.segmenter import CHINESE
from sktext.preprocessing.tokenizer import TextAnalyzer
from sktext.system.clock import SEARCH_SHARE, Clock

# A whole corpus takes longer, row for row, than a sample that fits in the processor's cache.
_SAFETY_FACTOR = 2.0
# A model that has seen this share of the rows gains too little from a second fit on all of them.
_NEARLY_ALL = 0.95
# Shares of the time left: for featurizers, for their cheapest setting, and for unlabelled text.
_FEATURES_SHARE, _MOST_FEATURES_SHARE, _UNLABELLED_SHARE = 1 / 3, 2 / 3, 0.15
# Word vectors get no more unlabelled texts than they could read this often.
_FEWEST_PASSES = 5
# After fewer passes than these, word vectors add nothing to a blend.
_FEWER_PASSES = (15, 10, 7, 5, 3)
# For a tuned encoder that is only to be scored.
_UNLABELLED_A_ROW = 6
# A tuned encoder's weight is sure enough after this many held-out rows.
_ENOUGH_TO_WEIGH = 200
_FEWEST_TO_RIVAL, _FEWEST_TO_TUNE_ON = 40, 100
# Reading a text takes about this share of the time that an epoch of training spends on it.
_READING_SHARE = 1 / 3
# A quicker fit is over before another process has started.
_SECONDS_WORTH_A_PROCESS = 2.0
# A fit is a fold's number, or this for all the rows.
_ALL = None
NO_TIME, TOO_FEW = "no time", "too few rows to judge it"
OUTDONE = "the encoder knows words better"

_FIRST_TRIAL_ROWS, _MOST_GROWTH = 8, 16
# Of the time left, for one trial.
_TRIAL_SHARE = 0.025
# A trial on this share of the rows is a fair guide. A smaller one must show time to spare.
_FAIR_SAMPLE, _MARGIN = 0.05, 10
# A network that its time limit cuts off has learnt something after this many epochs.
_FEWEST_EPOCHS = 1.5
_LETTERS_IN_A_TOKEN = 4
_CHARACTER_LIMITS = (4_000, 2_000, 1_000, 500, 250, 120)


class Setting(NamedTuple):
    """Parameters for an estimator's last step, and their cost as a multiple of a trial's."""

    params: dict[str, Any]
    multiple: float = 1.0
    share_of_rows: float = 1.0
    # The multiple for only reading the rows, if it is known.
    reading: float | None = None


# The parameters to time an estimator with, and its settings from the best to the cheapest.
Options = tuple[dict[str, Any], list[Setting]]


class NoTimeError(Exception):
    """A candidate would not end within the limit."""


@dataclass(eq=False)
class Scheduler:
    """Featurizers see every training text once, but no model trains on a held-out label."""

    documents: Features
    holdout: Holdout
    clock: Clock
    seed: int
    n_workers: int
    verbose: int
    keeps_first_models: bool
    trained: list[Trained] = field(default_factory=list)
    # Why each of the others was not trained.
    skipped: dict[str, str] = field(default_factory=dict)
    # To warn of.
    failures: list[str] = field(default_factory=list)
    first_seconds: float = 0.0
    # The share of the time limit that may be used.
    until: float = SEARCH_SHARE
    _steps: SharedSteps = field(default_factory=SharedSteps)
    # For each kind of classifier, its last fit's seconds for each stored value of a sparse matrix.
    _rates: dict[type, float] = field(default_factory=dict)
    # Kept only until some candidate works, since its traceback holds the failed fit's memory.
    _first_error: Exception | None = None

    @property
    def left(self) -> float:
        return self.clock.left(self.until)

    @property
    def judged(self) -> list[Trained]:
        """Those that may be blended."""
        if (least := self._rows_to_judge) == 1:
            return self.trained
        # No model of the texts can stand in for the columns.
        return [
            entry
            for entry in self.trained
            if only_reads(entry.classifier)
            or can(entry.classifier, Ability.COLUMNS)
            or sum(map(len, entry.scores)) >= least
        ]

    @property
    def _has_reader(self) -> bool:
        return any(only_reads(entry.classifier) for entry in self.trained)

    @property
    def _has_leading_encoder(self) -> bool:
        """Word vectors from the corpus alone then add nothing to a blend."""
        scored = [entry for entry in self.trained if entry.scores]
        best = max(scored, key=lambda e: self.holdout.score("accuracy", e.scores[0]), default=None)
        return best is not None and can(all_steps(best.classifier)[-1], Ability.TUNES_ENCODER)

    @property
    def _rows_to_judge(self) -> int:
        """The held-out rows that a model must answer. On fewer it could beat a reader by luck."""
        if not self._has_reader:
            return 1
        if len(self.holdout.codes) >= ROWS_TO_RIVAL and self.holdout.folds:
            return min(_FEWEST_TO_RIVAL, len(self.holdout.held_codes))
        return _FEWEST_TO_RIVAL

    def run(self, candidates: dict[str, Any]) -> None:
        """Try each in turn. The first that works is trained whatever the time."""
        self.skipped |= dict.fromkeys(candidates, "not reached")
        for number, (name, model) in enumerate(candidates.items()):
            if self.trained and len(self.holdout.held_codes) < self._rows_to_judge:
                self.skipped[name] = TOO_FEW
                continue
            embedders = find(model, Ability.LEARNS_VECTORS)
            if any(can(e, Ability.UNSUPERVISED) for e in embedders) and self._has_leading_encoder:
                self.skipped[name] = OUTDONE
                continue
            with self.attempting(name):
                self._try(name, model, n_waiting=len(candidates) - number)
        if self._first_error is not None:
            raise self._first_error

    @contextmanager
    def attempting(self, name: str) -> Iterator[None]:
        """Note why the block did not train this candidate, and go on without it."""
        self.skipped[name] = "interrupted"
        try:
            yield
        except NoTimeError:
            self.skipped[name] = NO_TIME
        except Exception as error:
            self.skipped[name] = _first_sentence(error)
            self._note_failure(f"{name} failed, and is left out", error)
            if not (self.trained or self._first_error):
                self._first_error = error

    def train(self, entry: Trained, n_waiting: int = 1) -> None:
        """Score it on a fold and fit it on all the rows. Other folds get a fair share of time."""
        folds, n_rows = self.holdout.folds, len(self.holdout.codes)
        refits = not folds or not (entry.is_bagged or len(folds[0].train) >= _NEARLY_ALL * n_rows)
        more, n_needed = self._folds_to_do(entry), self._count_needed_folds()
        fits = [*more[:n_needed], *[_ALL] * refits, *more[n_needed:]]
        deadline = self.left * (1 - 1 / n_waiting)
        fits = self._run_fits(entry, fits)
        while fits:
            n_rounds = math.ceil(len(fits) / self._count_workers(entry))
            # Once the texts are encoded, the first fit's time is no guide.
            if len(entry.scores) < n_needed or (fits[0] is _ALL and only_reads(entry.classifier)):
                has_time = self.left > 0
            elif fits[0] is _ALL:
                needed = entry.round_seconds * n_rows / len(folds[0].train)
                has_time = self.left > needed * (1 if _is_network(entry.classifier) else 1.25)
            else:
                has_time = self.left - n_rounds * entry.round_seconds > max(deadline, 0)
            if not has_time:
                break
            fits = self._run_fits(entry, fits)
        if not self._is_worth_a_fold(entry):
            entry.release_features()

    def add_folds(self) -> None:
        """Spend what is left on those that help: a network's mean gains from each further fold."""
        while waiting := list(filter(self._can_add_fold, self.trained)):
            useful = most_useful(self.trained, self.holdout, self.clock.has_time)
            if not (helping := [entry for entry in waiting if entry in useful]):
                return
            for entry in helping:
                if self._can_add_fold(entry):
                    self._run_fits(entry, self._folds_to_do(entry))

    def estimate(self, classifier: Any, features: Features, enough: float) -> float:
        """Seconds for a fit on all the rows."""
        codes, X = self.holdout.codes, features.train
        rate = self._rates.get(type(classifier), math.inf)
        if sparse.issparse(X) and _SAFETY_FACTOR * rate * X.nnz < enough:
            return rate * X.nnz

        def count_classes(own: np.ndarray) -> int:
            # A one-vs-rest model takes time for each, and a network or an encoder hardly any.
            n_classes = len(np.unique(own)) if own.ndim == 1 else own.any(axis=0).sum()
            return 1 if _is_network(classifier) or only_reads(classifier) else max(n_classes, 1)

        def trial(size: int) -> float:
            rows = self.holdout.sample(size)
            fit_clone(classifier, self.holdout.rows(features).take(rows))
            return len(codes) / len(rows) * count_classes(codes) / count_classes(codes[rows])

        return _estimate_seconds(trial, len(codes), enough, self.clock)

    def _time_reading(self, classifier: Any, features: Features) -> float:
        """Seconds to answer all the rows. An encoder's short fit is nearly all fixed costs."""
        rows = self.holdout.rows(features)

        @cache
        def fit() -> Any:
            return fit_clone(classifier, rows.take(self.holdout.sample(1)))

        def trial(size: int) -> float:
            fit().predict_proba(take_rows(rows.X, some := self.holdout.sample(size)))
            return len(rows.y) / len(some)

        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            trial(1)
        return _estimate_seconds(trial, len(rows.y), self.left / 20, self.clock)

    def _try(self, name: str, model: Any, n_waiting: int) -> None:
        started, (steps, classifier) = self.clock.elapsed, _split_steps(model)
        if self.trained and self.left <= 0:
            raise NoTimeError
        try:
            features = self._fit_steps(steps)
        except ValueError as error:
            if not self.trained:
                raise
            # In a few short texts no phrase may occur twice, which is nothing to warn of.
            self.skipped[name] = _first_sentence(error)
            return
        entry = self._plan(name, classifier, features)
        entry.seconds = self.clock.elapsed - started
        self.train(entry, n_waiting)

    def _fit_steps(self, steps: list[Any]) -> Features:
        """Fit those that no earlier candidate had, with cheaper settings if time is short."""
        features = self._steps.find(steps, self.documents)
        if not (missing := steps[len(features.steps) :]):
            return features
        trials, settings = zip(*map(self._list_settings, missing), strict=True)
        cheap = make_pipeline(*map(_with_params, missing, trials))
        if features.unlabelled is not None and learns_from_unlabelled(cheap):
            features = self._ration_unlabelled(cheap, features)
        # Only the step with the most settings gives way.
        place, params = int(np.argmax(list(map(len, settings)))), {}
        if self.trained or settings[place][1:]:
            params = self._choose_for_steps(cheap, features, settings[place]).params
        copies = [
            self._seeded(_with_params(step, params if n == place else {}))
            for n, step in enumerate(missing)
        ]
        # Sparse matrices are large, so only the latest stays.
        self._steps.drop_matrices()
        return self._steps.fit(steps, features.with_cutbacks(params), copies)

    def _ration_unlabelled(self, steps: Any, features: Features) -> Features:
        n_texts = len(features.unlabelled)

        def trial(size: int) -> float:
            texts = take_rows(features.unlabelled, np.arange(size))
            clone(steps).fit_transform(features.transform(texts))
            return n_texts / size

        enough = _FEATURES_SHARE * self.left / _FEWEST_PASSES
        seconds = _estimate_seconds(trial, n_texts, enough, self.clock)
        return features.with_first_unlabelled(n_texts * enough / seconds) if seconds else features

    def _choose_for_steps(self, steps: Any, features: Features, settings: list[Setting]) -> Setting:
        more = features.unlabelled if learns_from_unlabelled(steps) else None
        n_rows = len(self.holdout.codes)
        n_read = n_rows + sum(count_rows(X) for X in (features.validation, more) if X is not None)

        def trial(size: int) -> float:
            rows = self.holdout.sample(size)
            clone(steps).fit_transform(take_rows(features.train, rows))
            return n_read / len(rows)

        enough = _FEATURES_SHARE * self.left / settings[0].multiple
        seconds = _estimate_seconds(trial, n_rows, enough, self.clock)
        # The networks that word vectors are for need the rest of the time.
        most = _FEATURES_SHARE if find(steps, Ability.LEARNS_VECTORS) else _MOST_FEATURES_SHARE
        return self._choose(settings, seconds, _FEATURES_SHARE, most)

    def _plan(self, name: str, classifier: Any, features: Features) -> Trained:
        """Choose the classifier's best setting that has time for one fold."""
        if not features.steps:
            train, validation = (readable_columns(classifier, part) for part in features[:2])
            features = features._replace(train=train, validation=validation)
        if not learns_from_unlabelled(classifier):
            features = features._replace(unlabelled=None)
        trial, settings = self._list_settings(classifier)
        folds, n_rows = self.holdout.folds, len(self.holdout.codes)
        seconds, setting = 0.0, settings[0]
        # Nearly all its time goes to encoding, which the cache spares every later fit.
        is_reader = only_reads(classifier)
        is_rival = self._has_reader and _is_network(classifier)
        is_tuned = can(all_steps(classifier)[-1], Ability.TUNES_ENCODER)
        if self.trained or settings[1:]:
            # A network is trained on part of the rows, and then reads the rest.
            seen = len(folds[0].train) + _READING_SHARE * len(folds[0].held) if folds else n_rows
            scale = seen / n_rows if _is_network(classifier) else _SAFETY_FACTOR
            if is_reader:
                # Loading the encoders is no part of the time for a row.
                fit_clone(classifier, self.holdout.rows(features).take(self.holdout.sample(1)))
            scale = 1.0 if is_reader or is_tuned else scale
            scale *= self._count_needed_folds() + 1 if is_rival else 1
            share = 1 - _UNLABELLED_SHARE * (features.unlabelled is not None)
            # A setting with time for two fits is not worth timing more closely.
            enough = share * self.left / max(scale, 2) / setting.multiple
            # With few rows, a first trial is nearly all fixed costs.
            enough = 0.0 if is_reader or is_rival else enough
            cheap = _with_params(classifier, trial)
            if is_tuned:
                seconds = self._time_reading(cheap, features)
            else:
                seconds = self.estimate(cheap, features, enough)
            setting = self._choose(settings, scale * seconds, share, share)
        features = features.with_cutbacks(setting.params)
        multiple = setting.reading or setting.multiple * (1 if is_reader else _READING_SHARE)
        if reading := seconds * multiple / n_rows:
            share = _UNLABELLED_SHARE * (1 + is_reader)
            features = features.with_first_unlabelled(share * self.left / reading)
        if features.unlabelled is not None:
            features = features._replace(unlabelled=features.transform(features.unlabelled))
        note = ", ".join(f"{key}={value}" for key, value in dict(features.cutbacks).items())
        if setting.share_of_rows < 1:
            note += ", " * bool(note) + f"on {setting.share_of_rows:.0%} of the rows"
        classifier = _with_params(classifier, setting.params)
        return Trained(
            name,
            classifier,
            features,
            note,
            seconds * setting.multiple,
            reading,
            setting.share_of_rows,
        )

    def _choose(
        self, settings: list[Setting], seconds: float, share: float, most: float
    ) -> Setting:
        """The best within a share of the time left, or else the cheapest within the most."""
        for setting in settings:
            if seconds * setting.multiple < share * self.left:
                return setting
        if self.trained and seconds * settings[-1].multiple >= most * self.left:
            raise NoTimeError
        return settings[-1]

    def _run_fits(self, entry: Trained, fits: list[Any]) -> list[Any]:
        """Run as many of the fits as there are workers for, side by side. Return the others."""
        now, started = fits[: self._count_workers(entry)], self.clock.elapsed
        try:
            results = Parallel(len(now))(self._make_job(entry, number) for number in now)
        except Exception as error:
            if entry not in self.trained:
                raise
            self._note_failure(f"{entry.name} is kept, but a later fit failed", error)
            entry.release_features()
            return []
        entry.round_seconds = self.clock.elapsed - started
        entry.seconds += entry.round_seconds
        for model, scores in results:
            entry.add(model, scores)
        if sparse.issparse(X := entry.features.train):
            self._rates[type(entry.classifier)] = entry.round_seconds / max(X.nnz, 1)
        if entry not in self.trained:
            entry.first_model = results[0][0] if self.keeps_first_models else None
            del self.skipped[entry.name]
            self.trained.append(entry)
            self.first_seconds, self._first_error = self.first_seconds or self.clock.elapsed, None
        if self.verbose and (0 in now or entry.is_bagged) and entry.scores:
            self._report(entry)
        return fits[len(now) :]

    def _make_job(self, entry: Trained, number: int | None) -> Any:
        if number is _ALL:
            model = entry.classifier if entry.final_classifier is None else entry.final_classifier
            rows = self.holdout.rows(entry.features)
        else:
            model = without_checkpoint(entry.classifier)
            rows = self.holdout.split(entry.features, number)
        held, more = rows.validation, entry.features.unlabelled
        if entry.share < 1:
            rng, groups = np.random.default_rng(self.seed), np.arange(len(rows.y))
            rows = rows.take(hold_out(rows.codes, groups, 1 - entry.share, rng)[0])
        if more is not None and number is not _ALL and find(model, Ability.TUNES_ENCODER):
            # Each fold would read them all anew, only to be scored.
            more = take_rows(more, np.arange(min(len(more), _UNLABELLED_A_ROW * len(rows.y))))
        rows = replace(rows, validation=held if entry.is_bagged else None, unlabelled=more)
        model = self._seeded(clone(model), number or 0)
        if _is_network(model):
            # After its time is up, it still reads the held-out and the unlabelled rows.
            n_read = (1.2 + entry.is_bagged) * len(held.y) if held else 0
            n_read += 0 if more is None else count_rows(more)
            seconds, last = max(self.left - n_read * entry.reading_seconds, 1), all_steps(model)[-1]
            last.set_params(time_limit=min(seconds, last.time_limit or math.inf))
        return delayed(_fit_and_score)(model, rows, held, self.holdout.codec)

    def _folds_to_do(self, entry: Trained) -> list[int]:
        """Past some thousands of held-out rows, more would not change a weight."""
        sizes = np.cumsum([0] + [len(fold.held) for fold in self.holdout.folds])
        numbers = range(len(entry.scores), len(self.holdout.folds))
        if entry.final_classifier is not None:
            return [number for number in numbers if number == 0]
        enough = _NEARLY_ALL * MOST_HELD_OUT
        if len(self.holdout.codes) <= FEW_ROWS and find(entry.classifier, Ability.TUNES_ENCODER):
            enough = _ENOUGH_TO_WEIGH
        return [n for n in numbers if entry.is_bagged or sizes[n] < enough]

    def _count_needed_folds(self) -> int:
        sizes = np.cumsum([len(fold.held) for fold in self.holdout.folds])
        return min(int(np.searchsorted(sizes, self._rows_to_judge)) + 1, len(sizes))

    def _is_worth_a_fold(self, entry: Trained) -> bool:
        # A fold that only makes a weight surer is not worth a long fit.
        is_quick = entry.is_bagged or entry.round_seconds < self.clock.limit / 10
        return is_quick and entry.features.train is not None and bool(self._folds_to_do(entry))

    def _can_add_fold(self, entry: Trained) -> bool:
        return self._is_worth_a_fold(entry) and entry.round_seconds < self.left

    def _count_workers(self, entry: Trained) -> int:
        """torch has threads of its own. Processes are for the rest: liblinear's seed is global."""
        has_threads = bool(find(entry.classifier, Ability.TORCH))
        is_worth_it = entry.round_seconds > _SECONDS_WORTH_A_PROCESS
        return self.n_workers if is_worth_it and not (has_threads or entry.final_classifier) else 1

    def _list_settings(self, estimator: Any) -> Options:
        """Most estimators can only be fitted as they are."""
        last = all_steps(estimator)[-1]
        if can(last, Ability.TUNES_ENCODER):
            return _tuning_settings(last, self._sample_texts(), self.holdout)
        if _is_network(last):
            trial = {"max_epochs": 1, "early_stopping": False, "batch_size": 64, "checkpoint": None}
            return trial, [Setting({}, _FEWEST_EPOCHS)]
        is_embedder = can(last, Ability.LEARNS_VECTORS) and can(last, Ability.UNSUPERVISED)
        if is_embedder and isinstance(last.epochs, int):
            fewer = [Setting({"epochs": n}, n) for n in _FEWER_PASSES if n < last.epochs]
            return {"epochs": 1, "min_count": 1}, [Setting({}, last.epochs), *fewer]
        if isinstance(last, TextAnalyzer) and last.unit == "texts" and last.limit is None:
            lengths = np.array(list(map(len, self._sample_texts())))
            return {"limit": 120}, _read_less("limit", _CHARACTER_LIMITS, lengths)
        if only_reads(last) and last.max_characters is None:
            lengths = np.array(list(map(len, self._sample_texts())))
            limits = (*_CHARACTER_LIMITS, 60)
            return {"max_characters": limits[-1]}, _read_less("max_characters", limits, lengths)
        # In a small sample, few terms would occur twice.
        return {"min_df": 1} if keys_named(last, "min_df") else {}, [Setting({})]

    def _sample_texts(self) -> list[str]:
        documents = check_documents(take_rows(self.documents.train, self.holdout.sample(500)))
        return [each if isinstance(each, str) else " ".join(each) for each in documents]

    def _note_failure(self, what: str, error: Exception) -> None:
        self.failures.append(f"{what}. {type(error).__name__}: {error}")

    def _report(self, entry: Trained) -> None:
        scores = np.concatenate(entry.scores)
        accuracy = self.holdout.score("accuracy", scores)
        line = f"{entry.name}: accuracy {accuracy:.4f} on {len(scores):,} held-out rows"
        print(f"{self.clock.elapsed:4.0f} s  {line}", file=sys.stderr)

    def _seeded(self, estimator: Any, number: int = 0) -> Any:
        """A seed of the user's stays."""
        params = estimator.get_params()
        keys = [key for key in keys_named(estimator, "random_state") if params[key] is None]
        return estimator.set_params(**dict.fromkeys(keys, (self.seed + number) % 2**31))


def _split_steps(model: Any) -> tuple[list[Any], Any]:
    """A model's steps that can be shared, and its classifier: the whole, unless all of them can."""
    if isinstance(model, Pipeline):
        *steps, classifier = (step for _, step in model.steps if step not in (None, "passthrough"))
        # These read no label, so they may see the texts that a fold holds out. A subclass might.
        if all(is_public(type(step)) and can(step, Ability.UNSUPERVISED) for step in steps):
            return steps, classifier
    return [], model


def _first_sentence(error: Exception) -> str:
    return " ".join(str(error).split()).partition(". ")[0] or type(error).__name__


def _fit_and_score(model: Any, rows: Rows, held: Rows | None, codec: LabelCodec) -> tuple[Any, Any]:
    fitted = fit_clone(model, rows)
    return fitted, None if held is None else predict_scores(fitted, held.X, codec, logits=True)


def _with_params(estimator: Any, params: dict[str, Any]) -> Any:
    copy = clone(estimator)
    if params:
        all_steps(copy)[-1].set_params(**params)
    return copy


def _is_network(estimator: Any) -> bool:
    return can(all_steps(estimator)[-1], Ability.NETWORK)


def _tuning_settings(model: Any, texts: list[str], holdout: Holdout) -> Options:
    """Read less of each text, then take fewer epochs, and at last fewer rows."""
    from sktext.classifiers.encoder import count_readings, usual_epochs

    n_rows, n_classes = len(holdout.codes), len(holdout.codec.classes)
    n_train, n_held = map(len, holdout.folds[0]) if holdout.folds else (n_rows, 0)

    def setting(reading: Setting, n_epochs: int, share: float = 1.0, **params: int) -> Setting:
        n_read = n_held + count_readings(share * n_train, n_classes, n_epochs)
        multiple = reading.multiple * n_read / n_rows
        return Setting(reading.params | params, multiple, share, reading.multiple)

    n_chinese = np.array([len(CHINESE.findall(text)) for text in texts])
    lengths = n_chinese + (np.array(list(map(len, texts))) - n_chinese) / _LETTERS_IN_A_TOKEN
    most = model.max_length or math.inf
    limits = [limit for limit in (512, 256, 128) if limit < most] + [min(most, 64)]
    readings = _read_less("max_length", limits, lengths.clip(0, most))
    n_epochs = usual_epochs(n_rows, n_classes) if model.max_epochs == "auto" else model.max_epochs
    settings, share = [setting(reading, n_epochs) for reading in readings], 1.0
    settings += [setting(readings[-1], n, max_epochs=n) for n in range(1, n_epochs)[::-1]]
    while (share := share / 1.25) * n_rows >= max(_FEWEST_TO_TUNE_ON, 2 * n_classes):
        settings.append(setting(readings[-1], 1, share, max_epochs=1))
    trial = {"max_epochs": 1, "max_length": limits[-1], "batch_size": 32, "checkpoint": None}
    return trial, settings


def _read_less(name: str, limits: Any, lengths: np.ndarray) -> list[Setting]:
    """No limit, and then each that cuts some text. A trial has the last."""

    def multiple(limit: int | None) -> float:
        return (lengths.clip(0, limit) + 2).sum() / (lengths.clip(0, limits[-1]) + 2).sum()

    cuts = [Setting({name: limit}, multiple(limit)) for limit in limits if limit < lengths.max()]
    return [Setting({}, multiple(None)), *cuts]


def _estimate_seconds(
    trial: Callable[[int], float], n_rows: int, enough: float, clock: Clock
) -> float:
    """Time trials on ever more rows, until one shows that all of them take under `enough`.

    `trial` fits about that many rows, and returns how many times as much work they all are. Fixed
    costs make a small trial overestimate, so it grows for as long as that is cheap. If no trial
    works, the estimate is 0, and the fit itself will say why.
    """
    size, estimate, is_first = min(_FIRST_TRIAL_ROWS, n_rows), 0.0, True
    while True:
        started, multiple = clock.elapsed, 0.0
        # A model may refuse a few rows, or warn of them, and still suit the whole.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            multiple = trial(size)
        seconds = max(clock.elapsed - started, 1e-9)
        estimate = seconds * multiple or estimate
        is_fair = size >= _FAIR_SAMPLE * n_rows
        if size == n_rows or (multiple and estimate * (1 if is_fair else _MARGIN) < enough):
            return estimate
        growth = min(_TRIAL_SHARE * clock.left() / seconds, _MOST_GROWTH)
        # A first call may have paid for an import or a load, so a second is worth more time.
        if growth < 2 and not (is_first and seconds < 4 * _TRIAL_SHARE * clock.left()):
            return estimate
        size, is_first = min(int(size * max(growth, 2)), n_rows), False
