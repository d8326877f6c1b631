"""From a row's cells to its label: one name, a list of them, or "" where nobody has given one."""

import ast
import re
import reprlib
import unicodedata
import warnings
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from sktext.datasets.columns import FLAGS, PREFIX, parse_structure
from sktext.datasets.tables import (
    LEVEL_SEPARATOR,
    NO_LABEL,
    BadRow,
    ReadOptions,
    Row,
    Table,
    as_word,
    cell_text,
    open_text,
    read_lines,
)

_LIST_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?:-?\d+(?:\.\d*)?|True|False)(?![\d.])"""
_LIST = re.compile(rf"""(?:\[|[({{](?=['"]))\s*(?:(?:{_LIST_ITEM})[\s,]*)*[\])}}]""")
_BARE_LIST = re.compile(r"\[[^][{}]*\]")
_COMMA = re.compile("[,，、]")
# The keys under which a structure keeps its labels, the most telling first.
_LABEL_KEYS = "choices labels label cats taxonomy result value name".split()  # noqa: SIM905
_NUMBERED_NAME = re.compile(r"(-?\d+)\s*[\t:：,=]\s*(.+)")
_SPARE_NAMES = ("unused", "spare", "dummy", "placeholder", "-", "_")
_LEAST_SCORE = 0.5


class LabelReader:
    """Reads the `label` or `level` columns of `roles`. The first rows show if labels are lists."""

    def __init__(
        self, table: Table, roles: dict[str, list[int]], options: ReadOptions, name: str
    ) -> None:
        self._table, self._options, self._name = table, options, name
        self._columns, self._levels = roles["label"], roles["level"]
        self._class_names, self._counts_from_zero = _read_class_names(options)
        self._spellings: dict[str, str] = {}
        raw = [cell for column in self._columns[:1] for cell in table.peek(column)]
        # "[urgent]" is a name, unless another cell shows that brackets make lists.
        self._has_bare_lists = bool(options.label_separator) or any(
            isinstance(cell, str) and _BARE_LIST.fullmatch(cell.strip()) and _COMMA.search(cell)
            for cell in raw
        )
        cells = list(map(self._parse, raw))
        # Among lists of annotations, an empty one means that nobody has looked at the row.
        self._has_annotations = any(
            isinstance(cell, list) and any(map(_is_annotation, cell)) for cell in cells
        )
        found = []
        for cell in cells:
            with suppress(BadRow):
                found.append((cell, self._unpack(cell)))
        lists = [labels for _, labels in found if isinstance(labels, list)]
        # "none" is a class if it stands beside another label, or in a list, or the model has it.
        classes = [c for cell, of in found if isinstance(of, list) and of != [cell] for c in of]
        classes += [*options.remembered.get("classes", []), *(self._class_names or {}).values()]
        self._no_label = NO_LABEL - set(map(as_word, classes)) if lists else set()
        # [0, 1] lists two classes, unless every row is such a pair.
        self._are_pairs = all(_are_flags(cell) and len(cell) == 2 for cell in cells)

    def read(self, row: Row) -> str | list[str]:
        if self._levels:
            return self._join_levels(row)
        if not self._columns:
            return ""
        if len(self._columns) > 1:
            if not any(cell_text(row.cells[column]) for column in self._columns):
                return self._blank("; put a 0 in a row that is meant to have none")
            return [self._table.columns[c] for c in self._columns if self._flag(row, c)]
        cell = self._parse(row.cells[self._columns[0]])
        if self._no_label and as_word(cell or "") in self._no_label:
            return []
        if not cell_text(labels := self._unpack(cell)):
            return self._blank("; write [] if it is meant to have none" if self._no_label else "")
        if not isinstance(labels, list):
            return self._name_class(labels)
        if labels and _are_flags(labels) and (self._are_pairs or len(set(labels)) < len(labels)):
            raise BadRow("its label is a 0/1 vector; list the classes, or give each a column")
        return list(dict.fromkeys(self._name_class(part) for part in labels if cell_text(part)))

    def check_numbering(self) -> None:
        """Once all rows are read: without a class 0, the names may each be one place off."""
        numbers = sorted(int(label) for label in self._spellings if label.isdecimal())
        if not (self._counts_from_zero and numbers and numbers[0]):
            return
        first = (self._class_names or {})["0"]
        raise ValueError(
            f"The labels of {self._name} count from {numbers[0]} to {numbers[-1]}, so it is not "
            f"clear whether the class {first!r} is 0 or 1. If it is 1, put a spare name, 'unused', "
            f"before it. Or number every name, as in '0: {first}'."
        )

    def _parse(self, cell: Any) -> Any:
        """Read a list or structure that was written into one cell, as any program writes it."""
        if not isinstance(cell, str):
            return cell
        # The brackets must pair up: [0, 10) is a range.
        if _LIST.fullmatch(text := cell.strip()) and text[0] + text[-1] in ("[]", "()", "{}"):
            with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
                return [ast.literal_eval(item) for item in re.findall(_LIST_ITEM, text)]
        if self._has_bare_lists and _BARE_LIST.fullmatch(text):
            separator = self._options.label_separator
            parts = text[1:-1].split(separator) if separator and separator in text else None
            return [part.strip(" '\"") for part in parts or _COMMA.split(text[1:-1])]
        return parse_structure(text) or text

    def _unpack(self, cell: Any) -> Any:
        """One label, a list of them, or None."""
        separator = self._options.label_separator
        if isinstance(cell, dict) or (isinstance(cell, list) and dict in map(type, cell)):
            labels = _labels_in(cell)
            return labels[0] if labels and len(labels) == 1 and not separator else labels
        if isinstance(cell, list):
            return None if self._has_annotations and not cell else cell
        if self._table.has_prefixes and cell_text(cell).startswith(PREFIX):
            _, *labels = cell.split(PREFIX)
            if len(labels) > 1:
                return labels
            cell = labels[0]
        return cell_text(cell).split(separator) if separator and cell_text(cell) else cell

    def _blank(self, remedy: str = "") -> str:
        if self._options.partly_labelled:
            return ""
        raise BadRow(f"it has no label{remedy}")

    def _join_levels(self, row: Row) -> str:
        """A path may stop short, as "billing" does beside "billing/refund"."""
        separator = self._options.level_separator or LEVEL_SEPARATOR
        parts = [cell_text(row.cells[column]) for column in self._levels]
        names = [self._table.columns[column] for column in self._levels]
        for part, name in zip(parts, names, strict=True):
            if separator in part:
                raise ValueError(
                    f"{self._name}, {row.place}: its {name} {reprlib.repr(part)} holds "
                    f"{separator!r}, which parts the levels. Choose a mark that no name holds, "
                    f"such as `level_separator='{'>' if separator != '>' else '|'}'`."
                )
        while parts and not parts[-1]:
            parts.pop()
        if "" in parts:
            raise BadRow(f"it has no {names[parts.index('')]}, but a level below")
        return self._name_class(separator.join(parts)) if parts else self._blank()

    def _flag(self, row: Row, column: int) -> bool:
        if (value := cell_text(row.cells[column])).lower() not in FLAGS:
            raise BadRow(f"its {self._table.columns[column]} is {reprlib.repr(value)}, not 0 or 1")
        return FLAGS[value.lower()]

    def _name_class(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise _not_a_label(cell)
        label = cell_text(cell)
        if self._class_names is not None and re.fullmatch(r"\d{1,9}(\.0*)?", label):
            label = str(int(float(label)))
        # An accent is the same whether it is stored with its letter or after it.
        label = self._spellings.setdefault(unicodedata.normalize("NFC", label), label)
        if (names := self._class_names) is not None and label not in names:
            span = " to ".join([*names][:1] + [*names][-1:])
            raise BadRow(f"its label {reprlib.repr(label)} is no class from {span}")
        return label if names is None else names[label]


def _labels_in(value: Any) -> list[Any] | None:
    """The labels in a structure of any depth, or None if it gives no verdict."""
    if isinstance(value, list):
        # Of several labels that each have a score, the unlikely ones are not meant.
        items = [v for v in value if len(value) == 1 or _score(v) >= _LEAST_SCORE]
        verdicts = [labels for labels in map(_labels_in, items) if labels is not None]
        if any(map(_is_annotation, items)) and len({frozenset(of) for of in verdicts}) > 1:
            raise BadRow(f"its annotators disagree, with {reprlib.repr(verdicts)}")
        labels = list(dict.fromkeys(label for of in verdicts for label in of))
        return None if items and not verdicts else labels
    if not isinstance(value, dict):
        return [value] if cell_text(value) else None
    # Parquet gives every structure the keys of all, and None for those that it lacks.
    value = {key: inner for key, inner in value.items() if inner is not None}
    if not value or value.get("was_cancelled") or value.get("result") == []:
        return None
    are_scores = all(isinstance(score, int | float) and 0 <= score <= 1 for score in value.values())
    if are_scores and not value.keys() <= {"label", "score"}:
        return [name for name, score in value.items() if score >= _LEAST_SCORE]
    key = next((key for key in _LABEL_KEYS if key in value), None)
    # A span's label is not the whole text's.
    if key is None or "start" in value:
        raise _not_a_label(value)
    if key == "taxonomy":
        return [LEVEL_SEPARATOR.join(map(cell_text, path)) for path in value[key]]
    return _labels_in(value[key])


def _score(item: Any) -> float:
    score = item.get("score") if isinstance(item, dict) else None
    return score if isinstance(score, int | float) else 1


def _is_annotation(item: Any) -> bool:
    return isinstance(item, dict) and "result" in item


def _not_a_label(cell: Any) -> BadRow:
    return BadRow(f"its label is {reprlib.repr(cell)}, not a name or number")


def _are_flags(cell: Any) -> bool:
    return isinstance(cell, list) and all(part in (0, 1, "0", "1") for part in cell)


def _read_class_names(options: ReadOptions) -> tuple[dict[str, str] | None, bool]:
    """The names by number, and whether it is only assumed that the first class is 0."""
    if isinstance(names := options.class_names, str | PathLike):
        with open_text(Path(names), options) as file:
            names = [line.strip() for _, line in read_lines(file, str(names)) if line.strip()]
    if names is None:
        return None, False
    if isinstance(names, Mapping):
        return {str(number): name for number, name in names.items()}, False
    numbered = {m[1]: m[2] for name in names if (m := _NUMBERED_NAME.fullmatch(str(name)))}
    if len(numbered) == len(names):
        return numbered, False
    is_spare = str(names[0]).casefold() in _SPARE_NAMES
    return {str(number): name for number, name in enumerate(names)}, not is_spare
