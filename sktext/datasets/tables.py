"""What every reader yields, and the limits that they all keep."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

MAX_DOCUMENT_LENGTH = 10_000_000
# JSON may spend six characters on one, so a line or record may be that much longer.
MAX_RECORD_LENGTH = 6 * MAX_DOCUMENT_LENGTH + 1_000_000
MAX_JSON_DEPTH = 100


class Row(NamedTuple):
    """A row's cells and its place in the file; or, with a `fault`, why it cannot be read."""

    place: str
    cells: list[Any]
    fault: str | None = None
    absent: tuple[int, ...] = ()  # the columns for which a JSON record has no key


@dataclass
class Table:
    """Rows that are read as they are asked for. Without a header, columns are "1", "2" ..."""

    columns: list[str]
    rows: Iterator[Row]
    has_header: bool = True


@dataclass(frozen=True)
class ReadOptions:
    """See `load_corpus`."""

    text_column: str | None = None
    label_column: str | list[str] | None = None
    title_column: str | None = None
    label_separator: str | None = None
    class_names: str | Path | list[str] | None = None
    header: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"
    skip_bad_rows: bool = False
    labelled: bool = True


def too_long(place: str) -> ValueError:
    return ValueError(
        f"{place} is over the limit of {MAX_DOCUMENT_LENGTH:,} characters for one document. "
        "Split it, or check the file's line breaks and quotes."
    )


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        explain_decoding(str(path), options.encoding),
        opener(path, "rt", encoding=options.encoding, errors=options.errors) as file,
    ):
        yield file


@contextmanager
def explain_decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        remedy = (
            "Give its encoding, such as --encoding gb18030 for Chinese Windows files or "
            "--encoding utf-16 for Excel's Unicode text (encoding= in Python)."
            if error.encoding.startswith("utf-8")
            else "If it should be, --errors replace (errors= in Python) reads past the bad bytes."
        )
        raise ValueError(f"{name} is not valid {encoding}. {remedy}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is not a whole gzip file ({error}). Copy it again.") from None


def read_lines(file: IO[str], name: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines without their ends, never holding more than the limit."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_LENGTH), ""), start=1):
        if len(line) == MAX_RECORD_LENGTH:
            raise too_long(f"{name}, line {number}")
        # Files that were joined end to end have a byte-order mark at each seam.
        yield number, line.removesuffix("\n").removeprefix("\ufeff")


def cell_text(cell: Any) -> str:
    """A cell as it was written, less outer white space."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:
        return ""
    # Spreadsheets, and columns with a gap, store whole numbers as floats.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
