"""CSV, TSV, fastText and plain lines of text.

Python's csv module is not used: its limit on a cell is process-wide, and a stray quote makes it
merge rows without a word.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice

from sktext.datasets.headers import looks_like_header, table_from_grid
from sktext.datasets.tables import MAX_RECORD_LENGTH, ReadOptions, Row, Table

Line = tuple[int, str]

_LINES_TO_JUDGE_BY = 50
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')


def read_delimited(lines: Iterator[Line], suffix: str, options: ReadOptions) -> Table:
    top = list(islice(lines, _LINES_TO_JUDGE_BY))
    filled = [line for _, line in top if line.strip()]
    lines = chain(top, lines)
    if filled and sum(bool(_FASTTEXT_LABEL.search(line)) for line in filled) > len(filled) / 2:
        return Table(["text", "label"], _fasttext_rows(lines))
    is_table = suffix in (".csv", ".tsv")
    delimiter = _find_delimiter(top, suffix, options)
    if delimiter is None:
        rows = (Row(f"line {number}", [line]) for number, line in lines)
        return table_from_grid(rows, options, expect_header=False)
    return table_from_grid(_split_rows(lines, delimiter), options, is_table and delimiter != "\t")


def _find_delimiter(top: list[Line], suffix: str, options: ReadOptions) -> str | None:
    """The separator that gives a known header, or else the same number of cells most often."""

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = [row for row in _split_rows(iter(top), delimiter) if any(row.cells)]
        has_header = any(len(row.cells) > 1 and looks_like_header(row, options) for row in rows[:5])
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        # A first word such as "Review," is no header of a file that isn't otherwise a table.
        return has_header and share > (0.5 if suffix in (".csv", ".tsv") else 0.9), share

    merits = {delimiter: merit(delimiter) for delimiter in "\t,;"}
    if suffix == ".csv":
        first = next((line for _, line in top if line.strip()), "")
        is_one_column = looks_like_header(Row("", [first.strip('" ')]), options)
        best = max(",;\t", key=merits.__getitem__)
        return "," if is_one_column and not merits[best][0] else best
    for delimiter, (has_header, _) in merits.items():
        if has_header:
            return delimiter
    return "\t" if suffix == ".tsv" or merits["\t"][1] >= 0.5 else None


def _fasttext_rows(lines: Iterator[Line]) -> Iterator[Row]:
    for number, line in lines:
        if line.strip():
            labels = _FASTTEXT_LABEL.findall(line)
            label = labels if len(labels) > 1 else "".join(labels)
            yield Row(f"line {number}", [_FASTTEXT_LABEL.sub("", line), label])


@cache
def _quoted_cell(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf' *"({_INSIDE_QUOTES.pattern})(?:(") *(?={delimiter}|\Z)|\Z)')


def _split_rows(lines: Iterator[Line], delimiter: str) -> Iterator[Row]:
    """Split lines into cells. A quote that doesn't close at the end of a cell is plain text."""
    ahead: deque[Line] = deque()

    def peek(count: int) -> str | None:
        if count == len(ahead):
            ahead.extend(islice(lines, 1))
        return ahead[count][1] if count < len(ahead) else None

    def read_on(start: str) -> tuple[list[str], str] | None:
        """Follow an open quote: its lines, and what comes after it closes."""
        parts, size = [start], len(start)
        while size < MAX_RECORD_LENGTH and (line := peek(len(parts) - 1)) is not None:
            match = _quoted_cell(delimiter).match('"' + line)
            if match is None:
                return None
            parts.append(match[1])
            size += len(line) + 1
            if match[2]:
                return parts, line[match.end() - 1 :]
        return None

    usual_tabs = 0
    while peek(0) is not None:
        number, line = ahead.popleft()
        if '"' not in line:
            usual_tabs = line.rstrip().count("\t") or usual_tabs
            yield Row(f"line {number}", line.split(delimiter))
            continue
        cells, position, fault = [], 0, None
        while position <= len(line):
            match = _quoted_cell(delimiter).match(line, position)
            found = read_on(match[1]) if match and not match[2] else None
            # Lines that are each a whole row of tabs are rows, however their quotes pair up.
            if found and delimiter == "\t" and "\t" in "".join(found[0]):
                n_tabs = usual_tabs or line.rstrip().count("\t")
                ends = line, ahead[len(found[0]) - 2][1]
                if all(e.rstrip().count("\t") <= n_tabs <= e.count("\t") for e in ends):
                    found = None
            if match and match[2]:
                cell, position = match[1].replace('""', '"'), match.end() + 1
            elif found:
                cell, line, position = "\n".join(found[0]).replace('""', '"'), found[1], 1
                for _ in found[0][1:]:
                    ahead.popleft()
            else:
                if match and delimiter != "\t":
                    fault = "a quote opens and never closes"
                end = line.find(delimiter, position)
                end = len(line) if end < 0 else end
                cell, position = line[position:end], end + 1
            cells.append(cell)
        yield Row(f"line {number}", cells, fault)
