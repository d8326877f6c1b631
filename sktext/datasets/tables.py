"""What every reader yields, and the limits that they all keep."""

import codecs
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice, tee
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

MAX_DOCUMENT_LENGTH = 10_000_000
# JSON may spend six characters on one, so a line or record may be that much longer.
MAX_RECORD_LENGTH = 6 * MAX_DOCUMENT_LENGTH + 1_000_000
NUMBER = re.compile(r"[-+]?\d[\d.]*")
LEVEL_SEPARATOR = "/"
# Columns that sktext adds to rows for a person to label. Neither is ever a text or a label.
GUESS_COLUMN, TEST_COLUMN = "model_guess", "test_row"
# Who gave a row its label, and whether that looks wrong; and which texts a group has.
SOURCE_COLUMN, DOUBTED_COLUMN, MEMBERS_COLUMN = "labelled_by", "doubted", "group_members"
# What a person writes for a row that has none of several labels.
NO_LABEL = {"none", "no label", "no labels", "(none)", "无", "無", "没有", "沒有", "无标签"}
# A spreadsheet would run this. Apostrophes may precede it, so that escaping can be undone.
FORMULA = re.compile(r"'*[=+\-@＝＋－＠](?!\d[\d.]*\Z)")
_SAMPLE_ROWS = 10_000
ROWS_TO_FIND_FIELDS_IN = 1_000

Line = tuple[int, str]


class BadRow(Exception):
    """Says why one row cannot be read."""


class Row(NamedTuple):
    """A row's cells and its place in the file; or, with a `fault`, why it cannot be read."""

    place: str
    cells: list[Any]
    fault: str | None = None
    absent: tuple[int, ...] = ()  # the columns that a record has no key for, or a line stops before


@dataclass
class Table:
    """Rows that are read as they are asked for. Without a header, columns are "1", "2" ..."""

    columns: list[str]
    rows: Iterator[Row]
    has_header: bool = True
    has_prefixes: bool = False  # its labels are written as fastText's are
    choices: list[str] = field(default_factory=list)  # such as the sheet, to tell the user
    has_guessed_header: bool = False  # a grid's first row may be data, unlike a record's keys
    fields: list[str] = field(default_factory=list)  # the paths into its cells, to tell the user
    late: dict[str, Any] = field(default_factory=dict)  # a cell of each key that is filled late

    def peek(self, column: int, n_rows: int | None = _SAMPLE_ROWS) -> Iterator[Any]:
        """A column's first cells that are not empty. No row is used up."""
        self.rows, rows = tee(self.rows)
        sound = (row for row in islice(rows, n_rows) if not row.fault)
        cells = chain((row.cells[column] for row in sound), [self.late.get(self.columns[column])])
        return filter(cell_text, cells)

    def is_nested(self, column: int) -> bool:
        return isinstance(next(self.peek(column), None), list | dict)


@dataclass(frozen=True)
class ReadOptions:
    """See `load_corpus`. `remembered` names the columns that a model was trained on, by role,
    and under "classes" its classes.

    With `partly_labelled`, a row may have no label; and unless `labelled`, so may the whole file.
    """

    text_column: str | Sequence[str] | None = None
    label_column: str | Sequence[str] | None = None
    title_column: str | Sequence[str] | None = None
    label_separator: str | None = None
    class_names: str | PathLike[str] | Sequence[str] | Mapping[int, str] | None = None
    header: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"
    skip_bad_rows: bool = False
    labelled: bool = True
    delimiter: str | None = None
    remembered: dict[str, list[str]] = field(default_factory=dict)
    partly_labelled: bool = False
    extra_column: str | Sequence[str] | None = None
    level_column: str | Sequence[str] | None = None
    level_separator: str | None = None

    def __post_init__(self) -> None:
        if self.level_separator == "":
            raise ValueError("`level_separator=` is empty. Give what parts the levels, such as /.")
        if self.level_column and (self.label_column or self.class_names):
            raise ValueError(
                "The `level_column=` columns make up the label. Leave out `label_column=` and "
                "`class_names=`."
            )
        if self.label_separator and (self.level_column or self.level_separator):
            raise ValueError(
                "Levels are for one label a row. Leave out `label_separator=`, or else "
                "`level_column=` and `level_separator=`."
            )
        try:
            b"".decode(codecs.lookup(self.encoding).name)
            codecs.lookup_error(self.errors)
        except LookupError as error:
            usual = "utf-8, gb18030, big5 and utf-16; `errors=` is strict, replace or ignore"
            raise ValueError(f"{error}. Usual encodings are {usual}.") from None

    def given(self) -> dict[str, Any]:
        """The options that a user would have to give, to read like this."""
        usual = vars(ReadOptions())
        own = ("labelled", "partly_labelled", "remembered")
        return {k: value for k, value in vars(self).items() if value != usual[k] and k not in own}

    def named(self) -> dict[str, list[str]]:
        """The columns that the user named, by role."""
        given = {"text": self.text_column, "label": self.label_column, "title": self.title_column}
        given |= {"level": self.level_column, "extra": self.extra_column}
        named = {r: [c] if isinstance(c, str) else [*c] for r, c in given.items() if c is not None}
        return {role: names for role, names in named.items() if any(names)}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def too_long(place: str) -> ValueError:
    return ValueError(
        f"{place} is over the limit of {MAX_DOCUMENT_LENGTH:,} characters for one document, or "
        f"{MAX_RECORD_LENGTH:,} for one line or JSON value. Split it, as JSON Lines if it is a "
        "table, or check the file's line breaks and quotes."
    )


@contextmanager
def open_text(path: Path, options: ReadOptions, newline: str | None = "\n") -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file = opener(path, "rt", encoding=options.encoding, errors=options.errors, newline=newline)
    with explain_decoding(str(path), options.encoding), file:
        yield file


@contextmanager
def explain_decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        remedy = (
            "Give its encoding, such as `encoding='gb18030'` for Chinese Windows files or "
            "`encoding='utf-16'` for Excel's Unicode text."
            if error.encoding.startswith("utf-8")
            else "If it should be, `errors='replace'` reads past the bad bytes."
        )
        raise ValueError(f"{name} is not valid {encoding}. {remedy}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is not a whole gzip file ({error}). Copy it again.") from None
    except RecursionError:
        raise ValueError(f"{name} is nested over the limit. Flatten it.") from None


def read_lines(file: IO[str], name: str) -> Iterator[Line]:
    """Yield numbered lines without their ends, never holding more than the limit."""
    number, is_cr_a_line_end = 0, False
    while text := file.readline(MAX_RECORD_LENGTH):
        if len(text) == MAX_RECORD_LENGTH:
            raise too_long(f"{name}, line {number + 1}")
        if number == 0 and 3 * text.count("\0") > len(text) > 3:
            raise ValueError(
                f"{name} is full of null bytes, as UTF-16 is. Give its encoding, such as "
                "`encoding='utf-16-le'`."
            )
        # Files that were joined end to end have a byte-order mark at each seam.
        text = text.rstrip("\r\n").removeprefix("\ufeff")
        # The first line shows how lines end. pandas leaves a text's lone \r unquoted.
        is_cr_a_line_end |= number == 0 and "\r" in text
        for line in text.split("\r") if is_cr_a_line_end else [text.replace("\r", "\n")]:
            number += 1
            yield number, line


def as_word(cell: Any) -> str:
    """A typed word, whatever its letter case, width or final stop."""
    return unicodedata.normalize("NFKC", cell_text(cell)).casefold().rstrip(".。")


def unescape(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell. Any other stays."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def cell_text(cell: Any) -> str:
    """A cell as it was written, less outer white space."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:
        return ""
    # Spreadsheets, and columns with a gap, store whole numbers as floats.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
