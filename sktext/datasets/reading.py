"""From files, folders or a table in memory to a stream of documents, whatever the format."""

import re
import reprlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from sktext.datasets.columns import Layout, add_fields, column_key
from sktext.datasets.formats import TABLE_SUFFIXES, open_file, read_frame, suffix_of
from sktext.datasets.labels import LabelReader
from sktext.datasets.tables import (
    MAX_DOCUMENT_LENGTH,
    MAX_RECORD_LENGTH,
    BadRow,
    ReadOptions,
    Row,
    Table,
    as_word,
    cell_text,
    open_text,
    plural,
    too_long,
)
from sktext.system.messages import warn

# Many bad rows mean that the file is misread, and what is left of it would mislead.
_SHARE_TO_ADVISE_SKIPPING, _SHARE_TO_SKIP = 1 / 20, 1 / 4
_FAULTS_TO_SHOW = 10
# What an annotator answers to a proposed label, other than "accept".
_REFUSALS = ("reject", "ignore")
_CLUTTER = frozenset(["thumbs.db", "desktop.ini", "__macosx", "__pycache__"])
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?:train|test)(?:ing)?|dev|e?val|valid(?:ation)?)(?![a-z])|(?:训练|测试|验证)集"
)
# What programs leave beside the shards that they write.
_NOTES = re.compile(r"(?i)_.*|(readme|licen[cs]e)(\.\w+)?|(dataset_(infos?|dict)|state)\.json")


class Document(NamedTuple):
    text: str
    title: str
    label: str | list[str]
    cells: list[Any]
    place: str


@contextmanager
def open_documents(source: Any, options: ReadOptions) -> Iterator["DocumentReader"]:
    """The source is a path, a list of paths, or a table of pandas, polars or Arrow."""
    if isinstance(source, str | PathLike):
        with open_table(Path(source), options) as table:
            yield DocumentReader(table, options, str(source))
    elif isinstance(source, list | tuple):
        if not (source and all(isinstance(path, str | PathLike) for path in source)):
            raise ValueError("A list must hold the paths of files. Put records in a DataFrame.")
        name = f"{source[0]}{f' and {len(source) - 1} more' if source[1:] else ''}"
        files = {str(path): Path(path) for path in source}
        yield DocumentReader(_join_files(files, options), options, name)
    else:
        yield DocumentReader(read_frame(source), options, "The table")


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        with open_file(path, options) as table:
            yield table
    else:
        yield _read_shards(path, options) or _read_documents(path, options)


def _join_files(files: dict[str, Path], options: ReadOptions) -> Table:
    """One table of several files, whose columns are matched by name. One is open at a time."""
    joined, names, first, longest = Table([], iter(())), dict[str, str](), "", {}
    partitions = {name: _partitions(name) for name in files}
    for name, path in files.items():
        with warnings.catch_warnings(action="ignore"), open_table(path, options) as table:
            sizes = [len(str([*table.peek(c, 100)])) for c in range(len(table.columns))]
            if next(table.rows, None) is None:
                continue
        if not (table.has_header or options.text_column):
            longest[sizes.index(max(sizes)) + 1] = name
        if len(longest) > 1:
            raise ValueError(
                f"With no header, the texts seem to be in different columns: {longest}. Give the "
                "files headers; or if their columns are in one order, name the `text_column=`."
            )
        own = {column_key(column): column for column in [*table.columns, *partitions[name]]}
        if not names:
            joined, first = table, name
        elif own.keys() - names and names.keys() - own:
            raise ValueError(
                f"{name} has the columns {list(own.values())}, and {first} has "
                f"{list(names.values())}. Give them the same names, or read them one at a time."
            )
        joined.late |= table.late
        names |= {key: column for key, column in own.items() if key not in names}

    def rows() -> Iterator[Row]:
        for name, path in files.items():
            with open_table(path, options) as table:
                keys = list(map(column_key, [*partitions[name], *table.columns]))
                for row in table.rows:
                    cells = dict(zip(keys, [*partitions[name].values(), *row.cells], strict=False))
                    lacks = {column_key(table.columns[column]) for column in row.absent}
                    absent = tuple(n for n, k in enumerate(names) if k in lacks or k not in cells)
                    yield Row(
                        f"{name}, {row.place}", list(map(cells.get, names)), row.fault, absent
                    )

    choices = [*joined.choices, plural(len(files), "file")]
    return replace(joined, columns=list(names.values()), rows=rows(), choices=choices)


class DocumentReader:
    """Iterates over a table's documents. A bad row is an error, or is skipped with a warning."""

    def __init__(self, table: Table, options: ReadOptions, name: str) -> None:
        self.table, self._options, self.name = table, options, name
        if not table.columns:
            raise ValueError(f"{name} has no rows. Check that it is the right file.")
        self.layout = Layout(table, add_fields(table, options), name)
        roles = self.layout.roles
        self._texts = roles["text"] + roles["title"]
        self.taken = {r: [table.columns[c] for c in roles[r]] for r in ("text", "title", "label")}
        # A model knows a column by the name that it was asked for by, whatever the file's case.
        asked = options.named().get("extra") or options.remembered.get("extra", [])
        known = {column_key(name): name for name in asked}
        extras = ((table.columns[column], column) for column in roles["extra"])
        self.extras = {known.get(column_key(name), name): column for name, column in extras}
        rarer = {"level": [table.columns[c] for c in roles["level"]], "extra": list(self.extras)}
        self.taken |= {role: names for role, names in rarer.items() if names}
        self.columns = list(table.columns)
        if not table.has_header:
            self.columns[self._texts[0]] = "text"
        self._labels = LabelReader(table, roles, options, name)
        self._answers = [
            column
            for column, key in enumerate(table.columns)
            if column_key(key) == "answer"
            and roles["label"]
            and column not in chain(*roles.values())
            and _are_answers(list(map(as_word, table.peek(column))))
        ]

    def describe_columns(self) -> str:
        """Say which columns were taken."""
        taken = [f"{r}: column {', '.join(map(repr, of))}" for r, of in self.taken.items() if of]
        header = [] if self.table.has_header else ["no header"]
        return "; ".join(taken + self.table.choices + header)

    def __iter__(self) -> Iterator[Document]:
        n_rows, n_bad, n_rejected, faults = 0, 0, 0, []
        for row in self.table.rows:
            n_rows += 1
            try:
                if self._is_rejected(row):
                    n_rejected += 1
                    continue
                document = self._document(row)
            except BadRow as fault:
                n_bad += 1
                if n_bad <= _FAULTS_TO_SHOW:
                    faults.append(f"{row.place}: {fault}")
                continue
            if self._options.skip_bad_rows or not n_bad:
                yield document
        self._labels.check_numbering()
        if n_rejected:
            warn(
                f"Left out {plural(n_rejected, 'row')} of {self.name}, whose answer is 'reject' "
                "or 'ignore'. If that is no verdict on the label, rename the column 'answer'."
            )
        if n_bad:
            self._report(faults, n_bad, n_rows)

    def _report(self, faults: list[str], n_bad: int, n_rows: int) -> None:
        if self._options.skip_bad_rows and n_bad <= 1 + n_rows * _SHARE_TO_SKIP:
            skipped = f"Skipped {plural(n_bad, 'bad row')} of {self.name}, first"
            warn(f"{skipped} {'; '.join(faults)}")
            return
        remedy = (
            "Mend it, or leave out such rows with `skip_bad_rows=True`."
            if n_bad < n_rows and n_bad <= 1 + n_rows * _SHARE_TO_ADVISE_SKIPPING
            else f"{n_bad:,} of {n_rows:,} rows are bad, too many to leave out. Mend or delete "
            f"them, or check how the file is read ({self.describe_columns()})."
            f"{self.layout.fields_note}"
        )
        raise ValueError(f"{self.name}, {faults[0]}. {remedy}")

    def _document(self, row: Row) -> Document:
        if row.fault:
            raise BadRow(row.fault)
        if all(column in row.absent for column in self._texts):
            raise BadRow(f"it has no key {self.columns[self._texts[0]]!r}, or no cell for it")
        title = self._text(row, self._texts[1]) if len(self._texts) > 1 else ""
        label = self._labels.read(row)
        return Document(self._text(row, self._texts[0]), title, label, row.cells, row.place)

    def _is_rejected(self, row: Row) -> bool:
        return not row.fault and any(as_word(row.cells[c]) in _REFUSALS for c in self._answers)

    def _text(self, row: Row, column: int) -> str:
        if isinstance(cell := row.cells[column], list | dict | bytes):
            raise BadRow(f"its {self.columns[column]} is {reprlib.repr(cell)}, not text")
        if len(text := cell_text(cell)) > MAX_DOCUMENT_LENGTH:
            raise too_long(f"{self.name}, {row.place}")
        return text


def _are_answers(words: list[str]) -> bool:
    """Not all need be, or one stray word would have every rejected label learnt."""
    return 4 * sum(word in ("accept", *_REFUSALS) for word in words) >= len(words)


def _read_shards(folder: Path, options: ReadOptions) -> Table | None:
    """The files as one table, if they are tables. `sheet` may choose a split."""
    # part-2 comes before part-10.
    found = sorted(_files(folder), key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(12), str(f)))
    files = {f.relative_to(folder).as_posix(): f for f in found if not _NOTES.fullmatch(f.name)}
    others = [name for name in files if not _is_shard(name)]
    if not files or 2 * len(others) > len(files):
        return None
    if others:
        raise ValueError(
            f"{folder} holds tables, but also {others[0]}. Give one of its files, or move out "
            "those that are not shards of one table."
        )
    splits = {name: frozenset(_SPLIT.findall(name.lower())) for name in files}
    if chosen := {name: file for name, file in files.items() if options.sheet in splits[name]}:
        return _join_files(chosen, replace(options, sheet=None))
    if len(set(splits.values())) > 1:
        raise ValueError(
            f"{folder} holds splits ({', '.join(sorted({*chain(*splits.values())}))}), which must "
            "not be mixed. Give one of its files, or choose a split with `sheet=`."
        )
    return _join_files(files, options)


def _is_shard(name: str) -> bool:
    """In a class's folder, a JSON file is one document. Spark's lines of text have no suffix."""
    suffix = suffix_of(Path(name))
    is_table = suffix in TABLE_SUFFIXES and not (suffix == ".json" and "/" in name)
    return is_table or bool(re.match(r"part-(\w-)?\d{5}", name))


def _partitions(name: str) -> dict[str, str]:
    """A folder such as label=spam in a shard's path holds a column that the shard leaves out."""
    found = re.findall(r"([^/=]+)=([^/]*)/", name.replace("__HIVE_DEFAULT_PARTITION__", ""))
    return {unquote(column): unquote(value) for column, value in found}


def _read_documents(folder: Path, options: ReadOptions) -> Table:
    """A folder for each class, and a file for each document."""
    files = list(_files(folder))
    loose = [file for file in files if file.parent == folder]
    tops = {file.relative_to(folder).parts[0].lower() for file in files if file.parent != folder}
    if options.labelled and len(tops) > 1 and all(map(_SPLIT.fullmatch, tops)):
        raise ValueError(
            f"The folders in {folder} are splits ({', '.join(sorted(tops))}), not classes. Give "
            "one of them."
        )
    if options.labelled and loose:
        if loose == files:
            raise ValueError(
                f"{folder} has no folder for each class. Give one of its files, or sort the "
                "documents into folders named after their classes."
            )
        warn(
            f"{len(loose)} files in {folder} are in no class's folder, and are left out: "
            f"{', '.join(file.name for file in loose[:5])}."
        )
        files = [file for file in files if file.parent != folder]
    columns = ["file", "text", "label"] if tops or options.labelled else ["file", "text"]

    def rows() -> Iterator[Row]:
        for file in files:
            inner = file.relative_to(folder)
            try:
                with open_text(file, options, newline=None) as stream:
                    text = stream.read(MAX_RECORD_LENGTH).removeprefix("\ufeff")
            except ValueError:
                if not options.skip_bad_rows:
                    raise
                yield Row(inner.as_posix(), [], f"it is not valid {options.encoding}")
                continue
            label = "" if file.parent == folder else inner.parts[0]
            yield Row(inner.as_posix(), [inner.as_posix(), text, label][: len(columns)])

    return Table(columns, rows())


def _files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
            continue
        yield from _files(entry) if entry.is_dir() else [entry]
