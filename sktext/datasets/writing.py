"""Writing tables row by row, so that users' text stays text."""

import csv
import gzip
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

from sktext.datasets.tables import cell_text
from sktext.system.extras import require_extra
from sktext.system.files import write_atomically

Records = Iterable[Sequence[Any]]

_TEXT_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".json")
_FORMULA = re.compile(r"[=+\-@＝＋－＠](?!\d[\d.]*\Z)")
_XLSX_ROWS, _XLSX_CELL = 1_048_576, 32_767


def table_format(path: Path) -> str:
    """Return the suffix that decides the format, if it is one that can be written."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xlsx" == path.suffix.lower():
        require_extra("xlsxwriter", "files", "Writing xlsx")
    elif suffix not in _TEXT_FORMATS:
        raise ValueError(f"{path}: end the name with one of {', '.join(_TEXT_FORMATS)} or .xlsx.")
    return suffix


def write_table(path: Path, columns: Sequence[str], rows: Records) -> None:
    """Write atomically, in the format of the path's suffix."""
    suffix = table_format(path)
    with write_atomically(path) as file, ExitStack() as stack:
        if suffix == ".xlsx":
            _write_xlsx(file, columns, rows)
            return
        sink: Any = file
        if path.suffix.lower() == ".gz":
            sink = stack.enter_context(gzip.GzipFile(path.name, "wb", fileobj=file))
        is_json = suffix in (".json", ".jsonl")
        # Excel reads UTF-8 only after a byte-order mark.
        encoding = "utf-8" if is_json else "utf-8-sig"
        text = io.TextIOWrapper(sink, encoding, errors="backslashreplace", newline="")
        stack.callback(text.detach)
        if is_json:
            text.writelines(_json_pieces(columns, rows, as_list=suffix == ".json"))
        else:
            writer = csv.writer(text, delimiter="," if suffix == ".csv" else "\t")
            writer.writerows(map(spreadsheet_cells, chain([columns], rows)))


def spreadsheet_cells(row: Sequence[Any]) -> list[str]:
    """Cells as text, with an apostrophe before any that a spreadsheet would run as a formula."""
    texts = map(_flatten, row)
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def _flatten(cell: Any) -> str:
    is_nested = isinstance(cell, list | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else cell_text(cell)


def _json_pieces(columns: Sequence[str], rows: Records, as_list: bool) -> Iterator[str]:
    yield "[" * as_list
    for number, row in enumerate(rows):
        cells = (None if cell != cell else cell for cell in row)
        record = json.dumps(dict(zip(columns, cells, strict=True)), ensure_ascii=False, default=str)
        yield f"{',' * bool(number)}\n{record}" if as_list else f"{record}\n"
    yield "\n]\n" * as_list


def _write_xlsx(file: IO[bytes], columns: Sequence[str], rows: Records) -> None:
    import xlsxwriter

    n_cut = 0
    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(chain([columns], rows)):
            if number == _XLSX_ROWS:
                raise ValueError(f"An xlsx sheet holds {_XLSX_ROWS:,} rows. Write a .csv instead.")
            for column, cell in enumerate(row):
                # Excel keeps 15 digits, which would spoil a long id.
                if type(cell) in (int, float) and abs(cell) < 1e15:
                    sheet.write_number(number, column, cell)
                    continue
                text = _flatten(cell).encode(errors="backslashreplace").decode()
                n_cut += len(text) > _XLSX_CELL
                sheet.write_string(number, column, text[:_XLSX_CELL])
    if n_cut:
        warnings.warn(
            f"{n_cut} cells were cut to Excel's {_XLSX_CELL:,} characters. A .csv cuts none.",
            stacklevel=3,
        )
