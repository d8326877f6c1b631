"""CSV, TSV, fastText and plain lines of text."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice
from statistics import mode
from typing import Any, NamedTuple

from sktext.datasets.columns import PREFIX
from sktext.datasets.headers import known_names, table_from_grid
from sktext.datasets.tables import (
    MAX_RECORD_LENGTH,
    NUMBER,
    Line,
    ReadOptions,
    Row,
    Table,
    unescape,
)
from sktext.system.messages import warn

_LINES_TO_JUDGE_BY, _LINES_TO_A_HEADER, _LINES_TO_A_LONE_NAME = 100, 40, 5
_HALF, _NEARLY_ALL = 0.5, 0.9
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
    if options.delimiter:
        trial = _try(_WORDS.get(options.delimiter, options.delimiter), top, is_table, options)
    elif suffix == ".csv":
        trials = [_try(mark, top, is_table, options) for mark in ",;\t|"]
        trial = max(trials, key=lambda trial: (trial.has_header, trial.share))
        if known_names([filled[0].strip('" ')], options) and not trial.has_header:
            trial = trials[0]
    else:
        trials = [_try(mark, top, is_table, options) for mark in "\t,;|"]
        trial = trials[0] if trials[0].share else max(trials, key=lambda trial: trial.has_header)
        if not (is_table or trial.has_header or trial.share):
            trial = _try("none", top, is_table, options)
    has_prefixes = 2 * sum(PREFIX in line for line in filled) >= len(filled)
    if has_prefixes and _is_fasttext(trial, suffix, options):
        return Table(["text", "label"], (_fasttext_row(*n) for n in lines if n[1].strip()))
    rows = _split_rows(lines, trial.mark, top if trial.mark == "\t" else [])
    expect_header = is_table and trial.mark != "\t" and PREFIX not in filled[0]
    table = table_from_grid(rows, options, expect_header, is_list=not is_table)
    table.has_prefixes = has_prefixes
    return table


class _Trial(NamedTuple):
    """The first lines as one delimiter splits them."""

    mark: str
    rows: list[list[str]]
    has_header: bool
    share: float  # of the rows that have the usual width; 0 if under half


def _try(mark: str, top: list[Line], is_table: bool, options: ReadOptions) -> _Trial:
    rows = [row.cells for row in _split_rows(iter(top), mark, []) if any(row.cells)]
    wide = [cells for cells in rows if len(cells) > 1]
    share = max(Counter(map(len, wide)).values(), default=0) / max(len(rows), 1)
    n_names = [len(known_names(cells, options)) for cells in wide[:_LINES_TO_A_HEADER]]
    # A first word such as "Review," is no header of a file that isn't otherwise a table.
    is_regular = share > (_HALF if is_table else _NEARLY_ALL)
    has_header = (is_table and max(n_names, default=0) > 1) or (
        is_regular and any(n_names[:_LINES_TO_A_LONE_NAME])
    )
    return _Trial(mark, rows, has_header, share if share >= _HALF else 0)


def _is_fasttext(trial: _Trial, suffix: str, options: ReadOptions) -> bool:
    """Whether lines that hold the prefix are fastText's, and not rows of a table."""
    if options.delimiter or trial.has_header:
        return trial.mark == "none"
    labels = [cell for cells in trial.rows for cell in cells if PREFIX in cell]
    if trial.share <= _HALF or len(labels) > len(trial.rows):
        return True
    if suffix == ".tsv" or options.header or options.named():
        return False
    if trial.share <= _NEARLY_ALL and all(" " in label for label in labels):
        return True
    has_words = [" " in label.strip() for label in labels]
    if all(has_words):
        raise ValueError(
            f"{labels[0][:80]!r} could be one label, or fastText's label and words. Pass "
            f"`delimiter={trial.mark!r}` for a table, or `delimiter='none'` for fastText."
        )
    return suffix != ".csv" and not any(has_words)


def _fasttext_row(number: int, line: str) -> Row:
    labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)
    return Row(f"line {number}", [text, labels if len(labels) > 1 else "".join(labels)])


def _split_rows(lines: Iterator[Line], mark: str, top: list[Line]) -> Iterator[Row]:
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
            if not cells or (top and len(taken) > 1 and _are_rows(taken, cells, top)):
                ahead.extendleft(reversed(taken[1:]))
                m = re.escape(mark)
                found = re.findall(rf'{m}(?: *"({_QUOTED})" *(?={m}|\Z)|([^{m}]*))', mark + line)
                cells = [quoted.replace('""', '"') or plain for quoted, plain in found]
                if mark != "\t" and any(re.fullmatch(f' *"{_QUOTED}', c) for _, c in found):
                    fault = "a quote opens and never closes"
        yield Row(place, list(map(unescape, cells)), fault)


def _values(lines: str) -> list[str]:
    """The cells of tab-separated lines, with all numbers alike."""
    return re.split("[\t\n]", NUMBER.sub("0", lines))


def _are_rows(lines: list[Line], cells: list[str], top: list[Line]) -> bool:
    """Whether tab-separated lines whose quotes pair up are rows of a file that quotes nothing."""
    counts = [line.rstrip().count("\t") for _, line in top if '"' not in line and "\t" in line]
    n_tabs = mode(counts or [lines[0][1].rstrip().count("\t")])
    is_whole = [line.rstrip().count("\t") <= n_tabs <= line.count("\t") for _, line in lines]
    if not (n_tabs and is_whole[0] and is_whole[-1]):
        return False
    # A program that quotes leaves no quote astray, and doubles those inside a cell.
    sample = "\n".join(line for _, line in top)
    unquoted = re.sub(rf'(?m)(?<![^\t\n])"{_QUOTED}(?:"(?=\t|$)|\Z)', "", sample)
    if '"' in unquoted or len(cells) != n_tabs + 1:
        return True
    if '""' in sample:
        return False
    # Between two rows, the quotes would hold a label or an id like those of other rows.
    inside = {value for cell in cells if "\n" in cell for value in _values(cell)[1:-1] if value}
    outside = "\t".join([unquoted, *(cell for cell in cells if "\n" not in cell)])
    are_rows = not inside.isdisjoint(_values(outside))
    if are_rows or (all(is_whole) and len(lines) > 2):
        warn(
            f"Lines {lines[0][0]} to {lines[-1][0]} could be several rows, or one with a quoted "
            f"text, and are read as {'several' if are_rows else 'one'}. CSV leaves no such doubt."
        )
    return are_rows
