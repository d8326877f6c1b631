"""The labelled text that train, compare and evaluate read, and a model's memory of its columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sktext.cli.terminal import note
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.tables import LEVEL_SEPARATOR, ReadOptions


def read_rows(data: Path, reading: ReadOptions, **kept: Any) -> Any:
    """Return the `Sheet` that `read_sheet` does, and say what was read."""
    from sktext.datasets.corpus import read_sheet

    sheet = read_sheet(data, reading, **kept)
    note(f"Read {len(sheet.corpus):,} rows from {data} ({sheet.corpus.attrs['columns']}).")
    check_columns(reading, sheet.corpus.attrs["roles"])
    return sheet


def read_labelled(data: Path, reading: ReadOptions) -> Any:
    return read_rows(data, reading).corpus


def read_training_data(data: Path, reading: ReadOptions, **kept: Any) -> tuple[Any, Any]:
    """Return a `Sheet` of the rows with a label, and a corpus of the others.

    Report what would mislead, and refuse what nothing can learn from.
    """
    from sktext.base.labels import LabelCodec
    from sktext.datasets.diagnosis import diagnose_corpus
    from sktext.reporting.unsure import blank_rows

    whole = read_rows(data, replace(reading, partly_labelled=True), **kept)
    has_label = (whole.corpus["label"] != "").to_numpy()
    if not has_label.any():
        raise ValueError(
            f"No row of {data} has a label. Fill some in, or name their column with "
            "--label-column; to train with no labels, name the classes with --classes."
        )
    sheet = whole.take(has_label)
    for finding in diagnose_corpus(sheet.corpus):
        note(f"warning: {finding}")
    if not has_label.all() and sheet.corpus["label"].map(str).is_unique:
        note(
            "warning: Each label stands on one row, and the other rows have no label. If it is "
            "meant for the rows below it too, fill it down."
        )
    if (n_bare := sum(label == [] for label in sheet.corpus["label"])) > len(sheet.corpus) / 2:
        note(
            f"warning: {n_bare:,} rows list no label, and are learnt as having none. If they are "
            "only waiting to be labelled, move them to another file."
        )
    LabelCodec.learn(training_labels(sheet.corpus))
    if blank_rows(sheet.corpus).all():
        raise ValueError(f"Every text of {data} is empty. Check that it is the right file.")
    return sheet, whole.corpus[~has_label]


def warn_of_blanks(blanks: Any) -> None:
    if len(blanks):
        note(f"warning: Rows with no label: {len(blanks):,}. They are left out.")


def level_separator(corpus: Any, reading: ReadOptions) -> str | None:
    """What parts the levels of the corpus's labels, if they have any."""
    return reading.level_separator or (
        LEVEL_SEPARATOR if "level" in corpus.attrs["roles"] else None
    )


def training_labels(corpus: Any) -> Any:
    """Lists of labels cannot tell of a 0/1 column that marks no row, so then a matrix does."""
    import pandas as pd

    labels, names = corpus["label"], corpus.attrs["roles"].get("label", [])
    if len(names) < 2 or len(set().union(*labels)) in (0, len(names)):
        return labels
    return pd.DataFrame({name: [int(name in row) for row in labels] for name in sorted(names)})


def remember_columns(model: Any, corpus: Any, reading: ReadOptions) -> None:
    model.data_layout_ = {
        "columns": corpus.attrs["roles"],
        "separator": reading.label_separator,
        "level_separator": level_separator(corpus, reading),
    }


def recall_columns(model: Any, reading: ReadOptions) -> ReadOptions:
    """Read as in training, where no option says otherwise. Only train leaves such a record."""
    layout = getattr(model, "data_layout_", {})
    reading = replace(reading, remembered=layout.get("columns", {}))
    if reading.label_separator or reading.level_separator:
        return reading
    separator = None if reading.level_column else layout.get("separator")
    return replace(
        reading, label_separator=separator, level_separator=layout.get("level_separator")
    )


def check_columns(reading: ReadOptions, taken: dict[str, list[str]]) -> None:
    """Warn where the input lacks a column of the training data, and no option names another."""
    for role in ("text", "title", "label"):
        trained, found = reading.remembered.get(role, []), taken.get(role, [])
        if not trained or role in reading.named():
            continue
        if role == "title" and not found:
            note(
                f"warning: The model was trained with titles (column {trained[0]!r}), but this "
                "input has none. If it holds them, name their column with --title-column."
            )
        elif _stands_in(found, trained) and (role != "label" or len(found) > 1):
            note(
                f"warning: The model was trained with {trained} as its {role}, but this input is "
                f"read with {found}. If that is wrong, give --{role}-column."
            )


def _stands_in(found: list[str], trained: list[str]) -> bool:
    """A usual name may replace another, but one that the user chose has no sure match."""
    missing = set(map(column_key, trained)) - set(map(column_key, found))
    is_named = any(not name.isdigit() and name != "text" for name in found)
    return is_named and any(key not in ROLES and not key.isdigit() for key in missing)
