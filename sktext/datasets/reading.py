"""From a path to a stream of documents, whatever the format."""

import ast
import codecs
import re
import reprlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from sktext.datasets.binary_tables import read_parquet, read_xlsx
from sktext.datasets.columns import FLAGS, find_layout
from sktext.datasets.delimited import read_delimited
from sktext.datasets.folders import read_folder
from sktext.datasets.json_records import read_json, read_json_lines
from sktext.datasets.tables import (
    MAX_DOCUMENT_LENGTH,
    ReadOptions,
    Row,
    Table,
    cell_text,
    open_text,
    read_lines,
    too_long,
)

_UNREAD_FORMATS = frozenset(".xls .ods .numbers .doc .docx .pdf .zip .rar .7z .tar .joblib".split())  # noqa: SIM905
_READ_FORMATS = ".csv .tsv .txt .json .jsonl .ndjson .xlsx .xlsm .parquet .pq .gz"
FILE_SUFFIXES = (*_READ_FORMATS.split(), *_UNREAD_FORMATS)

_LIST_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?"""
_LIST = re.compile(rf"\[\s*+(?:(?:{_LIST_ITEM})[\s,]*+)*+\]")


class Document(NamedTuple):
    text: str
    title: str
    label: str | list[str]
    cells: list[Any]


class _BadRow(Exception):
    pass


@contextmanager
def open_documents(path: Path, options: ReadOptions) -> Iterator["DocumentReader"]:
    check_codec(options)
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        yield DocumentReader(read_folder(path, options), options, str(path))
    elif suffix in _UNREAD_FORMATS:
        raise ValueError(f"{path}: {suffix} files cannot be read. Use CSV, xlsx or JSON Lines.")
    elif suffix in (".xlsx", ".xlsm"):
        yield DocumentReader(read_xlsx(path, options), options, str(path))
    elif suffix in (".parquet", ".pq") or (
        ".parquet." in path.name.lower() and suffix in (".gzip", ".snappy")
    ):
        yield DocumentReader(read_parquet(path), options, str(path))
    else:
        with open_text(path, options) as file:
            yield DocumentReader(_read_text(file, suffix, options, str(path)), options, str(path))


def check_codec(options: ReadOptions) -> None:
    try:
        b"".decode(codecs.lookup(options.encoding).name)
        codecs.lookup_error(options.errors)
    except LookupError as error:
        raise ValueError(
            f"{error}. Usual encodings are utf-8, gb18030, big5 and utf-16; errors is strict, "
            "replace or ignore."
        ) from None


def _read_text(file: IO[str], suffix: str, options: ReadOptions, name: str) -> Table:
    if suffix == ".json":
        return read_json(file, name)
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(read_lines(file, name), name)
    return read_delimited(read_lines(file, name), suffix, options)


class DocumentReader:
    """Iterates over a table's documents. A bad row is an error, or is skipped with a warning."""

    def __init__(self, table: Table, options: ReadOptions, name: str) -> None:
        self._table, self._options, self._name = table, options, name
        if not table.columns:
            first = next(table.rows, None)
            problem = f", {first.place}: {first.fault}" if first and first.fault else " has no rows"
            raise ValueError(f"{name}{problem}. Check that it is the right file.")
        self._layout = layout = find_layout(table, options, name)
        self._class_names = _read_class_names(options)
        self.has_titles = layout.title is not None
        self.columns = list(table.columns)
        if not table.has_header:
            self.columns[layout.text] = "text"

    def describe_columns(self) -> str:
        """Say which columns were taken."""
        layout, names = self._layout, self._table.columns
        roles: dict[str, Any] = {
            "text": [layout.text],
            "title": [layout.title],
            "label": layout.labels,
        }
        taken = {role: [repr(names[c]) for c in of if c is not None] for role, of in roles.items()}
        return "; ".join(f"{role}: column {', '.join(of)}" for role, of in taken.items() if of)

    def __iter__(self) -> Iterator[Document]:
        n_skipped, examples = 0, []
        for row in self._table.rows:
            try:
                yield self._document(row)
            except _BadRow as fault:
                if not self._options.skip_bad_rows:
                    raise ValueError(
                        f"{self._name}, {row.place}: {fault}. Mend it, or leave out such rows "
                        "with --skip-bad-rows (skip_bad_rows=True in Python)."
                    ) from None
                n_skipped += 1
                if n_skipped <= 10:
                    examples.append(f"{row.place} ({fault})")
        if n_skipped:
            warnings.warn(
                f"Skipped {n_skipped} bad row{'s' * (n_skipped > 1)} of {self._name}: "
                f"{', '.join(examples)}{' ...' * (n_skipped > 10)}",
                stacklevel=3,
            )

    def _document(self, row: Row) -> Document:
        if row.fault:
            raise _BadRow(row.fault)
        layout = self._layout
        if layout.text in row.absent and (layout.title is None or layout.title in row.absent):
            raise _BadRow(f"it has no key {self.columns[layout.text]!r}")
        text = self._text(row, layout.text)
        title = "" if layout.title is None else self._text(row, layout.title)
        return Document(text, title, self._label(row) if layout.labels else "", row.cells)

    def _text(self, row: Row, column: int) -> str:
        if isinstance(row.cells[column], list | dict | bytes):
            raise _BadRow(
                f"its {self.columns[column]} is {reprlib.repr(row.cells[column])}, not text"
            )
        text = cell_text(row.cells[column])
        if len(text) > MAX_DOCUMENT_LENGTH:
            raise too_long(f"{self._name}, {row.place}")
        return text

    def _label(self, row: Row) -> str | list[str]:
        columns, separator = self._layout.labels, self._options.label_separator
        if len(columns) > 1:
            return [self.columns[c] for c in columns if self._flag(row, c)]
        cell = _parse_list(row.cells[columns[0]])
        if separator and not isinstance(cell, list):
            cell = cell_text(cell).split(separator)
        if isinstance(cell, list):
            if len(cell) > len(kinds := set(map(cell_text, cell))) and kinds <= {"0", "1"}:
                raise _BadRow("its label is a 0/1 vector; list the classes, or give each a column")
            return list(dict.fromkeys(self._name_class(part) for part in cell if cell_text(part)))
        return self._name_class(cell)

    def _flag(self, row: Row, column: int) -> bool:
        value = cell_text(row.cells[column])
        if value not in FLAGS:
            raise _BadRow(f"its {self.columns[column]} is {reprlib.repr(value)}, not 0 or 1")
        return FLAGS[value]

    def _name_class(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise _BadRow(f"its label is {reprlib.repr(cell)}, not a name or number")
        if not (label := cell_text(cell)):
            raise _BadRow("it has no label")
        if (names := self._class_names) is None:
            return label
        if not (label.isdecimal() and len(label) < 10 and int(label) < len(names)):
            raise _BadRow(f"its label {reprlib.repr(label)} is no class from 0 to {len(names) - 1}")
        return names[int(label)]


def _parse_list(cell: Any) -> Any:
    """Read a list that was written into one cell, as pandas, NumPy and JSON write it."""
    if isinstance(cell, str) and _LIST.fullmatch(text := cell.strip()):
        try:
            with warnings.catch_warnings(action="ignore"):
                return [ast.literal_eval(item) for item in re.findall(_LIST_ITEM, text)]
        except (ValueError, SyntaxError):
            return cell
    return cell


def _read_class_names(options: ReadOptions) -> list[str] | None:
    if options.class_names is None or isinstance(options.class_names, list):
        return options.class_names
    path = Path(options.class_names)
    with open_text(path, options) as file:
        return [line.strip() for _, line in read_lines(file, str(path)) if line.strip()]
