"""A table's columns as features: numbers, categories and dates, from typed cells or raw ones.

An *encoding* is plain data on how one column is read. Further texts need a model, not features.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.labels import label_key
from sktext.preprocessing.normalize import fold_width
from sktext.system.warning import warn

Encoding = dict[str, Any]

KINDS = ("auto", "number", "category", "date", "text")

_MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null")
# A column is of numbers or of dates if this share of its filled cells are.
_MOSTLY = 0.9
_N_KNOTS = 17
_MOST_CATEGORIES = 1_000
# Cells this long on average are sentences, even if they repeat.
_SENTENCE_BYTES = 30
_AROUND_DIGITS = re.compile(r"[$€£¥%元\s]|(?<=\d),(?=\d{3}(?!\d))")
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})(?:日 ?)?")
_YEAR_LAST = re.compile(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})")
_TWELVE_HOURS = re.compile(r"(?i)(\d{1,2})((?::\d\d){1,2}) ?([AP])M$")
_PADDED_CODE = re.compile(r"0\d+")


def as_strings(column: pd.Series) -> pd.Series:
    """Each cell as a text, which is empty if the cell is missing."""
    cells = column.astype(object).where(column.notna(), "")
    return pd.Series([fold_width(str(cell)).strip() for cell in cells], dtype=object)


def learn_encoding(name: Any, column: pd.Series, kind: str) -> Encoding:
    cells = as_strings(column)
    if kind == "auto":
        kind = "category" if column.dtype == "category" else _infer_kind(cells)
    encoding: Encoding = {"name": name, "kind": kind}
    if kind == "category":
        counts = Counter(_keys(cells)).most_common(_MOST_CATEGORIES)
        # A category of one row could only memorise that row's label.
        encoding["categories"] = [key for key, count in counts if count > 1]
    elif kind != "text":
        if kind == "date":
            encoding["day_first"] = _is_day_first(name, cells)
        values = _read(encoding, cells)
        values = values[~np.isnan(values)]
        knots = np.unique(values)
        if len(knots) > _N_KNOTS:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, _N_KNOTS)))
        encoding["knots"] = knots
        encoding["means"] = _ramps(values, knots).sum(axis=0) / max(len(values), 1)
    return encoding


def encode(encoding: Encoding, column: pd.Series) -> sparse.csr_matrix:
    """A category that training never saw has no features, and so says nothing."""
    cells = as_strings(column)
    if encoding["kind"] == "category":
        known = pd.Index(encoding["categories"], dtype=object)
        return _one_hot(known.get_indexer(_keys(cells)), len(known))
    values = _read(encoding, cells)
    is_missing = np.isnan(values)
    if (is_unread := is_missing & _is_filled(cells)).any():
        usual = "1200.5" if encoding["kind"] == "number" else "2024-12-31 09:30"
        warn(
            f"The column {encoding['name']!r} holds {encoding['kind']}s, so {is_unread.sum():,} "
            f"of its cells count as missing, such as {cells[is_unread].iloc[0][:40]!r}. Write "
            f"them as {usual}."
        )
    ramps = np.nan_to_num(_ramps(values, encoding["knots"]) - encoding["means"])
    blocks = [sparse.csr_matrix(np.column_stack([ramps, is_missing]))]
    if encoding["kind"] == "date":
        when = pd.to_datetime(np.nan_to_num(values).astype(np.int64), unit="s")
        for part, size in [(when.month - 1, 12), (when.day_of_week, 7), (when.hour, 24)]:
            blocks.append(_one_hot(np.where(is_missing, -1, part), size))
    return sparse.hstack(blocks, "csr")


def _infer_kind(cells: pd.Series) -> str:
    filled = cells[_is_filled(cells)]
    if filled.empty:
        return "category"
    if np.mean([bool(_YEAR_FIRST.match(c) or _YEAR_LAST.match(c)) for c in filled]) >= _MOSTLY:
        return "date"
    # Only a code, such as a postcode, is written with a leading zero.
    has_codes = any(map(_PADDED_CODE.fullmatch, filled))
    if not has_codes and np.mean(~np.isnan(_numbers(filled))) >= _MOSTLY:
        return "number"
    size = np.mean([len(cell.encode(errors="replace")) for cell in filled])
    is_free = len(set(_keys(filled))) > len(filled) / 2 or size >= _SENTENCE_BYTES
    return "text" if is_free else "category"


def _keys(cells: pd.Series) -> pd.Index:
    """Spellings of one category, such as 1 and 1.0, or "Web" and "web", share a key."""
    keys = {cell: label_key(cell) for cell in set(cells)}
    return pd.Index([keys[cell] for cell in cells], dtype=object)


def _is_filled(cells: pd.Series) -> np.ndarray:
    return np.array([cell.lower() not in _MISSING for cell in cells], bool)


def _read(encoding: Encoding, cells: pd.Series) -> np.ndarray:
    """Numbers, or dates as seconds. Any other cell is NaN."""
    if encoding["kind"] == "number":
        return _numbers(cells)
    texts = [_as_iso(cell, encoding["day_first"]) for cell in cells]
    dates = pd.to_datetime(pd.Series(texts, dtype=object), "coerce", format="ISO8601", utc=True)
    # In nanoseconds, the 9999-12-31 that stands for "never" would overflow.
    moments = dates.dt.tz_localize(None).to_numpy().astype("datetime64[ms]")
    return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def _as_iso(cell: str, day_first: bool | None) -> str:
    """Where training did not show the order, a date that could be either is left unread."""
    if found := _YEAR_LAST.match(cell):
        first, second = int(found[1]), int(found[2])
        if day_first is None and first != second and max(first, second) <= 12:
            return ""
        is_day_first = first > 12 if day_first is None else day_first
        cell = _YEAR_LAST.sub(r"\3-\2-\1" if is_day_first else r"\3-\1-\2", cell)
    cell = _TWELVE_HOURS.sub(lambda m: f"{int(m[1]) % 12 + 12 * (m[3] in 'Pp')}{m[2]}", cell)
    return _YEAR_FIRST.sub(r"\1-\2-\3", cell)


def _numbers(cells: pd.Series) -> np.ndarray:
    plain = pd.Series([_AROUND_DIGITS.sub("", cell) for cell in cells], dtype=object)
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def _is_day_first(name: Any, cells: pd.Series) -> bool | None:
    parts = [(int(m[1]), int(m[2])) for cell in cells if (m := _YEAR_LAST.match(cell))]
    first_is_day, second_is_day = (any(pair[n] > 12 for pair in parts) for n in (0, 1))
    if parts and first_is_day == second_is_day:
        raise ValueError(
            f"The dates in the column {name!r} do not show whether the day or the month comes "
            "first. Write them as 2024-12-31, or convert them with pandas.to_datetime."
        )
    return first_is_day if parts else None


def _ramps(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """One feature for each stretch between knots, which rises from 0 to 1 along it.

    A linear model on them is a curve of any shape, which stays level beyond the training values.
    """
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _one_hot(codes: np.ndarray, size: int) -> sparse.csr_matrix:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), size))
