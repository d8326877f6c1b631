"""The sheet that suggest writes: the rows to label, and then every label given so far."""

import codecs
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.cli.corpora import read_rows
from sktext.cli.hints import name_columns
from sktext.cli.output import unused_names
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.corpus import Sheet, read_sheet
from sktext.datasets.tables import ReadOptions
from sktext.validation.duplicates import document_digests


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
        is_latest = ~pd.concat([_copy_keys(part.corpus) for part in parts]).duplicated(keep="last")
        corpora = (
            part.corpus.reindex(columns=pool.corpus.columns, fill_value="") for part in parts
        )
        self.corpus = pd.concat(corpora, ignore_index=True)[is_latest.to_numpy()]
        self._cells = pd.concat([part.cells for part in parts])[is_latest.to_numpy()]
        self.digests = document_digests(self.corpus)

    @property
    def label_columns(self) -> list[str]:
        return self.roles.get("level") or self.roles["label"]

    def tabulate(self, asked: np.ndarray) -> tuple[list[str], list[list[Any]]]:
        """The columns and the rows, given the positions in the pool of those to label."""
        columns = list(dict.fromkeys([*self._pool.cells, *self.label_columns, *self._cells]))
        parts = (self._pool.cells.iloc[asked], self._cells)
        rows = [row for part in parts for row in part.reindex(columns=columns).to_numpy(object)]
        return columns, list(map(list, rows))

    def options(self) -> ReadOptions:
        """How train must read the sheet. A column of its role's own name needs no option."""
        unusual = {role: of for role, of in self.roles.items() if not self._is_usual(role)}
        return name_columns(self._label_options(), unusual)

    def check_replaces_no_label(self, out: Path) -> None:
        if not out.is_file():
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                old = read_sheet(out, replace(self._options_for(out), labelled=False)).corpus
            is_safe = _labelled_texts(old) <= _labelled_texts(self.corpus)
        except ValueError:
            is_safe = False
        if not is_safe:
            raise ValueError(
                f"{out} is there already, and may hold labels that would be lost. Choose another "
                f"--out, and to keep its labels add --labelled {out}."
            )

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


def _copy_keys(corpus: pd.DataFrame) -> pd.DataFrame:
    """Each row's text, and which copy of it the row is, so that a file keeps its own copies."""
    digests = pd.Series(document_digests(corpus))
    return pd.DataFrame({"text": digests, "copy": digests.groupby(digests).cumcount()})


def _labelled_texts(corpus: pd.DataFrame) -> set[tuple[int, str]]:
    pairs = zip(document_digests(corpus).tolist(), corpus["label"], strict=True)
    return {(digest, str(label)) for digest, label in pairs if label}


def _is_marked_utf8(path: Path) -> bool:
    """As the tables that sktext writes are, whatever --encoding says of the pool."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3) == codecs.BOM_UTF8 or path.suffix.lower() in (".json", ".jsonl")
