"""The one validator of texts, titles and tokens."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Set, Sized
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.tokens import TokenIds

TEXT_COLUMNS = ("title", "text")
_GOT_A_MATRIX = (
    "Expected texts or tokens, but got a matrix of numbers, in which word order is lost. A network "
    "also reads EmbeddedDocuments, but scalers, OneVsOne and Bagging pass on only their pooled "
    "vectors, and TfidfWeighter makes a matrix unless Word2VecEmbedder comes before it. Remove "
    "that step, or end with a classifier of matrices, such as SVC."
)
_OWN_TYPES = (list, tuple, str, np.ndarray, pd.DataFrame, pd.Series, EmbeddedDocuments, type(None))


def as_pandas(data: Any) -> Any:
    """A table or column of polars, Arrow or Hugging Face as pandas. Anything else is unchanged."""
    if isinstance(data, _OWN_TYPES) or sparse.issparse(data):
        return data
    import narwhals as nw

    # narwhals knows neither Hugging Face's classes nor the pieces of an Arrow table.
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "datasets" and kind == "Column":
        return pd.Series(list(data[:]), name=data.column_name)
    if library == "datasets" and kind == "Dataset":
        data = data.with_format("arrow", data.format["columns"])[:]
    elif library == "pyarrow" and hasattr(data, "to_pylist") and kind != "ChunkedArray":
        import pyarrow as pa

        data = pa.table(data) if hasattr(data, "schema") else pa.chunked_array([data])

    def convert(column: Any) -> pd.Series:
        """Not by `to_pandas`, which needs pyarrow, and makes arrays of lists."""
        is_numeric = column.dtype.is_numeric() and not column.null_count()
        dtype = "category" if column.dtype in (nw.Categorical, nw.Enum) else None
        cells = column.to_numpy() if is_numeric else column.to_list()
        return pd.Series(cells, dtype=dtype, name=column.name or None)

    found = nw.from_native(data, pass_through=True, allow_series=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    if isinstance(found, nw.DataFrame):
        return pd.DataFrame({name: convert(found[name]) for name in found.columns})
    return convert(found) if isinstance(found, nw.Series) else data


def object_array(items: list[Any]) -> np.ndarray:
    """Make a 1-D array, even of lists that all have the same length."""
    return np.fromiter(items, object, len(items))


def check_documents(X: Any) -> list[Any]:
    """Return the rows of X: all strings, or all lists of strings.

    A title is joined to its text.
    """
    if has_titles(X := as_pandas(X)):
        titles, texts = check_titled_texts(X)
        return [f"{a}\n{b}" if a else b for a, b in zip(titles, texts, strict=True)]
    rows = _as_rows(X)
    if rows and _is_token_list(rows[0]):
        return _check_token_lists(rows)
    return _check_strings(rows)


def check_texts(X: Any) -> list[str]:
    """Like `check_documents`, where tokens make no sense."""
    rows = check_documents(X)
    if rows and not isinstance(rows[0], str):
        raise ValueError(
            "Expected raw texts, but X holds lists of tokens. Put this step before the "
            "tokenizer, or leave it out."
        )
    return rows


def check_table(X: Any) -> pd.DataFrame | list[str]:
    """Return a DataFrame that has `text` with its rows renumbered, or else a list of texts."""
    if not (isinstance(X := as_pandas(X), pd.DataFrame) and "text" in X.columns):
        return check_texts(X)
    table = X.reset_index(drop=True)
    checked = check_titled_texts(X) if has_titles(X) else [check_texts(X)]
    for name, column in zip(("text", "title"), checked[::-1], strict=False):
        table[name] = pd.Series(column, dtype=object)
    return table


def check_unlabelled(unlabelled: Any, check: Callable[[Any], Any] = check_texts) -> Any:
    """The argument of that name, as `check` returns an X; or None if it has no rows."""
    try:
        rows = [] if unlabelled is None else check(unlabelled)
    except ValueError as error:
        raise ValueError(f"unlabelled: {error}") from None
    return rows if len(rows) else None


def holds_tokens(X: Any) -> bool:
    """Whether X's first row is a list of tokens. An iterator is left unread."""
    if isinstance(X := as_pandas(X), np.ndarray) and X.ndim == 2:
        return X.shape[1] > 1 and X.dtype.kind in "OU"
    is_sequence = isinstance(X, list | tuple | np.ndarray | pd.Series)
    return is_sequence and _is_token_list(next(iter(X), None))


def has_titles(X: Any) -> bool:
    return isinstance(X := as_pandas(X), pd.DataFrame) and {"title", "text"} <= set(X.columns)


def check_titled_texts(X: Any) -> tuple[list[str], list[str]]:
    """Return the titles and the texts. A row may lack either."""
    X = as_pandas(X)
    titles, texts = (X[name].astype(object).where(X[name].notna(), "") for name in TEXT_COLUMNS)
    return _check_strings(titles.tolist()), _check_strings(texts.tolist())


def check_matrix(estimator: Any, X: Any, *, fitting: bool, **options: Any) -> Any:
    """Validate the X of a classifier that reads numbers."""
    if not fitting and _is_ready(estimator, X, options):
        return X
    # Not at the top: an exported model's texts are checked with no scikit-learn.
    from sklearn.utils.validation import validate_data

    if isinstance(X, list | tuple | pd.Series) and isinstance(next(iter(X), None), str):
        raise ValueError(
            f"{type(estimator).__name__} takes a matrix, not texts. Put a featurizer before it, "
            "as make_recipe does. For X_val, give the Pipeline transform_input=['X_val'], and "
            "call sklearn.set_config(enable_metadata_routing=True)."
        )
    return validate_data(estimator, X, reset=fitting, ensure_min_samples=int(fitting), **options)


def text_columns(X: pd.DataFrame) -> pd.DataFrame:
    return X[[name for name in TEXT_COLUMNS if name in X.columns]]


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Select rows by position from any form of X or y, and keep that form."""
    if data is None:
        return None
    if hasattr(data := as_pandas(data), "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, np.ndarray | EmbeddedDocuments):
        return data[rows]
    if isinstance(data, TokenIds):
        return data.take(rows)[0]
    items = list(data)
    return [items[row] for row in rows]


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def check_labels_match(X: Any, y: Any) -> None:
    """For callers that pick labels by position, which would hide that there are too many."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if isinstance(X, Sized) and not isinstance(X, str) and count_rows(X) != count_rows(y):
        raise ValueError(f"X has {count_rows(X)} rows but y has {count_rows(y)}. They must match.")


def check_not_empty(n_rows: int) -> None:
    if n_rows == 0:
        raise ValueError("X has no rows. Give at least one document to fit on.")


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_rows} rows; "
            f"got shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("sample_weight must be finite, not negative, and not all zero.")
    return weights


def _is_ready(estimator: Any, X: Any, options: dict[str, Any]) -> bool:
    """Whether X is a CSR matrix that `validate_data` would pass unchanged, in far more time."""
    return (
        isinstance(X, sparse.csr_matrix)
        and options.keys() == {"accept_sparse", "dtype"}
        and options["accept_sparse"] == "csr"
        and X.dtype == options["dtype"]
        and X.shape[1] == getattr(estimator, "n_features_in_", None)
        and not hasattr(estimator, "feature_names_in_")
        and bool(np.isfinite(X.data).all())
    )


def _as_rows(X: Any) -> list[Any]:
    if isinstance(X, list):
        return list(X)
    if isinstance(X, str | bytes):
        raise ValueError("Expected a list of texts, but got a single string. Pass [text].")
    if isinstance(X, EmbeddedDocuments):
        raise ValueError(
            "Expected texts or tokens, but got EmbeddedDocuments. Put this step before "
            "Word2VecEmbedder."
        )
    if isinstance(X, pd.DataFrame):
        X = _text_column(X)
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.size):
        raise ValueError(_GOT_A_MATRIX)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1:
        X = X[:, 0]
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size:
        # Nothing in the cells tells a table's columns from tokens, so neither is assumed.
        raise ValueError(
            f"X is an array with {X.shape[1]} columns of text. Pass one column, or "
            "pd.DataFrame(X, columns=['title', 'text']); if its rows are tokens, pass X.tolist()."
        )
    if isinstance(X, np.ndarray | pd.Series):
        return X.tolist()
    if not isinstance(X, Iterable) or isinstance(X, Mapping | Set):
        raise ValueError(
            f"Expected a list, array, Series or DataFrame of texts; got {type(X).__name__}."
        )
    return list(X)


def _text_column(frame: pd.DataFrame) -> pd.Series:
    if "text" in frame.columns:
        return frame["text"]
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        raise ValueError(_GOT_A_MATRIX)
    if frame.shape[1] == 1:
        return frame.iloc[:, 0]
    raise ValueError(
        "A DataFrame needs one column, or a column named 'text' (and optionally 'title'); "
        f"this one has {reprlib.repr(list(frame.columns))}. Select or rename the text column."
    )


def _is_token_list(row: object) -> bool:
    return isinstance(row, list | tuple | np.ndarray)


def _check_strings(rows: list[Any]) -> list[str]:
    for position, row in enumerate(rows):
        if not isinstance(row, str):
            remedy = (
                "Decode it first."
                if isinstance(row, bytes)
                else "Drop missing texts or replace them with '', and convert others with str."
            )
            raise ValueError(f"Row {position} of X is {reprlib.repr(row)}, not a text. {remedy}")
    return rows


def _check_token_lists(rows: list[Any]) -> list[list[str]]:
    for position, row in enumerate(rows):
        if not (_is_token_list(row) and _holds_strings(row)):
            raise ValueError(
                f"Row {position} of X is {reprlib.repr(row)}, not a list of strings. "
                "Give every row as a text, or every row as a list of tokens."
            )
    return [row if isinstance(row, list) else list(row) for row in rows]


def _holds_strings(row: Any) -> bool:
    """Joining them is the quickest way to check the type of each."""
    try:
        "".join(row)
    except TypeError:
        return False
    return True
