"""The best blend of models that a time limit allows."""

import os
import reprlib
import time
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sktext.auto.blending import (
    Ensemble,
    Holdout,
    Member,
    Trained,
    blend,
    fit_catch_all,
    most_useful,
    scale_by_matrix,
    score_members,
)
from sktext.auto.candidates import (
    FEW_ROWS,
    added_candidates,
    check_rows,
    default_tokenizer,
    list_candidates,
)
from sktext.auto.scheduler import NO_TIME, TOO_FEW, NoTimeError, Scheduler
from sktext.base.abilities import Ability, can
from sktext.base.inputs import (
    check_not_empty,
    check_table,
    check_unlabelled,
    holds_tokens,
    take_rows,
    text_columns,
)
from sktext.base.params import check_choice, check_numbers, count_workers, draw_seed, refuse
from sktext.base.state import public
from sktext.classifiers.fast import FastClassifier
from sktext.classifiers.heads import (
    check_descriptions,
    describe_classes,
    find_catch_alls,
    unmatched_labels,
)
from sktext.compose.calibration import shift_priors
from sktext.compose.fitting import Rows
from sktext.compose.nesting import (
    all_steps,
    learns_from_unlabelled,
    readable_columns,
    reads_only_text,
    warn_of_ignored_columns,
)
from sktext.compose.regression import to_probabilities
from sktext.compose.scores import predict_scores
from sktext.evaluation.scores import METRICS
from sktext.evaluation.shared_steps import Features
from sktext.meta.columns import choose_columns
from sktext.meta.distillation import DistilledClassifier, ms_per_text
from sktext.meta.wrapper import MetaClassifier, fill_missing_texts
from sktext.preprocessing.tokenizer import TextAnalyzer, fit_tokenizer
from sktext.recipes import make_model, name_models
from sktext.system.clock import SEARCH_SHARE, Clock
from sktext.system.messages import warn

# In less time, importing torch would take much of it.
_FEWEST_SECONDS_FOR_NETWORKS = 30
# Of the time limit. The rest may be needed for distilling.
_SHARE_BEFORE_DISTILLING = 0.6
# With a catch-all class, the rest is for counting the classes in some unlabelled texts.
_SHARE_BEFORE_COUNTING, _COUNTED, _COUNTED_AT_ONCE, _FOLLOWING = 0.82, 600, 50, 0.9
_FEWEST_FOR_CATCH_ALL = 40
_MOST_TAUGHT, _VARIATIONS_OF_EACH = 20_000, 10
# Texts are timed one by one, until the time that a slow model takes for one; or in a batch.
_TIMED_TEXTS, _TIMING_SECONDS, _TIMED_BATCH = 15, 0.2, 32
# Where no rows can be held out to judge by, the first of these that is a candidate is taken.
_BEST_ON_FEW_ROWS = ("few-shot", "encoder", "encoder logistic", "tfidf-svm")


@public
@dataclass(eq=False, repr=False)
class AutoTextClassifier(MetaClassifier):
    """Train as many models as time allows, and blend those that help.

    Linear models on several kinds of n-gram come first, then a pretrained encoder if one is
    allowed, then word vectors and networks. Their scores on held-out rows show which classes each
    confuses, and decide the weights, which also calibrate the blend. It takes texts, or a
    DataFrame with `text` and `title`.

    Ctrl-C ends `fit` with the best so far, and a second Ctrl-C stops it at once.

    Parameters
    ----------
    time_limit : float, default=300
        Seconds for `fit`, which ends sooner when nothing is left that would help. The first
        candidate is always trained, with a warning if that alone takes too long.
    metric : {"accuracy", "balanced_accuracy", "macro_f1", "micro_f1"}, default="accuracy"
        What to aim for. Where that means favouring rare classes, their probabilities are raised,
        and so no longer calibrated. With several labels a row, "accuracy" learns a threshold that
        serves it and both F1 scores.
    candidates : list, or dict by name, optional
        What to try, in order: names of recipes, or any classifiers with ``predict_proba``. The
        name "auto" stands for those of `list_candidates`, which are the default.
    encoder : str, path or BertEmbedder, optional
        Also try a pretrained encoder, tuned and frozen: a Hugging Face name, a folder, or "auto"
        to choose by the language. Up to 2,000 rows, the frozen one is a `FewShotClassifier`, and
        any other model must prove itself against that. A `BertEmbedder` is only tried frozen. It
        needs the extra ``bert``, and may be downloaded. None uses no pretrained model.
    descriptions : dict from label to str, optional
        What the classes mean, where their names don't say.
    columns : list of names, or dict from name to kind, optional
        Also weigh these columns of X, which are read as in `TextAndColumnsClassifier`.
    max_latency : float, optional
        The most seconds for one text of median length, on this machine. A slower blend is distilled
        into the recipe ``fast``, and as many models are kept as are quick enough together.
    tokenizer : transformer, optional
        Cuts raw texts for the default candidates. None is a `JiebaTokenizer` that keeps spaces,
        and titles apart.
    device : str, default="auto"
        For the default networks and the encoder: "cpu", "cuda", "cuda:1" or "mps".
    n_jobs : int, optional
        How many processes fit a slow candidate's folds. None is one for each core, up to
        ``OMP_NUM_THREADS``. Networks use torch's threads instead.
    verbose : int, default=0
        If not 0, print a line on standard error for each model.
    random_state : int or RandomState, optional
        A seed repeats a fit that has time for everything. Otherwise the members depend on the
        machine's speed.

    Attributes
    ----------
    classes_ : ndarray
    columns_ : dict from name to kind
    leaderboard_ : DataFrame
        The blend and then each candidate, with the `metric` on `held_out_rows`, its `weight`,
        its `fit_seconds`, a `note` on any that was cut down or left out, and its `latency_ms` for
        one text. A candidate's score is its own, before any correction. For the blend's, each half
        of those rows is corrected and blended as suits the other half.
    held_out_labels_ : tuple of two arrays
        The true and the predicted classes of those rows, as positions in `classes_`, or with
        several labels a row as boolean matrices.

    See Also
    --------
    list_candidates : The default candidates, to change or to add to.
    compare : Ranks the same candidates, with intervals, and blends none.

    Examples
    --------
    >>> from sktext import AutoTextClassifier
    >>> texts = [f"{word} {n}" for n in range(20) for word in ("很好吃", "太难吃")]
    >>> model = AutoTextClassifier(time_limit=60).fit(texts, ["good", "bad"] * 20)
    >>> model.predict(["好吃"]).tolist()
    ['good']
    >>> float(model.leaderboard_.loc["blend", "accuracy"])
    1.0
    """

    recipe_name = "auto"
    # Corrects the whole blend, as a member's does that member.
    matrix_ = None

    time_limit: float = 300
    _: KW_ONLY
    metric: str = "accuracy"
    candidates: Any = None
    encoder: Any = None
    descriptions: Any = None
    columns: Any = None
    max_latency: float | None = None
    tokenizer: Any = None
    device: Any = "auto"
    n_jobs: int | None = None
    verbose: int = 0
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Train and blend. X has any `columns`. Given `X_val`, no other rows are held out.

        `unlabelled` texts, or a DataFrame like X, go to word vectors, encoders, a student, and
        any candidate whose `fit` takes them.
        """
        self._check_params()
        clock, seed = Clock(self.time_limit), draw_seed(self.random_state)
        for name in ("members_", "matrix_"):
            self.__dict__.pop(name, None)
        warn_of_ignored_columns(self, X, y)
        # Any kind that is "auto" stays so, unless there is time to try the columns.
        self.columns_ = {} if self.columns is None else choose_columns(self, X, y)
        X, X_val = self._check_rows(X), None if X_val is None else self._check_rows(X_val)
        for rows in [X] if X_val is None else [X, X_val]:
            check_not_empty(len(rows))
        rng = np.random.default_rng(seed)
        holdout = Holdout(Rows.given_to(self, X, y, sample_weight, X_val, y_val), rng)
        tokenizer = default_tokenizer() if self.tokenizer is None else self.tokenizer
        self.tokenizer_ = fit_tokenizer(tokenizer, X)
        documents = Features(X, X_val, _shuffle_unlabelled(unlabelled, rng))
        n_workers, may_distil = count_workers(self, -1), self.max_latency is not None
        scheduler = Scheduler(documents, holdout, clock, seed, n_workers, self.verbose, may_distil)
        candidates = self._list_candidates(X, can_judge=bool(holdout.folds))

        with clock.ending_at_ctrl_c(lambda: bool(scheduler.trained)):
            self._search(scheduler, candidates)
            self._finish(scheduler)
        if not self.__sklearn_is_fitted__():
            self._finish(scheduler)
        self._warn_of_shortfalls(scheduler)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        check_is_fitted(self, "members_")
        scores = score_members(self.members_, self._check_rows(X), self._codec)
        logits = scale_by_matrix(sum(scores, self.offsets_), self.matrix_)
        return to_probabilities(logits, self._codec.multilabel)

    def column_weights(self, X: Any) -> np.ndarray:
        """As in `TextAndColumnsClassifier`, for the blend's score of each class."""
        check_is_fitted(self, "members_")
        for member in self.members_:
            if member["name"] == "columns" and self.columns_:
                weights = member["weight"] * member["models"][0].column_weights(X)
                for matrix in (member["matrix"], self.matrix_):
                    weights = weights if matrix is None else weights @ matrix[:-1]
                return weights
        return np.zeros((len(X), len(self.columns_), len(self.classes_)))

    @property
    def leaderboard_(self) -> pd.DataFrame:
        check_is_fitted(self, "members_")
        return pd.DataFrame(self.standings_).set_index("model").astype({"held_out_rows": int})

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """Each member's classifier, without any steps that it shares. Of a bag, the first."""
        return {member["name"]: member["models"][0] for member in self.members_}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows `device`, and an `encoder` that has moved."""
        super().set_params(**params)
        shared = {"device": self.device}
        if isinstance(self.encoder, str | os.PathLike):
            shared["encoder"] = self.encoder
        changed = {name: value for name, value in shared.items() if name in params}
        for member in vars(self).get("members_", []):
            for part in chain.from_iterable(map(all_steps, member["steps"] + member["models"])):
                part.set_params(**{k: v for k, v in changed.items() if k in part.get_params()})
        return self

    @property
    def _abilities(self) -> Ability:
        weighs = Ability.NONE if self.columns is None else Ability.COLUMNS
        return Ability.SCORES_ITSELF | Ability.LEARNS_UNLABELLED | weighs

    def _check_params(self) -> None:
        check_numbers(self, "time_limit", positive=True)
        check_choice(self, "metric", METRICS)
        check_numbers(self, "max_latency", positive=True, also=[None])
        check_descriptions(self)
        if self.device != "auto":
            from sktext.system.devices import resolve_device

            resolve_device(self.device)

    def _check_rows(self, X: Any) -> Any:
        return check_rows(X if self.columns is None else fill_missing_texts(X))

    def _list_candidates(self, X: Any, can_judge: bool) -> dict[str, Any]:
        named = name_models("auto" if self.candidates is None else self.candidates, "candidates")
        added = {"encoder": self.encoder, "columns": self.columns, "device": self.device}
        added["descriptions"] = self._known_descriptions()
        listed: dict[str, Any] = {}
        for name, model in named.items():
            if not hasattr(model, "predict_proba") or name == "blend":
                raise refuse(self, "candidates", "classifiers with predict_proba, none named blend")
            if name == "columns" and self.columns is not None and not can(model, Ability.COLUMNS):
                raise refuse(self, "candidates", "none named columns, which `columns` needs")
            if isinstance(model, AutoTextClassifier):
                if model.get_params() != make_model("auto").get_params():
                    wanted = "free of any AutoTextClassifier. Name 'auto', or use list_candidates"
                    raise refuse(self, "candidates", wanted)
                networks = self.time_limit >= _FEWEST_SECONDS_FOR_NETWORKS
                usual = list_candidates(X, networks=networks, tokenizer=self.tokenizer, **added)
                listed, added = listed | usual | listed, {}
            else:
                listed[name] = model
        if added:
            listed = listed | added_candidates(X, **added) | listed
        if self._codec.multilabel and self.candidates is None and "encoder" in listed:
            # With several labels a row, only the few-shot model reads them.
            listed["encoder"].set_params(descriptions=None)
        best = {name: listed[name] for name in _BEST_ON_FEW_ROWS if name in listed}
        return listed if can_judge or self.candidates is not None else best | listed

    def _known_descriptions(self) -> dict[Any, str] | None:
        """A class that no row has yet cannot be weighed."""
        if not self.descriptions:
            return None
        if unused := unmatched_labels(self.descriptions, self.classes_):
            warn(
                f"No row has the described {reprlib.repr(unused)}, so the model will never answer "
                "that. Label a row of each, or check the spelling."
            )
        words = describe_classes(self.classes_, self.descriptions)
        return dict(zip(self.classes_.tolist(), words, strict=True))

    def _search(self, scheduler: Scheduler, candidates: dict[str, Any]) -> None:
        if self.max_latency is not None and scheduler.holdout.folds:
            scheduler.until = _SHARE_BEFORE_DISTILLING
            scheduler.run(candidates)
            scheduler.until = SEARCH_SHARE
            if self._is_too_slow(scheduler, self._blend(scheduler, scheduler.judged)):
                self._add_student(scheduler)
                return
            late = [name for name, why in scheduler.skipped.items() if why == NO_TIME]
            candidates = {name: candidates[name] for name in late}
        has_more = scheduler.documents.unlabelled is not None
        if has_more and self._find_catch_all(scheduler.holdout).any():
            scheduler.until = _SHARE_BEFORE_COUNTING
        scheduler.run(candidates)
        scheduler.add_folds()

    def _finish(self, scheduler: Scheduler) -> None:
        """Blend what was trained. `members_` comes last, so after Ctrl-C this can start again."""
        entries = scheduler.judged
        if self._is_too_slow(scheduler, ensemble := self._blend(scheduler, entries)):
            entries = self._choose_quick(scheduler, self.max_latency or 0)
            ensemble = self._blend(scheduler, entries)
        is_other = self._find_catch_all(scheduler.holdout)
        if is_other.any() and len(ensemble.held_scores) >= _FEWEST_FOR_CATCH_ALL:
            matrix = fit_catch_all(ensemble.held_scores, scheduler.holdout, is_other)
            ensemble = ensemble._replace(held_scores=scale_by_matrix(ensemble.held_scores, matrix))
            self.matrix_ = matrix
            matrix[-1] += self._follow_unlabelled(scheduler, ensemble)
        truth = scheduler.holdout.held_codes[: len(ensemble.held_scores)]
        probabilities = to_probabilities(ensemble.held_scores, self._codec.multilabel)
        # For another metric, the offsets have already moved the probabilities.
        if self.metric == "accuracy":
            self._learn_threshold(
                probabilities, truth, scheduler.holdout.held_weights[: len(truth)]
            )
        self.held_out_labels_ = truth, self._codec.choose(probabilities)
        # For the record that train_model makes. They are not saved.
        self._live_held_out_probabilities = probabilities
        self.standings_ = self._rank(scheduler, ensemble, entries)
        for entry in scheduler.trained:
            if entry.name == "columns" and self.columns_:
                self.columns_ = entry.models[0].columns_
        self.offsets_, self.members_ = ensemble.offsets, ensemble.members()

    def _find_catch_all(self, holdout: Holdout) -> np.ndarray:
        """Which class is for all else, if its rows are too few to define it but enough to judge."""
        n_rows, n_classes = len(holdout.codes), len(self.classes_)
        is_wanted = self.metric == "accuracy" and not self._codec.multilabel and n_classes > 2
        is_wanted &= len(holdout.held_codes) >= _FEWEST_FOR_CATCH_ALL and n_rows <= FEW_ROWS
        words = describe_classes(self.classes_, self.descriptions)
        return find_catch_alls(self.classes_, words) & is_wanted

    def _follow_unlabelled(self, scheduler: Scheduler, ensemble: Ensemble) -> Any:
        """Offsets for the classes' sizes in the unlabelled texts. A catch-all is often large."""
        texts, scores = scheduler.documents.unlabelled, list[np.ndarray]()
        model = self._with_members(ensemble.members(), ensemble.offsets)
        if texts is None or model.columns_ or len(self.classes_) > _COUNTED / 20:
            return 0.0
        for start in range(0, min(len(texts), _COUNTED), _COUNTED_AT_ONCE):
            if scheduler.clock.left() <= 0:
                break
            some = take_rows(texts, np.arange(len(texts))[start : start + _COUNTED_AT_ONCE])
            scores.append(predict_scores(model, some, logits=True))
        if not scores:
            return 0.0
        codes, weights, _ = scheduler.holdout.first_held(len(ensemble.held_scores))
        expected = np.bincount(codes, weights / weights.mean(), len(self.classes_))
        return shift_priors(np.vstack(scores), expected, _FOLLOWING)

    def _blend(self, scheduler: Scheduler, entries: list[Trained]) -> Ensemble:
        return blend(entries, scheduler.holdout, self.metric, scheduler.clock.has_time)

    def _with_members(self, members: list[Member], offsets: Any = 0.0) -> Self:
        """A fitted model with these members."""
        model = copy(self)
        model.members_, model.offsets_ = members, offsets
        if not any(member["name"] == "columns" for member in members):
            model.columns, model.columns_ = None, {}
        return model

    def _measure_latency(self, scheduler: Scheduler, members: list[Member]) -> float:
        """The median seconds for one text of median length."""
        model, X = self._with_members(members), scheduler.documents.train
        middle = scheduler.holdout.by_length[max(len(X) // 2 - _TIMED_TEXTS // 2, 0) :]
        texts, times = take_rows(X, middle[:_TIMED_TEXTS]), list[float]()
        model.predict_proba(texts[:1])  # A first call may load something.
        while len(times) < len(texts) and sum(times) <= _TIMING_SECONDS:
            text, started = texts[len(times) : len(times) + 1], time.perf_counter()
            model.predict_proba(text)
            times.append(time.perf_counter() - started)
        return float(np.median(times))

    def _is_too_slow(self, scheduler: Scheduler, ensemble: Ensemble) -> bool:
        limit = self.max_latency
        return limit is not None and self._measure_latency(scheduler, ensemble.members()) > limit

    def _choose_quick(self, scheduler: Scheduler, limit: float) -> list[Trained]:
        """As many as are quick enough together, the most useful first; or else the quickest."""

        def latency(*entries: Trained) -> float:
            return self._measure_latency(scheduler, [entry.as_member() for entry in entries])

        alone = {entry: latency(entry) for entry in scheduler.trained}
        quick = [entry for entry, seconds in alone.items() if seconds <= limit]
        if len(quick) < 2:
            return [min(alone, key=alone.__getitem__)]
        best, *others = most_useful(quick, scheduler.holdout, scheduler.clock.has_time)
        chosen = [best]
        for entry in others:
            # In the order of training, members that share features are neighbours.
            together = [each for each in quick if each is entry or each in chosen]
            if latency(*together) <= limit:
                chosen = together
        return chosen

    def _add_student(self, scheduler: Scheduler) -> None:
        """Distil the blend into the recipe `fast`, as one more candidate."""
        trained = scheduler.judged
        teachers = [e for e in trained if e.features.steps or reads_only_text(e.classifier)]
        if teachers and not holds_tokens(scheduler.documents.train):
            with scheduler.attempting("distilled"):
                entry = self._plan_student(scheduler, self._blend(scheduler, teachers))
                scheduler.train(entry)
                # It would keep every member of the slow blend in memory.
                entry.models[0].set_params(teacher=None)

    def _plan_student(self, scheduler: Scheduler, ensemble: Ensemble) -> Trained:
        """The student that is scored on the first fold learns from that fold's own members."""
        if scheduler.left <= 0:
            raise NoTimeError
        student, (X, X_val, unlabelled, *_) = FastClassifier(calibrate=False), scheduler.documents
        texts = Features(readable_columns(student, X), readable_columns(student, X_val), unlabelled)
        first = self._with_members(ensemble.members(first_fold=True), ensemble.offsets)
        final = self._with_members(ensemble.members(), ensemble.offsets)
        timed = take_rows(texts.train, scheduler.holdout.sample(_TIMED_BATCH))
        learning = scheduler.estimate(student, texts, scheduler.left / 100)
        each = ms_per_text(final, timed) / 1e3 + learning / len(X)
        if each * len(X) > scheduler.left:
            raise NoTimeError
        # Two fits, with a little to spare.
        n_more = int(np.clip(scheduler.left / 2.5 / each - len(X), 0, _MOST_TAUGHT))
        n_variations = min(n_more, _VARIATIONS_OF_EACH * len(X)) if unlabelled is None else 0
        distil = partial(
            DistilledClassifier, n_variations=n_variations, words=0, validation_fraction=0
        )
        for_fold, for_all = distil(FrozenEstimator(first)), distil(FrozenEstimator(final))
        texts = texts.with_first_unlabelled(n_more)
        return Trained("distilled", for_fold, texts, final_classifier=for_all)

    def _rank(self, scheduler: Scheduler, ensemble: Ensemble, allowed: list[Trained]) -> list[Any]:
        def row(
            name: str, note: str, scores: Any, weight: float, seconds: float, members: Any
        ) -> dict[str, Any]:
            latency = self._measure_latency(scheduler, members) if members else np.nan
            codec = self._codec if name == "blend" else None
            return {
                "model": name,
                self.metric: scheduler.holdout.score(self.metric, scores, codec),
                "held_out_rows": len(scores),
                "weight": weight,
                "fit_seconds": seconds,
                "note": note,
                "latency_ms": 1e3 * latency,
            }

        tried, nothing = [], ensemble.held_scores[:0]
        for entry in scheduler.trained:
            share = ensemble.weights.get(entry, 0.0) / sum(ensemble.weights.values())
            why = "adds nothing" if entry in allowed else "left out for max_latency"
            why = why if entry in allowed or entry in scheduler.judged else TOO_FEW
            note = "; ".join(filter(None, ["" if share else why, entry.note]))
            scores = np.concatenate([nothing, *entry.scores])
            tried.append(row(entry.name, note, scores, share, entry.seconds, [entry.as_member()]))
        seconds = scheduler.clock.elapsed
        return [
            row("blend", "", ensemble.held_scores, 1.0, seconds, ensemble.members()),
            *sorted(tried, key=lambda row: -row[self.metric]),
            *(row(name, why, nothing, 0.0, 0.0, []) for name, why in scheduler.skipped.items()),
        ]

    def _warn_of_shortfalls(self, scheduler: Scheduler) -> None:
        clock, latency = scheduler.clock, self.standings_[0]["latency_ms"] / 1e3
        for failure in scheduler.failures:
            warn(failure)
        tried = [entry for entry in scheduler.trained if entry.name != "columns"]
        parts = [part for entry in tried for part in (*entry.features.steps, entry.classifier)]
        is_used = any(map(learns_from_unlabelled, parts))
        if scheduler.documents.unlabelled is not None and not is_used:
            warn(
                "None of the models that were tried learns from unlabelled texts. A tuned encoder "
                "does: allow one with `encoder='auto'`, and time enough for it."
            )
        if clock.elapsed > 1.1 * self.time_limit:
            warn(
                f"The fit took {clock.elapsed:.1f} s, past time_limit={self.time_limit:g}. The "
                f"cheapest model alone took {scheduler.first_seconds:.1f} s. Raise time_limit, or "
                "train on fewer rows."
            )
        if self.max_latency is not None and len(self.members_) == 1 and latency > self.max_latency:
            warn(
                f"The quickest model takes {latency:.2g} s for one text, past max_latency="
                f"{self.max_latency:g}. Raise it, or distil this model and export the student."
            )

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            state |= dict.fromkeys(["candidates", "columns", "max_latency", "n_jobs"])
            state |= {"columns_": {}} if "members_" in state else {}
            for row in state.get("standings_", []):
                row["latency_ms"] = np.nan
            _spell_out_analyzers(state.get("members_", []), state.get("tokenizer_"))
            # Members knew the classes by number.
            for model in (m for member in state.get("members_", []) for m in member["models"]):
                model.label_names_ = state["label_names_"]
        state.setdefault("descriptions", None)
        for member in state.get("members_", []) if saved_format < 3 else ():
            member["matrix"] = member.pop("mixing", None)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "members_")


def _shuffle_unlabelled(X: Any, rng: np.random.Generator) -> Any:
    """A model with time for only some of them takes the first."""
    if (X := check_unlabelled(X, check_rows)) is None:
        return None
    X = check_table(text_columns(X)) if isinstance(X, pd.DataFrame) else X
    return take_rows(X, rng.permutation(len(X)))


def _spell_out_analyzers(members: list[Member], tokenizer: Any) -> None:
    """In format 1, a member named the units that it read, and had no step for them."""

    def make(*params: Any) -> TextAnalyzer:
        analyzer = TextAnalyzer(*params)
        analyzer.tokenizer_ = tokenizer
        return analyzer

    words, before = make(), dict[Any, list[TextAnalyzer]]()
    for member in members:
        unit, limit = member.pop("view"), member.pop("limit")
        first = [make(unit, limit)] if unit == "texts" else [words, make(unit, limit)]
        member["steps"] = [*before.setdefault((unit, limit), first), *member["steps"]]
