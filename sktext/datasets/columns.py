"""Finding the columns of text, title and labels."""

import reprlib
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from sktext.datasets.tables import ReadOptions, Row, Table, cell_text

# A column of one of these names is taken, unless another is too. "text", "label" and "title"
# themselves win outright.
_NAMES = {
    "text": "text texts content review sentence comment body message document tweet "
    "内容 正文 文本 评论 评论内容 內容",
    "label": "label labels category categories class target sentiment topic tag tags "
    "类别 标签 分类 類別 標籤",
    "title": "title headline 标题 標題",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_ROWS_TO_JUDGE_BY = 10_000


def column_key(name: str) -> str:
    return name.removeprefix("#").strip().casefold()


def find_column(asked: str, columns: list[str], file_name: str) -> int:
    """The position of a column that the user named, whatever role it also has."""
    return _Finder(columns, file_name).take(asked)


@dataclass(frozen=True)
class Layout:
    """Positions of columns. Several `labels` are 0/1 columns, and none is unlabelled text."""

    text: int
    title: int | None
    labels: tuple[int, ...]


def find_layout(table: Table, options: ReadOptions, name: str) -> Layout:
    """Decide from the options, the names, and failing those the first rows."""
    finder = _Finder(table.columns, name)

    @cache
    def head() -> list[Row]:
        rows = list(islice(table.rows, _ROWS_TO_JUDGE_BY))
        table.rows = chain(rows, table.rows)
        return rows

    def values(column: int) -> list[str]:
        return [cell_text(row.cells[column]) for row in head() if not row.fault]

    def are_flags(column: int) -> bool:
        """Nearly all will do, so that a stray value is reported and not its column lost."""
        filled = [value for value in values(column) if value]
        return sum(value in FLAGS for value in filled) > 0.9 * len(filled)

    def size(column: int) -> int:
        return sum(map(len, values(column)))

    asked = options.label_column
    labels = [finder.take(c) for c in ([asked] if isinstance(asked, str) else asked or [])]
    text = finder.take(options.text_column) if options.text_column else None
    title = finder.take(options.title_column) if options.title_column else None
    text = finder.find("text") if text is None else text
    title = finder.find("title") if title is None else title
    if not labels and (label := finder.find("label", required=options.labelled)) is not None:
        labels = [label]
        # A column named "topic" or "tag" may be just one of several 0/1 columns.
        is_one_of_many = (
            options.labelled and are_flags(label) and sum(map(are_flags, finder.free)) > 1
        )
        if is_one_of_many and column_key(table.columns[label]) != "label":
            raise finder.error("label", "has several 0/1 columns, of which one or all are labels")

    if not table.has_header and len(finder.free) == 2 and text is None and not labels:
        variety = {c: (len(set(values(c))), size(c)) for c in finder.free}
        label, text = sorted(finder.free, key=variety.__getitem__)
        labels, finder.free = [label], []
        if options.header is None and options.labelled:
            _warn_if_first_is_a_name(values(label), name)
    if text is None and title is not None:
        if any(size(column) > size(title) for column in finder.free):
            raise finder.error("text", "has titles, but no column that is clearly the text")
        text, title = title, None
    if text is None and len(finder.free) == 1 and not _are_numbers(values(finder.free[0])):
        text = finder.free.pop()
        if len(table.columns) == 1 and table.has_header and options.header is None:
            warnings.warn(
                f"The first row of {name}, {reprlib.repr(table.columns[0])}, is taken as its "
                "header. If it is a text, pass --no-header (header=False in Python).",
                stacklevel=2,
            )
    if text is None:
        raise finder.error("text", "has no column that is clearly the text")
    if not options.labelled:
        return Layout(text, title, ())

    if not labels and len(finder.free) == 1 and not table.has_header:
        labels = finder.free
    if not labels:
        labels = list(filter(are_flags, finder.free))
        if len(labels) < 2:
            raise finder.error("label", "has no column that is clearly the label")
    return Layout(text, title, tuple(labels))


def _are_numbers(values: list[str]) -> bool:
    return bool(values) and all(value.replace(".", "", 1).isdecimal() for value in values)


def _warn_if_first_is_a_name(labels: list[str], name: str) -> None:
    counts = Counter(labels)
    if len(labels) > 20 and [label for label, n in counts.items() if n == 1] == labels[:1]:
        warnings.warn(
            f"Only the first row of {name} has the label {reprlib.repr(labels[0])}. If that row "
            "is a header, pass --header (header=True in Python).",
            stacklevel=3,
        )


FLAGS = {"": False, "0": False, "0.0": False, "1": True, "1.0": True}
FLAGS |= {spell(str(flag)): flag for flag in (False, True) for spell in (str, str.lower, str.upper)}


class _Finder:
    """Hands out each column at most once."""

    def __init__(self, columns: list[str], name: str) -> None:
        self._columns, self._name = columns, name
        self.free = list(range(len(columns)))

    def take(self, asked: str) -> int:
        exact = [c for c in self.free if self._columns[c] == asked]
        found = exact or [c for c in self.free if column_key(self._columns[c]) == column_key(asked)]
        if not found:
            raise ValueError(
                f"{self._name} has no column {asked!r}, or it is named twice. Its columns are "
                f"{self._listed()}."
            )
        self.free.remove(found[0])
        return found[0]

    def find(self, role: str, required: bool = True) -> int | None:
        keys = {c: column_key(self._columns[c]) for c in self.free}
        found = [c for c, key in keys.items() if key == role]
        found = found or [c for c, key in keys.items() if ROLES.get(key) == role]
        if len(found) > 1 and required:
            raise self.error(role, f"has several columns that could be the {role}")
        for column in found:
            self.free.remove(column)
        return found[0] if found else None

    def error(self, role: str, problem: str) -> ValueError:
        return ValueError(
            f"{self._name} {problem}. Its columns are {self._listed()}. Name one with "
            f"--{role}-column ({role}_column= in Python), or pass --no-header (header=False) if "
            "the first row is data."
        )

    def _listed(self) -> str:
        return ", ".join(map(reprlib.repr, self._columns[:40])) + " ..." * (len(self._columns) > 40)
