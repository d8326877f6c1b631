"""CSV, TSV, fastText and plain lines of text."""

import importlib.util
import re
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice
from statistics import mode
from typing import Any

from sktext.datasets.columns import PREFIX
from sktext.datasets.headers import known_names, table_from_grid
from sktext.datasets.tables import MAX_RECORD_LENGTH, NUMBER, Line, ReadOptions, Row, Table

_LINES_TO_JUDGE_BY = 100
_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+)\s*")
_QUOTED = r'[^"]*(?:""[^"]*)*'

# The csv module's limit on a cell is process-wide, but a second instance of it has its own.
_spec: Any = importlib.util.find_spec("_csv")
_csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(MAX_RECORD_LENGTH)


def read_delimited(lines: Iterator[Line], suffix: str, options: ReadOptions) -> Table:
    top = list(islice(lines, _LINES_TO_JUDGE_BY))
    lines, filled = chain(top, lines), [line for _, line in top if line.strip()] or [""]
    is_table = suffix in (".csv", ".tsv")

    def merit(mark: str) -> tuple[bool, float]:
        """Whether a delimiter gives a known header, and the share of rows of one width."""
        rows = [row.cells for row in _split_rows(iter(top), mark, []) if any(row.cells)]
        widths = Counter(len(cells) for cells in rows if cells[1:])
        share = max(widths.values(), default=0) / max(len(rows), 1)
        names = [len(known_names(cells, options)) * (len(cells) > 1) for cells in rows[:20]]
        # A first word such as "Review," is no header of a file that isn't otherwise a table.
        is_sure = is_table and any(count > 1 for count in names)
        is_likely = any(names[:5]) and share > (0.5 if is_table else 0.9)
        return is_sure or is_likely, share if share >= 0.5 else 0

    mark = _WORDS.get(options.delimiter or "", options.delimiter or "")
    if not mark and suffix == ".csv":
        mark = max(",;\t|", key=merit)
        mark = "," if known_names([filled[0].strip('" ')], options) and not merit(mark)[0] else mark
    elif not mark:
        marks = [m for m in "\t,;|" if merit(m)[0] or (m == "\t" and merit(m)[1])]
        mark = marks[0] if marks else "\t" if is_table else "none"
    has_names, share = merit(mark)
    has_prefixes = 2 * sum(PREFIX in line for line in filled) >= len(filled)
    # Commas in fastText's sentences may seem to part columns, unless one ends the label.
    is_regular = share > (0.5 if mark == "\t" or mark in filled[0].partition(" ")[0] else 0.9)
    is_declared = is_regular and (is_table or options.header or options.named())
    if has_prefixes and (mark == "none" or not (options.delimiter or has_names or is_declared)):
        return Table(["text", "label"], (_fasttext_row(*n) for n in lines if n[1].strip()))
    rows = _split_rows(lines, mark, top if mark == "\t" else [], has_names)
    expect_header = is_table and mark != "\t" and PREFIX not in filled[0]
    table = table_from_grid(rows, options, expect_header, is_list=not is_table)
    table.has_prefixes = has_prefixes
    return table


def _fasttext_row(number: int, line: str) -> Row:
    labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)
    return Row(f"line {number}", [text, labels if labels[1:] else "".join(labels)])


def _split_rows(
    lines: Iterator[Line], mark: str, top: list[Line], has_names: bool = False
) -> Iterator[Row]:
    """Split lines into cells. Where csv finds a stray quote, it is text, and the line a row."""
    ahead: deque[Line] = deque()

    def following(taken: list[Line]) -> Iterator[str]:
        yield taken[0][1] + "\n"
        while line := ahead.popleft() if ahead else next(lines, None):
            taken.append(line)
            yield line[1] + "\n"

    while first := ahead.popleft() if ahead else next(lines, None):
        taken, place, line, fault = [first], f"line {first[0]}", first[1], None
        if mark == "none" or not (line.strip() or mark in line):
            cells = [line] if line.strip() else []
        elif mark == " " or len(mark) > 1 or '"' not in line:
            cells = line.split(None, 1) if mark == " " else line.split(mark)
        else:
            try:
                cells = next(
                    _csv.reader(following(taken), delimiter=mark, strict=1, skipinitialspace=1)
                )
            except _csv.Error:
                cells = []
            if not cells or (top and taken[1:] and _are_rows(taken, cells, top, has_names)):
                ahead.extendleft(reversed(taken[1:]))
                m = re.escape(mark)
                found = re.findall(rf'{m}(?: *"({_QUOTED})" *(?={m}|\Z)|([^{m}]*))', mark + line)
                cells = [quoted.replace('""', '"') or plain for quoted, plain in found]
                if mark != "\t" and any(re.fullmatch(f' *"{_QUOTED}', c) for _, c in found):
                    fault = "a quote opens and never closes"
        yield Row(place, cells, fault)


def _are_rows(lines: list[Line], cells: list[str], top: list[Line], has_names: bool) -> bool:
    """Whether tab-separated lines whose quotes pair up are rows of a file that quotes nothing."""
    counts = [line.rstrip().count("\t") for _, line in top if '"' not in line and "\t" in line]
    n_tabs = mode(counts or [lines[0][1].rstrip().count("\t")])
    fits = [0 < n_tabs <= s.count("\t") and s.rstrip().count("\t") <= n_tabs for _, s in lines]
    if not (fits[0] and fits[-1]):
        return False
    # A program that quotes leaves no quote astray, and doubles those inside a cell.
    sample = "\n".join(line for _, line in top)
    unquoted = re.sub(rf'(?m)(?<![^\t\n])"{_QUOTED}(?:"(?=\t|$)|\Z)', "", sample)
    if (is_astray := '"' in unquoted or len(cells) != n_tabs + 1) or '""' in sample:
        return is_astray
    # Between two rows, the quotes would hold a label or an id like those of other rows.
    inner = [p for c in cells if "\n" in c for p in re.split("[\t\n]", NUMBER.sub("0", c))[1:-1]]
    outer = "\t".join([unquoted, *(cell for cell in cells if "\n" not in cell)])
    are_rows = bool({*filter(None, inner)} & {*re.split("[\t\n]", NUMBER.sub("0", outer))})
    if has_names if are_rows else all(fits) and len(lines) > 2:
        warnings.warn(
            f"Lines {lines[0][0]} to {lines[-1][0]} could be several rows, or one with a quoted "
            f"text, and are read as {'several' if are_rows else 'one'}. CSV leaves no such doubt.",
            stacklevel=2,
        )
    return are_rows
