"""Keeping a blend under a time for one text: by leaving members out, and by distilling them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

import sktext
from sktext.auto.ensemble import Ensemble, Member, Trained, weigh_roughly
from sktext.auto.scheduler import NoTimeError, Scheduler
from sktext.auto.shared_steps import Features
from sktext.base.inputs import holds_tokens, take_rows
from sktext.compose.nesting import readable_columns, reads_only_text
from sktext.meta.distillation import measure_costs

STUDENT = "distilled"
_MOST_TAUGHT, _VARIATIONS_OF_EACH = 20_000, 10
_TIMED_TEXTS = 32


def choose_quick(
    scheduler: Scheduler, latency_of: Callable[[list[Member]], float], max_latency: float
) -> list[Trained]:
    """As many candidates as are quick enough together, the most useful first; or the quickest."""
    alone = {entry: latency_of([entry.as_member()]) for entry in scheduler.trained}
    quick = [entry for entry, seconds in alone.items() if seconds <= max_latency]
    if len(quick) < 2:
        return [min(alone, key=alone.__getitem__)]
    weights = weigh_roughly(quick, scheduler.holdout, scheduler.clock.has_time)
    best, *others = (quick[n] for n in np.argsort(-weights, kind="stable") if weights[n])
    chosen = [best]
    for entry in others:
        # In the order of training, members that share features are neighbours.
        together = [each for each in quick if each is entry or each in chosen]
        if latency_of([each.as_member() for each in together]) <= max_latency:
            chosen = together
    return chosen


def add_student(
    scheduler: Scheduler,
    blend: Callable[[list[Trained]], Ensemble],
    as_model: Callable[[list[Member], np.ndarray], Any],
) -> None:
    """Distil the blend into the recipe `fast`, as one more candidate.

    The student that is scored learns from the members of the first fold, which never trained on the
    rows that score it. Only their weights and corrections come from those rows.
    """
    teachers = [e for e in scheduler.trained if e.features.steps or reads_only_text(e.classifier)]
    if teachers and not holds_tokens(scheduler.steps.documents.train):
        with scheduler.attempting(STUDENT):
            entry = _plan_student(scheduler, blend(teachers), as_model)
            scheduler.train(entry)
            # It would keep every member of the slow blend in memory.
            entry.models[0].set_params(teacher=None)


def _plan_student(
    scheduler: Scheduler, ensemble: Ensemble, as_model: Callable[[list[Member], np.ndarray], Any]
) -> Trained:
    if scheduler.left <= 0:
        raise NoTimeError
    student, (X, validation, unlabelled, *_) = sktext.FastClassifier(), scheduler.steps.documents
    texts = Features(
        readable_columns(student, X), readable_columns(student, validation), unlabelled
    )
    first = as_model(ensemble.members(first_fold=True), ensemble.offsets)
    final = as_model(ensemble.members(), ensemble.offsets)
    timed = take_rows(texts.train, scheduler.holdout.sample(_TIMED_TEXTS))
    learning = scheduler.estimate(student.set_params(calibrate=False), texts, scheduler.left / 100)
    each = measure_costs(final, timed)["ms_per_text"] / 1e3 + learning / len(X)
    if each * len(X) > scheduler.left:
        raise NoTimeError
    # Two fits, with a little to spare.
    n_more = int(np.clip(scheduler.left / 2.5 / each - len(X), 0, _MOST_TAUGHT))
    n_variations = min(n_more, _VARIATIONS_OF_EACH * len(X)) if unlabelled is None else 0
    for_fold, for_all = (
        sktext.DistilledClassifier(
            FrozenEstimator(teacher), n_variations=n_variations, validation_fraction=0
        )
        for teacher in (first, final)
    )
    return Trained(STUDENT, for_fold, texts.with_first_unlabelled(n_more), final_classifier=for_all)
