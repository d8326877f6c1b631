"""The unlabelled text that predict and explain read: a file, arguments or standard input."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.cli.model_files import model_input
from sktext.datasets.reading import (
    FILE_SUFFIXES,
    Document,
    DocumentReader,
    check_codec,
    open_documents,
)
from sktext.datasets.tables import ReadOptions, Row, Table, explain_decoding, read_lines

InputFiles = Annotated[
    list[str] | None,
    Argument(metavar="[FILE | TEXT...]", help="Without any, lines of standard input."),
]
Texts = Annotated[
    list[str] | None, Option("--text", help="A text, even if it looks like a file's name.")
]

_CHUNK_CHARACTERS = 2_000_000


class Source:
    def __init__(self, inputs: InputFiles, texts: Texts, reading: ReadOptions) -> None:
        arguments = [] if inputs == ["-"] else inputs or []
        self.file = _find_file(arguments, alone=not texts)
        self._texts = [*arguments, *(texts or [])]
        self._reading = replace(reading, labelled=False)

    @contextmanager
    def open(self) -> Iterator[DocumentReader]:
        reading, name = self._reading, "the input"
        if self.file is not None:
            with open_documents(self.file, reading) as reader:
                yield reader
            return
        check_codec(reading)
        lines: Iterable[tuple[int, str]] = enumerate(self._texts, start=1)
        if not self._texts:
            if isinstance(sys.stdin, io.TextIOWrapper):
                sys.stdin.reconfigure(
                    encoding=reading.encoding, errors=reading.errors, newline=None
                )
            lines = read_lines(sys.stdin, name)
        rows = (Row(f"line {number}", [line]) for number, line in lines)
        with explain_decoding(name, reading.encoding):
            yield DocumentReader(Table(["text"], rows), reading, name)

    def batches(
        self, reader: DocumentReader, model: Any, n_rows: int
    ) -> Iterator[tuple[list[Document], Any]]:
        """Some documents at a time, with the model's X. A typed line is answered at once."""
        from sktext.datasets.corpus import document_frame

        is_typed = not self._texts and sys.stdin.isatty()
        for chunk in _chunks(reader, 1 if is_typed else n_rows):
            yield chunk, model_input(model, document_frame(chunk, reader.has_titles))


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
            argument.lower().endswith(FILE_SUFFIXES) or Path(argument).exists()
        )
    except OSError:
        return False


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
