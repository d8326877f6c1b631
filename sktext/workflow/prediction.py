"""A model's answers beside a table's own columns, for a table of any size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.compose.scores import answer, classes_of, is_multilabel
from sktext.datasets.columns import column_key
from sktext.datasets.corpus import document_frame
from sktext.datasets.reading import Document, DocumentReader, open_documents
from sktext.datasets.tables import ReadOptions, cell_text
from sktext.datasets.writing import join_tables, table_format, write_table
from sktext.evaluation.drift import find_signs
from sktext.evaluation.quantification import Answered
from sktext.evaluation.reference import Reference
from sktext.evaluation.triage import (
    answering_columns,
    confidence_threshold,
    triage_answers,
    triage_columns,
)
from sktext.system.files import check_output
from sktext.system.messages import inform, warn
from sktext.workflow.data import as_table, check_columns, recall_columns, unused_names
from sktext.workflow.models import model_input, open_model
from sktext.workflow.shards import Cluster, Job
from sktext.workflow.tally import Tally

CHUNK_ROWS, _CHUNK_CHARACTERS = 5_000, 2_000_000
_FEWEST_TO_WATCH = 100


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

    See Also
    --------
    predict_file : Writes a table of any size, and can use several machines.
    check_drift : Says more, if you are warned that the texts are far from the model's.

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


def predict_file(
    model: Any,
    data: Any,
    out: str | PathLike[str],
    *,
    top_k: int | None = None,
    min_confidence: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Path:
    """Write `predict_table`'s result without holding it, as ``sktext predict --out`` does.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    data : path, list of paths, table or list of texts
    out : path
        Its suffix chooses the format. With workers, that is CSV, TSV, JSON Lines or Parquet.
    top_k, min_confidence : optional
        As in `triage`.
    workers : int, optional
        Share the files of `data` among this many processes. It needs the extra ``dask``, and in a
        script the guard ``if __name__ == "__main__"``. The same call resumes a killed job.
    scheduler : str, optional
        The same, among the workers of the Dask scheduler at this address. They need sktext, and
        `data` and the folder of `out` at the same paths.
    overwrite : bool, default=False
        Whether `out` may replace a file.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    Path

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import make_recipe, predict_file
    >>> model = make_recipe("nb-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> pd.read_csv(predict_file(model, ["好吃"], "answers.csv"))["prediction"].tolist()
    ['good']
    """
    out, cluster, options = Path(out), Cluster(workers, scheduler), ReadOptions(**reading)
    if (suffix := table_format(out)) in (".xlsx", ".json") and cluster:
        raise ValueError(f"Workers cannot share a {suffix}. Write .parquet, .csv, .tsv or .jsonl.")
    check_output(out, [model, as_table(data), options.class_names], "table", overwrite)
    file, model = model, open_model(model)
    options = replace(recall_columns(model, options), labelled=False)
    with open_texts(data, options) as reader:
        columns, rows = predict_rows(model, reader, options, top_k, min_confidence, spell=str)
        if not cluster:
            write_table(out, columns, rows, options.label_separator)
            return out
    work = _AnswerShard(columns, len(reader.columns), options, top_k, min_confidence)
    job, tally = Job(file, as_table(data), reader, options, work, out, suffix), Tally(None)
    for found in job.run(cluster):
        tally.add_json(found)
    write_table(header := job.folder / f"header{suffix}", columns, [])
    join_tables(out, header, job.parts)
    job.finish()
    _warn_of(tally, model)
    return out


@dataclass(frozen=True)
class _AnswerShard:
    """Writes one shard under the `columns` of them all, of which the first `n_own` are input."""

    columns: list[str]
    n_own: int
    options: ReadOptions
    top_k: int | None
    min_confidence: float | None

    def __call__(self, model: Any, reader: DocumentReader, part: Any) -> dict[str, Any]:
        tally, n_cells = Tally(Reference.recorded_in(model).calibration), len(reader.columns)
        settings = self.options, self.top_k, self.min_confidence
        rows = predict_rows(model, reader, *settings, spell=str, tally=tally)[1]
        if reader.columns != self.columns[: self.n_own]:
            own = {column_key(name): n for n, name in enumerate(reader.columns)}
            places = [own.get(column_key(name)) for name in self.columns[: self.n_own]]
            rows = ([None if n is None else r[n] for n in places] + r[n_cells:] for r in rows)
        write_table(part, self.columns, rows, self.options.label_separator)
        return tally.to_json()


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
    tally: Tally | None = None,
) -> tuple[list[str], Iterator[list[Any]]]:
    """Return the columns, and the rows as they are answered, `n_rows` at a time.

    After the last row it warns of what is amiss, unless that is left to whoever gave a `tally`.
    """
    least, levels = confidence_threshold(model, min_confidence), options.level_separator
    added = triage_columns(model, top_k, least, levels)
    seen = tally or Tally(Reference.recorded_in(model).calibration)

    def rows() -> Iterator[list[Any]]:
        for documents, X in read_chunks(model, reader, n_rows or CHUNK_ROWS):
            answers, is_empty = answer(model, X), empty_documents(model, reader, documents)
            seen.add(documents, answers, is_empty)
            found = triage_answers(model, X, answers, top_k, least, levels)
            blank = [True if name == "needs_review" else None for name in found]
            columns = _plain_columns(found, spell)
            for document, has_none, *cells in zip(documents, is_empty, *columns, strict=True):
                yield [*document.cells, *(blank if has_none else cells)]
        if tally is None:
            _warn_of(seen, model)

    return [*reader.columns, *unused_names(added, reader.columns)], rows()


def empty_documents(model: Any, reader: DocumentReader, documents: list[Document]) -> np.ndarray:
    """Those with no text, unless the model answers them by their other columns."""
    answering = answering_columns(model)
    others = [column for name, column in reader.extras.items() if name in answering]
    filled = (d.text or d.title or any(cell_text(d.cells[c]) for c in others) for d in documents)
    return np.array([not cell for cell in filled], bool)


def _warn_of(tally: Tally, model: Any) -> None:
    if tally.n_empty:
        warn(f"Empty texts: {tally.n_empty:,}. Their rows have no prediction, and need review.")
    for _, (answers, _, texts) in tally.groups(is_multilabel(model)):
        if len(set(texts)) < _FEWEST_TO_WATCH:
            continue
        sample = Answered.of(answers.probabilities, answers.multilabel)
        signs = find_signs(texts, sample, Reference.recorded_in(model), classes_of(model))
        if signs.is_far:
            warn(
                "These texts are far from those that the model was trained on, so it may be less "
                "accurate on them. For how they differ, run sktext monitor, or check_drift."
            )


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
