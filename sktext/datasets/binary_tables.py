"""Excel workbooks and Parquet files."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from sktext.datasets.headers import table_from_grid
from sktext.datasets.tables import ReadOptions, Row, Table
from sktext.system.extras import require_extra

# A sheet is read whole, and a small archive can unpack to any size.
_MAX_WORKBOOK_BYTES = 2**30


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    require_extra("python_calamine", "files", "Reading xlsx")
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_WORKBOOK_BYTES:
                raise ValueError(f"{path} unpacks to over the limit of 1 GiB. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(
            f"{path} is not a whole xlsx workbook ({error}). Save it again, without a password."
        ) from None
    filled = [name for name, sheet in sheets.items() if sheet.height]
    if options.sheet not in sheets and (options.sheet is not None or len(filled) > 1):
        raise ValueError(
            f"{path} has the sheets {filled}. Choose one with --sheet (sheet= in Python)."
        )
    grid = sheets[options.sheet or (filled or list(sheets))[0]].to_python(skip_empty_area=False)
    rows = (Row(f"row {number}", list(cells)) for number, cells in enumerate(grid, start=1))
    return table_from_grid(rows, options, expect_header=True)


def read_parquet(path: Path) -> Table:
    require_extra("pyarrow", "files", "Reading Parquet")
    from pyarrow import ArrowException, parquet

    def broken(error: Exception) -> ValueError:
        return ValueError(f"{path} is not a whole Parquet file ({error}). Write it again.")

    try:
        columns = [c for c in parquet.read_schema(path).names if not c.startswith("__index_level_")]
    except ArrowException as error:
        raise broken(error) from None

    def rows() -> Iterator[Row]:
        try:
            with parquet.ParquetFile(path) as file:
                batches = file.iter_batches(batch_size=1_024, columns=columns)
                records = (record for batch in batches for record in batch.to_pylist())
                for number, record in enumerate(records, start=1):
                    yield Row(f"row {number}", list(record.values()))
        except ArrowException as error:
            raise broken(error) from None

    return Table(columns, rows())
