"""The commands that answer texts, from a file, arguments or standard input: predict and explain."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.text import Text
from typer import Argument, Option

import sktext
from sktext.cli.options import ModelFile, Overwrite, Scheduler, TableFile, Workers, reads_data
from sktext.cli.terminal import check_table_output, encodable, escape, note, put_table
from sktext.datasets.formats import TABLE_SUFFIXES, UNREAD_FORMATS
from sktext.datasets.reading import DocumentReader
from sktext.datasets.tables import ReadOptions, Row, Table, explain_decoding, read_lines

InputFiles = Annotated[
    list[str] | None,
    Argument(metavar="[FILE | TEXT...]", help="Without any, lines of standard input."),
]
Texts = Annotated[
    list[str] | None, Option("--text", help="A text, even if it looks like a file's name.")
]

_EXPLAINED_AT_ONCE = 16
_OTHER_FORMATS = ".psv .txt .xlsm .pq .gz .dat .data .tab .log .feather"
_SUFFIXES = (*TABLE_SUFFIXES, *UNREAD_FORMATS, *_OTHER_FORMATS.split())
_ADDRESS = re.compile(r"(://|www\.)\S*\.html?$")
# ./new, /srv/new, data/ or data/new.xyz; but not a web address, "and/or" or "/help".
_PATH = re.compile(
    r"(?:[.~]+|/[^/]+|[A-Z]:)[/\\].*|(?!.*(?://|www\.)).*[/\\].*\.[A-Za-z]\w*|\w{2,}/"
)
# data/new could be a path or a text. "and/or", "n/a" and "5/10" are what people write.
_BARE_PATH = re.compile(r"(?!(?i:and|yes|he|his|on)/|www\.|[\d/]+$)[\w.-]{2,}(?:[/\\][\w.-]+)+")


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
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    *,
    options: dict[str, Any],
) -> None:
    """Label a file, some texts or standard input."""
    from sktext.workflow.prediction import predict_rows

    source = _find_source(inputs, texts)
    if isinstance(source, Path) and out is not None:
        answering = {"top_k": top_k, "min_confidence": min_confidence, "overwrite": overwrite}
        options |= answering | {"workers": workers, "scheduler": scheduler}
        note(f"Wrote {sktext.predict_file(model_file, source, out, **options)}.")
        return
    if workers or scheduler:
        raise ValueError("Workers read a folder of shards, and write a file. Give one, and --out.")
    check_table_output(out, [model_file], options, overwrite)
    with _open_source(source, model_file, options) as (model, reader, reading):
        n_rows = 1 if _is_typed(source) else None
        columns, rows = predict_rows(model, reader, reading, top_k, min_confidence, n_rows, str)
        put_table(out, columns, rows, reading.label_separator)


@reads_data
def explain(
    model_file: ModelFile,
    inputs: InputFiles = None,
    texts: Texts = None,
    label: Annotated[str | None, Option(help="The class to explain, if not the likeliest.")] = None,
    method: Annotated[str, Option(help="auto, contributions, attention or occlusion.")] = "auto",
    top: Annotated[int, Option(min=1, help="How many spans to list.")] = 5,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each text.")] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Show which parts of each text drove its prediction."""
    from sktext.workflow.prediction import read_chunks

    source = _find_source(inputs, texts)
    with _open_source(source, model_file, options) as (model, reader, _):
        for _, X in read_chunks(model, reader, 1 if _is_typed(source) else _EXPLAINED_AT_ONCE):
            for explanation in sktext.explain(model, X, label=label, method=method):
                (_print_json if as_json else _print_marked)(explanation, top)


def _is_typed(source: Path | list[str]) -> bool:
    """A line that is typed is answered at once."""
    return not source and sys.stdin.isatty()


@contextmanager
def _open_source(
    source: Path | list[str], model_file: Path, reading: dict[str, Any]
) -> Iterator[tuple[Any, DocumentReader, ReadOptions]]:
    from sktext.workflow.data import check_columns, recall_columns
    from sktext.workflow.models import open_model
    from sktext.workflow.prediction import open_texts

    model, name = open_model(model_file), "the input"
    options = recall_columns(model, ReadOptions(**reading, labelled=False))
    if isinstance(source, Path):
        with open_texts(source, options) as reader:
            yield model, reader, options
        return
    check_columns(options, {}, options.remembered, name)
    if extra := options.remembered.get("extra"):
        note(
            f"warning: The model also reads the columns {extra}, which are taken as empty. To "
            "give them, save the input as a file with those columns."
        )
    if options.delimiter not in (None, "none"):
        raise ValueError("--delimiter is for a file. Save the input as one, and give its path.")
    if options.header or options.named():
        note("warning: Each line is read as one text. To read columns, give a file's path.")
    lines: Iterable[tuple[int, str]] = enumerate(source, start=1)
    if not source:
        if isinstance(stdin := sys.stdin, io.TextIOWrapper):
            stdin.reconfigure(encoding=options.encoding, errors=options.errors, newline="\n")
        lines = read_lines(stdin, name)
    rows = (Row(f"line {number}", [line]) for number, line in lines)
    with explain_decoding(name, options.encoding):
        yield model, DocumentReader(Table(["text"], rows), options, name), options


def _find_source(inputs: InputFiles, texts: Texts) -> Path | list[str]:
    """A file, or some texts. No texts stand for standard input."""
    arguments = [] if inputs == ["-"] else inputs or []
    files = [argument for argument in arguments if _names_a_file(argument, len(arguments))]
    if files and (len(arguments) > 1 or texts):
        raise ValueError(
            f"{files[0]!r} looks like a file. Give one file at a time, or pass texts with --text."
        )
    if files and not Path(files[0]).exists():
        raise FileNotFoundError(
            f"There is no file or folder {files[0]}. Check the path, or pass a text with --text."
        )
    return Path(files[0]) if files else [*arguments, *(texts or [])]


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


def _print_marked(explanation: Any, top: int) -> None:
    marked = explanation.__rich__()
    if encodable(marked.plain) != marked.plain:
        marked = Text(encodable(marked.plain))
    Console(file=sys.stdout, soft_wrap=True).print(marked)
    for span in explanation.top(top):
        print(escape(f"{span.weight:8.3f}  {span.text}"))
    print()


def _print_json(explanation: Any, top: int) -> None:
    fields = ("text", "start", "end", "weight")
    spans = [{name: getattr(span, name) for name in fields} for span in explanation.top(top)]
    columns = [column._asdict() for column in explanation.columns]
    print(json.dumps(vars(explanation) | {"spans": spans, "columns": columns}))
