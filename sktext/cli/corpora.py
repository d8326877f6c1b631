"""The labelled text that train, compare and evaluate read, and a model's memory of its columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sktext.cli.terminal import note
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.tables import ReadOptions


def read_labelled(data: Path, reading: ReadOptions, group_column: str | None = None) -> Any:
    from sktext.datasets.corpus import read_corpus

    corpus = read_corpus(data, reading, group_column)
    note(f"Read {len(corpus):,} rows from {data} ({corpus.attrs['columns']}).")
    check_columns(reading, corpus.attrs["roles"])
    return corpus


def read_training_data(data: Path, reading: ReadOptions, group_column: str | None = None) -> Any:
    """Read a corpus, report what in it would mislead, and refuse one that nothing can learn."""
    from sktext.base.labels import LabelCodec
    from sktext.datasets.diagnosis import diagnose_corpus
    from sktext.reporting.unsure import blank_rows

    corpus = read_labelled(data, reading, group_column)
    for finding in diagnose_corpus(corpus):
        note(f"warning: {finding}")
    LabelCodec.learn(training_labels(corpus))
    if blank_rows(corpus).all():
        raise ValueError(f"Every text of {data} is empty. Check that it is the right file.")
    return corpus


def training_labels(corpus: Any) -> Any:
    """Lists of labels cannot tell of a 0/1 column that marks no row, so then a matrix does."""
    import pandas as pd

    labels, names = corpus["label"], corpus.attrs["roles"].get("label", [])
    if len(names) < 2 or len(set().union(*labels)) in (0, len(names)):
        return labels
    return pd.DataFrame({name: [int(name in row) for row in labels] for name in sorted(names)})


def remember_columns(model: Any, corpus: Any, reading: ReadOptions) -> None:
    model.data_layout_ = {"columns": corpus.attrs["roles"], "separator": reading.label_separator}


def recall_columns(model: Any, reading: ReadOptions) -> ReadOptions:
    """Read as in training, where no option says otherwise. Only train leaves such a record."""
    layout = getattr(model, "data_layout_", {})
    separator = reading.label_separator or layout.get("separator")
    return replace(reading, remembered=layout.get("columns", {}), label_separator=separator)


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
