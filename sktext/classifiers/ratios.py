"""Naive Bayes' log-count ratios, which say how well a term tells a class from the rest."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse


def count_rows_with_terms(X: sparse.csr_matrix, weights: np.ndarray) -> np.ndarray:
    """For each term, the total weight of the rows that hold it."""
    present = sparse.csr_matrix(((X.data != 0).astype(float), X.indices, X.indptr), X.shape)
    return present.T @ weights


def log_count_ratios(inside: np.ndarray, outside: np.ndarray, alpha: float) -> np.ndarray:
    """From each term's count in a class, and in the rest."""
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
    """For an array or a CSR matrix."""
    if not sparse.issparse(X):
        return X * scales
    return sparse.csr_matrix((X.data * scales[X.indices], X.indices, X.indptr), X.shape)
