"""Labelling in rounds: a sheet of the rows to label, and then every label given so far."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.duplicates import document_digests, same_text_keys
from sktext.base.inputs import check_texts, object_array, take_rows
from sktext.base.params import is_count
from sktext.base.record import fingerprint_of
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.corpus import Sheet
from sktext.datasets.tables import GUESS_COLUMN, LEVEL_SEPARATOR, TEST_COLUMN, ReadOptions
from sktext.evaluation.suggestions import suggest_rows
from sktext.evaluation.triage import triage
from sktext.system.messages import inform, warn
from sktext.workflow.data import as_table, read_rows, recall_columns, source_name, unused_names
from sktext.workflow.held_out import FEWEST_TEST_ROWS
from sktext.workflow.hints import column_options
from sktext.workflow.models import model_input, open_model


def make_labelling_sheet(
    data: Any,
    model: Any = None,
    *,
    rows: int = 100,
    test_rows: int | None = None,
    labelled: Any = None,
    encoder: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """Choose a table's rows to label next, and keep its labels, as ``sktext suggest`` does.

    Parameters
    ----------
    data : path, table or list of texts
        Some of its rows may have labels.
    model : fitted classifier or its path, optional
        Its doubts then count, and its answers are shown in a column ``model_guess``.
    rows : int, default=100
        How many rows to ask for.
    test_rows : int, optional
        How many more to draw at random. They get no guess, and a mark in a column ``test_row``, so
        that `train_model` scores on them. None is a quarter of `rows`, if that is at least 10.
    labelled : path or table, or a list of them, optional
        Earlier sheets. Where two label one text, the later stands.
    encoder : optional
        As in `suggest_rows`.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    DataFrame
        The table's columns and one for the label: first the ``attrs["asked"]`` rows to fill in, and
        then every labelled row. `train_model` reads it with the options ``attrs["reading"]``.
        ``attrs["choices"]`` has the classes that are known so far, by column.

    Examples
    --------
    >>> from sktext import make_labelling_sheet
    >>> sheet = make_labelling_sheet(["late parcel", "my parcel is late", "refund"], rows=2)
    >>> sheet["label"] = ["delivery", "refund"]
    >>> make_labelling_sheet(["new card"], rows=1, labelled=sheet)["label"].isna().tolist()
    [True, False, False]
    """
    if not is_count(rows) or not (test_rows is None or is_count(test_rows, minimum=0)):
        raise ValueError(
            f"`rows=` is a whole number from 1, and `test_rows=` from 0; got {rows!r} and "
            f"{test_rows!r}."
        )
    if test_rows is None:
        test_rows = rows // 4 if rows // 4 >= FEWEST_TEST_ROWS else 0
    name, model = source_name(model, "The model"), open_model(model)
    if model is not None and not hasattr(model, "predict_proba"):
        raise ValueError(f"{name} has no probabilities to tell its doubts. Leave it out.")
    options = recall_columns(model, ReadOptions(**reading))
    options = replace(options, labelled=False, partly_labelled=True)
    pool, name = read_rows(as_table(data), options, whole=True), source_name(data)
    roles = pool.cells.attrs["roles"]
    if pool.cells.shape[1] > 1 and not (roles["label"] or "level" in roles or options.label_column):
        inform(f"No column of {name} is taken as labels. If one holds some, give `label_column=`.")
    earlier = labelled if isinstance(labelled, list | tuple | None) else [labelled]
    sheet = _Labels(pool, options, earlier or [])
    keys = same_text_keys(pool.corpus)
    is_open = ~(np.isin(keys, same_text_keys(sheet.corpus)) | pd.Index(keys).duplicated())
    is_open &= (keys != 0) & ~_labelled_elsewhere(model, pool.corpus, sheet.corpus)
    if not len(candidates := np.flatnonzero(is_open)):
        raise ValueError(
            f"No text of {name} still needs a label. If {sheet.label_columns} holds something "
            "else, name a new column with `label_column=`."
        )
    if len(candidates) < rows:
        warn(f"Only {len(candidates):,} texts still need a label.")
    # The test is drawn first, since what the model's choice leaves is no random sample.
    n_test = min(test_rows, max(len(candidates) - rows, 0))
    test = np.random.default_rng(len(candidates)).choice(candidates, n_test, replace=False)
    candidates = np.setdiff1d(candidates, test)
    texts, known = (
        part.drop(columns="label") if model is None else model_input(model, part)
        for part in (pool.corpus.iloc[candidates], sheet.corpus)
    )
    chosen = suggest_rows(model, texts, rows, labelled=known, encoder=encoder, random_state=0)
    guesses = [] if model is None else triage(model, take_rows(texts, chosen))["prediction"]
    table = sheet.tabulate(candidates[chosen], list(guesses), test)
    table.attrs = {
        "asked": len(chosen) + n_test,
        "test_rows": n_test,
        "choices": sheet.choices(getattr(model, "classes_", ())),
        "label_columns": sheet.label_columns,
        "reading": sheet.options(),
        "has_names": pool.cells.shape[1] == 1 or not any(map(str.isdigit, pool.cells)),
    }
    return table


def _labelled_elsewhere(model: Any, pool: pd.DataFrame, carried: pd.DataFrame) -> np.ndarray:
    """The pool's rows that the model may have been trained on, if the sheet lacks any such."""
    if (fingerprint := fingerprint_of(model)) is not None:
        n_carried = fingerprint.passes(np.unique(document_digests(carried))).sum()
        if (n_absent := fingerprint.n_texts - n_carried) > 0:
            warn(
                f"The model was trained on {n_absent:,} labelled texts that the sheet will lack. "
                "They are not asked for again. To keep them, give their file as `labelled=`."
            )
            return fingerprint.passes(document_digests(pool))
    return np.zeros(len(pool), bool)


class _Labels:
    """Gathers the labels of the `pool` and of `earlier` sheets. Of two, the later one's stands.

    `corpus` has the labelled rows, and `roles` the sheet's own columns.
    """

    def __init__(self, pool: Sheet, reading: ReadOptions, earlier: Sequence[Any]) -> None:
        self._pool, self._reading = pool.with_names(), reading
        names = ("label_separator", "level_separator", "class_names")
        self._label_options = ReadOptions(**{name: getattr(reading, name) for name in names})
        self.roles = dict(self._pool.cells.attrs["roles"])
        if not self.label_columns:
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
        # A correction's label goes to every copy, each of which keeps its own other cells.
        rows, sources = _standing_rows([_exact_texts(part.corpus) for part in parts])
        corpora = [p.corpus.reindex(columns=pool.corpus.columns, fill_value="") for p in parts]
        corpus = pd.concat(corpora, ignore_index=True)
        self.corpus = corpus.iloc[rows].assign(label=corpus["label"].to_numpy()[sources])
        cells = pd.concat(part.cells for part in parts)
        labels = cells.reindex(columns=self.label_columns).to_numpy(object)
        self._cells = cells.iloc[rows].copy()
        self._cells[self.label_columns] = labels[sources]

    @property
    def label_columns(self) -> list[str]:
        return self.roles.get("level") or self.roles["label"]

    def tabulate(self, chosen: np.ndarray, guesses: list[Any], test: np.ndarray) -> pd.DataFrame:
        """Given the positions in the pool of the rows to label, and any guesses at the `chosen`."""
        pool = self._pool.cells.drop(
            columns=[*self.label_columns, GUESS_COLUMN, TEST_COLUMN], errors="ignore"
        )
        parts = [
            pool.iloc[chosen].assign(**{GUESS_COLUMN: object_array(guesses)} if guesses else {}),
            pool.iloc[test].assign(**{TEST_COLUMN: True} if len(test) else {}),
            self._cells.drop(columns=GUESS_COLUMN, errors="ignore"),
        ]
        columns = list(dict.fromkeys(chain(self._pool.cells, self.label_columns, *parts)))
        return pd.concat(
            [p.reindex(columns=columns).astype(object) for p in parts], ignore_index=True
        )

    def choices(self, classes: Any) -> dict[str, list[str]]:
        """The names that each label column takes: a model's `classes`, and those given so far."""
        names = sorted({*map(str, classes), *self.corpus["label"].explode().dropna()})
        if self.roles.get("level"):
            paths = [name.split(self._reading.level_separator or LEVEL_SEPARATOR) for name in names]
            levels = (sorted(set(level) - {None}) for level in zip_longest(*paths))
            return dict(zip(self.label_columns, levels, strict=False))
        # Flags and class numbers are not typed as names.
        are_names = len(self.label_columns) == 1 and not self._reading.class_names
        return {self.label_columns[0]: names} if are_names else {}

    def options(self) -> dict[str, Any]:
        """How train must read the sheet. A column of its role's own name needs no option."""
        unusual = {role: of for role, of in self.roles.items() if not self._is_usual(role)}
        return column_options(unusual) | self._label_options.given()

    def _is_usual(self, role: str) -> bool:
        rivals = [name for name in self._pool.cells if ROLES.get(column_key(name)) == role]
        names = self.roles[role]
        is_own_name = role in ROLES and list(map(column_key, names)) == [role]
        return is_own_name or rivals == names or role == "extra"

    def _options_for(self, path: Any) -> ReadOptions:
        """An earlier sheet is laid out as this one is, whatever the pool's format."""
        columns = self._reading.remembered | {role: of for role, of in self.roles.items() if of}
        return replace(
            self._label_options,
            remembered={role: of for role, of in columns.items() if role not in ("all", "extra")},
            partly_labelled=True,
            encoding="utf-8" if _is_marked_utf8(path) else self._reading.encoding,
        )

    def _align(self, sheet: Sheet, path: Any) -> Sheet:
        """Its labelled rows, with its text and labels under this sheet's names for them."""
        sheet, name = sheet.with_names(), source_name(path, "A sheet")
        theirs, names = sheet.cells.attrs["roles"], dict[str, str]()
        labels = theirs.get("level") or theirs["label"]
        if len(labels) != len(self.label_columns):
            raise ValueError(
                f"{name} has its labels in {labels}, and the new sheet in {self.label_columns}. "
                "Name the same columns for both, with `label_column=` or `level_column=`."
            )
        for role in ("text", "title"):
            names |= zip(theirs[role], self.roles[role], strict=False)
        if set(labels) != set(self.label_columns):
            names |= zip(labels, self.label_columns, strict=True)
        if clashes := (set(names.values()) - set(names)) & set(sheet.cells):
            raise ValueError(
                f"{name} has {sorted(clashes)} for something else. Rename that column."
            )
        sheet = sheet._replace(cells=sheet.cells.rename(columns=names))
        return sheet.take((sheet.corpus["label"] != "").to_numpy())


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


def _is_marked_utf8(path: Any) -> bool:
    """As the tables that sktext writes are, whatever the pool's encoding is."""
    if not (isinstance(path, str | PathLike) and Path(path).is_file()):
        return False
    with Path(path).open("rb") as file:
        return file.read(3) == codecs.BOM_UTF8 or Path(path).suffix.lower() in (".json", ".jsonl")
