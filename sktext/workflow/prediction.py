"""A model's answers beside a table's own columns, for a table of any size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from sktext.datasets.corpus import document_frame
from sktext.datasets.reading import Document, DocumentReader, open_documents
from sktext.datasets.tables import ReadOptions, cell_text
from sktext.evaluation.triage import answering_columns, confidence_threshold, triage, triage_columns
from sktext.system.messages import inform, warn
from sktext.workflow.data import as_table, check_columns, recall_columns, unused_names
from sktext.workflow.models import model_input, open_model

_CHUNK_ROWS, _CHUNK_CHARACTERS = 5_000, 2_000_000


def predict_table(
    model: Any,
    data: Any,
    *,
    top_k: int | None = None,
    min_confidence: float | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Label a table, as ``sktext predict`` does.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    data : path, table or list of texts
    top_k, min_confidence : optional
        As in `triage`.
    **reading
        Options of `load_corpus`. By default the columns are those of the model's record.

    Returns
    -------
    DataFrame
        The table's own columns, and then those of `triage`. An empty row gets no prediction.
        A pandas table keeps its index, unless rows are skipped.

    Examples
    --------
    >>> from sktext import make_recipe, predict_table
    >>> model = make_recipe("nb-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> predict_table(model, ["好吃"])["prediction"].tolist()
    ['good']
    """
    model = open_model(model)
    options = recall_columns(model, ReadOptions(**reading))
    with open_texts(data, options) as reader:
        columns, rows = predict_rows(model, reader, options, top_k, min_confidence)
        table = pd.DataFrame(list(rows), columns=columns, dtype=object).infer_objects()
    if isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(table):
        table.index = data.index
    return table


@contextmanager
def open_texts(data: Any, options: ReadOptions) -> Iterator[DocumentReader]:
    """Refuse a table that lacks a column which the model reads, before any row is answered."""
    with open_documents(as_table(data), replace(options, labelled=False)) as reader:
        inform(f"Read the layout of {reader.name} ({reader.describe_columns()}).")
        check_columns(options, reader.taken, reader.taken, reader.name)
        yield reader


def predict_rows(
    model: Any,
    reader: DocumentReader,
    options: ReadOptions,
    top_k: int | None,
    min_confidence: float | None,
    n_rows: int | None = None,
    spell: Callable[[Any], Any] = lambda label: label,
) -> tuple[list[str], Iterator[list[Any]]]:
    """Return the columns, and the rows as they are answered, `n_rows` at a time."""
    least, levels = confidence_threshold(model, min_confidence), options.level_separator
    added, answering = triage_columns(model, top_k, least, levels), answering_columns(model)
    others = [column for name, column in reader.extras.items() if name in answering]

    def answer() -> Iterator[list[Any]]:
        n_blank = 0
        for documents, X in read_chunks(model, reader, n_rows or _CHUNK_ROWS):
            found = triage(model, X, top_k=top_k, min_confidence=least, level_separator=levels)
            for document, *cells in zip(documents, *_plain_columns(found, spell), strict=True):
                filled = (cell_text(document.cells[column]) for column in others)
                if not (document.text or document.title or any(filled)):
                    n_blank += 1
                    cells = [True if name == "needs_review" else None for name in found]
                yield [*document.cells, *cells]
        if n_blank:
            warn(f"Empty texts: {n_blank:,}. Their rows have no prediction, and need review.")

    return [*reader.columns, *unused_names(added, reader.columns)], answer()


def read_chunks(
    model: Any, reader: DocumentReader, n_rows: int
) -> Iterator[tuple[list[Document], Any]]:
    """Some documents at a time, with the model's X for them."""
    chunk, size = list[Document](), 0
    for document in reader:
        chunk.append(document)
        size += len(document.text)
        if len(chunk) == n_rows or size >= _CHUNK_CHARACTERS:
            yield chunk, model_input(model, document_frame(chunk, reader))
            chunk, size = [], 0
    if chunk:
        yield chunk, model_input(model, document_frame(chunk, reader))


def _plain_columns(verdicts: pd.DataFrame, spell: Callable[[Any], Any]) -> Iterator[list[Any]]:
    forms = {"prediction": spell, "probability": _round, "level": int, "needs": bool}
    for name, cells in verdicts.items():
        form: Any = forms[str(name).partition("_")[0]]
        yield [[*map(form, c)] if isinstance(c, list) else form(c) for c in cells.tolist()]


def _round(probability: float) -> float | None:
    return round(probability, 4) if probability == probability else None
