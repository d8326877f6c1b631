"""Writing Parquet from rows whose types are known only once all have been seen."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

from sktext.datasets.tables import cell_text

_BATCH_ROWS = 20_000
_MISFITS = (pa.ArrowException, OverflowError, UnicodeError)


def write_parquet(file: IO[bytes], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A column keeps its type. One whose cells have several is written as text."""
    rest, schemas = iter(rows), []
    with TemporaryFile() as spool:
        while batch := list(islice(rest, _BATCH_ROWS)):
            table = pa.table(list(map(_array, zip(*batch, strict=True))), names=list(columns))
            schemas.append(table.schema)
            pickle.dump(table, spool)
        spool.seek(0)
        _write(file, columns, schemas, (pickle.load(spool) for _ in schemas))


def join_parquet(file: IO[bytes], parts: Sequence[Path]) -> None:
    """Write files with the same columns as one."""

    def tables() -> Iterator[Any]:
        for part in parts:
            with parquet.ParquetFile(part) as source:
                yield from map(source.read_row_group, range(source.num_row_groups))

    schemas = list(map(parquet.read_schema, parts))
    _write(file, schemas[0].names, schemas, tables())


def _write(file: IO[bytes], columns: Sequence[str], schemas: list[Any], tables: Any) -> None:
    kinds = [_common_type([schema.types[n] for schema in schemas]) for n in range(len(columns))]
    schema = pa.schema(zip(columns, kinds, strict=True))
    with parquet.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(pa.table(list(map(_cast, table.columns, kinds)), schema=schema))


def _common_type(kinds: list[Any]) -> Any:
    schemas = [pa.schema({"column": kind}) for kind in [pa.null(), *kinds]]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _cast(column: Any, kind: Any) -> Any:
    if column.type == kind:
        return column
    cells = column.to_pylist()
    return _texts(cells) if kind == pa.string() else pa.array(cells, kind)


def _array(cells: Sequence[Any]) -> Any:
    try:
        array = pa.array(cells)
    except _MISFITS:
        return _texts(cells)
    # Parquet has no type for a structure with no fields.
    return _texts(cells) if "struct<>" in str(array.type) else array


def _texts(cells: Sequence[Any]) -> Any:
    def spell(cell: Any) -> str:
        if isinstance(cell, list | dict):
            cell = json.dumps(cell, ensure_ascii=False, default=str)
        text = cell if isinstance(cell, str) else cell_text(cell)
        return text.encode(errors="backslashreplace").decode()

    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())
