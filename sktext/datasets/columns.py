"""Finding the header, and the columns of text, title and labels."""

import reprlib
from collections.abc import Iterator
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
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_ROWS_ABOVE_HEADER = 20
_ROWS_TO_JUDGE_BY = 10_000


def _key(name: str) -> str:
    return name.removeprefix("#").strip().casefold()


def looks_like_header(row: Row, options: ReadOptions) -> bool:
    labels = options.label_column
    asked = [options.text_column, *(labels if isinstance(labels, list) else [labels])]
    # A column's number may just as well be a label in the first row.
    names = {_key(name) for name in asked if name and not name.isdigit()}
    keys = [_key(text) for text in map(cell_text, row.cells) if len(text) < 200]
    return any(key in _ROLES or key in names for key in keys)


def table_from_grid(rows: Iterator[Row], options: ReadOptions, expect_header: bool) -> Table:
    """Find the header below any title lines, and hold every later row to its width."""
    rows = (row for row in rows if row.fault or _filled(row))
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    if not top:
        return Table([], iter(()))
    widths = sorted(len(row.cells) for row in top)
    start = None if options.header is False else _find_header(top, options, expect_header)
    if start is None:
        columns = [str(number + 1) for number in range(widths[len(widths) // 2])]
        return Table(columns, _hold_to_width(chain(top, rows), len(columns)), has_header=False)
    names = [cell_text(cell) for cell in top[start].cells]
    used = max(_last_filled(row) for row in top[start:])
    while len(names) > used:
        names.pop()
    return Table(_name_columns(names), _hold_to_width(chain(top[start + 1 :], rows), len(names)))


def _find_header(top: list[Row], options: ReadOptions, expect_header: bool) -> int | None:
    counts = sorted(_filled(row) for row in top)
    usual = counts[len(counts) // 2]
    for position, row in enumerate(top):
        is_full = _filled(row) >= min(usual, 2)
        if is_full and looks_like_header(row, options):
            is_plain_word = usual == 1 and not expect_header and not options.header
            # In a list of texts, a first line such as "comment" may well be one of them.
            return None if is_plain_word and _key(cell_text(row.cells[0])) != "text" else position
        if is_full and _filled(row) >= usual:
            return position if expect_header or options.header else None
    return 0 if expect_header or options.header else None


def _filled(row: Row) -> int:
    return sum(bool(cell_text(cell)) for cell in row.cells)


def _last_filled(row: Row) -> int:
    return max((number + 1 for number, cell in enumerate(row.cells) if cell_text(cell)), default=0)


def _name_columns(names: list[str]) -> list[str]:
    return [
        name if name and name not in names[:position] else f"{name or 'column'} {position + 1}"
        for position, name in enumerate(names)
    ]


def _hold_to_width(rows: Iterator[Row], width: int) -> Iterator[Row]:
    for row in rows:
        if row.fault or len(row.cells) == width:
            yield row
        elif len(row.cells) > width >= _last_filled(row):
            yield row._replace(cells=row.cells[:width])
        else:
            fault = f"it has {len(row.cells)} cell{'s' * (len(row.cells) != 1)}, not {width}"
            yield row._replace(fault=f"{fault}; check its separators and quotes")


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

    asked = options.label_column
    labels = [finder.take(c) for c in ([asked] if isinstance(asked, str) else asked or [])]
    text = finder.take(options.text_column) if options.text_column else None
    title = finder.take(options.title_column) if options.title_column else None
    text = finder.find("text") if text is None else text
    title = finder.find("title") if title is None else title
    if not labels and (label := finder.find("label", required=options.labelled)) is not None:
        labels = [label]

    if not table.has_header and len(finder.free) == 2 and text is None and not labels:
        variety = {c: (len(set(values(c))), sum(map(len, values(c)))) for c in finder.free}
        label, text = sorted(finder.free, key=variety.__getitem__)
        labels, finder.free = [label], []
    if text is None and title is not None:
        text, title = title, None
    if text is None and len(finder.free) == 1:
        text = finder.free.pop()
    if text is None:
        raise finder.error("text", "has no column that is clearly the text")
    if not options.labelled:
        return Layout(text, title, ())

    if not labels and len(finder.free) == 1 and not table.has_header:
        labels = finder.free
    if not labels:
        labels = [c for c in finder.free if (v := set(values(c))) <= set(FLAGS) and v != {""}]
        if len(labels) < 2:
            raise finder.error("label", "has no column that is clearly the label")
    return Layout(text, title, tuple(labels))


FLAGS = {"": False, "0": False, "0.0": False, "1": True, "1.0": True}
FLAGS |= {spell(str(flag)): flag for flag in (False, True) for spell in (str, str.lower, str.upper)}


class _Finder:
    """Hands out each column at most once."""

    def __init__(self, columns: list[str], name: str) -> None:
        self._columns, self._name = columns, name
        self.free = list(range(len(columns)))

    def take(self, asked: str) -> int:
        exact = [c for c in self.free if self._columns[c] == asked]
        found = exact or [c for c in self.free if _key(self._columns[c]) == _key(asked)]
        if not found:
            raise ValueError(
                f"{self._name} has no column {asked!r}, or it is named twice. Its columns are "
                f"{self._listed()}."
            )
        self.free.remove(found[0])
        return found[0]

    def find(self, role: str, required: bool = True) -> int | None:
        keys = {c: _key(self._columns[c]) for c in self.free}
        found = [c for c, key in keys.items() if key == role]
        found = found or [c for c, key in keys.items() if _ROLES.get(key) == role]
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
