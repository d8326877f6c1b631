"""``sktext predict``."""

from collections.abc import Iterator
from itertools import chain, starmap
from typing import Annotated, Any

from typer import Option

from sktext.cli.corpora import recall_columns
from sktext.cli.inputs import InputFiles, Source, Texts
from sktext.cli.model_files import load_model
from sktext.cli.options import ModelFile, TableFile, reads_data
from sktext.cli.output import Overwrite, check_out, put_table, unused_names
from sktext.cli.terminal import note
from sktext.datasets.reading import Document
from sktext.datasets.tables import ReadOptions, cell_text

_CHUNK_ROWS = 5_000


@reads_data
def predict(
    model_file: ModelFile,
    inputs: InputFiles = None,
    texts: Texts = None,
    out: TableFile = None,
    top_k: Annotated[int | None, Option(help="Give this many labels, the likeliest first.")] = None,
    min_confidence: Annotated[
        float | None, Option(help="Mark less sure rows for review, or answer a level higher.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Label a file, some texts or standard input."""
    from sktext.compose.scores import confidence_threshold
    from sktext.evaluation.triage import answering_columns, triage, triage_columns

    source = Source(inputs, texts, reading)
    check_out(out, "table", [model_file, source.file, reading.class_names], overwrite)
    model = load_model(model_file)
    min_confidence = confidence_threshold(model, min_confidence)
    levels = (recalled := recall_columns(model, reading)).level_separator
    added = triage_columns(model, top_k, min_confidence, levels)
    n_blank, answering = 0, answering_columns(model)

    def answer(documents: list[Document], X: Any) -> Iterator[list[Any]]:
        nonlocal n_blank
        verdicts = triage(
            model, X, top_k=top_k, min_confidence=min_confidence, level_separator=levels
        )
        columns = [column for name, column in reader.extras.items() if name in answering]
        for document, *cells in zip(documents, *_plain_columns(verdicts), strict=True):
            others = (cell_text(document.cells[column]) for column in columns)
            if not (document.text or document.title or any(others)):
                n_blank += 1
                cells = [True if name == "needs_review" else None for name in verdicts]
            yield [*document.cells, *cells]

    with source.open(model) as reader:
        rows = chain.from_iterable(starmap(answer, source.batches(reader, model, _CHUNK_ROWS)))
        columns = [*reader.columns, *unused_names(added, reader.columns)]
        put_table(out, columns, rows, recalled.label_separator)
    if n_blank:
        note(f"warning: Empty texts: {n_blank:,}. Their rows have no prediction, and need review.")


def _plain_columns(verdicts: Any) -> Iterator[list[Any]]:
    forms = {"prediction": str, "probability": _round, "level": int, "needs": bool}
    for name, cells in verdicts.items():
        form: Any = forms[name.partition("_")[0]]
        yield [[*map(form, c)] if isinstance(c, list) else form(c) for c in cells.tolist()]


def _round(probability: float) -> float | None:
    return round(probability, 4) if probability == probability else None
