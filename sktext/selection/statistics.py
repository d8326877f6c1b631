"""How far a score can be trusted. Whole groups are resampled, since their rows err together."""

import numpy as np
from scipy import sparse
from scipy.stats import binomtest

from sktext.selection.outcomes import Outcomes, measure
from sktext.validation.splits import group_copies, row_contents

_DRAWS = 2_000
_DRAWS_AT_ONCE = 100


def interval(
    outcomes: Outcomes, metric: str, groups: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """A 95% interval, by the Bayesian bootstrap.

    It weighs the groups at random where the plain one draws them, so no rare class goes missing
    from a macro average.
    """
    patterns, repeats = _distinct_groups(outcomes.counts(), groups)
    scores = np.concatenate(
        [
            measure(rng.gamma(repeats, size=(_DRAWS_AT_ONCE, len(repeats))) @ patterns, metric)
            for _ in range(_DRAWS // _DRAWS_AT_ONCE)
        ]
    )
    # Resampling biases a small class's F1, and over many classes that would outgrow the spread.
    bias = scores.mean() - outcomes.score(metric)
    low, high = np.quantile(scores - bias, [0.025, 0.975]).clip(0, 1)
    if metric == "accuracy":
        # Resampling a few flawless rows would show no doubt at all.
        wilson = binomtest(int(outcomes.right.sum()), len(groups)).proportion_ci(method="wilson")
        low, high = min(low, wilson.low), max(high, wilson.high)
    return float(low), float(high)


def paired_p_value(
    first: Outcomes, second: Outcomes, metric: str, groups: np.ndarray, rng: np.random.Generator
) -> float:
    """How often the gap is as wide when each group's two answers swap at random.

    For accuracy on ungrouped rows this is McNemar's exact test.
    """
    patterns, repeats = _distinct_groups(first.counts() - second.counts(), groups)
    a, b = (np.ones(len(groups)) @ outcomes.counts() for outcomes in (first, second))
    gap, n_as_wide = abs(measure(a, metric) - measure(b, metric)), 0
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        swapped = rng.binomial(repeats, 0.5, (_DRAWS_AT_ONCE, len(repeats))) @ patterns
        gaps = abs(measure(a - swapped, metric) - measure(b + swapped, metric))
        n_as_wide += int((gaps >= gap - 1e-12).sum())
    return (n_as_wide + 1) / (_DRAWS + 1)


def _distinct_groups(
    counts: sparse.csr_matrix, groups: np.ndarray
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Each distinct sum of a group's counts, and how many groups have it. There are few."""
    membership = sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    sums = membership @ counts
    sums.sort_indices()
    patterns = group_copies(row_contents(sums))
    _, first, repeats = np.unique(patterns, return_index=True, return_counts=True)
    return sums[first], repeats
