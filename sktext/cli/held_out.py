"""The score that train prints, from rows that had no part in training what answers them."""

import time
import warnings
from typing import Any

import numpy as np

from sktext.base.duplicates import group_duplicates
from sktext.base.labels import LabelCodec
from sktext.cli.corpora import training_labels
from sktext.cli.evaluate import describe_baseline
from sktext.cli.fitting import Fitter
from sktext.cli.model_files import model_input
from sktext.cli.terminal import escape, note
from sktext.compose.nesting import keys_named
from sktext.compose.splits import MOST_HELD_OUT, hold_out
from sktext.evaluation.outcomes import Outcomes
from sktext.evaluation.scores import evaluate, find_overlap, interval, majority_baseline
from sktext.meta.out_of_fold import usable_folds
from sktext.system.clock import shared_interruption

# With this many labels, in all and in the average class, a model hardly misses a few.
_PLENTY, _PLENTY_A_CLASS = 5_000, 50
_SPARED_SHARE, _FEWEST_SPARED, _MOST_SPARED = 0.05, 400, 2_000
_N_FOLDS, _ENOUGH_ROWS = 5, 2_000
# Copies may take half as long as the model did, or this long if that is more.
_FREE_SECONDS = 5.0


def set_aside(estimator: Any, corpus: Any) -> tuple[Any, Any]:
    """Return the rows to train on, and those to score on, or None if the model gets them all.

    Only a slow model with plenty of labels gives rows up, in order to be trained just once.
    """
    if len(corpus) < _PLENTY or not _is_slow(estimator) or _scores_itself(estimator):
        return corpus, None
    codes, n_classes = _encode(corpus)
    if len(corpus) < _PLENTY_A_CLASS * n_classes:
        return corpus, None
    n_spared = np.clip(_SPARED_SHARE * len(corpus), _FEWEST_SPARED, _MOST_SPARED)
    rng = np.random.default_rng(0)
    kept, spared = hold_out(codes, group_duplicates(corpus), n_spared / len(corpus), rng)
    return (corpus.iloc[kept], corpus.iloc[spared]) if len(spared) else (corpus, None)


def print_score(
    model: Any, fitter: Fitter, corpus: Any, validation: Any, spared: Any, seconds: float
) -> Outcomes | None:
    """`model` was fitted on `corpus` in `seconds`. Return what its score is based on, if any."""
    outcomes: Outcomes | None
    if validation is not None:
        find_overlap(model, validation)
        outcomes = _judge(model, validation)
        method = "A model may stop early or calibrate on these rows, which flatters it a little."
    elif spared is not None:
        outcomes = _judge(model, spared)
        method = "The saved model was not trained on these rows. With --no-score, it is."
    elif _scores_itself(model):
        truth, chosen = model.held_out_labels_
        outcomes = Outcomes.from_codes(model.classes_, truth, chosen) if len(truth) else None
        method = "Each was answered by members that were trained without it."
    else:
        with shared_interruption(is_caught=False):
            outcomes, method = _score_copies(fitter, corpus, seconds)
    if outcomes is None:
        print("No held-out score: the rows are too few to hold any out. Label more of each class.")
    else:
        print_outcomes("Held out" if validation is None else "Validation", outcomes, method)
        if hasattr(model, "known_recall"):
            lost = 1 - model.known_recall
            print(f"  About {lost:.0%} of the known texts are turned away, and count as wrong.")
    return outcomes


def print_outcomes(title: str, outcomes: Outcomes, method: str) -> None:
    n_rows, accuracy = len(outcomes.truth), outcomes.score("accuracy")
    low, high = interval(outcomes, "accuracy", np.arange(n_rows), np.random.default_rng(0))
    labels, baseline = majority_baseline(outcomes)
    micro = f", micro-F1 {outcomes.score('micro_f1'):.4f}" * outcomes.multilabel
    print(
        f"{title}: accuracy {accuracy:.4f}, macro-F1 {outcomes.score('macro_f1'):.4f}{micro} on "
        f"{n_rows:,} rows (95% interval of accuracy: {low:.3f} to {high:.3f})"
    )
    print(escape(f"  against the {describe_baseline(labels, baseline)}."))
    print(f"  {method}")
    if low <= baseline:
        note("warning: These rows do not show the model to be better than the baseline.")


def _score_copies(fitter: Fitter, corpus: Any, seconds: float) -> tuple[Outcomes | None, str]:
    """Cross-validate, for as many folds as the time allows, and at least one."""
    (codes, _), groups = _encode(corpus), group_duplicates(corpus)
    if codes.ndim == 1 and len(np.unique(codes)) > groups.max():
        return None, ""
    budget, n_folds = max(_FREE_SECONDS, seconds / 2), max(_N_FOLDS, len(codes) // MOST_HELD_OUT)
    if _is_slow(fitter.estimator) and seconds * (1 - 1 / n_folds) > budget:
        n_folds = 2
    share, started, found = 1 - 1 / n_folds, time.perf_counter(), list[Outcomes]()
    for fold in usable_folds(codes, groups, None, n_folds, seed=0):
        train, held = (corpus.iloc[rows] for rows in fold)
        # The model's own fit has given any warning that is not about the split.
        with warnings.catch_warnings(action="ignore"):
            try:
                found.append(_judge(fitter.fit_copy(train, share, budget), held))
            except ValueError as error:
                note(f"warning: A copy could not be trained on {len(train):,} rows. {error}")
                break
        next_end = (time.perf_counter() - started) * (1 + 1 / len(found))
        if next_end > budget or sum(len(part.truth) for part in found) >= _ENOUGH_ROWS:
            break
    better = "is likely to do better" if n_folds == 2 else "may do a little better"
    method = (
        f"Each was answered by a copy that was trained without it, on {share:.0%} of the rows. "
        f"The saved model has them all, and {better}."
    )
    return _join(found) if found else None, method


def _join(parts: list[Outcomes]) -> Outcomes:
    """The folds may know different classes."""
    classes = np.unique(np.concatenate([part.classes for part in parts]))

    def stack(matrices: list[np.ndarray]) -> np.ndarray:
        widened = [np.zeros((len(matrix), len(classes)), bool) for matrix in matrices]
        for part, matrix, wide in zip(parts, matrices, widened, strict=True):
            wide[:, np.searchsorted(classes, part.classes)] = matrix
        return np.concatenate(widened)

    truth, chosen = stack([part.truth for part in parts]), stack([part.chosen for part in parts])
    return Outcomes(classes, parts[0].multilabel, truth, chosen)


def _judge(model: Any, corpus: Any) -> Outcomes:
    return evaluate(model, model_input(model, corpus), corpus["label"])


def _encode(corpus: Any) -> tuple[np.ndarray, int]:
    codec = LabelCodec.learn(labels := training_labels(corpus))
    return codec.encode(labels, len(corpus)), len(codec.classes)


def _is_slow(estimator: Any) -> bool:
    """Networks and encoders have a device, and learnt vectors a size."""
    return bool(keys_named(estimator, "device") or keys_named(estimator, "vector_size"))


def _scores_itself(estimator: Any) -> bool:
    return hasattr(type(estimator), "leaderboard_")
