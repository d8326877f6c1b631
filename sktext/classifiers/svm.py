"""One binary SVM by liblinear, and the naive Bayes ratios by which its terms may be scaled.

On a large corpus, liblinear is shown only the rows near the margin. A row beyond it has no loss, so
the solution is the same without it. Against the rest, a class often has nine rows in ten there.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

# Coefficients and an intercept.
Hyperplane = tuple[np.ndarray, float]

# liblinear's own default for its dual solvers. A tighter fit takes longer and is no more accurate.
TOLERANCE = 1e-1
# On fewer rows, liblinear is too quick for several small fits to beat one.
FEWEST_TO_SCREEN = 20_000

# The working set reaches a little past the margin of 1, since the next fit will move it.
_REACH = 1.05
# The share of the loss that may lie outside the working set. It bounds the objective's error.
_MISSED_LOSS = 1e-3
# With a larger share of the rows near the margin, one fit on them all is quicker.
_LARGEST_SHARE = 0.4
_PILOT_SHARE, _ROUGH_TOLERANCE = 1 / 8, 1.0


def fit_svm(
    X: Any, is_member: np.ndarray, weights: np.ndarray, C: float, seed: int, guess: Any = None
) -> Hyperplane:
    """Separate the members from the rest. A `guess` at the rows' scores only saves time."""
    signs = np.where(is_member, 1, -1)

    def solve(rows: Any = None, C: float = C, tol: float = TOLERANCE) -> Hyperplane:
        solver = {"dual": True, "tol": tol} if sparse.issparse(X) else {"dual": False}
        data = [part if rows is None else part[rows] for part in (X, is_member, weights)]
        model = LinearSVC(C=C, max_iter=10_000, random_state=seed, **solver).fit(*data)
        return model.coef_[0], model.intercept_[0]

    def margins_of(coef: np.ndarray, intercept: float) -> np.ndarray:
        return signs * (X @ coef + intercept)

    def working_set(margins: np.ndarray, reach: float) -> np.ndarray | None:
        rows = (margins < reach) & (weights > 0)
        has_both_sides = 0 < np.count_nonzero(is_member[rows]) < np.count_nonzero(rows)
        return rows if has_both_sides and rows.mean() <= _LARGEST_SHARE else None

    if not sparse.issparse(X) or len(weights) < FEWEST_TO_SCREEN:
        return solve()
    if guess is None:
        # A larger C makes up for some of the rows that the pilot lacks.
        pilot = solve(_pilot_rows(is_member, weights, seed), 4 * C, _ROUGH_TOLERANCE)
        if (rows := working_set(margins_of(*pilot), 1)) is None:
            return solve()
        margins = margins_of(*solve(rows, tol=_ROUGH_TOLERANCE))
    else:
        margins = signs * guess
    for _ in range(3):
        if (rows := working_set(margins, _REACH)) is None:
            break
        margins = margins_of(*(solution := solve(rows)))
        losses = weights * np.maximum(1 - margins, 0) ** 2
        if losses[~rows].sum() <= _MISSED_LOSS * losses.sum():
            return solution
    return solve()


def _pilot_rows(is_member: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """A random share of the class, and of the rest."""
    rng = np.random.default_rng(seed)
    sides = (np.flatnonzero(side & (weights > 0)) for side in (is_member, ~is_member))
    parts = [rng.permutation(side)[: int(np.ceil(_PILOT_SHARE * len(side)))] for side in sides]
    return np.sort(np.concatenate(parts))


def count_rows_with_terms(X: sparse.csr_matrix, weights: np.ndarray) -> np.ndarray:
    """For each term, the total weight of the rows that hold it."""
    present = sparse.csr_matrix(((X.data != 0).astype(float), X.indices, X.indptr), X.shape)
    return present.T @ weights


def log_count_ratios(inside: np.ndarray, outside: np.ndarray, alpha: float) -> np.ndarray:
    """How well each term tells a class from the rest, from its counts in the two."""
    inside, outside = alpha + inside, alpha + outside
    return np.log(inside / inside.sum()) - np.log(outside / outside.sum())


def relevance_scales(X: Any, classes: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Each term's largest ratio among the `classes`, which are masks of rows.

    The scales keep the rows' mean squared length, so that C keeps its meaning.
    """
    X = sparse.csr_matrix(X)
    totals, scales = count_rows_with_terms(X, weights), np.zeros(X.shape[1])
    for rows in classes:
        inside = count_rows_with_terms(X[rows], weights[rows])
        ratios = log_count_ratios(inside, np.maximum(totals - inside, 0), alpha=1)
        scales = np.maximum(scales, np.abs(ratios))
    squares = sparse.csr_matrix((X.data**2, X.indices, X.indptr), X.shape).T @ weights
    scaled_squares = squares @ scales**2
    return scales * np.sqrt(squares.sum() / scaled_squares) if scaled_squares else scales + 1


def scale_columns(X: Any, scales: np.ndarray) -> Any:
    if not sparse.issparse(X):
        return X * scales
    return sparse.csr_matrix((X.data * scales[X.indices], X.indices, X.indptr), X.shape)
