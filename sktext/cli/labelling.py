"""The sheet that suggest writes: the rows to label, and then every label given so far."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.inputs import check_texts
from sktext.cli.corpora import read_rows
from sktext.cli.hints import name_columns
from sktext.cli.output import unused_names
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.corpus import Sheet
from sktext.datasets.tables import ReadOptions


class LabellingSheet:
    """Gathers the labels of the `pool` and of `earlier` sheets. Of two, the later one's stands.

    Attributes
    ----------
    corpus : DataFrame
        The labelled rows, with the columns of the pool's corpus.
    roles : dict
        The sheet's own columns, by role.
    """

    def __init__(self, pool: Sheet, reading: ReadOptions, earlier: Sequence[Path]) -> None:
        self._pool, self._reading = _name_numbered_columns(pool), reading
        self.roles = dict(self._pool.cells.attrs["roles"])
        has_labels = bool(self.label_columns)
        if not has_labels:
            named = reading.named()
            self.roles |= {role: named[role] for role in ("label", "level") if role in named}
        sheets = [read_rows(path, self._options_for(path), whole=True) for path in earlier]
        if not self.label_columns:
            last = sheets[-1].cells.attrs["roles"] if sheets else {}
            self.roles |= {role: last[role] for role in ("label", "level") if last.get(role)}
        if not self.label_columns:
            self.roles["label"] = unused_names(["label"], pool.cells)

        # In the pool, an empty list of labels is a row that waits for them.
        parts = [self._pool.take(pool.corpus["label"].map(bool).to_numpy())]
        parts += [self._align(sheet, path) for sheet, path in zip(sheets, earlier, strict=True)]
        standing = _standing_rows([_exact_texts(part.corpus) for part in parts])
        corpora = (
            part.corpus.reindex(columns=pool.corpus.columns, fill_value="") for part in parts
        )
        self.corpus = pd.concat(corpora, ignore_index=True)
        self._cells = pd.concat([part.cells for part in parts])
        # A correction's label goes to every copy, each of which keeps its own other cells.
        rows, sources = standing
        labels = self._cells.reindex(columns=self.label_columns).to_numpy(object)[sources]
        self._cells = self._cells.iloc[rows].copy()
        self._cells[self.label_columns] = labels
        self.corpus = self.corpus.iloc[rows].assign(label=self.corpus["label"].to_numpy()[sources])

    @property
    def label_columns(self) -> list[str]:
        return self.roles.get("level") or self.roles["label"]

    def tabulate(self, asked: np.ndarray) -> tuple[list[str], list[list[Any]]]:
        """The columns and the rows, given the positions in the pool of those to label."""
        columns = list(dict.fromkeys([*self._pool.cells, *self.label_columns, *self._cells]))
        parts = (
            self._pool.cells.iloc[asked].drop(columns=self.label_columns, errors="ignore"),
            self._cells,
        )
        rows = [row for part in parts for row in part.reindex(columns=columns).to_numpy(object)]
        return columns, list(map(list, rows))

    def options(self) -> ReadOptions:
        """How train must read the sheet. A column of its role's own name needs no option."""
        unusual = {role: of for role, of in self.roles.items() if not self._is_usual(role)}
        return name_columns(self._label_options(), unusual)

    def _is_usual(self, role: str) -> bool:
        rivals = [name for name in self._pool.cells if ROLES.get(column_key(name)) == role]
        names = self.roles[role]
        is_own_name = role in ROLES and list(map(column_key, names)) == [role]
        return is_own_name or rivals == names or role == "extra"

    def _label_options(self) -> ReadOptions:
        names = ("label_separator", "level_separator", "class_names")
        return ReadOptions(**{name: getattr(self._reading, name) for name in names})

    def _options_for(self, path: Path) -> ReadOptions:
        """An earlier sheet is laid out as this one is, whatever the pool's format."""
        columns = self._reading.remembered | {role: of for role, of in self.roles.items() if of}
        return replace(
            self._label_options(),
            remembered={role: of for role, of in columns.items() if role not in ("all", "extra")},
            partly_labelled=True,
            encoding="utf-8" if _is_marked_utf8(path) else self._reading.encoding,
        )

    def _align(self, sheet: Sheet, path: Path) -> Sheet:
        """Its labelled rows, with its text and labels under this sheet's names for them."""
        sheet = _name_numbered_columns(sheet)
        theirs, names = sheet.cells.attrs["roles"], dict[str, str]()
        labels = theirs.get("level") or theirs["label"]
        if len(labels) != len(self.label_columns):
            raise ValueError(
                f"{path} has its labels in {labels}, and the new sheet in {self.label_columns}. "
                "Name the same columns for both, with --label-column or --level-column."
            )
        for role in ("text", "title"):
            names |= zip(theirs[role], self.roles[role], strict=False)
        if set(labels) != set(self.label_columns):
            names |= zip(labels, self.label_columns, strict=True)
        if clashes := (set(names.values()) - set(names)) & set(sheet.cells):
            raise ValueError(
                f"{path} has {sorted(clashes)} for something else. Rename that column."
            )
        sheet = sheet._replace(cells=sheet.cells.rename(columns=names))
        return sheet.take((sheet.corpus["label"] != "").to_numpy())


def _name_numbered_columns(sheet: Sheet) -> Sheet:
    """A file with no header has only numbers for its columns."""
    roles = sheet.cells.attrs["roles"]
    names = {
        name: f"{role} {name}" if of[1:] else role
        for role, of in roles.items()
        for name in of
        if name.isdigit() and role not in sheet.cells and (role != "label" or not of[1:])
    }
    cells = sheet.cells.rename(columns=names)
    cells.attrs["roles"] = {role: [names.get(n, n) for n in of] for role, of in roles.items()}
    return sheet._replace(cells=cells)


def _exact_texts(corpus: pd.DataFrame) -> list[str]:
    """Only white space, which a spreadsheet may change, makes no difference."""
    return [" ".join(text.split()) for text in check_texts(corpus.drop(columns="label"))]


def _standing_rows(files: list[list[str]]) -> tuple[list[int], list[int]]:
    """The rows to keep, counted through all the files' texts, and whose label each one has.

    A later file's copies of a text replace as many earlier ones, and the others take its label.
    """
    standing: dict[str, list[tuple[int, int]]] = {}
    start = 0
    for texts in files:
        copies = defaultdict[str, list[int]](list)
        for row, text in enumerate(texts, start):
            copies[text].append(row)
        for text, rows in copies.items():
            others = [(row, rows[-1]) for row, _ in standing.get(text, [])[len(rows) :]]
            standing[text] = [(row, row) for row in rows] + others
        start += len(texts)
    pairs = sorted(pair for pairs in standing.values() for pair in pairs)
    return [row for row, _ in pairs], [source for _, source in pairs]


def _is_marked_utf8(path: Path) -> bool:
    """As the tables that sktext writes are, whatever --encoding says of the pool."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3) == codecs.BOM_UTF8 or path.suffix.lower() in (".json", ".jsonl")
