"""A linear model's weights, in memory that doesn't grow as features times classes.

Weights have a row for each feature and a column for each class, so that a text reads only the
rows of its own terms. They are an array while they are few, and a pruned CSR matrix beyond that.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import InputTags
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from sktext.base.estimator import LabelledClassifier
from sktext.base.params import check_counts
from sktext.base.tokens import ragged_positions

# max_weights="auto" keeps at least this many, which take 12 MB in a saved model.
_FEWEST_WEIGHTS = 2_000_000


class LinearModel(LabelledClassifier):
    """A classifier with `weights_`, dense or sparse. It saves them as plain arrays."""

    _input_tags = InputTags(sparse=True)

    max_weights: int | str | None
    weights_: Any
    intercept_: np.ndarray
    class_weight_: np.ndarray

    def class_coef(self, row: int) -> np.ndarray:
        """Return ``coef_[row]`` without building the other rows."""
        return self._dense_coef(slice(row, row + 1 or None))[0]

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients as a dense array, which a pruned model builds anew at each use."""
        return self._dense_coef(slice(None))

    def _dense_coef(self, rows: slice) -> np.ndarray:
        weights = self.weights_[:, rows]
        return (weights.toarray() if sparse.issparse(weights) else weights).T

    def _weigh_rows(self, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Apply the class weights: to each row, or with several labels a row to each label."""
        if self._codec.multilabel:
            return weights[:, None] * np.where(codes, self.class_weight_, 1)
        return weights * self.class_weight_[codes]

    def _weight_limit(self, auto: float) -> float:
        check_counts(self, "max_weights", also=["auto", None])
        if self.max_weights == "auto":
            return max(_FEWEST_WEIGHTS, auto)
        return np.inf if self.max_weights is None else int(self.max_weights)

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        if sparse.issparse(state.get("weights_")):
            weights = state["weights_"]
            columns = weights.indices.astype(np.min_scalar_type(weights.shape[1]))
            state["weights_"] = (weights.data, columns, weights.indptr), weights.shape
        return state

    def _import_state(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("weights_"), tuple):
            state["weights_"] = sparse.csr_matrix(*state["weights_"])
        super()._import_state(state)


def multiply(X: Any, weights: Any) -> np.ndarray:
    """``X @ weights`` as an array. Each is an array or a CSR matrix."""
    if not isinstance(X, np.ndarray) and X.shape[0] == 1:
        return _multiply_row(X, weights)[None].astype(float, copy=False)
    if sparse.issparse(weights):
        # With X of another type, scipy would convert every weight at each call.
        X = sparse.csr_matrix(X, dtype=weights.dtype)
    return safe_sparse_dot(X, weights, dense_output=True).astype(float, copy=False)


def _multiply_row(X: Any, weights: Any) -> np.ndarray:
    """For one sparse row, scipy's dispatch and checks would take longer than the sums."""
    if isinstance(weights, np.ndarray):
        return X.data @ weights[X.indices]
    starts = weights.indptr[X.indices]
    lengths = weights.indptr[X.indices + 1] - starts
    places = ragged_positions(starts, lengths)
    products = X.data.astype(weights.dtype).repeat(lengths) * weights.data[places]
    scores = np.zeros(weights.shape[1], products.dtype)
    np.add.at(scores, weights.indices[places], products)
    return scores


def collect(columns: Iterable[np.ndarray], shape: tuple[int, int], limit: float, X: Any) -> Any:
    """Return the columns as an array, or as a CSR matrix of the `limit` weights that matter most.

    A weight matters as far as it moves the scores of the rows of X.
    """
    if shape[0] * shape[1] <= limit:
        weights = np.empty(shape)
        for number, column in enumerate(columns):
            weights[:, number] = column
        return weights

    scales = row_norms(X.T)
    kept: list[tuple[np.ndarray, np.ndarray]] = []
    threshold, n_kept = 0.0, 0

    def prune() -> None:
        nonlocal threshold, n_kept
        sizes = [np.abs(values) * scales[rows] for rows, values in kept]
        threshold = max(threshold, _cutoff(np.concatenate(sizes), limit))
        for number, ((rows, values), own) in enumerate(zip(kept, sizes, strict=True)):
            kept[number] = rows[own > threshold], values[own > threshold]
        n_kept = sum(len(rows) for rows, _ in kept)

    for column in columns:
        rows = np.flatnonzero(np.abs(column) * scales > threshold).astype(np.int32)
        kept.append((rows, column[rows].astype(np.float32)))
        if (n_kept := n_kept + len(rows)) > 2 * limit:
            prune()
    prune()
    rows, values = map(np.concatenate, zip(*kept, strict=True))
    offsets = np.cumsum([0, *(len(own) for own, _ in kept)])
    return sparse.csc_matrix((values, rows, offsets), shape).tocsr()


def replace_rows(
    weights: Any, rows: np.ndarray, values: np.ndarray, limit: float, scales: np.ndarray
) -> sparse.csr_matrix:
    """Return sparse `weights` with these rows replaced, and only the `limit` that matter most."""
    old = weights.tocoo()
    old_sizes = np.abs(old.data) * scales[old.row] * ~np.isin(old.row, rows, kind="table")
    new_sizes = np.abs(values) * scales[rows, None]
    threshold = _cutoff(np.concatenate([old_sizes, new_sizes.ravel()]), limit)
    stays, (new_rows, new_columns) = old_sizes > threshold, np.nonzero(new_sizes > threshold)
    places = np.append(old.row[stays], rows[new_rows]), np.append(old.col[stays], new_columns)
    data = np.append(old.data[stays], values[new_rows, new_columns])
    return sparse.csr_matrix((data, places), weights.shape)


def _cutoff(sizes: np.ndarray, limit: float) -> float:
    """The lowest value that no more than `limit` of the sizes exceed."""
    if len(sizes) <= limit:
        return 0.0
    place = len(sizes) - int(limit) - 1
    return np.partition(sizes, place)[place]
