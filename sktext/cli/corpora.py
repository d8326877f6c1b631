"""The labelled text that train, compare and evaluate read, and a model's memory of its columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sktext.cli.terminal import note
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.tables import LEVEL_SEPARATOR, ReadOptions, cell_text


def read_rows(data: Path, reading: ReadOptions, **kept: Any) -> Any:
    """Return the `Sheet` that `read_sheet` does, and say what was read."""
    from sktext.datasets.corpus import read_sheet

    sheet = read_sheet(data, reading, **kept)
    note(f"Read {len(sheet.corpus):,} rows from {data} ({sheet.corpus.attrs['columns']}).")
    check_extra_columns(reading, sheet.cells.attrs["roles"], data)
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
    from sktext.evaluation.triage import blank_rows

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
    if not has_label.all() and len({*map(str, sheet.corpus["label"])}) == len(sheet.corpus):
        note(
            "warning: Each label stands on one row, and the other rows have no label. If it is "
            "meant for the rows below it too, fill it down."
        )
    codec = LabelCodec.learn(training_labels(sheet.corpus))
    separator = level_separator(sheet.corpus, reading)
    if separator and codec.multilabel:
        raise ValueError("Levels are for one label a row. Leave out --level-separator.")
    if separator and not has_levels(codec.classes, separator):
        note(f"warning: No label has two levels, with {separator!r} between them.")
    if blank_rows(sheet.corpus).all():
        raise ValueError(f"Every text of {data} is empty. Check that it is the right file.")
    _warn_of_leaks(sheet.corpus)
    return sheet, whole.corpus[~has_label]


def _warn_of_leaks(corpus: Any) -> None:
    labels = list(map(str, corpus["label"]))
    for name in corpus.attrs["roles"].get("extra", []):
        cells = list(map(cell_text, corpus[name]))
        # Each value has one label, which says nothing where few values recur, as among ids.
        if len(set(zip(cells, labels, strict=True))) == len(set(cells)) <= len(cells) / 2:
            note(
                f"warning: The column {name!r} gives away every label. If it is filled in along "
                "with the label, new rows will lack it, and the score is false. Leave it out."
            )


def warn_of_blanks(blanks: Any) -> None:
    if len(blanks):
        note(f"warning: Rows with no label: {len(blanks):,}. They are left out.")


def level_separator(corpus: Any, reading: ReadOptions) -> str | None:
    """What parts the levels of the corpus's labels, if they have any."""
    return reading.level_separator or (
        LEVEL_SEPARATOR if "level" in corpus.attrs["roles"] else None
    )


def has_levels(classes: Any, separator: str) -> bool:
    return any(separator in str(name) for name in classes)


def check_unknown_label(label: Any, corpus: Any) -> None:
    from sktext.base.labels import label_key

    if label is None:
        return
    if isinstance(corpus["label"].iloc[0], list):
        raise ValueError(
            "--unknown-label is for one label a row. Leave it out: with several, a text that "
            "belongs to no class gets none."
        )
    classes = set(corpus["label"])
    for twin in (name for name in classes if label_key(name) == label_key(label)):
        if label not in classes:
            raise ValueError(
                f"The data spells {label!r} as {twin!r}. Give that to --unknown-label."
            )


def training_labels(corpus: Any) -> Any:
    """Lists of labels cannot tell of a 0/1 column that marks no row, so then a matrix does."""
    import pandas as pd

    labels, names = corpus["label"], corpus.attrs["roles"].get("label", [])
    if len(names) < 2 or len(set().union(*labels)) in (0, len(names)):
        return labels
    return pd.DataFrame({name: [int(name in row) for row in labels] for name in sorted(names)})


def remember_columns(model: Any, corpus: Any, reading: ReadOptions) -> None:
    separator = level_separator(corpus, reading)
    model.data_layout_ = {
        "columns": corpus.attrs["roles"],
        "separator": reading.label_separator,
        "level_separator": separator if has_levels(model.classes_, separator or "") else None,
    }


def recall_columns(model: Any, reading: ReadOptions) -> ReadOptions:
    """Read as in training, where no option says otherwise. Only train leaves such a record."""
    layout = getattr(model, "data_layout_", {})
    # A student has its teacher's layout, but not its extra columns.
    columns = {role: of for role, of in layout.get("columns", {}).items() if role != "extra"}
    columns["classes"] = list(map(str, getattr(model, "classes_", ())))
    reading = replace(reading, remembered=_fitted_columns(model) | columns)
    if reading.label_separator or reading.level_separator:
        return reading
    separator = None if reading.level_column else layout.get("separator")
    levels = layout.get("level_separator") or _fitted_level_separator(model)
    return replace(reading, label_separator=separator, level_separator=levels)


def _fitted_level_separator(model: Any) -> str | None:
    if not hasattr(model, "fit"):
        return None
    from sktext.compose.nesting import refiners

    found = (part.level_separator for part in refiners(model) if hasattr(part, "level_separator"))
    return next((mark for mark in found if has_levels(model.classes_, mark)), None)


def _fitted_columns(model: Any) -> dict[str, list[str]]:
    """The columns that a model itself asks for, however it was trained. An export has none."""
    if not hasattr(model, "fit"):
        return {}
    from sktext.cli.table_models import column_kinds, main_text
    from sktext.compose.nesting import extra_columns

    kinds = column_kinds(model)
    text = main_text(kinds)
    extra = [name for name in extra_columns(model) if name != text and kinds.get(name) != "unused"]
    needs_title = text != "title" and kinds.get("title", "unused") != "unused"
    found = {"text": [text] * (text != "text"), "title": ["title"] * needs_title, "extra": extra}
    return {role: names for role, names in found.items() if names}


def check_extra_columns(reading: ReadOptions, taken: dict[str, list[str]], name: object) -> None:
    """Refuse a file that lacks a column which the model reads, before any row is answered."""
    found = set(map(column_key, taken.get("extra", [])))
    needed = [] if reading.extra_column else reading.remembered.get("extra", [])
    if missing := [column for column in needed if column_key(column) not in found]:
        raise ValueError(
            f"The model reads the columns {missing}, which {name} lacks. Add or rename them; "
            "their cells may be empty."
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
