"""A labelling project: one SQLite file with a copy of the table, and a log of every step taken.

Steps are only ever added, or taken back whole. The classes and labels are what replaying them
gives. A label belongs to a text's `same_text_keys`, so it survives any change to the rows' order.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sktext.datasets.tables import TEST_COLUMN, ReadOptions, Row, Table

FORMAT_VERSION = 1
SUFFIX = ".sktext"
# The class "none of these". Where rows have several labels, it stands for an empty list.
NONE = 0
_APPLICATION_ID = b"sktx"
_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rows (
    position INTEGER PRIMARY KEY, key INTEGER NOT NULL, cells TEXT NOT NULL, labels TEXT);
CREATE TABLE IF NOT EXISTS removed_rows (key INTEGER PRIMARY KEY, title TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, author TEXT, time TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE IF NOT EXISTS class_edits (
    step INTEGER NOT NULL, id INTEGER NOT NULL, name TEXT, description TEXT,
    merged_into INTEGER, name_in_table TEXT);
CREATE TABLE IF NOT EXISTS decisions (
    step INTEGER NOT NULL, key INTEGER NOT NULL, classes TEXT NOT NULL, kind TEXT NOT NULL);
COMMIT;
"""
# So many texts are kept back for the test: a share of them, up to a number.
_TEST_SHARE, _MOST_TEST = 0.2, 1_000
_TEST_KINDS = ("test", "test skipped")


class ClassEdit(NamedTuple):
    """A class as it is from this step on. With no name it is gone: merged, or else deleted."""

    id: int
    name: str | None
    description: str = ""
    merged_into: int | None = None
    name_in_table: str | None = None


class Decision(NamedTuple):
    """`kind` is "single", "batch", "test", "review", "skipped" or "test skipped"."""

    key: int
    classes: tuple[int, ...]
    kind: str
    step: int = 0
    author: str | None = None


def is_project(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == _APPLICATION_ID


class Project:
    """An open project. It is not safe for two threads at once, but is for two processes.

    `classes` maps ids to their edits, `decisions` keys to the latest on each, and `labels` keys to
    class ids. The table's own labels are among those, unless a decision has replaced them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            try:
                # It holds the user's texts, so nobody else may read it.
                path.touch(0o600)
            except OSError as error:
                raise ValueError(
                    f"{path} cannot be written ({error.strerror}). Name another with `project=`."
                ) from None
        if path.stat().st_size and not is_project(path):
            raise ValueError(f"{path} is not a labelling project. Name another with `project=`.")
        with self._explaining():
            self._db = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
        try:
            with self._explaining():
                self._check_version()
                self._db.execute("PRAGMA synchronous = EXTRA")
                self._load()
        except BaseException:
            self.close()
            raise

    def _check_version(self) -> None:
        if not (version := self._value("PRAGMA user_version")):
            self._db.executescript(_SCHEMA)
        elif version > FORMAT_VERSION:
            raise ValueError(f"{self.path} was saved by a later sktext. Upgrade to open it.")

    def close(self) -> None:
        self._db.close()

    def refresh(self) -> bool:
        """Catch up with what another process has written, and say whether there was any."""
        with self._explaining():
            if is_stale := self._data_version != self._value("PRAGMA data_version"):
                self._load()
        return is_stale

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which sees the latest state and is on the disk when the block ends."""
        with self._explaining():
            self._db.execute("BEGIN IMMEDIATE")
            changes = self._db.total_changes
            try:
                self.refresh()
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                if self._db.total_changes != changes:
                    self._load()
                raise

    def add_step(
        self,
        author: str | None,
        edits: Sequence[ClassEdit] = (),
        decisions: Sequence[Decision] = (),
    ) -> None:
        """Call it while `writing`, as every method that changes the file."""
        step: Any = self._db.execute("INSERT INTO steps (author) VALUES (?)", [author]).lastrowid
        self._insert("class_edits", [(step, *edit) for edit in edits])
        self._insert("decisions", [(step, d.key, _json(d.classes), d.kind) for d in decisions])
        self.step = step
        self._apply(edits, [d._replace(step=step, author=author) for d in decisions])

    def undo(self, author: str) -> list[Decision] | None:
        """Take back the author's last step, and return its decisions; or None if there is none.

        What others have since decided of the same texts stands.
        """
        if (step := self._value("SELECT max(id) FROM steps WHERE author = ?", author)) is None:
            return None
        edited = {edit.id for edit in self._read_edits("step = ?", step)}
        later = self._read_edits("step > ?", step)
        used = {number for d in self._read_decisions("step > ?", step) for number in d.classes}
        made = edited - {edit.id for edit in self._read_edits("step < ?", step)}
        if made & used or edited & {n for edit in later for n in (edit.id, edit.merged_into)}:
            raise ValueError("That cannot be undone, since another tab has used the class since.")
        undone = self._read_decisions("step = ?", step)
        for table, column in [("class_edits", "step"), ("decisions", "step"), ("steps", "id")]:
            self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", [step])
        self._replay()
        if len(self.ids) < len(self.classes):
            raise ValueError("That cannot be undone, since another class has taken the name.")
        return undone

    def set(self, **settings: Any) -> None:
        self._insert("settings", [(name, _json(value)) for name, value in settings.items()])
        self.settings |= settings

    def store_table(
        self,
        keys: list[int],
        cells: Iterable[Sequence[Any]],
        labels: Iterable[list[str] | None],
        **layout: Any,
    ) -> None:
        """Replace the copy of the table. A labelled text that it now lacks is kept apart.

        `layout` has the `columns`; the `roles`, which name the text's, any title's, and one for the
        label; and `multilabel`, for whether the table's labels are lists.
        """
        names = [None if each is None else _json(each) for each in labels]
        rows = list(zip(range(len(keys)), keys, map(_json, cells), names, strict=True))
        digest = blake2b(ascii([layout, rows]).encode()).hexdigest()
        if digest == self.settings.get("digest"):
            return
        present = set(keys)
        if self.decisions and present.isdisjoint(self.decisions):
            raise ValueError(
                f"{self.path} holds labels for other texts than these. Check `text_column=`, or "
                "start a new project by naming it with `project=`."
            )
        gone = self.decisions.keys() - present
        for key, old, _ in self._read_rows() if gone else ():
            if key in gone:
                texts = (_json(old[c] if c is not None else "") for c in self._text_columns())
                self._insert("removed_rows", [(key, *texts)])
        self._db.execute("DELETE FROM rows")
        self._insert("rows", rows)
        self._db.execute("DELETE FROM removed_rows WHERE key IN (SELECT key FROM rows)")
        self.set(digest=digest, **layout)
        for name in sorted({name for each in set(names) if each for name in json.loads(each)}):
            if name not in self._ids_in_table:
                known = self.classes.get(self.ids.get(name, -1)) or ClassEdit(self.next_id, name)
                self.add_step(None, [known._replace(name_in_table=name)])
        self._load()

    def removed_rows(self) -> list[tuple[int, Any, Any]]:
        """The key, title and text of each labelled row that the table no longer has."""
        found = self._db.execute("SELECT * FROM removed_rows").fetchall()
        return [(key, *map(json.loads, texts)) for key, *texts in found if key in self.labels]

    @property
    def next_id(self) -> int:
        return max([NONE, *self._edits]) + 1

    @property
    def multilabel(self) -> bool:
        return self.settings.get("multilabel", False) or any(len(of) > 1 for of in +self._sizes)

    def count(self) -> Counter[int]:
        """How many texts each class has."""
        counts = Counter[int]()
        for classes, size in (+self._sizes).items():
            counts.update(dict.fromkeys(classes, size))
        return counts

    def name(self, classes: Iterable[int]) -> Any:
        """A label as tables have it: a name, or where rows have several, a list of names."""
        classes = self._resolve(classes)
        if self.multilabel:
            return [self.classes[number].name for number in classes if number != NONE]
        return self.classes[classes[0]].name if classes else None

    def row_label(self, key: int, in_table: Sequence[str] | None) -> tuple[int, ...]:
        """Until a person decides, copies of a text each keep the label that the table gave them."""
        if in_table is None or key in self.decisions:
            return self.labels.get(key, ())
        return self._resolve(self._number(in_table))

    @cached_property
    def _ranked(self) -> list[int]:
        """Every text's key, in a random order that does not depend on which others there are."""
        mask = self.settings.get("test_order", 0)
        keys = np.array(self._db.execute("SELECT key FROM rows WHERE key").fetchall(), np.int64)
        return (np.unique(keys ^ mask) ^ mask).tolist()

    def split_test(self) -> tuple[list[int], list[int]]:
        """Return the keys of the test, and of the texts that wait to join it, the next first.

        The test is every labelled text up to some place in a random order, so it is a random
        sample however the labels came. Its texts stay in it when the table grows.
        """
        asked = self._asked_as_test
        size = min(int(_TEST_SHARE * len(self._ranked)), _MOST_TEST)
        if not asked.issubset(kept := self._ranked[:size]):
            places = (n + 1 for n, key in enumerate(self._ranked) if key in asked)
            kept = self._ranked[: max([size, *places])]
        end = max((n + 1 for n, key in enumerate(kept) if key in asked), default=0)
        while end < len(kept) and (kept[end] in self.labels or kept[end] in self.skipped):
            end += 1
        test = [key for key in kept[:end] if key in self.labels]
        return test, [key for key in kept if key not in self.labels]

    def as_table(self, options: ReadOptions) -> tuple[Table, dict[str, list[str]]]:
        """The rows with their present labels and a mark on the test's, and the columns' roles."""
        if options.sheet not in (None, "train", "test"):
            raise ValueError(f"A project's `sheet=` is 'train' or 'test'; got {options.sheet!r}.")
        if "columns" not in self.settings:
            return Table([], iter(())), {}
        columns, roles = self.settings["columns"], self.settings["roles"]
        kept = [n for n, name in enumerate(columns) if name not in (*roles["label"], TEST_COLUMN)]
        found = [(key, cells, self.row_label(key, own)) for key, cells, own in self._read_rows()]
        for key, *texts in self.removed_rows() if options.labelled else ():
            given = dict(zip(self._text_columns(), texts, strict=True))
            found.append((key, list(map(given.get, range(len(columns)))), self.labels[key]))
        test, rows = set(self.split_test()[0]), []
        needs_label = options.labelled and not options.partly_labelled
        for number, (key, cells, classes) in enumerate(found, start=1):
            if (classes or not needs_label) and options.sheet != ("test", "train")[key in test]:
                added = [self.name(classes) if classes else None, key in test or None]
                rows.append(Row(f"row {number}", [*(cells[n] for n in kept), *added]))
        return Table([*(columns[n] for n in kept), *roles["label"], TEST_COLUMN], iter(rows)), roles

    def _load(self) -> None:
        self._data_version = self._value("PRAGMA data_version")
        stored = self._db.execute("SELECT name, value FROM settings").fetchall()
        self.settings: dict[str, Any] = {name: json.loads(value) for name, value in stored}
        # By key, since a table may be sorted by label. Of copies that differ, the first stands.
        query = "SELECT key, labels FROM rows WHERE key AND labels NOTNULL ORDER BY key, -position"
        self._in_table: dict[int, str] = dict(self._db.execute(query))
        vars(self).pop("_ranked", None)
        self._replay()

    def _replay(self) -> None:
        self.step = self._value("SELECT coalesce(max(id), 0) FROM steps")
        self._edits: dict[int, ClassEdit] = {}
        self._ids_in_table: dict[str, int] = {}
        self.decisions: dict[int, Decision] = {}
        self._asked_as_test: set[int] = set()
        self.skipped: dict[int, None] = {}
        self.n_since_test = 0
        self._apply(self._read_edits(), self._read_decisions(), is_whole=True)

    def _apply(
        self, edits: Sequence[ClassEdit], decisions: Sequence[Decision], is_whole: bool = False
    ) -> None:
        self._edits |= {edit.id: edit for edit in edits}
        self._ids_in_table |= {e.name_in_table: e.id for e in edits if e.name_in_table is not None}
        self.classes = {number: edit for number, edit in self._edits.items() if edit.name}
        self.ids: dict[Any, int] = {edit.name: number for number, edit in self.classes.items()}
        for decision in decisions:
            self.decisions[decision.key] = decision
            self.skipped.pop(decision.key, None)
            if not decision.classes:
                self.skipped[decision.key] = None
            self.n_since_test += decision.kind in ("single", "skipped")
            if decision.kind in _TEST_KINDS:
                self._asked_as_test.add(decision.key)
                self.n_since_test = 0
        if is_whole or any(not edit.name for edit in edits):
            known = {each: self._number(json.loads(each)) for each in set(self._in_table.values())}
            known = {each: self._resolve(numbers) for each, numbers in known.items()}
            self.labels = {key: known[each] for key, each in self._in_table.items() if known[each]}
            self._sizes = Counter(self.labels.values())
            decisions = list(self.decisions.values())
        for key, given, *_ in decisions:
            self._sizes[self.labels.pop(key, ())] -= 1
            if classes := self._resolve(given):
                self.labels[key] = classes
                self._sizes[classes] += 1

    def _number(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(self._ids_in_table.get(name, -1) for name in names) or (NONE,)

    def _resolve(self, classes: Iterable[int]) -> tuple[int, ...]:
        """Follow merges, and drop what was deleted."""
        found = set()
        for number in classes:
            while number in self._edits and (into := self._edits[number].merged_into) is not None:
                number = into
            if number in self.classes or (number == NONE and self.settings.get("multilabel")):
                found.add(number)
        return tuple(sorted(found - {NONE} or found))

    def _text_columns(self) -> list[int | None]:
        """Where the title and the text stand among the cells."""
        columns, roles = self.settings["columns"], self.settings["roles"]
        return [columns.index(*of) if of else None for of in (roles["title"], roles["text"])]

    def _read_rows(self) -> Iterator[tuple[int, list[Any], list[str] | None]]:
        query = "SELECT key, cells, labels FROM rows ORDER BY position"
        for key, cells, labels in self._db.execute(query).fetchall():
            yield key, json.loads(cells), labels and json.loads(labels)

    def _read_edits(self, where: str = "1", *values: Any) -> list[ClassEdit]:
        query = f"SELECT * FROM class_edits WHERE {where} ORDER BY rowid"
        return [ClassEdit(*edit) for _, *edit in self._db.execute(query, values)]

    def _read_decisions(self, where: str = "1", *values: Any) -> list[Decision]:
        query = (
            "SELECT key, classes, kind, step, author FROM decisions JOIN steps ON step = steps.id "
            f"WHERE {where} ORDER BY decisions.rowid"
        )
        found = self._db.execute(query, values).fetchall()
        parsed = {each: tuple(json.loads(each)) for each in {row[1] for row in found}}
        return [Decision(key, parsed[classes], *rest) for key, classes, *rest in found]

    def _insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self._db.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)

    def _value(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchall()[0][0]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(
                f"{self.path} could not be saved or read ({error}). If the disk is full, make "
                "room and try again. Nothing that was saved is lost."
            ) from None
        except sqlite3.ProgrammingError:
            raise ValueError(f"{self.path} has been closed. Open it again.") from None
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path} is damaged ({error}). Restore a copy of it.") from None


def read_project(path: Path, options: ReadOptions) -> tuple[Table, dict[str, list[str]]]:
    with closing(Project(path)) as project:
        return project.as_table(options)


def _json(value: Any) -> str:
    """SQLite refuses a lone surrogate, so that is escaped."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()
