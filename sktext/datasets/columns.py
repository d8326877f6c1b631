"""A table's layout: its header, its columns of text, title and labels, and fields inside them."""

import ast
import json
import re
import reprlib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, dropwhile, islice, pairwise, repeat, takewhile, tee, zip_longest
from statistics import median_high
from typing import Any

from sktext.datasets.tables import (
    GUESS_COLUMN,
    NUMBER,
    ROWS_TO_FIND_FIELDS_IN,
    SOURCE_COLUMN,
    TEST_COLUMN,
    ReadOptions,
    Row,
    Table,
    cell_text,
    plural,
)
from sktext.system.messages import warn

# A column of one of these names is taken, unless another is too.
_NAMES = {
    "text": "text texts content review sentence comment body message document tweet "
    "内容 正文 文本 评论 评论内容 內容",
    "label": "label labels category categories class target sentiment topic tag tags "
    "类别 标签 分类 類別 標籤",
    "title": "title headline 标题 標題",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
# Beside other columns, some of these are too often not the text.
LONE_NAMES = {*_NAMES["text"].split(), *_NAMES["title"].split()}
LONE_NAMES |= {"reviews", "comments", "feedback", "description", "反馈", "描述"}
PREFIX = "__label__"
_FLAGS = {"": False, "0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
NUMBER_OR_DATE = re.compile(r"(?=\W*\d)[\dTZ\W]+")
_CODE = re.compile(r"(?=\D*\d)(?:[!-~]+|[\d\W]+)")  # an id, a number or a date
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|no\.?|number)|uu?id|#|file)|.*(Id|ID|编号|序号|单号)")
_NAMES_TO_LIST = 40
_SHARE_OF_FLAGS = 0.9  # not all, so that a stray value is reported and not its column lost
_ROWS_TO_DOUBT_A_LABEL = 20

_CELLS_TO_LIST_FROM, _DEEPEST = 20, 6
_STRUCTURE = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
# The keys that name a list's item: who speaks in a chat, or the question that is answered.
_ITEM_NAMES = ("role", "from", "from_name")
# Where labelling tools keep labels. These count only if no column has a usual name for them.
_LABEL_STRUCTURES = ("annotations", "completions", "cats", "accept")

_ROWS_TO_JUDGE_BY = 40
_LONGEST_NAME = 30
_TITLES_ABOVE_ONE_COLUMN = 4
_RULE = re.compile(r"[-=_*#~—]{3,}")
_HEADING = re.compile(r"#+\s|.*[:：]$")
_CAPTIONS = ("Open-Ended Response", "ResponseID")
_WORDS = re.compile(r"\D{3,}")


def column_key(name: str) -> str:
    return name.removeprefix("#").strip().casefold()


def is_id_name(name: object) -> bool:
    return bool(_ID_NAME.fullmatch(str(name)))


def read_flag(value: str, column: str) -> bool | None:
    """0 or 1 in any spelling, or None. A survey ticks a box by repeating its column's name."""
    return _FLAGS.get(value.lower(), value == column or None)


def is_phrase(text: str, n_words: int = 3) -> bool:
    """Two Chinese characters make about one word."""
    n_found = len(re.findall(r"[一-鿿]{1,2}|[^\s一-鿿]+", text))
    return n_found >= n_words + bool(re.match("[一-鿿]", text))


class Layout:
    """Positions of columns, by role. Several labels are 0/1 columns, and none is unlabelled text.

    What the user named comes first, then what a model remembers, usual names, and the content.
    """

    def __init__(self, table: Table, options: ReadOptions, name: str) -> None:
        self._table, self._name, self._free = table, name, list(range(len(table.columns)))
        named, remembered, names = options.named(), options.remembered, table.columns
        self._listed = ", ".join(map(reprlib.repr, names[:_NAMES_TO_LIST]))
        fields = ", ".join(map(repr, table.fields[:_NAMES_TO_LIST]))
        self.fields_note = f" Fields inside them can be named as columns: {fields}." * bool(fields)
        reads_labels = options.labelled or options.partly_labelled
        for role in ("label", "level") if reads_labels and not options.labelled else ():
            if not any(self._find(name, self._free) for name in named.get(role, [])):
                named.pop(role, None)
        if options.labelled and len(names) == 1 and "label" not in named and not fields:
            raise ValueError(
                f"{name} has no column for labels, only {self._listed}. Add one; or if each line "
                "has a label, give the `delimiter=`, such as ';' or 'space'."
            )
        self.roles = roles = {role: list(map(self._take, of)) for role, of in named.items()}
        if not table.has_header and len(names) > 2 and not (named or self._size(len(names) - 1)):
            self._free.pop()  # each line ends with a delimiter
        if remembered.get("all", names) != names:
            remembered = {}
        if has_label := bool({"label", "level"} & set(options.named())):
            remembered = remembered | {"label": [], "level": []}
        for role in ("text", "title", "label", "level") if reads_labels else ("text", "title"):
            if role in ("text", "title") and len(named.get(role, [])) > 1:
                raise self._error(role, f"is given {named[role]} as its {role}, not one column")
            usual = remembered.get(role, [])
            if role not in roles and usual and all(self._find(n, self._free) for n in usual):
                roles[role] = list(map(self._take, usual))
        if "extra" not in roles:
            found = (name for name in remembered.get("extra", []) if self._find(name, self._free))
            roles["extra"] = list(map(self._take, found))
        self._free = [
            c for c in self._free if names[c] not in (GUESS_COLUMN, SOURCE_COLUMN, TEST_COLUMN)
        ]
        has_label |= "label" in roles or "level" in roles
        for role in ("text", "title") if has_label else ("text", "title", "label"):
            roles[role] = roles.get(role) or self._by_name(role, reads_labels)
        if "text" not in named:
            roles["text"] = [self._choose_text(options)]
        if "text" not in named and not has_label:
            self._doubt_header(options)
        for role in ("label", "level"):
            roles[role] = roles.get(role, []) if reads_labels else []
        if options.labelled and not roles["level"]:
            roles["label"] = self._check_labels(has_label, options)

    def _find(self, asked: str, among: Iterable[int]) -> list[int]:
        names = {c: self._table.columns[c] for c in among}
        exact = [c for c, name in names.items() if name == asked]
        return exact or [c for c, name in names.items() if column_key(name) == column_key(asked)]

    def position(self, asked: str, among: Iterable[int]) -> int:
        if not (found := self._find(asked, among)):
            raise ValueError(
                f"{self._name} has no column {asked!r}, or it is named twice. Its columns are "
                f"{self._listed}. If they are wrong, give `header=True`, `header=False` or "
                f"`delimiter=`.{self.fields_note}"
            )
        return found[0]

    def _take(self, asked: str) -> int:
        self._free.remove(column := self.position(asked, self._free))
        return column

    def _by_name(self, role: str, labelled: bool) -> list[int]:
        keys = {c: column_key(self._table.columns[c]) for c in self._free}
        found = [c for c, key in keys.items() if ROLES.get(key) == role]
        if role in keys.values():  # it wins, but not over its plural, which other records may use
            found = [c for c in found if keys[c].removesuffix("s") == role]
        if len(found) > 1 and (labelled or role != "label"):
            raise self._error(role, f"has several columns that could be the {role}")
        self._free = [c for c in self._free if c not in found]
        return found

    def _choose_text(self, options: ReadOptions) -> int:
        """The column of a usual name, or else the title's, unless the words are in another."""
        names, titles = self._table.columns, self.roles["title"]
        if not (found := self.roles["text"] or titles):
            self._free.remove(text := self._guess_text(options))
            return text
        wordless = NUMBER if column_key(names[found[0]]) == "text" else _CODE
        if found is titles or self._holds_only(wordless, found[0]):
            for rival in self._free:
                is_longer = self._size(rival) > sum(map(self._size, titles))
                if is_longer and not self._holds_only(wordless, rival):
                    choices = f"{names[found[0]]!r} and {names[rival]!r}"
                    raise self._error("text", f"has {choices}, and neither is clearly the text")
        if self._table.is_nested(found[0]):
            raise self._error("text", f"has structures in {names[found[0]]!r}, and not texts")
        return found.pop()

    def _guess_text(self, options: ReadOptions) -> int:
        names, free = self._table.columns, [c for c in self._free if not self._table.is_nested(c)]
        may_be_data = self._table.has_guessed_header and not options.header
        if len(names) == 1 and free:
            if may_be_data and column_key(names[0]) not in LONE_NAMES:
                warn(
                    f"The first row of {self._name}, {self._listed}, is taken as its header. If "
                    "it is a text, pass `header=False`."
                )
            return free[0]
        # An empty column may be the text, so it keeps another from being taken for it.
        found = [c for c in free if not (self._size(c) and self._holds_only(NUMBER_OR_DATE, c))]
        is_labelled_pair = options.labelled and not self._table.has_header and len(free) > 1
        if len(found) > 1 and not is_labelled_pair:
            codes = [c for c in found if self._size(c) and self._holds_only(_CODE, c)]
            found = [c for c in found if c not in codes]
            if len(found) == 1 and not self._table.has_header and self._may_be_texts(codes, *found):
                raise self._error("text", "has codes in one column, which may be ids or the texts")
        if not self._table.has_header and len(free) == 2 and (options.labelled or len(found) > 1):
            # Of a text and a label, the text varies more. Beside an id, it is the longer too.
            rivals = [c for c in free if not next(self._values(c), "").startswith(PREFIX)] or free
            text = max(rivals, key=lambda c: (len({*self._values(c)}), c in found, self._size(c)))
            is_sure = options.labelled or text == max(rivals, key=self._size)
            found = [text] if is_sure and text in found else []
        has_odd_names = may_be_data and len(free) > 1 and any(map(_CODE.fullmatch, names))
        if len(found) != 1 or has_odd_names or not self._holds_texts(found[0]):
            raise self._error("text", "has no column that is clearly the text")
        return found[0]

    def _holds_texts(self, column: int) -> bool:
        """Not if it has no phrase, as with files' names, while a nested field has one."""
        cells = (c for n in self._free if self._table.is_nested(n) for c in self._table.peek(n))
        fields = (field for cell in cells if isinstance(cell, dict) for field in cell.values())
        has_rival = any(isinstance(field, str) and is_phrase(field) for field in fields)
        return any(is_phrase(value) or not has_rival for value in self._values(column))

    def _may_be_texts(self, codes: list[int], words: int) -> bool:
        """Ids all have one shape, and do not stand beside what looks like labels."""
        values = list(self._values(words))
        are_labels = 2 <= len(set(values)) <= len(values) / 2 and not any(map(is_phrase, values))
        shapes = {c: {re.sub("[0-9a-fA-F]+", "0", v) for v in self._values(c)} for c in codes}
        return any(
            are_labels or (len(shapes[c]) > 1 and self._size(c) > self._size(words)) for c in codes
        )

    def _doubt_header(self, options: ReadOptions) -> None:
        """A cell beside "topic" may be the first text: a phrase, or a word above other words."""
        text, labels = self._table.columns[column := self.roles["text"][0]], self.roles["label"]
        is_open = self._table.has_guessed_header and options.header is None and len(labels) == 1
        is_name = text in options.remembered.get("text", []) or column_key(text) in LONE_NAMES
        if not is_open or is_name or self._find("label", labels):
            return
        short = [not is_phrase(v, 2) for v in islice(self._values(column), _ROWS_TO_DOUBT_A_LABEL)]
        if is_phrase(text, 2) or 4 * sum(short) > len(short):
            warn(
                f"The first row of {self._name}, {self._listed}, is taken as its header. If it is "
                "a text and its label, pass `header=False`; if not, `header=True`."
            )

    def _check_labels(self, is_known: bool, options: ReadOptions) -> list[int]:
        labels, free = self.roles["label"], self._free
        if not labels and len(free) == 1 and not self._table.has_header:
            counts = Counter(self._values(free[0]))
            lone = [place for place, count in enumerate(counts.values()) if count == 1]
            if counts.total() > _ROWS_TO_DOUBT_A_LABEL and lone == [0] and options.header is None:
                warn(
                    f"No other row of {self._name} has the first row's label. If that row is a "
                    "header, pass `header=True` and `label_column=`."
                )
            return free
        if not labels:
            labels = list(filter(self._are_flags, free))
            may_be_ids = 0 in labels and list(self._values(0)) == ["0", "1"]
            if len(labels) < 2 or may_be_ids or not (self._table.has_header or options.named()):
                raise self._error("label", "has no column that is clearly the label")
        elif len(labels) > 1:
            if not all(self._are_flags(c) or self._holds_only(NUMBER, c) for c in labels):
                raise self._error("label", "is given several label columns, not all of 0 and 1")
        else:
            # A column named "topic" or "tag" may be just one of several 0/1 columns.
            is_sure = is_known or self._find("label", labels) or not self._are_flags(labels[0])
            if not is_sure and sum(map(self._are_flags, free)) > 1:
                raise self._error("label", "has several 0/1 columns, and one or all are labels")
        return labels

    def _values(self, column: int) -> Iterator[str]:
        return map(cell_text, self._table.peek(column))

    def _size(self, column: int) -> int:
        return sum(len(value.encode(errors="replace")) for value in self._values(column))

    def _holds_only(self, pattern: re.Pattern[str], column: int) -> bool:
        return all(map(pattern.fullmatch, self._values(column)))

    def _are_flags(self, column: int) -> bool:
        # Where 0 is left blank and the rows are sorted, a column's first 1 may come late.
        cells = list(self._table.peek(column)) or self._table.peek(column, n_rows=None)
        flags = [read_flag(cell_text(c), self._table.columns[column]) is not None for c in cells]
        return sum(flags) > _SHARE_OF_FLAGS * len(flags)

    def _error(self, role: str, problem: str) -> ValueError:
        header = ", or pass `header=False` if the first row is data"
        header = header if self._table.has_guessed_header else ""
        return ValueError(
            f"{self._name} {problem}. Its columns are {self._listed}. Name one with "
            f"`{role}_column=`{header}.{self.fields_note}"
        )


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
        structures = filter(None, map(parse_structure, table.peek(column, ROWS_TO_FIND_FIELDS_IN)))
        if found := list(islice(structures, _CELLS_TO_LIST_FROM)):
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
        if path in table.fields or any(_follow(c, steps) is not None for c in nested.get(name, [])):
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
    objects = {name for name, cells in nested.items() if isinstance(cells[0], dict)}
    objects -= {table.columns[column] for column in plain}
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
    table.late[path] = _follow(table.late.get(table.columns[column]), steps)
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
    """A step is a key, a position in a list, or the name of items in it, whose texts are joined."""
    if not steps:
        return cell
    cell, (step, *rest) = parse_structure(cell), steps
    if not isinstance(cell, list):
        return _follow(cell.get(step), rest) if cell else None
    if re.fullmatch(r"-?\d+", step):
        return _follow(cell[int(step)], rest) if -len(cell) <= int(step) < len(cell) else None
    found = [_follow(turn, rest) for turn in cell if _item_name(turn) == step]
    if found[1:] and all(isinstance(part, str) for part in found):
        return "\n".join(found)
    return found[0] if len(found) == 1 else found or None


def _item_name(item: Any) -> str | None:
    return next((item[k] for k in _ITEM_NAMES if isinstance(item, dict) and k in item), None)


def _paths(cell: Any, path: str) -> Iterator[str]:
    if path.count(".") < _DEEPEST and isinstance(cell, dict):
        for key in cell:
            if key not in _ITEM_NAMES:
                yield from _paths(cell[key], f"{path}.{key}")
    elif path.count(".") < _DEEPEST and isinstance(cell, list) and dict in map(type, cell):
        for item in cell if all(map(_item_name, cell)) else cell[:1]:
            yield from _paths(item, f"{path}.{_item_name(item) or 0}")
    else:
        yield path


def known_names(cells: list[Any], options: ReadOptions) -> dict[int, str]:
    keys = map(column_key, map(cell_text, cells))
    known = {*ROLES, *_keys(options.named()), *_keys(options.remembered)}
    return {column: key for column, key in enumerate(keys) if key in known}


def _keys(columns: dict[str, list[str]]) -> set[str]:
    # A column's number may just as well be a label in the first row.
    names = (name for role, of in columns.items() if role != "classes" for name in of)
    return {column_key(name) for name in names if not name.isdigit()}


def table_from_grid(
    rows: Iterator[Row], options: ReadOptions, expect_header: bool, is_list: bool = False
) -> Table:
    """Find the header below any title lines, and hold every later row to its width."""
    if options.header is not False and not expect_header:
        rows = _skip_titles(rows, options)
    rows, ahead = tee(rows)
    top = list(islice((row for row in ahead if row.fault or _cells(row)), _ROWS_TO_JUDGE_BY))
    if not top:
        return Table([], iter(()))
    expect_header = expect_header or bool(options.header)
    start = None if options.header is False else _find_header(top, options, expect_header, is_list)
    if start is None:
        columns = [str(n + 1) for n in range(median_high(len(row.cells) for row in top))]
        return Table(columns, _body(rows, len(columns), None, options), has_header=False)
    header, columns = top[start], []
    last = top[start + _count_subheaders(top[start:], options)]
    width = max((column + 1 for row in top[start:] for column, _ in _cells(row)), default=1)
    names = list(map(cell_text, header.cells[:width]))
    # A question with checkboxes spans a column for each, which the second header names.
    for column, box in _cells(last) if last is not header else ():
        if 0 < column < len(names) and not cell_text(header.cells[column]):
            names[column - 1 : column + 1] = cell_text(last.cells[column - 1]), box
    for number, name in enumerate(names, start=1):
        if name in columns and known_names([name], options):
            warn(
                f"Two columns are named {name!r}. That name now means the first, and column "
                f"{number} is called '{name} {number}'."
            )
        columns.append(name if name and name not in columns else f"{name or 'column'} {number}")
    rows = islice(dropwhile(lambda row: row is not last, rows), 1, None)
    span = header.place if last is header else f"{header.place} to {last.place}"
    choices = [f"header: {span}"] if last is not top[0] else []
    body = _body(rows, len(columns), header, options)
    return Table(columns, body, choices=choices, has_guessed_header=True)


def _skip_titles(rows: Iterator[Row], options: ReadOptions) -> Iterator[Row]:
    """Above a list or a table with no header. Lines that may be texts are kept, with a warning."""
    top = list(islice(rows, _ROWS_TO_JUDGE_BY))
    lines = [" ".join(map(cell_text, row.cells)).strip() for row in top]
    titles, end = _find_titles(lines)
    if not titles or any(
        len(_cells(top[n])) > 1 or known_names(top[n].cells, options) for n in titles
    ):
        return chain(top, rows)
    is_table = all(len(_cells(row)) != 1 for row in top[end:])
    starts_anew = is_table or column_key(lines[end]) in {"text", *_keys(options.named())}
    if options.header and not starts_anew:
        return chain([top[titles[0]]], top[end:], rows)
    is_sure = starts_anew or any(map(_RULE.fullmatch, lines[:end]))
    if not is_sure:
        warn(
            f"What stands above {top[end].place}, {lines[titles[0]][:60]!r}, may be a title, but "
            "is read as text. Pass `header=True` to leave it out, or `header=False` to keep it."
        )
    return chain(top[end if is_sure else 0 :], rows)


def _find_titles(lines: list[str]) -> tuple[list[int], int]:
    """A few first lines that a blank, a rule, a colon or a # sets off, and where the rest begin."""
    filled = [n for n, line in enumerate(lines) if line and not _RULE.fullmatch(line)]
    gaps = [n for n, (at, after) in enumerate(pairwise(filled), start=1) if after > at + 1]
    gaps = gaps or [len(list(takewhile(_HEADING.match, (lines[n] for n in filled))))]
    if len(gaps) > 1 or not 0 < gaps[0] <= min(_TITLES_ABOVE_ONE_COLUMN, (len(filled) - 1) / 2):
        return [], 0
    return filled[: gaps[0]], filled[gaps[0]]


def _count_subheaders(top: list[Row], options: ReadOptions) -> int:
    """A survey's export has each question's wording below its name, and then perhaps its id."""
    grid = [list(map(cell_text, row.cells)) for row in top]
    for at, cells in enumerate(grid[1:3], start=1):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            return at
    if options.header or len(grid) < 4 or len(grid[0]) < 2 or grid[1] == grid[0] or top[1].fault:
        return 0
    signs = 0.0
    for name, cell, *below in zip_longest(*grid, fillvalue=""):
        values = list(filter(None, below))
        are_numbers = len(values) > 1 and all(map(NUMBER_OR_DATE.fullmatch, values))
        if are_numbers and NUMBER_OR_DATE.fullmatch(cell):
            return 0
        if not cell or cell in values:
            continue
        is_closed = are_numbers or len(set(values)) <= len(values) / 2
        is_question = cell.endswith(("?", "？")) and _WORDS.search(cell) and is_closed
        is_question = is_question and not any(value.endswith(("?", "？")) for value in values)
        is_respelt = cell != name and cell.replace(" ", "") == name
        is_caption = (is_closed and cell == "Response") or cell in _CAPTIONS
        # One word among numbers may be "unknown", so it takes two.
        is_word = are_numbers and _WORDS.match(cell)
        signs += 1 if is_question or is_respelt or is_caption else 0.5 * bool(is_word)
    if signs < 1:
        return 0
    warn(
        f"The row below the header, at {top[1].place}, looks like a second header and is left out. "
        "If it is data, pass `header=True`."
    )
    return 1


def _find_header(top: list[Row], options: ReadOptions, expected: bool, is_list: bool) -> int | None:
    names = [known_names(row.cells, options) for row in top]
    cells = list(map(_cells, top))
    width = median_high(map(len, cells))
    asked, trusted = _keys(options.named()), _keys(options.remembered)
    if expected or not options.labelled:
        trusted.add("text")
    widths = [min(width, 2) if known else width for known in names]
    first = next(at for at, row in enumerate(cells) if len(row) >= widths[at])

    def recurs(at: int) -> bool:
        others = (names[n] for n in range(len(top)) if cells[n] != cells[at])
        return any(names[at].items() & other.items() for other in others)

    def is_data(at: int) -> bool:
        """A class may be called "review": then it recurs, or stands beside a sentence."""
        return recurs(at) or any(len(t) > _LONGEST_NAME for c, t in cells[at] if c not in names[at])

    ranks = {}
    for at in range(len(top)):
        keys = set(names[at].values())
        is_sure = keys & asked or len(keys) > 1 or (keys & trusted and not is_data(at))
        # Title lines share no values with the rows of the table.
        n_rows_above = sum(any(row & other for other in cells[at + 1 :]) for row in cells[:at])
        if is_sure and len(cells[at]) > 1 and n_rows_above <= max(at / 2, 1):
            roles = {ROLES.get(key) for key in keys} & {"text", "label"}
            ranks[at] = len(keys & asked), len(roles), at == first or "text" in keys
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    if width == 1 or (len(top[0].cells) == 1 and set(names[0].values()) & (asked | trusted)):
        # The less a format is known to have a header, the likelier "comment" is one of the texts.
        usual = trusted if is_list else trusted | LONE_NAMES
        lone = {at: column_key(t) for at, row in enumerate(cells) if len(row) == 1 for _, t in row}
        found = [at for at, key in lone.items() if key in asked]
        n_titles = _TITLES_ABOVE_ONE_COLUMN if expected else int(not is_list)
        found += [at for at in list(lone)[: n_titles + 1] if lone[at] in usual]
        return next(iter(found), 0 if expected else None)
    # Above a column of numbers, pandas leaves its index unnamed, and a word is a name.
    columns = zip_longest(*(map(cell_text, row.cells) for row in top), fillvalue="")
    over_numbers = [c[0] for c in columns if c[1:] and all(map(NUMBER.fullmatch, c[1:]))]
    if over_numbers[:1] == [""] and len(cells[0]) == width - 1 and not top[0].cells[0]:
        return 0
    if not options.labelled and any(map(str.isalpha, over_numbers)):
        return 0
    # A lone name such as "topic" that recurs below it is one of the labels.
    lone_label = [ROLES.get(key) for key in names[first].values()] == ["label"]
    if lone_label and recurs(first) and not options.header:
        return None
    return first if expected or (names[first] and not is_data(first)) else None


def _cells(row: Row) -> set[tuple[int, str]]:
    return {(column, text) for column, text in enumerate(map(cell_text, row.cells)) if text}


def _body(
    rows: Iterator[Row], width: int, header: Row | None, options: ReadOptions
) -> Iterator[Row]:
    """Hold rows to the width. Without labels, empty ones before the last stay, to keep places."""
    n_empty, has_warned = 0, False
    for row in rows:
        size, fault = len(row.cells), row.fault
        if not (fault or any(map(cell_text, row.cells)) or size == width == 1):
            n_empty += not options.labelled and (size > 0 or width == 1)
            continue
        yield from repeat(Row("", [""] * width), n_empty)
        n_empty = 0
        if header and row.cells == header.cells and width > 1:
            fault = "it repeats the header"
        elif any(map(cell_text, row.cells[width:])) or (size < width and not header):
            fault = fault or f"it has {plural(size, 'cell')}, not {width}; check its quotes"
            if not options.labelled and (width == 1 or not header):
                fault += ", or pass `delimiter='none'` if each line is one text"
        elif size < width and not (fault or has_warned):
            has_warned = True
            warn(f"Rows lack their last cells, first at {row.place}. Those are read as empty.")
        cells = row.cells[:width] + [""] * (width - size)
        yield Row(row.place, cells, fault, tuple(range(size, width)) if options.labelled else ())
