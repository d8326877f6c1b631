"""From a column's dates to the days, weeks or months that they fall in."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

import pandas as pd

from sktext.base.normalize import fold_width
from sktext.datasets.tables import cell_text

# Each spelling sorts as time does.
PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{:04}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: day.isoformat()[:7],
    "quarter": lambda day: f"{day.year:04}-Q{(day.month + 2) // 3}",
    "year": lambda day: f"{day.year:04}",
}
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年](\d\d?)(?:[-/.月](\d\d?))?|(\d\d)(\d\d))(?!\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)")
_MONTH_NAMED = re.compile(r"(?=.*[A-Za-z]{3}).*(?<![\d+-])\d{4}(?!\d)|\d\d?-[A-Za-z]{3}-\d{4}")


def is_day_first(cells: Iterable[Any]) -> bool | None:
    """Of dates such as 31/12/2024, if these show it."""
    found = [m for cell in cells if (m := _YEAR_LAST.match(cell_text(cell)))]
    first, second = (any(int(match[n]) > 12 for match in found) for n in (1, 2))
    return None if first == second else first


def name_period(cell: Any, period: str, day_first: bool | None) -> str:
    """A date counts as it is written, in its own time zone. An empty cell is in no period."""
    if not (text := cell_text(cell)):
        return ""
    if found := _YEAR_FIRST.match(text := fold_width(text)) or _YEAR_LAST.match(text):
        text = found[0]
    return _name_period(text, period, day_first)


@lru_cache(maxsize=4_096)
def _name_period(text: str, period: str, day_first: bool | None) -> str:
    with suppress(ValueError):
        if found := _YEAR_FIRST.match(text):
            year, month, *day = map(int, filter(None, found.groups()))
            if day or period not in ("day", "week"):
                return PERIODS[period](date(year, month, *day or [1]))
        elif (found := _YEAR_LAST.match(text)) and day_first is not None:
            first, second, year = map(int, found.groups())
            return PERIODS[period](date(year, *((second, first) if day_first else (first, second))))
        elif _MONTH_NAMED.match(text):
            return PERIODS[period](pd.Timestamp(text).date())
    is_unclear = _YEAR_LAST.match(text) and day_first is None
    fault = "may have its day or its month first" if is_unclear else f"does not tell a {period}"
    raise ValueError(f"The date {text[:40]!r} {fault}. Write dates as 2024-12-31.")
