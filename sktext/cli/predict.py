"""``sktext predict``."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.cli.inputs import InputFiles, Source, Texts
from sktext.cli.model_files import load_model
from sktext.cli.options import ModelFile, reads_data
from sktext.cli.terminal import inert, note
from sktext.datasets.reading import Document
from sktext.datasets.tables import ReadOptions
from sktext.datasets.writing import spreadsheet_cells, table_format, write_table
from sktext.system.files import check_output

_CHUNK_ROWS = 5_000


@reads_data
def predict(
    model_file: ModelFile,
    inputs: InputFiles = None,
    texts: Texts = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .csv, .tsv, .xlsx, .json or .jsonl to write.")
    ] = None,
    top_k: Annotated[int | None, Option(help="Give this many labels, the likeliest first.")] = None,
    min_confidence: Annotated[
        float | None, Option(help="Mark less sure rows, in the column needs_review.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Label a file, some texts or standard input."""
    from sktext.reporting.unsure import triage, triage_columns

    source = Source(inputs, texts, reading)
    if out is not None:
        table_format(out)
        check_output(out, [model_file, source.file, reading.class_names])
    model = load_model(model_file)
    added = triage_columns(model, top_k, min_confidence)
    with source.open() as reader:
        while set(added) & set(reader.columns):
            added = [f"new_{name}" for name in added]
        rows = (
            row
            for documents, X in source.batches(reader, model, _CHUNK_ROWS)
            for row in _join(
                documents, triage(model, X, top_k=top_k, min_confidence=min_confidence)
            )
        )
        if out is None:
            _print_rows([*reader.columns, *added], rows)
        else:
            write_table(out, [*reader.columns, *added], rows)
            note(f"Wrote {out}.")


def _join(documents: list[Document], verdicts: Any) -> Iterator[list[Any]]:
    forms = {"prediction": str, "probability": _round, "needs": bool}
    columns = []
    for name, cells in verdicts.items():
        form: Any = forms[name.partition("_")[0]]
        columns.append(
            [[*map(form, c)] if isinstance(c, list) else form(c) for c in cells.tolist()]
        )
    for document, *cells in zip(documents, *columns, strict=True):
        yield [*document.cells, *cells]


def _round(probability: float) -> float | None:
    return round(probability, 4) if probability == probability else None


def _print_rows(columns: list[str], rows: Iterable[list[Any]]) -> None:
    print("\t".join(map(inert, spreadsheet_cells(columns))))
    for row in rows:
        print("\t".join(map(inert, spreadsheet_cells(row))))
