"""JSON and JSON Lines, one record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.headers import table_from_grid
from sktext.datasets.tables import (
    MAX_RECORD_LENGTH,
    Line,
    ReadOptions,
    Row,
    Table,
    read_lines,
    too_long,
)
from sktext.system.messages import warn

_RECORDS_TO_FIND_KEYS_IN = 1_000
_CHUNK = 1 << 20
_ROWS_AS_LINES = re.compile(r"[\s\ufeff]*\[ *[^][{\s][^\n]*\]\s*\n\s*\[")
_BETWEEN_RECORDS: Any = re.compile(r"[\s,\ufeff]*")

Record = tuple[str, Any]  # a place, and the value there or the error in parsing it


def _number(written: str) -> float | str:
    """The label 1.10 is not the label 1.1."""
    number = float(written)
    return number if number.is_integer() or repr(number) == written else written


_DECODER = json.JSONDecoder(parse_float=_number, strict=False)


def read_json_lines(lines: Iterator[Line], options: ReadOptions) -> Table:
    def parse(line: str) -> Any:
        try:
            return _DECODER.decode(line)
        except json.JSONDecodeError as error:
            return error

    return _table(((f"line {n}", parse(line)) for n, line in lines if line.strip()), options)


def read_json(file: IO[str], name: str, options: ReadOptions) -> Table:
    """Read a list of records, records one after another, or an object that holds the table."""
    are_lines = _ROWS_AS_LINES.match(file.read(_CHUNK))
    file.seek(0)
    if are_lines:
        return read_json_lines(read_lines(file, name), options)
    records = _top_level_values(file, name)
    first = list(islice(records, 2))
    if len(first) == 1 and (inner := _unwrap(first[0][1], name, options.sheet)) is not None:
        return _table(((f"record {n}", record) for n, record in enumerate(inner, start=1)), options)
    return _table(chain(first, records), options)


def _unwrap(value: Any, name: str, sheet: str | None) -> list[Any] | None:
    if not (isinstance(value, dict) and value):
        return None
    if any(ROLES.get(column_key(key)) == "text" and type(value[key]) is str for key in value):
        return None
    parts: Any = list(value.values())
    # One record of a labelling tool, and not an object that holds a table.
    if isinstance(value.get("data"), dict) and "annotations" in value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        keys = list(map(str, value["columns"]))
        rows = (r if isinstance(r, list) and len(r) == len(keys) else None for r in value["data"])
        return [row and dict(zip(keys, row, strict=True)) for row in rows]
    if all(isinstance(part, dict) for part in parts):
        if any(column_key(key) in ROLES for key in parts[0]) or all(map(str.isdigit, value)):
            return parts
        return [{key: value[key].get(row) for key in value} for row in parts[0]]
    kinds = {key: type(part[0]) for key, part in value.items() if isinstance(part, list) and part}
    tables = [key for key in kinds if kinds[key] is dict]
    is_even = len(kinds) == len(parts) and len(set(map(len, parts))) == 1
    if is_even and not tables and set(kinds.values()) != {list}:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    tables = tables or [key for key in kinds if kinds[key] is list]
    if tables and sheet not in tables and (sheet or len(tables) > 1):
        raise ValueError(f"{name} holds the tables {tables}. Choose one with `sheet=`.")
    return value[sheet or tables[0]] if tables else None


def _top_level_values(file: IO[str], name: str) -> Iterator[Record]:
    """The items of a list, or values one after another, without holding more than the limit."""
    buffer, position, line, in_list = "", 0, 1, None
    while True:
        start = _BETWEEN_RECORDS.match(buffer, position).end()
        line, position = line + buffer.count("\n", position, start), start
        if in_list is None and position < len(buffer):
            in_list = buffer[position] == "["
            position += in_list
        elif in_list and buffer.startswith("]", position):
            position, in_list = position + 1, None
        elif found := _next_value(buffer, position, name, line):
            value, end = found
            yield f"line {line}", value
            line, position = line + buffer.count("\n", position, end), end
        elif (held := len(buffer) - position) >= MAX_RECORD_LENGTH:
            raise too_long(f"{name}, line {line}")
        elif more := file.read(min(max(_CHUNK, held), MAX_RECORD_LENGTH - held)):
            buffer, position = buffer[position:] + more, 0
        elif held or in_list:
            raise ValueError(f"{name}, line {line}: the JSON breaks off, or ends badly. Mend it.")
        else:
            return


def _next_value(text: str, start: int, name: str, line: int) -> tuple[Any, int] | None:
    """The value at `start` and its end, or None if it may go on past the text."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or error.pos > len(text) - len("-Infinity"):
            return None
        if (resume := text.find("\n{", start)) > 0:
            return error, resume
        line += text.count("\n", start, error.pos)
        raise ValueError(f"{name}, line {line}: it is not JSON ({error.msg}). Mend it.") from None


def _table(records: Iterator[Record], options: ReadOptions) -> Table:
    records = ((p, {"text": r} if type(r) is str else r) for p, r in records)
    head = list(islice(records, _RECORDS_TO_FIND_KEYS_IN))
    keys = list(dict.fromkeys(key for _, r in head if isinstance(r, dict) for key in r))

    def rows() -> Iterator[Row]:
        seen = set(keys)
        for place, record in chain(head, records):
            if isinstance(record, dict):
                if late := record.keys() - seen:
                    seen |= late
                    warn(
                        f"The keys {sorted(late)} first appear at {place}, and are ignored. Give "
                        f"them in one of the first {_RECORDS_TO_FIND_KEYS_IN:,} records."
                    )
                absent = tuple(column for column, key in enumerate(keys) if key not in record)
                yield Row(place, [record.get(key) for key in keys], absent=absent)
            elif isinstance(record, json.JSONDecodeError):
                yield Row(place, [], f"it is not JSON ({record.msg})")
            elif isinstance(record, list) and not keys:
                yield Row(place, record)
            else:
                yield Row(place, [], "it is not a JSON object")

    if all(isinstance(record, list) for _, record in head[:2]):
        return table_from_grid(rows(), options, expect_header=False)
    return Table(keys or ["text", "label"], rows())
