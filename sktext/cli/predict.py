"""``sktext predict``."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.base.files import check_output
from sktext.cli.model_files import load_model, model_input
from sktext.cli.options import ModelFile, reads_data
from sktext.cli.terminal import inert, note
from sktext.datasets.reading import Document, DocumentReader, check_codec, open_documents
from sktext.datasets.tables import ReadOptions, Row, Table, explain_decoding, read_lines
from sktext.datasets.writing import spreadsheet_cells, table_format, write_table

_CHUNK_ROWS = 5_000
_CHUNK_CHARACTERS = 2_000_000
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet", ".gz")


@reads_data
def predict(
    model_file: ModelFile,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="[FILE | TEXT...]", help="Without any, lines of standard input."),
    ] = None,
    texts: Annotated[
        list[str] | None, Option("--text", help="A text, even if it looks like a file's name.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .csv, .tsv, .xlsx, .json or .jsonl to write.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Label a file, some texts or standard input."""
    arguments = [] if inputs == ["-"] else inputs or []
    file = _find_file(arguments, alone=not texts)
    if out is not None:
        table_format(out)
        check_output(
            out, [p for p in (model_file, file, reading.class_names) if isinstance(p, Path)]
        )
    model = load_model(model_file)
    reading = replace(reading, labelled=False)
    with _open(file, [*arguments, *(texts or [])], reading) as reader:
        columns = [*reader.columns]
        for name in ("prediction", "probability"):
            while name in columns:
                name = f"new_{name}"
            columns.append(name)
        is_typed = file is None and not (arguments or texts) and sys.stdin.isatty()
        rows = _predict_rows(model, reader, 1 if is_typed else _CHUNK_ROWS)
        if out is None:
            _print_rows(columns, rows)
        else:
            write_table(out, columns, rows)
            note(f"Wrote {out}.")


def _find_file(arguments: list[str], alone: bool) -> Path | None:
    files = [argument for argument in arguments if _names_a_file(argument)]
    if files and not (len(arguments) == 1 and alone):
        raise ValueError(
            f"{files[0]!r} looks like a file. Give one file at a time, or pass texts with --text."
        )
    return Path(files[0]) if files else None


def _names_a_file(argument: str) -> bool:
    """A misspelt file name must not be classified as if it were a text."""
    try:
        return bool(argument) and (
            argument.lower().endswith(_DATA_SUFFIXES) or Path(argument).exists()
        )
    except OSError:
        return False


@contextmanager
def _open(file: Path | None, texts: list[str], reading: ReadOptions) -> Iterator[DocumentReader]:
    if file is not None:
        with open_documents(file, reading) as reader:
            yield reader
        return
    check_codec(reading)
    name = "the input"
    lines: Iterable[tuple[int, str]] = enumerate(texts, start=1)
    if not texts:
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding=reading.encoding, errors=reading.errors, newline=None)
        lines = read_lines(sys.stdin, name)
    rows = (Row(f"line {number}", [line]) for number, line in lines)
    with explain_decoding(name, reading.encoding):
        yield DocumentReader(Table(["text"], rows), reading, name)


def _predict_rows(model: Any, reader: DocumentReader, chunk_rows: int) -> Iterator[list[Any]]:
    from sktext.datasets.corpus import document_frame
    from sktext.reporting.scores import predict_labels

    for chunk in _chunks(reader, chunk_rows):
        X = model_input(model, document_frame(chunk, reader.has_titles))
        labels, probabilities, multilabel = predict_labels(model, X)
        for document, names, shares in zip(chunk, labels, probabilities, strict=True):
            shares = [round(share, 4) for share in shares]
            verdict = [names, shares] if multilabel else [names[0], shares[0] if shares else None]
            yield [*document.cells, *verdict]


def _chunks(documents: Iterable[Document], n_rows: int) -> Iterator[list[Document]]:
    chunk, size = [], 0
    for document in documents:
        chunk.append(document)
        size += len(document.text)
        if len(chunk) == n_rows or size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _print_rows(columns: list[str], rows: Iterable[list[Any]]) -> None:
    print("\t".join(map(inert, spreadsheet_cells(columns))))
    for row in rows:
        print("\t".join(map(inert, spreadsheet_cells(row))))
