"""The rows that are worth reading, and the classes that are mixed up."""

import numpy as np

from sktext.selection.outcomes import Outcomes


def confident_mistakes(outcomes: Outcomes) -> np.ndarray:
    """The rows that are wrong, the most confident first."""
    wrong = np.flatnonzero(~outcomes.right)
    if outcomes.probabilities is None:
        return wrong
    return wrong[np.argsort(-outcomes.confidence[wrong], kind="stable")]


def likely_mislabelled(outcomes: list[Outcomes]) -> np.ndarray:
    """The rows whose label is most in doubt, after confident learning (Northcutt et al. 2021).

    Every model gets such a row wrong, and on average they are surer of the other answer than they
    usually are where it is right.
    """
    entries = [each.probabilities for each in outcomes if each.probabilities is not None]
    if not entries:
        return np.zeros(0, int)
    mean, truth = np.mean(entries, axis=0), outcomes[0].truth
    is_suspect = _is_surer(mean, truth)
    if outcomes[0].multilabel:
        is_suspect |= _is_surer(1 - mean, ~truth)
    is_wrong = ~np.any([each.right for each in outcomes], axis=0)
    rows = np.flatnonzero(is_suspect & is_wrong)
    return rows[np.argsort(-abs(mean - truth)[rows].max(axis=1, initial=0), kind="stable")]


def confusion(outcomes: Outcomes) -> np.ndarray:
    """Counts by true and predicted class. A missed label counts against each wrong one."""
    truth, chosen = outcomes.truth, outcomes.chosen
    missed, invented = (truth & ~chosen).astype(float), (chosen & ~truth).astype(float)
    return (missed.T @ invented).astype(int) + np.diag((truth & chosen).sum(axis=0))


def _is_surer(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    usual = (probabilities * truth).sum(axis=0) / np.maximum(truth.sum(axis=0), 1)
    return (~truth & (probabilities >= np.maximum(usual, 0.5))).any(axis=1)
