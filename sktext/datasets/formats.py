"""From files, folders or a frame to a table: delimited text, JSON, xlsx, Parquet and Arrow."""

import importlib.util
import io
import json
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice, starmap
from pathlib import Path
from statistics import mode
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from sktext.datasets.columns import PREFIX, ROLES, column_key, known_names, table_from_grid
from sktext.datasets.tables import (
    MAX_RECORD_LENGTH,
    NUMBER,
    ROWS_TO_FIND_FIELDS_IN,
    Line,
    ReadOptions,
    Row,
    Table,
    cell_text,
    open_text,
    plural,
    read_lines,
    too_long,
    unescape,
)
from sktext.system.extras import require_extra
from sktext.system.messages import warn

_ALIASES = {".xlsm": ".xlsx", ".pq": ".parquet"}
_ALIASES |= dict.fromkeys([".feather", ".ipc", ".arrows"], ".arrow")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".parquet", ".arrow")
# Each with its suffixes, and how its files begin where that is unlike any text.
_UNREAD = {
    "an ARFF file": (
        ".arff",
        rb"(?:\s|%[^\n]*\n)*(?i:@relation\s[^\n]*\n(?:\s|%[^\n]*\n)*@attribute\s)",
    ),
    "an old or locked Office file": (".xls .doc", rb"\xd0\xcf\x11\xe0"),
    "a document": (".xlsb .ods .numbers .docx .odt .rtf", rb"\{\\rtf1"),
    "a PDF": (".pdf", rb"%PDF-\d"),
    "an archive": (
        ".zip .rar .7z .tar .tgz .bz2 .xz .zst",
        rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    ),
    "XML or HTML": (".xml .html .htm", rb"<\?xml "),
    "a pickle": (".joblib .pkl .pickle", rb"\x80[\x04\x05]\x95"),
    "a database": (".sqlite .db .duckdb", rb"SQLite format 3\0"),
    "a statistics package's file": (".sav .dta .rds .rdata .sas7bdat", rb"\$FL[23]@"),
    "an Avro, ORC, HDF5 or spaCy file": (".avro .orc .h5 .hdf5 .spacy", rb"Obj\x01|\x89HDF"),
}
UNREAD_FORMATS = [suffix for suffixes, _ in _UNREAD.values() for suffix in suffixes.split()]

_LINES_TO_JUDGE_BY, _LINES_TO_A_HEADER, _LINES_TO_A_LONE_NAME = 100, 40, 5
_HALF, _NEARLY_ALL = 0.5, 0.9
_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+)\s*")
_QUOTED = r'[^"]*(?:""[^"]*)*'

# The csv module's limit on a cell is process-wide, but a second instance of it has its own.
_spec: Any = importlib.util.find_spec("_csv")
_csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(MAX_RECORD_LENGTH)

_CHUNK = 1 << 20
_ROWS_AS_LINES = re.compile(r"[\s\ufeff]*\[ *[^][{\s][^\n]*\],?\s*\n\s*\[")
_BETWEEN_RECORDS: Any = re.compile(r"[\s,\ufeff]*")

Record = tuple[str, Any]  # a place, and the value there or the error in parsing it

# A sheet is read whole, and a small archive can unpack to any size.
_MAX_WORKBOOK_BYTES = 2**30
_MAX_SPARSE_AREA, _MAX_AREA_A_FILLED_CELL = 20_000_000, 100
_LONGEST_NOTES = 50
_FILLED_CELL = re.compile(rb'[<:]c (?:[^>]*? )?r="([A-Z]+)(\d+)"[^>]*(?<!/)>')

_CLUTTER = frozenset(["thumbs.db", "desktop.ini", "__macosx", "__pycache__"])
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?:train|test)(?:ing)?|dev|e?val|valid(?:ation)?)(?![a-z])|(?:训练|测试|验证)集"
)
# What programs leave beside the shards that they write.
_NOTES = re.compile(r"(?i)_.*|(readme|licen[cs]e)(\.\w+)?|(dataset_(infos?|dict)|state)\.json")


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    if path.is_dir():
        yield _read_shards(path, options) or _read_documents(path, options)
    elif (suffix := _find_format(path)) == ".xlsx":
        yield _read_xlsx(path, options)
    elif suffix in (".parquet", ".arrow"):
        yield _read_arrow(path, suffix[1:].title())
    else:
        with open_text(path, options) as file:
            yield _read_text(file, suffix, options, str(path))


def _suffix_of(path: Path) -> str:
    suffix = Path(re.sub(r"\.gz$|(?<=\.parquet)\.(gzip|snappy)$", "", path.name.lower())).suffix
    return _ALIASES.get(suffix, suffix)


def _find_format(path: Path) -> str:
    """The suffix to read a file by."""
    if (suffix := _suffix_of(path)) in (".xlsx", ".parquet", ".arrow"):
        return suffix
    start = b""
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PAR1\x15"):
        return ".parquet"
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return ".arrow"
    named = [kind for kind, (suffixes, _) in _UNREAD.items() if suffix in suffixes.split()]
    if found := named or [kind for kind, (_, mark) in _UNREAD.items() if re.match(mark, start)]:
        remedy = "Unpack it, or save" if found[0] == "an archive" else "Save"
        raise ValueError(
            f"{path} is {found[0]}, which cannot be read. {remedy} its table as CSV, xlsx, JSON "
            "Lines or Parquet, with a name that ends so."
        )
    return suffix


def _read_text(file: IO[str], suffix: str, options: ReadOptions, name: str) -> Table:
    if suffix == ".json":
        return _read_json(file, name, options, bool(_ROWS_AS_LINES.match(file.read(_CHUNK))))
    first = next(rest := read_lines(file, name), (1, ""))
    lines, is_json = chain([first], rest), suffix in (".jsonl", ".ndjson")
    is_one_value = re.match(r'\[\s*\{\s*("|$)|[\[{]\s*$', first[1])
    is_told = suffix in (".csv", ".tsv") or options.delimiter
    if not is_json and (is_told or not (is_one_value or re.match(r'\{".*\}$', first[1]))):
        return _read_delimited(lines, suffix, options)
    if not file.seekable():
        file = io.StringIO("\n".join(line for _, line in lines))
    return _read_json(file, name, options, by_line=not is_one_value)


def _read_delimited(lines: Iterator[Line], suffix: str, options: ReadOptions) -> Table:
    top = list(islice(lines, _LINES_TO_JUDGE_BY))
    lines, filled = chain(top, lines), [line for _, line in top if line.strip()] or [""]
    is_table = suffix in (".csv", ".tsv")
    if options.delimiter:
        dialect = _sniff(_WORDS.get(options.delimiter, options.delimiter), top, is_table, options)
    elif suffix == ".csv":
        tried = [_sniff(mark, top, is_table, options) for mark in ",;\t|"]
        dialect = max(tried, key=lambda one: (one.has_header, one.share))
        if known_names([filled[0].strip('" ')], options) and not dialect.has_header:
            dialect = tried[0]
    else:
        tried = [_sniff(mark, top, is_table, options) for mark in "\t,;|"]
        dialect = tried[0] if tried[0].share else max(tried, key=lambda one: one.has_header)
        if not (is_table or dialect.has_header or dialect.share):
            dialect = _sniff("none", top, is_table, options)
    has_prefixes = 2 * sum(PREFIX in line for line in filled) >= len(filled)
    if has_prefixes and _is_fasttext(dialect, suffix, options):
        return Table(["text", "label"], (_fasttext_row(*n) for n in lines if n[1].strip()))
    rows = _split_rows(lines, dialect.mark, top if dialect.mark == "\t" else [])
    expect_header = is_table and dialect.mark != "\t" and PREFIX not in filled[0]
    table = table_from_grid(rows, options, expect_header, is_list=not is_table)
    table.has_prefixes = has_prefixes
    return table


class _Dialect(NamedTuple):
    """The first lines as one delimiter splits them."""

    mark: str
    rows: list[list[str]]
    has_header: bool
    share: float  # of the rows that have the usual width; 0 if under half


def _sniff(mark: str, top: list[Line], is_table: bool, options: ReadOptions) -> _Dialect:
    rows = [row.cells for row in _split_rows(iter(top), mark, []) if any(row.cells)]
    wide = [cells for cells in rows if len(cells) > 1]
    share = max(Counter(map(len, wide)).values(), default=0) / max(len(rows), 1)
    n_names = [len(known_names(cells, options)) for cells in wide[:_LINES_TO_A_HEADER]]
    # A first word such as "Review," is no header of a file that isn't otherwise a table.
    is_regular = share > (_HALF if is_table else _NEARLY_ALL)
    has_header = (is_table and max(n_names, default=0) > 1) or (
        is_regular and any(n_names[:_LINES_TO_A_LONE_NAME])
    )
    return _Dialect(mark, rows, has_header, share if share >= _HALF else 0)


def _is_fasttext(dialect: _Dialect, suffix: str, options: ReadOptions) -> bool:
    """Whether lines that hold the prefix are fastText's, and not rows of a table."""
    if options.delimiter or dialect.has_header:
        return dialect.mark == "none"
    labels = [cell for cells in dialect.rows for cell in cells if PREFIX in cell]
    if dialect.share <= _HALF or len(labels) > len(dialect.rows):
        return True
    if suffix == ".tsv" or options.header or options.named():
        return False
    if dialect.share <= _NEARLY_ALL and all(" " in label for label in labels):
        return True
    has_words = [" " in label.strip() for label in labels]
    if all(has_words):
        raise ValueError(
            f"{labels[0][:80]!r} could be one label, or fastText's label and words. Pass "
            f"`delimiter={dialect.mark!r}` for a table, or `delimiter='none'` for fastText."
        )
    return suffix != ".csv" and not any(has_words)


def _fasttext_row(number: int, line: str) -> Row:
    labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)
    return Row(f"line {number}", [text, labels if len(labels) > 1 else "".join(labels)])


def _split_rows(lines: Iterator[Line], mark: str, top: list[Line]) -> Iterator[Row]:
    """Split lines into cells. Where csv finds a stray quote, it is text, and the line a row."""
    ahead: deque[Line] = deque()

    def following(taken: list[Line]) -> Iterator[str]:
        yield taken[0][1] + "\n"
        while line := ahead.popleft() if ahead else next(lines, None):
            taken.append(line)
            yield line[1] + "\n"

    while first := ahead.popleft() if ahead else next(lines, None):
        taken, place, line, fault = [first], f"line {first[0]}", first[1], None
        if mark == "none" or not (line.strip() or mark in line):
            cells = [line] if line.strip() else []
        elif mark == " " or len(mark) > 1 or '"' not in line:
            cells = line.split(None, 1) if mark == " " else line.split(mark)
        else:
            try:
                cells = next(
                    _csv.reader(following(taken), delimiter=mark, strict=1, skipinitialspace=1)
                )
            except _csv.Error:
                cells = []
            if not cells or (top and len(taken) > 1 and _are_rows(taken, cells, top)):
                ahead.extendleft(reversed(taken[1:]))
                m = re.escape(mark)
                found = re.findall(rf'{m}(?: *"({_QUOTED})" *(?={m}|\Z)|([^{m}]*))', mark + line)
                cells = [quoted.replace('""', '"') or plain for quoted, plain in found]
                if mark != "\t" and any(re.fullmatch(f' *"{_QUOTED}', c) for _, c in found):
                    fault = "a quote opens and never closes"
        yield Row(place, list(map(unescape, cells)), fault)


def _values(lines: str) -> list[str]:
    """The cells of tab-separated lines, with all numbers alike."""
    return re.split("[\t\n]", NUMBER.sub("0", lines))


def _are_rows(lines: list[Line], cells: list[str], top: list[Line]) -> bool:
    """Whether tab-separated lines whose quotes pair up are rows of a file that quotes nothing."""
    counts = [line.rstrip().count("\t") for _, line in top if '"' not in line and "\t" in line]
    n_tabs = mode(counts or [lines[0][1].rstrip().count("\t")])
    is_whole = [line.rstrip().count("\t") <= n_tabs <= line.count("\t") for _, line in lines]
    if not (n_tabs and is_whole[0] and is_whole[-1]):
        return False
    # A program that quotes leaves no quote astray, and doubles those inside a cell.
    sample = "\n".join(line for _, line in top)
    unquoted = re.sub(rf'(?m)(?<![^\t\n])"{_QUOTED}(?:"(?=\t|$)|\Z)', "", sample)
    if '"' in unquoted or len(cells) != n_tabs + 1:
        return True
    if '""' in sample:
        return False
    # Between two rows, the quotes would hold a label or an id like those of other rows.
    inside = {value for cell in cells if "\n" in cell for value in _values(cell)[1:-1] if value}
    outside = "\t".join([unquoted, *(cell for cell in cells if "\n" not in cell)])
    are_rows = not inside.isdisjoint(_values(outside))
    if are_rows or (all(is_whole) and len(lines) > 2):
        warn(
            f"Lines {lines[0][0]} to {lines[-1][0]} could be several rows, or one with a quoted "
            f"text, and are read as {'several' if are_rows else 'one'}. CSV leaves no such doubt."
        )
    return are_rows


def _number(written: str) -> float | str:
    """The label 1.10 is not the label 1.1."""
    number = float(written)
    return number if number.is_integer() or repr(number) == written else written


_DECODER = json.JSONDecoder(parse_float=_number, strict=False)


def _read_json(file: IO[str], name: str, options: ReadOptions, by_line: bool) -> Table:
    """A record a line; or a list of them, one after another, or an object that holds the table."""

    def records() -> Iterator[Record]:
        file.seek(0)
        if not by_line:
            return _top_level_values(file, name)
        return ((f"line {n}", _parse(line)) for n, line in read_lines(file, name) if line.strip())

    first = [] if by_line else list(islice(records(), 2))
    if len(first) == 1 and (inner := _unwrap(first[0][1], name, options.sheet)) is not None:
        return _record_table(lambda: ((f"record {n}", r) for n, r in enumerate(inner, 1)), options)
    return _record_table(records, options)


def _parse(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return error


def _unwrap(value: Any, name: str, sheet: str | None) -> list[Any] | None:
    if not (isinstance(value, dict) and value):
        return None
    if any(ROLES.get(column_key(key)) == "text" and type(value[key]) is str for key in value):
        return None
    parts: Any = list(value.values())
    # One record of a labelling tool, and not an object that holds a table.
    if isinstance(value.get("data"), dict) and "annotations" in value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        keys = list(map(str, value["columns"]))
        rows = (r if isinstance(r, list) and len(r) == len(keys) else None for r in value["data"])
        return [row and dict(zip(keys, row, strict=True)) for row in rows]
    if all(isinstance(part, dict) for part in parts):
        if any(column_key(key) in ROLES for key in parts[0]) or all(map(str.isdigit, value)):
            return parts
        return [{key: value[key].get(row) for key in value} for row in parts[0]]
    kinds = {key: type(part[0]) for key, part in value.items() if isinstance(part, list) and part}
    tables = [key for key in kinds if kinds[key] is dict]
    is_even = len(kinds) == len(parts) and len(set(map(len, parts))) == 1
    if is_even and not tables and set(kinds.values()) != {list}:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    tables = tables or [key for key in kinds if kinds[key] is list]
    if tables and sheet not in tables and (sheet or len(tables) > 1):
        raise ValueError(f"{name} holds the tables {tables}. Choose one with `sheet=`.")
    return value[sheet or tables[0]] if tables else None


def _top_level_values(file: IO[str], name: str) -> Iterator[Record]:
    """The items of a list, or values one after another, without holding more than the limit."""
    buffer, position, line, in_list = "", 0, 1, None
    while True:
        start = _BETWEEN_RECORDS.match(buffer, position).end()
        line, position = line + buffer.count("\n", position, start), start
        if in_list is None and position < len(buffer):
            in_list = buffer[position] == "["
            position += in_list
        elif in_list and buffer.startswith("]", position):
            position, in_list = position + 1, None
        elif found := _next_value(buffer, position, name, line):
            value, end = found
            yield f"line {line}", value
            line, position = line + buffer.count("\n", position, end), end
        elif (held := len(buffer) - position) >= MAX_RECORD_LENGTH:
            raise too_long(f"{name}, line {line}")
        elif more := file.read(min(max(_CHUNK, held), MAX_RECORD_LENGTH - held)):
            buffer, position = buffer[position:] + more, 0
        elif held or in_list:
            raise ValueError(f"{name}, line {line}: the JSON breaks off, or ends badly. Mend it.")
        else:
            return


def _next_value(text: str, start: int, name: str, line: int) -> tuple[Any, int] | None:
    """The value at `start` and its end, or None if it may go on past the text."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or error.pos > len(text) - len("-Infinity"):
            return None
        if (resume := text.find("\n{", start)) > 0:
            return error, resume
        line += text.count("\n", start, error.pos)
        raise ValueError(f"{name}, line {line}: it is not JSON ({error.msg}). Mend it.") from None


def _record_table(read: Callable[[], Iterator[Record]], options: ReadOptions) -> Table:
    """The records are read twice, since the last may be the first to have a label."""

    def records() -> Iterator[Record]:
        return ((place, {"text": r} if type(r) is str else r) for place, r in read())

    is_grid = all(isinstance(record, list) for _, record in islice(records(), 2))
    is_filled, late = dict[str, bool](), {}
    for number, (_, record) in enumerate([] if is_grid else records()):
        for key, cell in record.items() if isinstance(record, dict) else ():
            if not is_filled.get(key):
                is_filled[key] = cell not in (None, "", [], {})
                if number >= ROWS_TO_FIND_FIELDS_IN:
                    late[key] = cell
    keys = [] if is_grid else list(is_filled) or ["text", "label"]

    def row(place: str, record: Any) -> Row:
        if isinstance(record, json.JSONDecodeError):
            return Row(place, [], f"it is not JSON ({record.msg})")
        if isinstance(record, list) and is_grid:
            return Row(place, record)
        if is_grid or not isinstance(record, dict):
            return Row(place, [], f"it is not a JSON {'list' if is_grid else 'object'}")
        absent = tuple(column for column, key in enumerate(keys) if key not in record)
        return Row(place, list(map(record.get, keys)), absent=absent)

    rows = starmap(row, records())
    if is_grid:
        return table_from_grid(rows, options, expect_header=False)
    return Table(keys, rows, late=late)


def _read_xlsx(path: Path, options: ReadOptions) -> Table:
    require_extra("python_calamine", "files", "Reading xlsx")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=True)
                for name in book.sheet_names
            }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(
            f"{path} is not a whole xlsx workbook ({error}). Save it again, without a password."
        ) from None
    filled = [name for name in shown if sheets[name].height] or list(sheets)[:1]
    names = filled if options.sheet is None else [name for name in sheets if name == options.sheet]
    tables = {name: table_from_grid(_sheet_rows(sheets[name]), options, True) for name in names}
    # A page of notes is short, and has no column of texts.
    given = options.named().get("text") or [*options.remembered.get("text", [])]
    texts = {*map(column_key, given), *(key for key in ROLES if ROLES[key] == "text")}
    n_needed = 2 if options.labelled else 1
    wide = [name for name in names if len(tables[name].columns) >= n_needed] or names
    found = [name for name in wide if texts & set(map(column_key, tables[name].columns))] or wide
    found += [name for name in wide if name not in found and sheets[name].height > _LONGEST_NOTES]
    if len(found) != 1:
        raise ValueError(f"{path} has the sheets {filled}. Choose one with `sheet=`.")
    if len(sheets) > 1:
        tables[found[0]].choices.append(f"sheet: {found[0]!r}")
    return tables[found[0]]


def _check_size(path: Path) -> None:
    """calamine sets memory aside for every cell up to the farthest, even the empty ones."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_WORKBOOK_BYTES:
            raise ValueError(f"{path} unpacks to over the limit of 1 GiB. Save it as CSV.")
        for part in (name for name in archive.namelist() if "worksheets/" in name):
            count, right, bottom = 0, (0, b"", b""), (0, b"", b"")
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                count, right = count + 1, max(right, (len(cell[1]), cell[1], cell[2]))
                bottom = max(bottom, (int(cell[2]), cell[1], cell[2]))
            width = sum((letter - 64) * 26**n for n, letter in enumerate(right[1][::-1]))
            if width * bottom[0] > max(_MAX_SPARSE_AREA, _MAX_AREA_A_FILLED_CELL * count):
                far = b" and ".join(dict.fromkeys([b"".join(right[1:]), b"".join(bottom[1:])]))
                raise ValueError(
                    f"{path}: {Path(part).stem} is nearly empty, but reaches as far as "
                    f"{far.decode()}. Delete the stray cell that lies outside the table."
                )


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    grid = sheet.to_python(skip_empty_area=False)
    # A cell that is merged down several rows stands in each that has cells of its own.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for cells in grid[top + 1 : bottom + 1]:
            if column < len(cells) and any(map(cell_text, cells)):
                cells[column] = grid[top][column]
    for number, cells in enumerate(grid, start=1):
        cells = [re.sub("\r\n?", "\n", c) if type(c) is str and "\r" in c else c for c in cells]
        # Excel keeps a CSV's apostrophes when it saves one as a workbook.
        yield Row(f"row {number}", [unescape(c) if type(c) is str else c for c in cells])


def _read_arrow(path: Path, kind: str) -> Table:
    """Parquet, or Arrow as a file (Feather) or as a stream, which is how Hugging Face saves it."""
    require_extra("pyarrow", "files", f"Reading {kind}")
    from pyarrow import ArrowException, ipc, parquet

    def names_and_rows() -> Iterator[Any]:
        try:
            with path.open("rb") as stream:
                if kind == "Parquet":
                    file = parquet.ParquetFile(stream)
                    schema, batches = file.schema_arrow, file.iter_batches(batch_size=1_024)
                elif stream.peek().startswith(b"ARROW1"):
                    file = ipc.open_file(stream)
                    batches = map(file.get_batch, range(file.num_record_batches))
                    schema = file.schema
                else:
                    batches = ipc.open_stream(stream)
                    schema = batches.schema
                yield (names := [c for c in schema.names if "__index_level_" not in c])
                records = (record for batch in batches for record in batch.to_pylist())
                for number, record in enumerate(records, start=1):
                    yield Row(f"row {number}", [record[name] for name in names])
        except ArrowException as error:
            raise ValueError(f"{path} is not a whole {kind} file ({error}).") from None

    return Table(next(rows := names_and_rows()), rows)


def read_frame(data: Any) -> Table:
    # Not at the top: the command line's help loads no pandas.
    import numpy as np
    import pandas as pd

    from sktext.base.inputs import as_pandas

    def plain(cell: Any) -> Any:
        if isinstance(cell, dict):
            return {key: plain(inner) for key, inner in cell.items()}
        if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
            return list(map(plain, sorted(cell, key=str) if isinstance(cell, Set) else cell))
        return cell.item() if isinstance(cell, np.number | np.bool_) else cell

    if isinstance(frame := as_pandas(data), pd.Series):
        frame = frame.to_frame(frame.name or "text")
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            "Expected a path, a list of paths, or a table of pandas, polars or Arrow; got "
            f"{type(data).__name__}."
        )
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"The table has more than one column named {name!r}. Rename the others.")
    records = frame.astype(object).where(frame.notna(), None).to_numpy()
    rows = (Row(f"row {n}", list(map(plain, cells))) for n, cells in enumerate(records, start=1))
    return Table(list(map(str, frame.columns)), rows)


def join_files(files: dict[str, Path], options: ReadOptions) -> Table:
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
                    place = f"{name}, {row.place}"
                    yield Row(place, list(map(cells.get, names)), row.fault, absent)

    choices = [*joined.choices, plural(len(files), "file")]
    return replace(joined, columns=list(names.values()), rows=rows(), choices=choices)


def _read_shards(folder: Path, options: ReadOptions) -> Table | None:
    return join_files(*found) if (found := find_shards(folder, options)) else None


def find_shards(folder: Path, options: ReadOptions) -> tuple[dict[str, Path], ReadOptions] | None:
    """The files by name, if they are tables, and how to read them. `sheet` may choose a split."""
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
        return chosen, replace(options, sheet=None)
    if len(set(splits.values())) > 1:
        raise ValueError(
            f"{folder} holds splits ({', '.join(sorted({*chain(*splits.values())}))}), which must "
            "not be mixed. Give one of its files, or choose a split with `sheet=`."
        )
    return files, options


def _is_shard(name: str) -> bool:
    """In a class's folder, a JSON file is one document. Spark's lines of text have no suffix."""
    suffix = _suffix_of(Path(name))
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
