"""From a table's rows to a stream of documents, each with its text, title and label."""

import ast
import math
import re
import reprlib
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sktext.datasets.columns import (
    PREFIX,
    Layout,
    add_fields,
    column_key,
    parse_structure,
    read_flag,
)
from sktext.datasets.formats import join_files, open_table, read_frame
from sktext.datasets.project import is_project, read_project
from sktext.datasets.tables import (
    LEVEL_SEPARATOR,
    MAX_DOCUMENT_LENGTH,
    MEMBERS_COLUMN,
    NO_LABEL,
    BadRow,
    ReadOptions,
    Row,
    Table,
    as_word,
    cell_text,
    open_text,
    plural,
    read_lines,
    too_long,
)
from sktext.system.messages import warn

# Many bad rows mean that the file is misread, and what is left of it would mislead.
_SHARE_TO_ADVISE_SKIPPING, _SHARE_TO_SKIP = 1 / 20, 1 / 4
_FAULTS_TO_SHOW = 10
# What an annotator answers to a proposed label, other than "accept".
_REFUSALS = ("reject", "ignore")

_LIST_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?:-?\d+(?:\.\d*)?|True|False)(?![\d.])"""
_LIST = re.compile(rf"""(?:\[|[({{](?=['"]))\s*(?:(?:{_LIST_ITEM})[\s,]*)*[\])}}]""")
# A list with no quotes, also as PostgreSQL and R write one.
_BARE_LIST = re.compile(r"\[([^][{}]*)\]|【([^【】]*)】|\{([^][{}:]*)\}|c\(([^()]*)\)")
_COMMA = re.compile("[,，、;；]")
# The keys under which a structure keeps its labels, the most telling first, and their scores.
_LABEL_KEYS = ("choices", "labels", "label", "cats", "taxonomy", "result", "value", "name")
_SCORE_KEYS = ("score", "confidence", "probability", "prob", "value")
_FIELD_KEYS = {*_LABEL_KEYS, *_SCORE_KEYS, "id", "rating"}
# What a Chinese survey's export has for a question that was not answered.
_UNANSWERED = ("(空)", "(跳过)")
_NUMBERED_NAME = re.compile(r"(-?\d+)\s*[\t:：,=]\s*(.+)")
_SPARE_NAMES = ("unused", "spare", "dummy", "placeholder", "-", "_")


class Document(NamedTuple):
    text: str
    title: str
    label: str | list[str]
    cells: Any  # by position
    place: str


@contextmanager
def open_documents(source: Any, options: ReadOptions) -> Iterator["DocumentReader"]:
    """The source is a path, a list of paths, or a table of pandas, polars or Arrow."""
    if isinstance(source, str | PathLike) and is_project(Path(source)):
        table, roles = read_project(Path(source), options)
        # It knows its own columns, and its labels are names already.
        remembered = {role: of for role, of in options.remembered.items() if role != "all"}
        own = replace(options, remembered=remembered | roles | {"level": []}, class_names=None)
        yield DocumentReader(table, own, str(source))
    elif isinstance(source, str | PathLike):
        with open_table(Path(source), options) as table:
            yield DocumentReader(table, options, str(source))
    elif isinstance(source, list | tuple):
        if not (source and all(isinstance(path, str | PathLike) for path in source)):
            raise ValueError("A list must hold the paths of files. Put records in a DataFrame.")
        name = f"{source[0]}{f' and {len(source) - 1} more' if source[1:] else ''}"
        files = {str(path): Path(path) for path in source}
        yield DocumentReader(join_files(files, options), options, name)
    else:
        yield DocumentReader(read_frame(source), options, "The table")


class DocumentReader:
    """Iterates over a table's documents. A bad row is an error, or is skipped with a warning."""

    def __init__(self, table: Table, options: ReadOptions, name: str) -> None:
        self.table, self._options, self.name = table, options, name
        if not table.columns:
            raise ValueError(f"{name} has no rows. Check that it is the right file.")
        if MEMBERS_COLUMN in table.columns:
            raise ValueError(
                f"{name} is a sheet of groups. Train on the file that they were found in, and give "
                "this sheet as `classes=`."
            )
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
        self._answers = list(filter(self._holds_answers, range(len(table.columns))))

    def _holds_answers(self, column: int) -> bool:
        roles, key = self.layout.roles, column_key(self.table.columns[column])
        if key != "answer" or not roles["label"] or column in chain(*roles.values()):
            return False
        # Not every cell need be one, or a stray word would have every rejected label learnt.
        words = list(map(as_word, self.table.peek(column)))
        return 4 * sum(word in ("accept", *_REFUSALS) for word in words) >= len(words)

    def describe_columns(self) -> str:
        """Say which columns were taken."""
        taken = [f"{r}: column {', '.join(map(repr, of))}" for r, of in self.taken.items() if of]
        header = [] if self.table.has_header else ["no header"]
        return "; ".join(taken + self.table.choices + header)

    def __iter__(self) -> Iterator[Document]:
        n_rows, n_bad, n_rejected, faults = 0, 0, 0, []
        for row in self.table.rows:
            n_rows += 1
            if not row.fault and any(as_word(row.cells[c]) in _REFUSALS for c in self._answers):
                n_rejected += 1
                continue
            try:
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

    def _text(self, row: Row, column: int) -> str:
        if isinstance(cell := row.cells[column], list | dict | bytes):
            raise BadRow(f"its {self.columns[column]} is {reprlib.repr(cell)}, not text")
        if len(text := cell_text(cell)) > MAX_DOCUMENT_LENGTH:
            raise too_long(f"{self.name}, {row.place}")
        return text


class LabelReader:
    """Reads a row's label: one name, a list of them, or "" where nobody has given one."""

    def __init__(
        self, table: Table, roles: dict[str, list[int]], options: ReadOptions, name: str
    ) -> None:
        self._table, self._options, self._name = table, options, name
        self._columns, self._levels = roles["label"], roles["level"]
        self._class_names, self._counts_from_zero = _read_class_names(options)
        self._spellings: dict[str, str] = {}
        raw = [cell for column in self._columns[:1] for cell in table.peek(column)]
        # "[urgent]" is a name, unless another cell shows that brackets make lists.
        bare = [c for c in raw if isinstance(c, str) and _BARE_LIST.fullmatch(c.strip())]
        self._has_bare_lists = any(map(_COMMA.search, bare))
        if separator := options.label_separator:
            are_all_lists = sum("[" in cell for cell in bare) == len(raw)
            self._has_bare_lists |= are_all_lists or any(separator in cell for cell in bare)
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
        if self._has_bare_lists and (found := _BARE_LIST.fullmatch(text)):
            inner, separator = "".join(found.groups("")), self._options.label_separator
            parts = inner.split(separator) if separator and separator in inner else None
            return [part.strip(" '\"") for part in parts or _COMMA.split(inner)]
        if text in _UNANSWERED:
            return ""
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
        value, name = cell_text(row.cells[column]), self._table.columns[column]
        if (flag := read_flag(value, name)) is None:
            raise BadRow(f"its {name} is {reprlib.repr(value)}, not 0 or 1")
        return flag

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
        questions = [*{v.get("from_name"): 0 for v in value if isinstance(v, dict)}]
        if len(questions) > 1:
            raise BadRow(
                f"it answers the questions {questions}; choose one, as with "
                f"`label_column='annotations.0.result.{questions[0]}'`"
            )
        items = _likely_items(value)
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
    if _are_scores(list(value.values())) and value.keys() - _FIELD_KEYS:
        return _likely(list(value), list(value.values()))
    key = next((key for key in _LABEL_KEYS if key in value), None)
    # A span's label is not the whole text's.
    if key is None or "start" in value:
        raise _not_a_label(value)
    if key == "taxonomy":
        return [LEVEL_SEPARATOR.join(map(cell_text, path)) for path in value[key]]
    names, scores = value[key], value.get("scores", [])
    if isinstance(names, list) and _are_scores(scores) and 0 < len(scores) == len(names):
        return _likely(names, scores)
    return _labels_in(names)


def _likely(labels: list[Any], scores: list[float]) -> list[Any]:
    """Those that score at least a half. Scores that sum to 1 mean their highest in any case."""
    least = min(0.5, max(scores)) if math.isclose(sum(scores), 1, abs_tol=0.02) else 0.5
    return [label for label, score in zip(labels, scores, strict=True) if score >= least]


def _likely_items(items: list[Any]) -> list[Any]:
    """Of several labels that each have a score, those that are meant, without it."""
    if items[1:] and all(isinstance(item, dict) and len(item) > 1 for item in items):
        for key in _SCORE_KEYS:
            if _are_scores(scores := [item.get(key) for item in items]):
                return [item | {key: None} for item in _likely(items, scores)]
    return items


def _are_scores(values: Any) -> bool:
    return type(values) is list and all(isinstance(v, int | float) and 0 <= v <= 1 for v in values)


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
