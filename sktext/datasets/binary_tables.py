"""Tables of typed cells: Excel workbooks, Parquet and Arrow files, and frames in memory."""

import re
import zipfile
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.headers import table_from_grid
from sktext.datasets.tables import ReadOptions, Row, Table, cell_text, unescape
from sktext.system.extras import require_extra

# A sheet is read whole, and a small archive can unpack to any size.
_MAX_WORKBOOK_BYTES = 2**30
_MAX_SPARSE_AREA, _MAX_AREA_A_FILLED_CELL = 20_000_000, 100
_LONGEST_NOTES = 50
_FILLED_CELL = re.compile(rb'[<:]c (?:[^>]*? )?r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    require_extra("python_calamine", "files", "Reading xlsx")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=True)
                for name in book.sheet_names
            }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(
            f"{path} is not a whole xlsx workbook ({error}). Save it again, without a password."
        ) from None
    filled = [name for name in shown if sheets[name].height] or list(sheets)[:1]
    names = filled if options.sheet is None else [name for name in sheets if name == options.sheet]
    tables = {name: table_from_grid(_rows(sheets[name]), options, True) for name in names}
    # A page of notes is short, and has no column of texts.
    given = options.named().get("text") or [*options.remembered.get("text", [])]
    texts = {*map(column_key, given), *(key for key in ROLES if ROLES[key] == "text")}
    n_needed = 2 if options.labelled else 1
    wide = [name for name in names if len(tables[name].columns) >= n_needed] or names
    found = [name for name in wide if texts & set(map(column_key, tables[name].columns))] or wide
    found += [name for name in wide if name not in found and sheets[name].height > _LONGEST_NOTES]
    if len(found) != 1:
        raise ValueError(f"{path} has the sheets {filled}. Choose one with `sheet=`.")
    if len(sheets) > 1:
        tables[found[0]].choices.append(f"sheet: {found[0]!r}")
    return tables[found[0]]


def _check_size(path: Path) -> None:
    """calamine sets memory aside for every cell up to the farthest, even the empty ones."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_WORKBOOK_BYTES:
            raise ValueError(f"{path} unpacks to over the limit of 1 GiB. Save it as CSV.")
        for part in (name for name in archive.namelist() if "worksheets/" in name):
            count, right, bottom = 0, (0, b"", b""), (0, b"", b"")
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                count, right = count + 1, max(right, (len(cell[1]), cell[1], cell[2]))
                bottom = max(bottom, (int(cell[2]), cell[1], cell[2]))
            width = sum((letter - 64) * 26**n for n, letter in enumerate(right[1][::-1]))
            if width * bottom[0] > max(_MAX_SPARSE_AREA, _MAX_AREA_A_FILLED_CELL * count):
                far = b" and ".join(dict.fromkeys([b"".join(right[1:]), b"".join(bottom[1:])]))
                raise ValueError(
                    f"{path}: {Path(part).stem} is nearly empty, but reaches as far as "
                    f"{far.decode()}. Delete the stray cell that lies outside the table."
                )


def _rows(sheet: Any) -> Iterator[Row]:
    grid = sheet.to_python(skip_empty_area=False)
    # A cell that is merged down several rows stands in each that has cells of its own.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for cells in grid[top + 1 : bottom + 1]:
            if column < len(cells) and any(map(cell_text, cells)):
                cells[column] = grid[top][column]
    for number, cells in enumerate(grid, start=1):
        cells = [re.sub("\r\n?", "\n", c) if type(c) is str and "\r" in c else c for c in cells]
        # Excel keeps a CSV's apostrophes when it saves one as a workbook.
        yield Row(f"row {number}", [unescape(c) if type(c) is str else c for c in cells])


def read_arrow(path: Path, is_parquet: bool) -> Table:
    """Parquet, or Arrow as a file (Feather) or as a stream, which is how Hugging Face saves it."""
    kind = "Parquet" if is_parquet else "Arrow"
    require_extra("pyarrow", "files", f"Reading {kind}")
    from pyarrow import ArrowException, ipc, parquet

    def names_and_rows() -> Iterator[Any]:
        try:
            with path.open("rb") as stream:
                if is_parquet:
                    file = parquet.ParquetFile(stream)
                    schema, batches = file.schema_arrow, file.iter_batches(batch_size=1_024)
                elif stream.peek().startswith(b"ARROW1"):
                    file = ipc.open_file(stream)
                    schema, batches = (
                        file.schema,
                        map(file.get_batch, range(file.num_record_batches)),
                    )
                else:
                    batches = ipc.open_stream(stream)
                    schema = batches.schema
                yield (names := [c for c in schema.names if "__index_level_" not in c])
                records = (record for batch in batches for record in batch.to_pylist())
                for number, record in enumerate(records, start=1):
                    yield Row(f"row {number}", [record[name] for name in names])
        except ArrowException as error:
            raise ValueError(f"{path} is not a whole {kind} file ({error}).") from None

    return Table(next(rows := names_and_rows()), rows)


def read_frame(data: Any) -> Table:
    # Not at the top: the command line's help loads no pandas.
    import numpy as np
    import pandas as pd

    from sktext.base.inputs import as_pandas

    def plain(cell: Any) -> Any:
        if isinstance(cell, dict):
            return {key: plain(inner) for key, inner in cell.items()}
        if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
            return list(map(plain, sorted(cell, key=str) if isinstance(cell, Set) else cell))
        return cell.item() if isinstance(cell, np.number | np.bool_) else cell

    if isinstance(frame := as_pandas(data), pd.Series):
        frame = frame.to_frame(frame.name or "text")
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            "Expected a path, a list of paths, or a table of pandas, polars or Arrow; got "
            f"{type(data).__name__}."
        )
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"The table has more than one column named {name!r}. Rename the others.")
    records = frame.astype(object).where(frame.notna(), None).to_numpy()
    rows = (Row(f"row {n}", list(map(plain, cells))) for n, cells in enumerate(records, start=1))
    return Table(list(map(str, frame.columns)), rows)
