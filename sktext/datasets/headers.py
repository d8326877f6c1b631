"""Finding the header of a grid of cells."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice, tee
from statistics import median_high
from typing import Any

from sktext.datasets.columns import LONE_NAMES, ROLES, column_key
from sktext.datasets.tables import NUMBER, ReadOptions, Row, Table, cell_text

_ROWS_TO_JUDGE_BY = 40
_LONGEST_NAME = 30


def known_names(cells: list[Any], options: ReadOptions) -> dict[int, str]:
    keys = [column_key(text[:200]) for text in map(cell_text, cells)]
    given = _keys(options.named()) | _keys(options.remembered)
    return {column: key for column, key in enumerate(keys) if key in ROLES or key in given}


def _keys(columns: dict[str, list[str]]) -> set[str]:
    # A column's number may just as well be a label in the first row.
    return {column_key(name) for name in chain(*columns.values()) if not name.isdigit()}


def table_from_grid(
    rows: Iterator[Row], options: ReadOptions, expect_header: bool, is_list: bool = False
) -> Table:
    """Find the header below any title lines, and hold every later row to its width."""
    rows, ahead = tee(rows)
    top = list(islice((row for row in ahead if row.fault or _cells(row)), _ROWS_TO_JUDGE_BY))
    if not top:
        return Table([], iter(()))
    expect_header = expect_header or bool(options.header)
    start = None if options.header is False else _find_header(top, options, expect_header, is_list)
    if start is None:
        columns = [str(n + 1) for n in range(median_high(len(row.cells) for row in top))]
        return Table(columns, _body(rows, len(columns), [], not options.labelled), has_header=False)
    header, used = (
        top[start],
        max((c + 1 for row in top[start:] for c, _ in _cells(row)), default=1),
    )
    names = [cell_text(cell) for cell in header.cells[:used]]
    columns = [
        name if name and name not in names[:position] else f"{name or 'column'} {position + 1}"
        for position, name in enumerate(names)
    ]
    rows = islice(dropwhile(lambda row: row is not header, rows), 1, None)
    choices = [f"header: {header.place}"] * bool(start)
    return Table(
        columns, _body(rows, len(names), header.cells, not options.labelled), choices=choices
    )


def _find_header(top: list[Row], options: ReadOptions, expected: bool, is_list: bool) -> int | None:
    names = [known_names(row.cells, options) for row in top]
    asked, trusted = _keys(options.named()), {"text", *_keys(options.remembered)}
    usual = median_high(sizes := [len(_cells(row)) for row in top])

    def is_row_of_a_class(at: int) -> bool:
        """A class may be called "review": then it recurs, or stands beside a sentence."""
        others = (n for row, n in zip(top, names, strict=True) if row.cells != top[at].cells)
        is_long = any(len(t) > _LONGEST_NAME for c, t in _cells(top[at]) if c not in names[at])
        return is_long or any(names[at].items() & other.items() for other in others)

    def rank(at: int) -> tuple[int, int, bool]:
        """How surely a row is the header. Rows whose values recur below it are data, not titles."""
        keys = set(names[at].values())
        below = {cell for row in top[at + 1 :] for cell in _cells(row)}
        is_first = 2 * sum(bool(_cells(row) & below) for row in top[:at]) <= max(at, 2)
        is_sure = keys & asked or len(keys) > 1 or (keys & trusted and not is_row_of_a_class(at))
        if not (is_sure and is_first and sizes[at] > 1):
            return 0, 0, False
        roles = {ROLES.get(key) for key in keys} & {"text", "label"}
        return 1 + len(keys & asked), len(roles), bool(keys & trusted)

    if any(rank(best := max(range(len(top)), key=rank))):
        return best
    if usual == 1:
        # In a list of texts, a line such as "comment" may well be one of them.
        for at, row in enumerate(top[:5]):
            keys = {column_key(text[:200]) for _, text in _cells(row)}
            if keys & asked or (keys & trusted and not at) or (keys & LONE_NAMES and not is_list):
                return at
        return 0 if expected else None
    at = next(at for at, size in enumerate(sizes) if size >= usual or (names[at] and size > 1))
    if expected or names[at]:
        return at if expected or not is_row_of_a_class(at) else None
    # A word above a column of numbers is its name.
    columns = zip(*(map(cell_text, row.cells) for row in top[at:]), strict=False)
    is_named = any(c[0].isalpha() and c[2:] and all(map(NUMBER.fullmatch, c[1:])) for c in columns)
    return at if is_named and not options.labelled else None


def _cells(row: Row) -> set[tuple[int, str]]:
    return {(column, text) for column, text in enumerate(map(cell_text, row.cells)) if text}


def _body(rows: Iterator[Row], width: int, header: list[Any], keep_empty: bool) -> Iterator[Row]:
    """Hold rows to the width. Empty ones before the last may stay, so that answers line up."""
    n_empty = 0
    for row in rows:
        size = len(row.cells)
        if not (row.fault or any(map(cell_text, row.cells)) or (size == width == 1)):
            n_empty += keep_empty and (size > 0 or width == 1)
            continue
        yield from [Row("", [""] * width)] * n_empty if n_empty else ()
        n_empty = 0
        if header and row.cells == header and width > 1:
            row = row._replace(fault="it repeats the header")
        elif size > width and not row.fault and any(map(cell_text, row.cells[width:])):
            row = row._replace(fault=f"it has {size} cells, not {width}; check its quotes")
        elif size != width:
            cells = row.cells[:width] + [""] * (width - size)
            row = row._replace(cells=cells, absent=tuple(range(size, width)))
        yield row
