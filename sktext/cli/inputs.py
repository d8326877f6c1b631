"""The unlabelled text that predict and explain read: a file, arguments or standard input."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.cli.corpora import check_columns, check_extra_columns, read_rows, recall_columns
from sktext.cli.model_files import model_input
from sktext.cli.terminal import note
from sktext.datasets.formats import TABLE_SUFFIXES, UNREAD_FORMATS
from sktext.datasets.reading import Document, DocumentReader, open_documents
from sktext.datasets.tables import ReadOptions, Row, Table, explain_decoding, read_lines

InputFiles = Annotated[
    list[str] | None,
    Argument(metavar="[FILE | TEXT...]", help="Without any, lines of standard input."),
]
Texts = Annotated[
    list[str] | None, Option("--text", help="A text, even if it looks like a file's name.")
]

_CHUNK_CHARACTERS = 2_000_000
_OTHER_FORMATS = ".psv .txt .xlsm .pq .gz .dat .data .tab .log .feather"
_SUFFIXES = (*TABLE_SUFFIXES, *UNREAD_FORMATS, *_OTHER_FORMATS.split())
_ADDRESS = re.compile(r"(://|www\.)\S*\.html?$")
# ./new, /srv/new, data/ or data/new.xyz; but not a web address, "and/or" or "/help".
_PATH = re.compile(
    r"(?:[.~]+|/[^/]+|[A-Z]:)[/\\].*|(?!.*(?://|www\.)).*[/\\].*\.[A-Za-z]\w*|\w{2,}/"
)
# data/new could be a path or a text. "and/or", "n/a" and "5/10" are what people write.
_BARE_PATH = re.compile(r"(?!(?i:and|yes|he|his|on)/|www\.|[\d/]+$)[\w.-]{2,}(?:[/\\][\w.-]+)+")


class Source:
    def __init__(self, inputs: InputFiles, texts: Texts, reading: ReadOptions) -> None:
        arguments = [] if inputs == ["-"] else inputs or []
        self.file = _find_file(arguments, alone=not texts)
        self._texts = [*arguments, *(texts or [])]
        self._reading = replace(reading, labelled=False)

    @contextmanager
    def open(self, model: Any) -> Iterator[DocumentReader]:
        reading, name = recall_columns(model, self._reading), "the input"
        if self.file is not None:
            with open_documents(self.file, reading) as reader:
                note(f"Read the layout of {self.file} ({reader.describe_columns()}).")
                check_extra_columns(reading, reader.taken, self.file)
                check_columns(reading, reader.taken)
                yield reader
            return
        check_columns(reading, taken={})
        if extra := reading.remembered.get("extra"):
            note(
                f"warning: The model also reads the columns {extra}, which are taken as empty. To "
                "give them, save the input as a file with those columns."
            )
        if reading.delimiter not in (None, "none"):
            raise ValueError("--delimiter is for a file. Save the input as one, and give its path.")
        if reading.header or reading.named():
            note("warning: Each line is read as one text. To read columns, give a file's path.")
        lines: Iterable[tuple[int, str]] = enumerate(self._texts, start=1)
        if not self._texts:
            if isinstance(sys.stdin, io.TextIOWrapper):
                sys.stdin.reconfigure(
                    encoding=reading.encoding, errors=reading.errors, newline="\n"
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
            yield chunk, model_input(model, document_frame(chunk, reader))


def read_texts(file: Path, reading: ReadOptions, model: Any) -> Any:
    """A whole file as a DataFrame, without any labels that it has."""
    return read_rows(file, recall_columns(model, replace(reading, labelled=False))).corpus


def _find_file(arguments: list[str], alone: bool) -> Path | None:
    files = [argument for argument in arguments if _names_a_file(argument, len(arguments))]
    if files and not (len(arguments) == 1 and alone):
        raise ValueError(
            f"{files[0]!r} looks like a file. Give one file at a time, or pass texts with --text."
        )
    if files and not Path(files[0]).exists():
        raise FileNotFoundError(
            f"There is no file or folder {files[0]}. Check the path, or pass a text with --text."
        )
    return Path(files[0]) if files else None


def _names_a_file(argument: str, n_arguments: int) -> bool:
    """A misspelt file name must not be classified as if it were a text."""
    path = Path(argument)
    try:
        if (argument.lower().endswith(_SUFFIXES) and not _ADDRESS.search(argument)) or (
            argument and path.exists()
        ):
            return True
        if n_arguments == 1 and _BARE_PATH.fullmatch(argument):
            return True
        is_word = len(argument.split()) == 1
        return bool(is_word and _PATH.fullmatch(argument)) or bool(
            path.parent.name and path.parent.is_dir()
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
