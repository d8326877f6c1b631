"""The labelled text that train, compare and evaluate read, and a model's memory of its columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sktext.cli.terminal import note
from sktext.datasets.tables import ReadOptions


def read_labelled(data: Path, reading: ReadOptions, group_column: str | None = None) -> Any:
    from sktext.datasets.corpus import read_corpus

    corpus = read_corpus(data, reading, group_column)
    note(f"Read {len(corpus):,} rows from {data} ({corpus.attrs['columns']}).")
    check_titles(reading, "title" in corpus)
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


def check_titles(reading: ReadOptions, has_titles: bool) -> None:
    if (titles := reading.remembered.get("title")) and not has_titles:
        note(
            f"warning: The model was trained with titles (column {titles[0]!r})"
            ", but this input has none. If it holds them, name their column with --title-column."
        )
