"""Finding the header of a grid of cells."""

from collections.abc import Iterator
from itertools import chain, islice

from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.tables import ReadOptions, Row, Table, cell_text

_ROWS_ABOVE_HEADER = 20
_LONGEST_USUAL_NAME = 30


def looks_like_header(row: Row, options: ReadOptions) -> bool:
    return bool(_known_names(row, options))


def _known_names(row: Row, options: ReadOptions) -> dict[int, str]:
    keys = [column_key(text[:200]) for text in map(cell_text, row.cells)]
    asked = _asked_names(options)
    return {column: key for column, key in enumerate(keys) if key in ROLES or key in asked}


def _asked_names(options: ReadOptions) -> set[str]:
    labels = options.label_column
    asked = [options.text_column, *(labels if isinstance(labels, list) else [labels])]
    # A column's number may just as well be a label in the first row.
    return {column_key(name) for name in asked if name and not name.isdigit()}


def _is_surely_header(row: Row, options: ReadOptions) -> bool:
    names = set(_known_names(row, options).values())
    return len(names) > 1 or bool(names & _asked_names(options))


def _is_row_of_a_class(row: Row, top: list[Row], options: ReadOptions) -> bool:
    """A class may be called "review" or "comment": then it recurs, or stands beside a sentence."""
    names = _known_names(row, options).items()
    others = (other for other in top if other.cells != row.cells)
    recurs = any(names & _known_names(other, options).items() for other in others)
    return recurs or any(len(cell_text(cell)) > _LONGEST_USUAL_NAME for cell in row.cells)


def table_from_grid(rows: Iterator[Row], options: ReadOptions, expect_header: bool) -> Table:
    """Find the header below any title lines, and hold every later row to its width."""
    rows = (row for row in rows if row.fault or _filled(row))
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    if not top:
        return Table([], iter(()))
    widths = sorted(len(row.cells) for row in top)
    start = None if options.header is False else _find_header(top, options, expect_header)
    if start is None:
        columns = [str(number + 1) for number in range(widths[len(widths) // 2])]
        return Table(columns, _hold_to_width(chain(top, rows), len(columns)), has_header=False)
    names = [cell_text(cell) for cell in top[start].cells]
    used = max(_last_filled(row) for row in top[start:])
    while len(names) > used:
        names.pop()
    body = _flag_repeats(chain(top[start + 1 :], rows), top[start])
    return Table(_name_columns(names), _hold_to_width(body, len(names)))


def _find_header(top: list[Row], options: ReadOptions, expect_header: bool) -> int | None:
    counts = sorted(_filled(row) for row in top)
    usual = counts[len(counts) // 2]
    for position, row in enumerate(top[:5]):
        if _filled(row) > 1 and _is_surely_header(row, options):
            return position
    for position, row in enumerate(top):
        is_full = _filled(row) >= min(usual, 2)
        if is_full and looks_like_header(row, options):
            if expect_header or options.header:
                return position
            if usual == 1:
                # In a list of texts, a first line such as "comment" may well be one of them.
                return position if column_key(cell_text(row.cells[0])) == "text" else None
            return None if _is_row_of_a_class(row, top, options) else position
        if is_full and _filled(row) >= usual:
            return position if expect_header or options.header else None
    return 0 if expect_header or options.header else None


def _filled(row: Row) -> int:
    return sum(bool(cell_text(cell)) for cell in row.cells)


def _last_filled(row: Row) -> int:
    return max((number + 1 for number, cell in enumerate(row.cells) if cell_text(cell)), default=0)


def _name_columns(names: list[str]) -> list[str]:
    return [
        name if name and name not in names[:position] else f"{name or 'column'} {position + 1}"
        for position, name in enumerate(names)
    ]


def _flag_repeats(rows: Iterator[Row], header: Row) -> Iterator[Row]:
    """Files that were joined end to end have a header at each seam."""
    for row in rows:
        is_repeat = row.cells == header.cells and _filled(row) > 1
        yield row._replace(fault="it repeats the header") if is_repeat else row


def _hold_to_width(rows: Iterator[Row], width: int) -> Iterator[Row]:
    for row in rows:
        if row.fault or len(row.cells) == width:
            yield row
        elif len(row.cells) > width >= _last_filled(row):
            yield row._replace(cells=row.cells[:width])
        else:
            fault = f"it has {len(row.cells)} cell{'s' * (len(row.cells) != 1)}, not {width}"
            yield row._replace(fault=f"{fault}; check its separators and quotes")
