"""The value of --classes: names with commas between them, or a file of names and descriptions."""

import json
import re
from os.path import isfile
from pathlib import Path
from typing import Any

from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.reading import open_table
from sktext.datasets.tables import ReadOptions, cell_text, open_text

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_NAMES = {"name", "名称", *(name for name, role in ROLES.items() if role == "label")}
_DESCRIPTIONS = {"description", "definition", "meaning", "描述", "说明", "定义"}


def read_classes(given: str, encoding: str) -> list[str] | dict[str, str]:
    # A long list is too long for a file's name, on which Path.is_file would raise.
    if isfile(given):  # noqa: PTH113
        pairs = _read_file(
            Path(given), ReadOptions(encoding=encoding, labelled=False, header=False)
        )
    elif given.lower().endswith((*_TABLES, ".txt", ".json")):
        raise FileNotFoundError(f"There is no file {given}, for --classes. Check the path.")
    else:
        pairs = [[name] for name in re.split("[,，、]", given)]
    rows = [row for pair in pairs if any(row := [*map(cell_text, pair[:2]), ""])]
    classes = {name: description for name, description, *_ in rows}
    if len(classes) < max(2, len(rows)) or "" in classes:
        raise ValueError(
            f"--classes needs two or more names, each once, but has {[row[0] for row in rows]}. "
            "Put commas between them, or give a file with a line of name: description for each."
        )
    return classes if any(row[1] for row in rows) else list(classes)


def _read_file(path: Path, options: ReadOptions) -> list[list[Any]]:
    if path.suffix.lower() in _TABLES:
        return _read_table(path, options)
    with open_text(path, options, newline=None) as file:
        text = file.read().removeprefix("\ufeff")
    if path.suffix.lower() != ".json":
        return [re.split("[\t:：]", line, maxsplit=1) for line in text.split("\n")]
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    pairs = [*map(list, found.items())] if isinstance(found, dict) else None
    pairs = [[name] for name in found] if isinstance(found, list) else pairs
    if pairs is None or any(isinstance(cell, list | dict) for pair in pairs for cell in pair):
        raise ValueError(f'{path} must hold a list of names, or {{"name": "description", ...}}.')
    return pairs


def _read_table(path: Path, options: ReadOptions) -> list[list[Any]]:
    """The first two columns, unless the first row names them."""
    with open_table(path, options) as table:
        rows = list(table.rows)
    if bad := next((row for row in rows if row.fault), None):
        raise ValueError(
            f"{path}, {bad.place}: give each row a name and a description, and quote a "
            "description that holds a comma."
        )
    cells = [row.cells for row in rows if any(map(cell_text, row.cells))]
    keys = [column_key(cell_text(cell)) for cell in cells[0]] if cells else []
    if not set(keys) & (_NAMES | _DESCRIPTIONS):
        return cells
    name = next((column for column, key in enumerate(keys) if key in _NAMES), 0)
    others = [column for column in range(len(keys)) if column != name]
    others.sort(key=lambda column: keys[column] not in _DESCRIPTIONS)
    return [[row[column] for column in (name, *others[:1])] for row in cells[1:]]
