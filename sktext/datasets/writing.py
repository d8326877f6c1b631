"""Writing tables row by row, so that users' text stays text."""

import csv
import gzip
import io
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from rich.cells import cell_len

from sktext.datasets.tables import FORMULA, NO_LABEL, as_word, cell_text
from sktext.system.extras import require_extra
from sktext.system.files import write_atomically
from sktext.system.messages import warn

Records = Iterable[Sequence[Any]]
Choices = Mapping[str, Sequence[str]]

_TEXT_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".json")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CELL = 1_048_576, 16_384, 32_767
# In characters, of which a Chinese one is two.
_NARROWEST, _WIDEST, _ROWS_TO_MEASURE = 10, 70, 200
_TIMES = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def table_format(path: Path) -> str:
    """Return the suffix that decides the format, if it is one that can be written."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xlsx" == path.suffix.lower():
        require_extra("xlsxwriter", "files", "Writing xlsx")
    elif suffix == ".parquet" == path.suffix.lower():
        require_extra("pyarrow", "files", "Writing Parquet")
    elif suffix not in _TEXT_FORMATS:
        known = ", ".join([*_TEXT_FORMATS, ".parquet"])
        raise ValueError(f"{path}: end the name with one of {known} or .xlsx.")
    return suffix


def write_table(
    path: Path,
    columns: Sequence[str],
    rows: Records,
    label_separator: str | None = None,
    choices: Choices | None = None,
) -> None:
    """Write atomically, in the format of the path's suffix. The separator joins a cell's list.

    A workbook offers the `choices` of a column in a dropdown.
    """
    suffix = table_format(path)
    with write_atomically(path) as file, ExitStack() as stack:
        if suffix == ".xlsx":
            _write_xlsx(file, columns, rows, label_separator, choices or {})
            return
        if suffix == ".parquet":
            from sktext.datasets.parquet import write_parquet

            write_parquet(file, columns, rows)
            return
        sink = _compressing(path, file, stack)
        # Excel reads UTF-8 only after a byte-order mark.
        encoding = "utf-8" if suffix in (".json", ".jsonl") else "utf-8-sig"
        text = io.TextIOWrapper(sink, encoding, errors="backslashreplace", newline="")
        stack.callback(text.detach)
        if suffix == ".jsonl":
            text.writelines(f"{_json_record(columns, row)}\n" for row in rows)
        elif suffix == ".json":
            text.write("[")
            for number, row in enumerate(rows):
                text.write(f"{',' if number else ''}\n{_json_record(columns, row)}")
            text.write("\n]\n")
        else:
            writer = csv.writer(text, delimiter="," if suffix == ".csv" else "\t")
            writer.writerows(spreadsheet_cells(r, label_separator) for r in chain([columns], rows))


def join_tables(path: Path, header: Path, parts: Sequence[Path]) -> None:
    """Write uncompressed tables of one format end to end. `header` is one that has no rows."""
    with write_atomically(path) as file, ExitStack() as stack:
        if header.suffix == ".parquet":
            from sktext.datasets.parquet import join_parquet

            join_parquet(file, [header, *parts])
            return
        sink = _compressing(path, file, stack)
        sink.write(header.read_bytes())
        for part in parts:
            with part.open("rb") as source:
                source.seek(header.stat().st_size)
                shutil.copyfileobj(source, sink)


def _compressing(path: Path, file: IO[bytes], stack: ExitStack) -> Any:
    is_packed = path.suffix.lower() == ".gz"
    return stack.enter_context(gzip.GzipFile(path.name, "wb", fileobj=file)) if is_packed else file


def spreadsheet_cells(row: Sequence[Any], label_separator: str | None = None) -> list[str]:
    """Cells as text, with an apostrophe before any that a spreadsheet would run as a formula."""
    return [_escape(_flatten(cell, label_separator)) for cell in row]


def _escape(text: str) -> str:
    return "'" + text if FORMULA.match(text) else text


def _flatten(cell: Any, separator: str | None) -> str:
    """A list is joined, unless it would then read back as another: an empty one as a blank."""
    if separator and isinstance(cell, list) and not any(isinstance(c, list | dict) for c in cell):
        text = separator.join(parts := list(map(cell_text, cell)))
        if text.split(separator) == parts and as_word(text) not in NO_LABEL:
            return text
    is_nested = isinstance(cell, list | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else cell_text(cell)


def _json_record(columns: Sequence[str], row: Sequence[Any]) -> str:
    cells = (None if cell != cell else cell for cell in row)
    return json.dumps(dict(zip(columns, cells, strict=True)), ensure_ascii=False, default=str)


def _fits_excel(cell: Any) -> bool:
    """Excel keeps 15 digits, which would spoil a long id, and no time zone or year before 1900."""
    if isinstance(cell, tuple(_TIMES)):
        return getattr(cell, "year", 1901) > 1900 and not getattr(cell, "tzinfo", None)
    return type(cell) in (bool, int, float) and abs(cell) < 1e15


def _lay_out(
    book: Any, sheet: Any, top: list[Sequence[Any]], choices: Choices, stack: ExitStack
) -> None:
    """Fit the columns to the `top` rows, keep the header in sight, and add the dropdowns."""
    wrapped = book.add_format({"text_wrap": True})
    sheet.freeze_panes(1, 0)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for column, cells in enumerate(zip(*top, strict=False)):
        names = choices.get(cells[0], ())
        width = 2 + max(cell_len(cell_text(cell)[:_WIDEST]) for cell in (*cells, *names))
        style = wrapped if width > _WIDEST else None
        sheet.set_column(column, column, min(max(width, _NARROWEST), _WIDEST), style)
        if names:
            # A list in the rule itself could hold only 255 characters, and no commas.
            hidden = book.add_worksheet(f"choices{column + 1}")
            stack.enter_context(hidden.row_data_fh)
            hidden.hide()
            for number, name in enumerate(names):
                hidden.write_string(number, 0, name.encode(errors="backslashreplace").decode())
            source = f"={hidden.name}!$A$1:$A${len(names)}"
            # Any other name may still be typed, and is then a new class.
            rule = {"validate": "list", "source": source, "show_error": False}
            sheet.data_validation(1, column, _XLSX_ROWS - 1, column, rule)


def _write_xlsx(
    file: IO[bytes], columns: Sequence[str], rows: Records, separator: str | None, choices: Choices
) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    n_cut, packed = 0, io.BytesIO()
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        book = Workbook(packed, {"constant_memory": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        stack.enter_context(sheet.row_data_fh)
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _TIMES.items()}
        top = [columns, *islice(rest := iter(rows), _ROWS_TO_MEASURE)]
        _lay_out(book, sheet, top, choices, stack)
        for number, row in enumerate(chain(top, rest)):
            if number == _XLSX_ROWS or len(row) > _XLSX_COLUMNS:
                size = f"{_XLSX_ROWS:,} rows and {_XLSX_COLUMNS:,} columns"
                raise ValueError(f"An xlsx sheet holds {size}. Write a .csv instead.")
            for column, cell in enumerate(row):
                if _fits_excel(cell):
                    style = next((formats[kind] for kind in _TIMES if isinstance(cell, kind)), None)
                    sheet.write(number, column, cell, style)
                    continue
                text = _flatten(cell, separator).encode(errors="backslashreplace").decode()
                # A string is never run, but reading takes an apostrophe from before a formula.
                text = _escape(text) if text.startswith("'") else text
                # Excel counts an emoji as two characters.
                cut = text.encode("utf-16-le")[: 2 * _XLSX_CELL].decode("utf-16-le", "ignore")
                n_cut += cut != text
                sheet.write_string(number, column, cut)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())
    if n_cut:
        warn(f"{n_cut} cells were cut to Excel's {_XLSX_CELL:,} characters. A .csv cuts none.")
