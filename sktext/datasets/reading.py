"""From a path to a stream of documents, whatever the format."""

import ast
import re
import reprlib
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

from sktext.datasets.binary_tables import read_parquet, read_xlsx
from sktext.datasets.columns import FLAGS, PREFIX, Layout, column_key
from sktext.datasets.delimited import read_delimited
from sktext.datasets.folders import read_folder
from sktext.datasets.json_records import read_json, read_json_lines
from sktext.datasets.tables import (
    LEVEL_SEPARATOR,
    MAX_DOCUMENT_LENGTH,
    ReadOptions,
    Row,
    Table,
    cell_text,
    open_text,
    plural,
    read_lines,
    too_long,
)
from sktext.system.warning import warn

UNREAD_FORMATS = ".xls .ods .numbers .doc .docx .pdf .zip .rar .7z .tar .joblib".split()  # noqa: SIM905
_LIST_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?:-?\d+(?:\.\d*)?|True|False)(?![\d.])"""
_LIST = re.compile(rf"""(?:\[|[({{](?=['"]))\s*(?:(?:{_LIST_ITEM})[\s,]*)*[\])}}]""")
# Many bad rows mean that the file is misread, and what is left of it would mislead.
_SHARE_TO_ADVISE_SKIPPING, _SHARE_TO_SKIP = 1 / 20, 1 / 4
_FAULTS_TO_SHOW = 10


class Document(NamedTuple):
    text: str
    title: str
    label: str | list[str]
    cells: list[Any]
    place: str


class _BadRow(Exception):
    pass


@contextmanager
def open_documents(path: Path, options: ReadOptions) -> Iterator["DocumentReader"]:
    with open_table(path, options) as table:
        yield DocumentReader(table, options, str(path))


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    name, suffix = str(path), Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        yield read_folder(path, options)
    elif suffix in UNREAD_FORMATS:
        raise ValueError(f"{path}: {suffix} files cannot be read. Use CSV, xlsx or JSON Lines.")
    elif suffix in (".xlsx", ".xlsm"):
        yield read_xlsx(path, options)
    elif re.search(r"\.(pq|parquet|parquet\.gzip|parquet\.snappy)(\.gz)?$", name.lower()):
        yield read_parquet(path)
    else:
        with open_text(path, options) as file:
            yield _read_text(file, suffix, options, name)


def _read_text(file: IO[str], suffix: str, options: ReadOptions, name: str) -> Table:
    if suffix == ".json":
        return read_json(file, name, options)
    first = next(lines := read_lines(file, name), (1, ""))
    is_json = suffix in (".jsonl", ".ndjson")
    may_be_json = is_json or not (suffix in (".csv", ".tsv") or options.delimiter)
    if may_be_json and re.match(r'\[\s*\{\s*("|$)|[\[{]\s*$', first[1]):
        file.seek(0)
        return read_json(file, name, options)
    if is_json or (may_be_json and re.match(r'\{".*\}$', first[1])):
        return read_json_lines(chain([first], lines), options)
    return read_delimited(chain([first], lines), suffix, options)


class DocumentReader:
    """Iterates over a table's documents. A bad row is an error, or is skipped with a warning."""

    def __init__(self, table: Table, options: ReadOptions, name: str) -> None:
        self.table, self._options, self._name = table, options, name
        if not table.columns:
            raise ValueError(f"{name} has no rows. Check that it is the right file.")
        self.layout = Layout(table, options, name)
        roles = self.layout.roles
        self._texts, self._labels = roles["text"] + roles["title"], roles["label"]
        self.taken = {r: [table.columns[c] for c in roles[r]] for r in ("text", "title", "label")}
        # A model knows a column by the name that it was asked for by, whatever the file's case.
        asked = options.extra_column or options.remembered.get("extra", [])
        known = {column_key(name): name for name in asked}
        extras = ((table.columns[column], column) for column in roles["extra"])
        self.extras = {known.get(column_key(name), name): column for name, column in extras}
        rarer = {"level": [table.columns[c] for c in roles["level"]], "extra": list(self.extras)}
        self.taken |= {role: names for role, names in rarer.items() if names}
        self.columns = list(table.columns)
        if not table.has_header:
            self.columns[self._texts[0]] = "text"
        self._class_names = _read_class_names(options)
        self._spellings: dict[str, str] = {}
        cells = [_parse_list(cell) for c in self._labels[:1] for cell in table.peek(c)]
        self._is_multilabel = options.label_separator or any(isinstance(c, list) for c in cells)
        # [0, 1] lists two classes, unless every row is such a pair.
        self._are_pairs = all(_are_flags(cell) and len(cell) == 2 for cell in cells)

    def describe_columns(self) -> str:
        """Say which columns were taken."""
        taken = [f"{r}: column {', '.join(map(repr, of))}" for r, of in self.taken.items() if of]
        header = [] if self.table.has_header else ["no header"]
        return "; ".join(taken + self.table.choices + header)

    def __iter__(self) -> Iterator[Document]:
        n_rows, n_bad, faults = 0, 0, []
        for row in self.table.rows:
            n_rows += 1
            try:
                document = self._document(row)
            except _BadRow as fault:
                n_bad += 1
                if n_bad <= _FAULTS_TO_SHOW:
                    faults.append(f"{row.place}: {fault}")
                continue
            if self._options.skip_bad_rows or not n_bad:
                yield document
        self._check_numbering()
        if n_bad:
            self._report(faults, n_bad, n_rows)

    def _report(self, faults: list[str], n_bad: int, n_rows: int) -> None:
        if self._options.skip_bad_rows and n_bad <= 1 + n_rows * _SHARE_TO_SKIP:
            skipped = f"Skipped {plural(n_bad, 'bad row')} of {self._name}, first"
            warn(f"{skipped} {'; '.join(faults)}")
            return
        remedy = (
            "Mend it, or leave out such rows with --skip-bad-rows (skip_bad_rows=True in Python)."
            if n_bad < n_rows and n_bad <= 1 + n_rows * _SHARE_TO_ADVISE_SKIPPING
            else f"{n_bad:,} of {n_rows:,} rows are bad, too many to leave out. Mend or delete "
            f"them, or check how the file is read ({self.describe_columns()})."
        )
        raise ValueError(f"{self._name}, {faults[0]}. {remedy}")

    def _document(self, row: Row) -> Document:
        if row.fault:
            raise _BadRow(row.fault)
        if all(column in row.absent for column in self._texts):
            raise _BadRow(f"it has no key {self.columns[self._texts[0]]!r}, or no cell for it")
        title = self._text(row, self._texts[1]) if len(self._texts) > 1 else ""
        label = self._label(row) if self._labels else self._join_levels(row)
        return Document(self._text(row, self._texts[0]), title, label, row.cells, row.place)

    def _join_levels(self, row: Row) -> str:
        """A path may stop short, as "billing" does beside "billing/refund"."""
        if not (columns := self.layout.roles["level"]):
            return ""
        separator = self._options.level_separator or LEVEL_SEPARATOR
        parts = [cell_text(row.cells[column]) for column in columns]
        for part, column in zip(parts, columns, strict=True):
            if separator in part:
                raise ValueError(
                    f"{self._name}, {row.place}: its {self.columns[column]} {reprlib.repr(part)} "
                    f"holds {separator!r}, which parts the levels. Choose a mark that no name "
                    f"holds, such as --level-separator '{'>' if separator != '>' else '|'}'."
                )
        while parts and not parts[-1]:
            parts.pop()
        if "" in parts:
            raise _BadRow(f"it has no {self.columns[columns[parts.index('')]]}, but a level below")
        return self._name_class(separator.join(parts))

    def _text(self, row: Row, column: int) -> str:
        if isinstance(cell := row.cells[column], list | dict | bytes):
            raise _BadRow(f"its {self.columns[column]} is {reprlib.repr(cell)}, not text")
        if len(text := cell_text(cell)) > MAX_DOCUMENT_LENGTH:
            raise too_long(f"{self._name}, {row.place}")
        return text

    def _label(self, row: Row) -> str | list[str]:
        if len(self._labels) > 1:
            return [self.columns[c] for c in self._labels if self._flag(row, c)]
        cell, separator = _parse_list(row.cells[self._labels[0]]), self._options.label_separator
        if self._labels[0] in row.absent and self._is_multilabel:
            return []
        if self.table.has_prefixes and cell_text(cell).startswith(PREFIX):
            _, *labels = cell.split(PREFIX)
            cell = labels if len(labels) > 1 else labels[0]
        if separator and not isinstance(cell, list):
            cell = cell_text(cell).split(separator)
        if not isinstance(cell, list):
            return self._name_class(cell)
        if cell and _are_flags(cell) and (self._are_pairs or len(set(cell)) < len(cell)):
            raise _BadRow("its label is a 0/1 vector; list the classes, or give each a column")
        return list(dict.fromkeys(self._name_class(part) for part in cell if cell_text(part)))

    def _flag(self, row: Row, column: int) -> bool:
        if (value := cell_text(row.cells[column])).lower() not in FLAGS:
            raise _BadRow(f"its {self.columns[column]} is {reprlib.repr(value)}, not 0 or 1")
        return FLAGS[value.lower()]

    def _name_class(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise _BadRow(f"its label is {reprlib.repr(cell)}, not a name or number")
        if not (label := cell_text(cell)):
            if self._options.partly_labelled:
                return ""
            raise _BadRow("it has no label")
        if self._class_names is not None and re.fullmatch(r"\d{1,9}(\.0*)?", label):
            label = str(int(float(label)))
        # An accent is the same whether it is stored with its letter or after it.
        label = self._spellings.setdefault(unicodedata.normalize("NFC", label), label)
        if (names := self._class_names) is not None and label not in names:
            raise _BadRow(f"its label {reprlib.repr(label)} is no class from 0 to {len(names) - 1}")
        return label if names is None else names[label]

    def _check_numbering(self) -> None:
        last = str(len(self._class_names or ""))
        if self._class_names and last in self._spellings and "0" not in self._spellings:
            raise ValueError(
                f"The labels of {self._name} count from 1 to {last}, but class names count from 0. "
                "Put a spare name, such as 'unused', before the first."
            )


def _are_flags(cell: Any) -> bool:
    return isinstance(cell, list) and all(part in (0, 1, "0", "1") for part in cell)


def _parse_list(cell: Any) -> Any:
    """Read a list that was written into one cell, as pandas, NumPy and JSON write it."""
    if isinstance(cell, str) and _LIST.fullmatch(text := cell.strip()):
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in re.findall(_LIST_ITEM, text)]
    return cell


def _read_class_names(options: ReadOptions) -> dict[str, str] | None:
    if isinstance(names := options.class_names, str | PathLike):
        with open_text(Path(names), options) as file:
            names = [line.strip() for _, line in read_lines(file, str(names)) if line.strip()]
    return None if names is None else {str(number): name for number, name in enumerate(names)}
