"""Reading users' tables with the columns of a model's record, and warning of what misleads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from os.path import exists
from pathlib import Path
from typing import Any

import pandas as pd

from sktext.base.duplicates import document_digests
from sktext.base.inputs import as_pandas
from sktext.base.record import read_record
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.corpus import Sheet, read_sheet
from sktext.datasets.formats import TABLE_SUFFIXES
from sktext.datasets.tables import LEVEL_SEPARATOR, TEST_COLUMN, ReadOptions, cell_text
from sktext.evaluation.triage import blank_rows
from sktext.system.messages import inform, warn
from sktext.workflow.models import fitted_layout


def read_rows(data: Any, options: ReadOptions, **kept: Any) -> Sheet:
    """Return the `Sheet` that `read_sheet` does, and say what was read."""
    sheet, name = read_sheet(data, options, **kept), source_name(data)
    inform(f"Read {len(sheet.corpus):,} rows from {name} ({sheet.corpus.attrs['columns']}).")
    check_columns(options, sheet.corpus.attrs["roles"], sheet.cells.attrs["roles"], name)
    if n_guessed := sheet.is_model_labelled().sum():
        say = inform if options.partly_labelled else warn
        say(f"Model-labelled rows: {n_guessed:,}. A score on them is agreement, not accuracy.")
    return sheet


def read_texts(data: Any, options: ReadOptions, model: Any) -> pd.DataFrame:
    """A corpus with the model's columns, and without any labels."""
    return read_rows(as_table(data), recall_columns(model, replace(options, labelled=False))).corpus


def read_training_data(
    data: Any,
    options: ReadOptions,
    keep: Sequence[str | None] = (),
    whole: bool = False,
    fill: Callable[[Sheet], Sheet] | None = None,
) -> tuple[Sheet, pd.DataFrame]:
    """Return a `Sheet` of the rows with a label, and a corpus of the others.

    Report what would mislead, and refuse what nothing can learn from. If a column marks rows that
    were drawn at random to test on, the corpus has their positions in ``attrs["test_rows"]``.
    `fill` first labels more rows.
    """
    from sktext.base.labels import LabelCodec, label_key
    from sktext.datasets.diagnosis import diagnose_corpus

    is_in_memory = not isinstance(data, str | PathLike | list | tuple)
    options = replace(options, labelled=options.labelled and not fill, partly_labelled=True)
    every = read_rows(data, options, keep=keep, whole=whole or is_in_memory)
    if fill:
        check_has_text(every.corpus, data)
        every = fill(every)
    has_label = (every.corpus["label"] != "").to_numpy()
    if not has_label.any():
        raise ValueError(
            f"No row of {source_name(data)} has a label. Fill some in, or name their column with "
            "`label_column=`; to train with no labels, name the classes with `classes=`."
        )
    corpus = (sheet := every.take(has_label)).corpus
    for finding in diagnose_corpus(corpus):
        warn(str(finding))
    labels = list(map(str, corpus["label"]))
    if not has_label.all() and len(set(labels)) == len(labels):
        warn(
            "Each label stands on one row, and the other rows have no label. If it is meant for "
            "the rows below it too, fill it down."
        )
    codec = LabelCodec.learn(training_labels(corpus))
    if options.level_separator or "level" in corpus.attrs["roles"]:
        if codec.multilabel:
            raise ValueError("Levels are for one label a row. Leave out `level_separator=`.")
        if not level_separator(codec.classes, corpus, options):
            mark = options.level_separator or LEVEL_SEPARATOR
            warn(f"No label has two levels, with {mark!r} between them.")
    check_has_text(corpus, data)
    for name in corpus.attrs["roles"].get("extra", []):
        cells = list(map(cell_text, corpus[name]))
        # Each value has one label, which says nothing where few values recur, as among ids.
        if len(set(zip(cells, labels, strict=True))) == len(set(cells)) <= len(cells) / 2:
            warn(
                f"The column {name!r} gives away every label. If it is filled in along with the "
                "label, new rows will lack it, and the score is false. Leave it out."
            )
    # A file's labels are text, but a program's integers and booleans stay what they are.
    own = sheet.cells.reindex(columns=sheet.cells.attrs["roles"]["label"]).convert_dtypes()
    if is_in_memory and not options.class_names and [d.kind in "iub" for d in own.dtypes] == [True]:
        typed = {label_key(label): label for label in own.iloc[:, 0].dropna().tolist()}
        if typed.keys() >= set(keys := list(map(label_key, corpus["label"]))):
            corpus["label"] = [typed[key] for key in keys]
    if TEST_COLUMN in sheet.cells:
        corpus.attrs["test_rows"] = tuple(corpus.index[sheet.is_test()])
    return sheet, every.corpus[~has_label]


def read_unlabelled(
    data: Any, options: ReadOptions, beside: pd.DataFrame, without: Any = ()
) -> pd.DataFrame:
    """The distinct texts of a corpus and of any `data`, but for empty ones and those `without`."""
    parts = [beside]
    if data is not None:
        # It needs only the texts, whatever other columns the training data has.
        plain: dict[str, Any] = dict.fromkeys(["label_column", "level_column", "extra_column"])
        remembered = without_extra(options.remembered)
        options = replace(options, labelled=False, remembered=remembered, **plain)
        is_texts = (table := as_table(data := as_pandas(data))) is not data
        parts.append(table.dropna() if is_texts else read_rows(data, options).corpus)
    columns = [column for column in ("text", "title") if column in beside]
    texts = pd.concat([part.reindex(columns=columns, fill_value="") for part in parts])
    digests = pd.Index(document_digests(texts))
    is_new = ~digests.duplicated() & ~digests.isin(document_digests(without))
    return texts[is_new & (digests != 0)].reset_index(drop=True)


def check_has_text(corpus: pd.DataFrame, source: Any) -> None:
    if blank_rows(corpus).all():
        raise ValueError(f"Every text of {source_name(source)} is empty. Check that it is right.")


def as_table(data: Any) -> Any:
    """Where no labels are needed, a list or a column of texts is a table, unless it names files."""
    if isinstance(data := as_pandas(data), list | tuple):
        is_texts = all(isinstance(item, str | None) for item in data)
        is_texts = is_texts and not (data and all(map(_names_a_file, data)))
    else:
        is_texts = getattr(data, "ndim", 0) == 1
    return pd.DataFrame({"text": data}, dtype=object) if is_texts else data


def _names_a_file(item: str | None) -> bool:
    return item is not None and (exists(item) or item.lower().endswith((*TABLE_SUFFIXES, ".txt")))  # noqa: PTH110


def source_name(source: Any, otherwise: str = "the table") -> str:
    return str(source) if isinstance(source, str | PathLike) else otherwise


def file_name(source: Any) -> str | None:
    """A report is passed on, so it names files without their folders."""
    is_path = isinstance(source, str | PathLike)
    return Path(source).name or Path(source).resolve().name if is_path else None


def training_labels(corpus: pd.DataFrame) -> Any:
    """Lists of labels cannot tell of a 0/1 column that marks no row, so then a matrix does."""
    labels, names = corpus["label"], corpus.attrs["roles"].get("label", [])
    if len(names) < 2 or len(set().union(*labels)) in (0, len(names)):
        return labels
    return pd.DataFrame({name: [int(name in row) for row in labels] for name in sorted(names)})


def level_separator(labels: Any, corpus: pd.DataFrame, options: ReadOptions) -> str | None:
    """What parts the levels of these labels of the corpus, if they have any."""
    mark = options.level_separator or LEVEL_SEPARATOR * ("level" in corpus.attrs["roles"])
    return mark if mark and any(mark in str(label) for label in labels) else None


def recall_columns(model: Any, options: ReadOptions) -> ReadOptions:
    """Read as the model's training data was read, where no option says otherwise."""
    record, (columns, levels) = read_record(model), fitted_layout(model)
    columns |= without_extra(record["columns"])
    columns["classes"] = list(map(str, getattr(model, "classes_", ())))
    options = replace(options, remembered=columns)
    if options.label_separator or options.level_separator:
        return options
    separator = None if options.level_column else record["label_separator"]
    levels = record["level_separator"] or levels
    return replace(options, label_separator=separator, level_separator=levels)


def without_extra(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {role: names for role, names in columns.items() if role != "extra"}


def check_columns(
    options: ReadOptions, taken: dict[str, list[str]], present: dict[str, list[str]], name: str
) -> None:
    """Refuse a table that lacks an extra column, and warn if it lacks another of the model's."""
    extras = set(map(column_key, present.get("extra", [])))
    needed = [] if options.extra_column else options.remembered.get("extra", [])
    if missing := [column for column in needed if column_key(column) not in extras]:
        raise ValueError(
            f"The model reads the columns {missing}, which {name} lacks. Add or rename them; "
            "their cells may be empty."
        )
    for role in ("text", "title", "label"):
        trained, found = options.remembered.get(role, []), taken.get(role, [])
        if not trained or role in options.named():
            continue
        if role == "title" and not found:
            warn(
                f"The model was trained with titles (column {trained[0]!r}), but this input has "
                "none. If it holds them, name their column with `title_column=`."
            )
        elif _stands_in(found, trained) and (role != "label" or len(found) > 1):
            warn(
                f"The model was trained with {trained} as its {role}, but this input is read with "
                f"{found}. If that is wrong, give `{role}_column=`."
            )


def unused_names(names: list[str], taken: Iterable[str]) -> list[str]:
    """Names for the columns that a result adds to the user's own."""
    taken = set(taken)
    while taken.intersection(names):
        names = [f"new_{name}" for name in names]
    return names


def _stands_in(found: list[str], trained: list[str]) -> bool:
    """A usual name may replace another, but one that the user chose has no sure match."""
    missing = set(map(column_key, trained)) - set(map(column_key, found))
    is_named = any(not name.isdigit() and name != "text" for name in found)
    return is_named and any(key not in ROLES and not key.isdigit() for key in missing)
