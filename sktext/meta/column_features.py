"""A table's columns as features: numbers, categories and dates, from typed cells or raw ones.

An *encoding* is plain data on how one column is read. Further texts need a model, not features.
"""

import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.labels import label_key
from sktext.base.normalize import fold_width
from sktext.features.vocabulary import blank_private
from sktext.system.messages import warn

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
_CURRENCY = re.compile(
    r"(?:US|HK|NT|[ACR])?\$|[€£¥₹₽₩₺₫₪฿元円]|(?<![A-Za-z])(?:USD|EUR|GBP|CNY|RMB|JPY|CHF|kr\.?|zł|Kč)"
    r"(?![A-Za-z])|\s|(?<=\d)['’](?=\d{3})"
)
_UNITS = {"%": 100, "‰": 1_000, "万": 1e-4, "萬": 1e-4, "亿": 1e-8, "億": 1e-8}
# For each decimal mark, the numbers that can be read with it. The other mark groups digits.
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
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
        # A category of one row could only memorise that row's label. Nor is an address or a
        # card number stored, as in any vocabulary.
        encoding["categories"] = [
            key for key, count in counts if count > 1 and blank_private(str(key)) == str(key)
        ]
    elif kind != "text":
        if kind == "date":
            encoding["day_first"] = _is_day_first(name, cells)
        else:
            encoding["decimal"] = _learn_decimal_mark(name, column)
        values = _read(encoding, column)
        values = values[~np.isnan(values)]
        knots = np.unique(values)
        if len(knots) > _N_KNOTS:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, _N_KNOTS)))
        if kind == "number":
            # A knot is some row's own value, which may be a card or phone number.
            knots = np.unique([float(f"{k:.5g}") if abs(k) >= 1e6 else k for k in knots])
        encoding["knots"] = knots
        encoding["means"] = _piecewise_linear(values, knots).sum(axis=0) / max(len(values), 1)
    return encoding


def encode(encoding: Encoding, column: pd.Series) -> sparse.csr_matrix:
    """A category that training never saw has no features, and so says nothing."""
    cells = as_strings(column)
    if encoding["kind"] == "category":
        known = pd.Index(encoding["categories"], dtype=object)
        return _one_hot(known.get_indexer(_keys(cells)), len(known))
    values = _read(encoding, column)
    is_missing = np.isnan(values)
    if (is_unread := is_missing & _is_filled(cells)).any():
        usual = "1200.5" if encoding["kind"] == "number" else "2024-12-31 09:30"
        warn(
            f"The column {encoding['name']!r} holds {encoding['kind']}s, so {is_unread.sum():,} "
            f"of its cells count as missing, such as {cells[is_unread].iloc[0][:40]!r}. Write "
            f"them as {usual}."
        )
    ramps = np.nan_to_num(_piecewise_linear(values, encoding["knots"]) - encoding["means"])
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
    if not has_codes and np.mean(~np.isnan(_numbers(filled, "."))) >= _MOSTLY:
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


def _read(encoding: Encoding, column: pd.Series) -> np.ndarray:
    """Numbers, or dates as seconds. Any other cell is NaN."""
    if encoding["kind"] == "number" and encoding["decimal"]:
        return _numbers(column, _decimal_mark(_readings(column)) or encoding["decimal"])
    cells = as_strings(column)
    if encoding["kind"] == "number":
        # Models of formats 1 and 2 have no decimal mark, and learnt 5% as 5.
        return _finite(pd.to_numeric(cells.map(lambda c: _AROUND_DIGITS.sub("", c)), "coerce"))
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


def _numbers(column: pd.Series, mark: str) -> np.ndarray:
    """The decimal mark settles only cells such as 1,234, which can be read with either."""
    return _finite([of.get(mark, next(iter(of.values()), np.nan)) for of in _readings(column)])


def _finite(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values, np.nan)


def _readings(column: pd.Series) -> list[dict[str, float]]:
    """Each cell's value under each decimal mark that fits it. A typed number needs none."""
    cells = as_strings(column)
    is_typed = [isinstance(c, Real | Decimal) and not isinstance(c, bool) for c in column]
    written = {text: _read_amount(text) for text in set(cells[~np.array(is_typed, bool)])}
    pairs = zip(cells, is_typed, strict=True)
    return [
        dict.fromkeys(_WRITTEN, float(c or "nan")) if typed else written[c] for c, typed in pairs
    ]


def _read_amount(text: str) -> dict[str, float]:
    text = _CURRENCY.sub("", text).replace("−", "-")
    # Accountants write a loss as (12) or 12-.
    text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)
    text, divisor = (text[:-1], _UNITS[text[-1]]) if text[-1:] in _UNITS else (text, 1)
    values = {}
    for mark, pattern in _WRITTEN.items():
        if pattern.fullmatch(text):
            with suppress(ValueError):
                digits = text.replace("," if mark == "." else ".", "").replace(",", ".")
                values[mark] = float(digits) / divisor
    return values


def _decimal_mark(readings: list[dict[str, float]]) -> str | None:
    """The mark that some cells must have, if no others must have the other."""
    marks = {mark for of in readings if len(of) == 1 for mark in of}
    return marks.pop() if len(marks) == 1 else None


def _learn_decimal_mark(name: Any, column: pd.Series) -> str:
    if mark := _decimal_mark(readings := _readings(column)):
        return mark
    for cell, of in zip(as_strings(column), readings, strict=True):
        # Where amounts are in dollars, pounds or yuan, the point is the decimal mark.
        if len(of) == 2 and abs(of["."] - of[","]) > 0 and not re.search("[$£¥元]", cell):
            warn(
                f"The column {name!r} does not show its decimal mark: {cell!r} is read as "
                f"{of['.']:.15g}, but could be {of[',']:.15g}. To settle it, write the numbers "
                "with no mark between thousands, or with two decimals."
            )
            break
    return "."


def _is_day_first(name: Any, cells: pd.Series) -> bool | None:
    parts = [(int(m[1]), int(m[2])) for cell in cells if (m := _YEAR_LAST.match(cell))]
    first_is_day, second_is_day = (any(pair[n] > 12 for pair in parts) for n in (0, 1))
    if parts and first_is_day == second_is_day:
        raise ValueError(
            f"The dates in the column {name!r} do not show whether the day or the month comes "
            "first. Write them as 2024-12-31, or convert them with pandas.to_datetime."
        )
    return first_is_day if parts else None


def _piecewise_linear(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """One feature for each stretch between knots, which rises from 0 to 1 along it.

    A linear model on them is a curve of any shape, which stays level beyond the training values.
    """
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _one_hot(codes: np.ndarray, size: int) -> sparse.csr_matrix:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), size))
