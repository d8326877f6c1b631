"""Fields inside a table's cells, named by paths such as data.text and messages.user.content."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from sktext.datasets.columns import ROLES, column_key, is_phrase
from sktext.datasets.tables import ReadOptions, Table

_CELLS_TO_LIST_FROM, _DEEPEST = 20, 6
_STRUCTURE = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
# The keys that say who speaks in a turn of a chat.
_SPEAKERS = ("role", "from")
# Where labelling tools keep labels. These count only if no column has a usual name for them.
_LABEL_STRUCTURES = ("annotations", "cats", "accept")


def parse_structure(cell: Any) -> Any:
    """A dict or a list, also where a CSV holds objects as JSON or as Python prints them."""
    if isinstance(cell, str) and _STRUCTURE.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with (
                suppress(ValueError, SyntaxError, TypeError),
                warnings.catch_warnings(action="ignore"),
            ):
                if isinstance(found := parse(cell.strip()), list | dict):
                    return found
    return cell if isinstance(cell, list | dict) else None


def add_fields(table: Table, options: ReadOptions) -> ReadOptions:
    """Give the table a column for each field that is asked for, or that is clearly the text.

    Return options that remember such a field, as if a model had been trained on it.
    """
    # Typed lines must not wait for later ones.
    if table.columns == ["text"] and not table.is_nested(0):
        return options
    nested = {}
    for column, name in enumerate(table.columns):
        cells = table.peek(column, n_rows=50 * _CELLS_TO_LIST_FROM)
        if found := list(filter(None, map(parse_structure, islice(cells, _CELLS_TO_LIST_FROM)))):
            nested[name] = found
    paths = (path for name, of in nested.items() for cell in of for path in _paths(cell, name))
    table.fields = [path for path in dict.fromkeys(paths) if path not in table.columns]

    asked = options.remembered | options.named()
    asked.pop("classes", None)
    for role, path in _usual_fields(table, nested).items():
        is_known = any(name in (*table.columns, *table.fields) for name in asked.get(role, []))
        if not (is_known or role in options.named() or (role == "label" and "level" in asked)):
            asked[role] = [path]
            remembered = {r: of for r, of in options.remembered.items() if r != "all"}
            options = replace(options, remembered=remembered | {role: [path]})

    wanted = [name for name in dict.fromkeys(chain(*asked.values())) if name not in table.columns]
    for path in wanted:
        name, steps = _split(path, nested)
        if steps and (
            path in table.fields or any(_follow(c, steps) is not None for c in nested[name])
        ):
            _add_column(table, path, table.columns.index(name), steps)
    return options


def _usual_fields(table: Table, nested: dict[str, list[Any]]) -> dict[str, str]:
    """For the roles that no column has a usual name for: the one field that has."""
    if not nested:
        return {}

    def role_of(path: str) -> str | None:
        return ROLES.get(column_key(path.rpartition(".")[2]))

    # JSON in a string may be the text itself. A field in a list is not the whole row's.
    plain = [column for column in range(len(table.columns)) if not table.is_nested(column)]
    objects = {
        name
        for c, name in enumerate(table.columns)
        if c not in plain and isinstance(nested.get(name, [0])[0], dict)
    }
    texts = [p for p in table.fields if _split(p, nested)[0] in objects and role_of(p) == "text"]
    # Beside a column of words, a field such as user.comment is not clearly the text.
    cells = (cell for column in plain for cell in table.peek(column, _CELLS_TO_LIST_FROM))
    has_text = any(ROLES.get(column_key(table.columns[column])) == "text" for column in plain)
    found = {}
    if len(texts) == 1 and not (has_text or any(is_phrase(str(cell)) for cell in cells)):
        beside = [p for p in table.fields if p.rpartition(".")[0] == texts[0].rpartition(".")[0]]
        by_role = {role: [p for p in beside if role_of(p) == role] for role in ("title", "label")}
        found = {role: of[0] for role, of in by_role.items() if len(of) == 1} | {"text": texts[0]}
    if structures := [name for name in _LABEL_STRUCTURES if name in nested]:
        found["label"] = structures[0]
    taken = {ROLES.get(column_key(name)) for name in table.columns} - {"text"}
    return {role: path for role, path in found.items() if role not in taken}


def _add_column(table: Table, path: str, column: int, steps: list[str]) -> None:
    table.columns = [*table.columns, path]
    table.rows = (
        row if row.fault else row._replace(cells=[*row.cells, _follow(row.cells[column], steps)])
        for row in table.rows
    )


def _split(path: str, nested: dict[str, Any]) -> tuple[str, list[str]]:
    """The column that a path starts in, whose own name may hold dots, and the steps from there."""
    name = next((name for name in nested if path.startswith(f"{name}.")), None)
    return (path, []) if name is None else (name, path[len(name) + 1 :].split("."))


def _follow(cell: Any, steps: list[str]) -> Any:
    """A step is a key, a position in a list, or a speaker, whose turns are joined."""
    if not steps:
        return cell
    cell, (step, *rest) = parse_structure(cell), steps
    if not isinstance(cell, list):
        return _follow(cell.get(step), rest) if cell else None
    if re.fullmatch(r"-?\d+", step):
        return _follow(cell[int(step)], rest) if -len(cell) <= int(step) < len(cell) else None
    found = [_follow(turn, rest) for turn in cell if _speaker(turn) == step]
    if found[1:] and all(isinstance(part, str) for part in found):
        return "\n".join(found)
    return found[0] if len(found) == 1 else found or None


def _speaker(turn: Any) -> str | None:
    return next((turn[k] for k in _SPEAKERS if k in turn), None) if isinstance(turn, dict) else None


def _paths(cell: Any, path: str) -> Iterator[str]:
    if path.count(".") < _DEEPEST and isinstance(cell, dict):
        for key in cell:
            if key not in _SPEAKERS:
                yield from _paths(cell[key], f"{path}.{key}")
    elif path.count(".") < _DEEPEST and isinstance(cell, list) and dict in map(type, cell):
        for item in cell if all(map(_speaker, cell)) else cell[:1]:
            yield from _paths(item, f"{path}.{_speaker(item) or 0}")
    else:
        yield path
