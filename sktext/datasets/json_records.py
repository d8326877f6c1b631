"""JSON and JSON Lines, one record at a time."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.tables import MAX_JSON_DEPTH, MAX_RECORD_LENGTH, Row, Table, too_long

_RECORDS_TO_FIND_KEYS_IN = 1_000
_CHUNK = 1 << 20
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")

Record = tuple[str, Any]


class _Fault(str):
    """Why a record could not be parsed."""


def _number(written: str) -> float | str:
    """The label 1.10 is not the label 1.1."""
    number = float(written)
    return number if number.is_integer() or repr(number) == written else written


_parse = json.JSONDecoder(parse_float=_number, strict=False).decode


def read_json_lines(lines: Iterator[tuple[int, str]], name: str) -> Table:
    def records() -> Iterator[Record]:
        for number, line in lines:
            if not line.strip():
                continue
            _check_depth(line, f"{name}, line {number}")
            try:
                yield f"line {number}", _parse(line)
            except json.JSONDecodeError as error:
                yield f"line {number}", _Fault(f"it is not JSON ({error.msg})")

    return _table(records())


def read_json(file: IO[str], name: str) -> Table:
    """Read a list of records, records one after another, or an object that holds the table."""
    records = _top_level_values(file, name)
    first = list(islice(records, 2))
    if len(first) == 1 and (inner := _unwrap(first[0][1])) is not None:
        return _table((f"record {number}", record) for number, record in enumerate(inner, start=1))
    return _table(chain(first, records))


def _unwrap(value: Any) -> list[Any] | None:
    if not (isinstance(value, dict) and value):
        return None
    if any(ROLES.get(column_key(key)) == "text" and type(value[key]) is str for key in value):
        return None
    columns: Any = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [
            dict(zip(map(str, value["columns"]), row, strict=True))
            if isinstance(row, list) and len(row) == len(value["columns"])
            else row
            for row in value["data"]
        ]
    if all(isinstance(column, dict) for column in columns):
        if any(column_key(key) in ROLES for key in columns[0]):
            return columns
        return [{key: value[key].get(row) for key in value} for row in columns[0]]
    tables = [c for c in columns if isinstance(c, list) and c and isinstance(c[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _top_level_values(file: IO[str], name: str) -> Iterator[Record]:
    buffer, position, line, in_list = "", 0, 1, None
    while True:
        start = _BETWEEN_RECORDS.match(buffer, position).end()  # type: ignore[union-attr]
        line += buffer.count("\n", position, start)
        position, place = start, f"{name}, line {line}"
        if position < len(buffer) and in_list is None:
            in_list = buffer[position] == "["
            position += in_list
            continue
        if in_list and buffer.startswith("]", position):
            position, in_list = position + 1, None
            continue
        end = _value_end(buffer, position, place)
        if end is not None:
            try:
                yield f"line {line}", _parse(buffer[position:end])
            except json.JSONDecodeError as error:
                yield f"line {line + error.lineno - 1}", _Fault(f"it is not JSON ({error.msg})")
            line += buffer.count("\n", position, end)
            position = end
        elif len(buffer) - position >= MAX_RECORD_LENGTH:
            raise too_long(place)
        elif more := file.read(max(_CHUNK, len(buffer) - position)):
            buffer, position = buffer[position:] + more, 0
        elif position < len(buffer) or in_list:
            raise ValueError(f"{place}: the JSON breaks off. Check that the file is whole.")
        else:
            return


def _value_end(text: str, start: int, place: str) -> int | None:
    """Where the object, list or string at `start` ends, if it does."""
    if start < len(text) and text[start] not in '{["':
        raise ValueError(
            f"{place}: expected a JSON record, but found {text[start : start + 20]!r}."
        )
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        first = text[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_JSON_DEPTH:
            raise ValueError(
                f"{place}: JSON is nested over the limit of {MAX_JSON_DEPTH} levels. Flatten it."
            )
        if depth == 0:
            # A string that reaches the end of the text may go on in the next chunk.
            return (
                token.end() if first != '"' or token.end() < len(text) - 1 else _last(text, token)
            )
    return None


def _last(text: str, token: re.Match[str]) -> int | None:
    return token.end() if text.endswith(("]", "\n"), token.end()) else None


def _check_depth(line: str, place: str) -> None:
    if line.count("[") + line.count("{") > MAX_JSON_DEPTH and line.lstrip()[0] in "[{":
        _value_end(line.lstrip(), 0, place)


def _table(records: Iterator[Record]) -> Table:
    records = ((p, {"text": r} if type(r) is str else r) for p, r in records)
    head = list(islice(records, _RECORDS_TO_FIND_KEYS_IN))
    keys = list(dict.fromkeys(key for _, r in head if isinstance(r, dict) for key in r))

    def rows() -> Iterator[Row]:
        seen = set(keys)
        for place, record in chain(head, records):
            if isinstance(record, dict):
                if late := record.keys() - seen:
                    seen |= late
                    warnings.warn(
                        f"The keys {sorted(late)} first appear at {place}, and are ignored. Give "
                        f"them in one of the first {_RECORDS_TO_FIND_KEYS_IN:,} records.",
                        stacklevel=2,
                    )
                absent = tuple(column for column, key in enumerate(keys) if key not in record)
                yield Row(place, [record.get(key) for key in keys], absent=absent)
            else:
                fault = record if isinstance(record, _Fault) else "it is not a JSON object"
                yield Row(place, [], fault)

    return Table(keys, rows())
