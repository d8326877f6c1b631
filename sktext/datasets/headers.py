"""Finding the header of a grid of cells."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice, pairwise, repeat, takewhile, tee, zip_longest
from statistics import median_high
from typing import Any

from sktext.datasets.columns import LONE_NAMES, NUMBER_OR_DATE, ROLES, column_key
from sktext.datasets.tables import NUMBER, ReadOptions, Row, Table, cell_text, plural
from sktext.system.messages import warn

_ROWS_TO_JUDGE_BY = 40
_LONGEST_NAME = 30
_TITLES_ABOVE_ONE_COLUMN = 4
_RULE = re.compile(r"[-=_*#~—]{3,}")
_HEADING = re.compile(r"#+\s|.*[:：]$")
_CAPTIONS = ("Open-Ended Response", "ResponseID")
_WORDS = re.compile(r"\D{3,}")


def known_names(cells: list[Any], options: ReadOptions) -> dict[int, str]:
    keys = map(column_key, map(cell_text, cells))
    known = {*ROLES, *_keys(options.named()), *_keys(options.remembered)}
    return {column: key for column, key in enumerate(keys) if key in known}


def _keys(columns: dict[str, list[str]]) -> set[str]:
    # A column's number may just as well be a label in the first row.
    names = (name for role, of in columns.items() if role != "classes" for name in of)
    return {column_key(name) for name in names if not name.isdigit()}


def table_from_grid(
    rows: Iterator[Row], options: ReadOptions, expect_header: bool, is_list: bool = False
) -> Table:
    """Find the header below any title lines, and hold every later row to its width."""
    if options.header is not False and not expect_header:
        rows = _skip_titles(rows, options)
    rows, ahead = tee(rows)
    top = list(islice((row for row in ahead if row.fault or _cells(row)), _ROWS_TO_JUDGE_BY))
    if not top:
        return Table([], iter(()))
    expect_header = expect_header or bool(options.header)
    start = None if options.header is False else _find_header(top, options, expect_header, is_list)
    if start is None:
        columns = [str(n + 1) for n in range(median_high(len(row.cells) for row in top))]
        return Table(columns, _body(rows, len(columns), None, options), has_header=False)
    header, columns = top[start], []
    last = top[start + _count_subheaders(top[start:], options)]
    width = max((column + 1 for row in top[start:] for column, _ in _cells(row)), default=1)
    names = list(map(cell_text, header.cells[:width]))
    # A question with checkboxes spans a column for each, which the second header names.
    for column, box in _cells(last) if last is not header else ():
        if 0 < column < len(names) and not cell_text(header.cells[column]):
            names[column - 1 : column + 1] = cell_text(last.cells[column - 1]), box
    for number, name in enumerate(names, start=1):
        if name in columns and known_names([name], options):
            warn(
                f"Two columns are named {name!r}. That name now means the first, and column "
                f"{number} is called '{name} {number}'."
            )
        columns.append(name if name and name not in columns else f"{name or 'column'} {number}")
    rows = islice(dropwhile(lambda row: row is not last, rows), 1, None)
    span = header.place if last is header else f"{header.place} to {last.place}"
    choices = [f"header: {span}"] if last is not top[0] else []
    body = _body(rows, len(columns), header, options)
    return Table(columns, body, choices=choices, has_guessed_header=True)


def _skip_titles(rows: Iterator[Row], options: ReadOptions) -> Iterator[Row]:
    """Above a list or a table with no header. Lines that may be texts are kept, with a warning."""
    top = list(islice(rows, _ROWS_TO_JUDGE_BY))
    lines = [" ".join(map(cell_text, row.cells)).strip() for row in top]
    titles, end = _find_titles(lines)
    if not titles or any(
        len(_cells(top[n])) > 1 or known_names(top[n].cells, options) for n in titles
    ):
        return chain(top, rows)
    is_table = all(len(_cells(row)) != 1 for row in top[end:])
    starts_anew = is_table or column_key(lines[end]) in {"text", *_keys(options.named())}
    if options.header and not starts_anew:
        return chain([top[titles[0]]], top[end:], rows)
    is_sure = starts_anew or any(map(_RULE.fullmatch, lines[:end]))
    if not is_sure:
        warn(
            f"What stands above {top[end].place}, {lines[titles[0]][:60]!r}, may be a title, but "
            "is read as text. Pass `header=True` to leave it out, or `header=False` to keep it."
        )
    return chain(top[end if is_sure else 0 :], rows)


def _find_titles(lines: list[str]) -> tuple[list[int], int]:
    """A few first lines that a blank, a rule, a colon or a # sets off, and where the rest begin."""
    filled = [n for n, line in enumerate(lines) if line and not _RULE.fullmatch(line)]
    gaps = [n for n, (at, after) in enumerate(pairwise(filled), start=1) if after > at + 1]
    gaps = gaps or [len(list(takewhile(_HEADING.match, (lines[n] for n in filled))))]
    if len(gaps) > 1 or not 0 < gaps[0] <= min(_TITLES_ABOVE_ONE_COLUMN, (len(filled) - 1) / 2):
        return [], 0
    return filled[: gaps[0]], filled[gaps[0]]


def _count_subheaders(top: list[Row], options: ReadOptions) -> int:
    """A survey's export has each question's wording below its name, and then perhaps its id."""
    grid = [list(map(cell_text, row.cells)) for row in top]
    for at, cells in enumerate(grid[1:3], start=1):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            return at
    if options.header or len(grid) < 4 or len(grid[0]) < 2 or grid[1] == grid[0] or top[1].fault:
        return 0
    signs = 0.0
    for name, cell, *below in zip_longest(*grid, fillvalue=""):
        values = list(filter(None, below))
        are_numbers = len(values) > 1 and all(map(NUMBER_OR_DATE.fullmatch, values))
        if are_numbers and NUMBER_OR_DATE.fullmatch(cell):
            return 0
        if not cell or cell in values:
            continue
        is_closed = are_numbers or len(set(values)) <= len(values) / 2
        is_question = cell.endswith(("?", "？")) and _WORDS.search(cell) and is_closed
        is_question = is_question and not any(value.endswith(("?", "？")) for value in values)
        is_respelt = cell != name and cell.replace(" ", "") == name
        is_caption = (is_closed and cell == "Response") or cell in _CAPTIONS
        # One word among numbers may be "unknown", so it takes two.
        is_word = are_numbers and _WORDS.match(cell)
        signs += 1 if is_question or is_respelt or is_caption else 0.5 * bool(is_word)
    if signs < 1:
        return 0
    warn(
        f"The row below the header, at {top[1].place}, looks like a second header and is left out. "
        "If it is data, pass `header=True`."
    )
    return 1


def _find_header(top: list[Row], options: ReadOptions, expected: bool, is_list: bool) -> int | None:
    names = [known_names(row.cells, options) for row in top]
    cells = list(map(_cells, top))
    width = median_high(map(len, cells))
    asked, trusted = _keys(options.named()), _keys(options.remembered)
    if expected or not options.labelled:
        trusted.add("text")
    widths = [min(width, 2) if known else width for known in names]
    first = next(at for at, row in enumerate(cells) if len(row) >= widths[at])

    def recurs(at: int) -> bool:
        others = (names[n] for n in range(len(top)) if cells[n] != cells[at])
        return any(names[at].items() & other.items() for other in others)

    def is_data(at: int) -> bool:
        """A class may be called "review": then it recurs, or stands beside a sentence."""
        return recurs(at) or any(len(t) > _LONGEST_NAME for c, t in cells[at] if c not in names[at])

    ranks = {}
    for at in range(len(top)):
        keys = set(names[at].values())
        is_sure = keys & asked or len(keys) > 1 or (keys & trusted and not is_data(at))
        # Title lines share no values with the rows of the table.
        n_rows_above = sum(any(row & other for other in cells[at + 1 :]) for row in cells[:at])
        if is_sure and len(cells[at]) > 1 and n_rows_above <= max(at / 2, 1):
            roles = {ROLES.get(key) for key in keys} & {"text", "label"}
            ranks[at] = len(keys & asked), len(roles), at == first or "text" in keys
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    if width == 1 or (len(top[0].cells) == 1 and set(names[0].values()) & (asked | trusted)):
        # The less a format is known to have a header, the likelier "comment" is one of the texts.
        usual = trusted if is_list else trusted | LONE_NAMES
        lone = {at: column_key(t) for at, row in enumerate(cells) if len(row) == 1 for _, t in row}
        found = [at for at, key in lone.items() if key in asked]
        n_titles = _TITLES_ABOVE_ONE_COLUMN if expected else int(not is_list)
        found += [at for at in list(lone)[: n_titles + 1] if lone[at] in usual]
        return next(iter(found), 0 if expected else None)
    # Above a column of numbers, pandas leaves its index unnamed, and a word is a name.
    columns = zip_longest(*(map(cell_text, row.cells) for row in top), fillvalue="")
    over_numbers = [c[0] for c in columns if c[1:] and all(map(NUMBER.fullmatch, c[1:]))]
    if over_numbers[:1] == [""] and len(cells[0]) == width - 1 and not top[0].cells[0]:
        return 0
    if not options.labelled and any(map(str.isalpha, over_numbers)):
        return 0
    # A lone name such as "topic" that recurs below it is one of the labels.
    lone_label = [ROLES.get(key) for key in names[first].values()] == ["label"]
    if lone_label and recurs(first) and not options.header:
        return None
    return first if expected or (names[first] and not is_data(first)) else None


def _cells(row: Row) -> set[tuple[int, str]]:
    return {(column, text) for column, text in enumerate(map(cell_text, row.cells)) if text}


def _body(
    rows: Iterator[Row], width: int, header: Row | None, options: ReadOptions
) -> Iterator[Row]:
    """Hold rows to the width. Without labels, empty ones before the last stay, to keep places."""
    n_empty, has_warned = 0, False
    for row in rows:
        size, fault = len(row.cells), row.fault
        if not (fault or any(map(cell_text, row.cells)) or size == width == 1):
            n_empty += not options.labelled and (size > 0 or width == 1)
            continue
        yield from repeat(Row("", [""] * width), n_empty)
        n_empty = 0
        if header and row.cells == header.cells and width > 1:
            fault = "it repeats the header"
        elif any(map(cell_text, row.cells[width:])) or (size < width and not header):
            fault = fault or f"it has {plural(size, 'cell')}, not {width}; check its quotes"
            if not options.labelled and (width == 1 or not header):
                fault += ", or pass `delimiter='none'` if each line is one text"
        elif size < width and not (fault or has_warned):
            has_warned = True
            message = f"Rows lack their last cells, first at {row.place}. Those are read as empty."
            warn(message)
        cells = row.cells[:width] + [""] * (width - size)
        yield Row(row.place, cells, fault, tuple(range(size, width)) if options.labelled else ())
