"""A new model's score, from rows that had no part in training what answers them."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_duplicates, same_text_keys
from sktext.base.inputs import object_array
from sktext.base.labels import find_classes
from sktext.compose.fitting import Rows, cross_fit
from sktext.compose.nesting import find, keys_named
from sktext.compose.regression import to_probabilities
from sktext.compose.scores import classes_of, predict_scores, to_logits
from sktext.compose.splits import MOST_HELD_OUT, hold_out
from sktext.evaluation.reference import Calibration
from sktext.evaluation.scores import (
    Outcomes,
    evaluate,
    find_overlap,
    interval,
    majority_baseline,
    tabulate_levels,
)
from sktext.system.clock import shared_interruption
from sktext.system.messages import warn
from sktext.workflow.choice import share_time
from sktext.workflow.data import training_labels
from sktext.workflow.models import model_input

# With this many labels, in all and in the average class, a model hardly misses a few.
_PLENTY, _PLENTY_A_CLASS = 5_000, 50
_SPARED_SHARE, _FEWEST_SPARED, _MOST_SPARED = 0.05, 400, 2_000
_N_FOLDS, _ENOUGH_ROWS, FEWEST_TEST_ROWS = 5, 4_000, 10
# Copies may take half as long as the model did, or this long if that is more.
_FREE_SECONDS = 5.0
_SLOW = Ability.TORCH | Ability.LEARNS_VECTORS | Ability.SCORES_ITSELF
# A copy's scores are put on the model's scale if they correlate so well, on this many rows.
_LIKENESS, _PROBES = 0.9, 400
# What any number of rows say of the model's probabilities, if they were answered by a copy that
# differs from it, or by members that were then fitted again.
_UNLIKE_WORTH, _MEMBERS_WORTH = 400, 1_000
_METHODS = {
    "validation": "A model may stop early or calibrate on these rows, which flatters it a little.",
    "labelled rows": "The model never saw their labels.",
    "set aside": "The saved model was not trained on these rows. With `score=False`, it is.",
}


def set_aside(estimator: Any, corpus: Any) -> tuple[Any, Any]:
    """Return the rows to train on, and those to score on, or None if the model gets them all.

    Rows that were drawn to test on are the only fair sample among chosen ones. Without those, only
    a slow model with plenty of labels gives rows up, in order to be trained just once.
    """
    is_test = np.isin(np.arange(len(corpus)), corpus.attrs.get("test_rows", ()))
    test = corpus[is_test].iloc[np.unique(same_text_keys(corpus[is_test]), return_index=True)[1]]
    if len(test) >= FEWEST_TEST_ROWS and corpus["label"][~is_test].explode().nunique() > 1:
        return corpus[~is_test], test
    n_rows, n_classes = len(corpus), corpus["label"].explode().nunique()
    is_plenty = n_rows >= max(_PLENTY, _PLENTY_A_CLASS * n_classes)
    if not (is_plenty and find(estimator, _SLOW)) or can(estimator, Ability.SCORES_ITSELF):
        return corpus, None
    share = np.clip(_SPARED_SHARE * n_rows, _FEWEST_SPARED, _MOST_SPARED) / n_rows
    codes = Rows(corpus, training_labels(corpus)).codes
    kept, spared = hold_out(codes, group_duplicates(corpus), share, np.random.default_rng(0))
    return (corpus.iloc[kept], corpus.iloc[spared]) if len(spared) else (corpus, None)


def score(
    model: Any, estimator: Any, corpus: Any, rows: Rows, held: Any, source: str, seconds: float
) -> dict[str, Any] | None:
    """The record's `held_out`. `model` is `estimator`, fitted on the corpus's `rows` in `seconds`.

    It is scored on any `held` rows, which came from `source`; or else by itself, or by copies. The
    same answers give the record its `calibration`.
    """
    outcomes: Outcomes | None
    method, worth = _METHODS[source], None
    if held is not None:
        if source == "validation":
            find_overlap(model, held)
        outcomes = evaluate(model, model_input(model, held), held["label"])
    elif can(model, Ability.SCORES_ITSELF):
        source, method = "members", "Each was answered by members that were trained without it."
        truth, chosen = model.held_out_labels_
        worth = _MEMBERS_WORTH
        answers = truth, chosen, getattr(model, "_live_held_out_probabilities", None)
        outcomes = Outcomes.from_codes(model.classes_, *answers) if len(truth) else None
    else:
        with shared_interruption(is_caught=False):
            outcomes, method, is_alike = _score_copies(model, estimator, corpus, rows, seconds)
        source, worth = "copies", None if is_alike else _UNLIKE_WORTH
    if outcomes is None:
        return None
    calibration = Calibration.of(outcomes, model.classes_, worth)
    model.record_["calibration"] = calibration and calibration.to_json()
    n_rows, separator = len(outcomes.truth), model.record_["level_separator"]
    low, high = interval(outcomes, "accuracy", np.arange(n_rows), np.random.default_rng(0))
    labels, baseline = majority_baseline(outcomes)
    if low <= baseline:
        warn("These rows do not show the model to be better than the baseline.")
    for open_set in find(model, Ability.OPEN_SET, main_only=True):
        lost = 1 - open_set.known_recall
        method += f" About {lost:.0%} of the known texts are turned away, and count as wrong."
    metrics = ["accuracy", "macro_f1", *["micro_f1"] * outcomes.multilabel]
    return {metric: outcomes.score(metric) for metric in metrics} | {
        "rows": n_rows,
        "interval": [low, high],
        "baseline": {"labels": labels, "accuracy": baseline},
        "levels": tabulate_levels(outcomes, separator) if separator else [],
        "source": source,
        "method": method,
    }


def _score_copies(
    model: Any, estimator: Any, corpus: Any, rows: Rows, seconds: float
) -> tuple[Outcomes | None, str, bool]:
    """Cross-validate, for as many folds as the time allows, and at least one.

    Also return the method, and whether the probabilities are as the model would have given them.
    """
    codes, groups = rows.codes, group_duplicates(corpus)
    if codes.ndim == 1 and len(np.unique(codes)) > groups.max():
        return None, "", False
    budget, n_folds = max(_FREE_SECONDS, seconds / 2), max(_N_FOLDS, len(codes) // MOST_HELD_OUT)
    if find(estimator, _SLOW) and seconds * (1 - 1 / n_folds) > budget:
        n_folds = 2
    share, params = 1 - 1 / n_folds, estimator.get_params()
    keys = keys_named(estimator, "time_limit")
    limits = {key: min(share * (params[key] or math.inf), budget) for key in keys}
    copy = clone(estimator).set_params(**limits)
    copy.set_params(**share_time(copy, rows.y, share=share))
    if (more := rows.unlabelled) is not None:
        rows = replace(rows, unlabelled=more.sample(int(share * len(more)) + 1, random_state=0))
    started, found = time.perf_counter(), list[Outcomes]()
    is_alike = not find(estimator, _SLOW)
    try:
        # The model's own fit has given any warning that is not about the split.
        with warnings.catch_warnings(action="ignore"):
            for positions, fitted in cross_fit(copy, rows, rows.folds(groups, n_folds, seed=0)):
                held = corpus.iloc[positions]
                outcomes = evaluate(fitted, model_input(fitted, held), held["label"])
                shared = np.delete(np.arange(len(corpus)), positions)
                probes = corpus.iloc[np.random.default_rng(0).permutation(shared)[:_PROBES]]
                rescaled = _rescale(outcomes, fitted, model, probes) if is_alike else None
                is_alike = rescaled is not None
                found.append(rescaled or outcomes)
                next_end = (time.perf_counter() - started) * (1 + 1 / len(found))
                if next_end > budget or sum(len(part.truth) for part in found) >= _ENOUGH_ROWS:
                    break
    except ValueError as error:
        warn(f"A copy could not be trained on {share:.0%} of the rows. {error}")
    better = "is likely to do better" if n_folds == 2 else "may do a little better"
    method = (
        f"Each was answered by a copy that was trained without it, on {share:.0%} of the rows. "
        f"The saved model has them all, and {better}."
    )
    return Outcomes.join(found) if found else None, method, is_alike


def _rescale(outcomes: Outcomes, copy: Any, model: Any, probes: Any) -> Outcomes | None:
    """Give a copy's probabilities the model's scale and offsets, or None if the two differ more.

    Each was calibrated on a few rows of its own, and that noise would bias every count. It shows
    as a difference on the `probes`, which both were trained on.
    """
    classes, multilabel = classes_of(copy), outcomes.multilabel
    if outcomes.probabilities is None:
        return None

    def logits(probabilities: np.ndarray) -> np.ndarray:
        scores = to_logits(probabilities, multilabel)
        return scores if multilabel else scores - scores.mean(axis=1, keepdims=True)

    # A copy may lack a class.
    columns = find_classes(object_array(classes.tolist()), classes_of(model))
    ours = logits(predict_scores(copy, model_input(copy, probes)))
    theirs = logits(predict_scores(model, model_input(model, probes))[:, columns])
    a, b = (scores - scores.mean(axis=0) for scores in (ours, theirs))
    if not np.vdot(a, b) > _LIKENESS * np.linalg.norm(a) * np.linalg.norm(b):
        return None
    scale, probabilities = np.linalg.norm(b) / np.linalg.norm(a), outcomes.probabilities.copy()
    scores = scale * (logits(probabilities[:, : len(classes)]) - ours.mean(axis=0))
    probabilities[:, : len(classes)] = to_probabilities(scores + theirs.mean(axis=0), multilabel)
    return replace(outcomes, probabilities=probabilities)
