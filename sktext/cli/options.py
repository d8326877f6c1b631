"""The options that several commands share."""

import ast
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.cli.terminal import confirm_replacing
from sktext.datasets.tables import ReadOptions
from sktext.recipes import step_names
from sktext.system.files import OccupiedError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or an exported folder.")]
DataFile = Annotated[
    Path, Argument(metavar="DATA", help="Labelled text: a file, or a folder of shards or classes.")
]
ReportFile = Annotated[Path | None, Option(help="An HTML file to write a report in.")]
TableFile = Annotated[
    Path | None, Option("--out", "-o", help="A .csv, .tsv, .xlsx, .json, .jsonl or .parquet.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="STEP__PARAM=VALUE", help="It can be repeated.")
]
Encoder = Annotated[
    str | None, Option(metavar="NAME", help="A Hugging Face encoder, its folder, or auto.")
]
ExtraColumns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME[=KIND]",
        help="A column to use too, of the kind number, category, date or text. It can be repeated.",
    ),
]
FoldSeconds = Annotated[float | None, Option(help="Seconds for auto, on each fold. [default: 300]")]
Language = Annotated[str | None, Option(help="The report's language: en or zh. [default: en]")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a table, or a file of another kind, without asking.")
]
Workers = Annotated[
    int | None, Option(min=1, help="Share a folder's shards among this many processes, resumably.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Share them among a Dask scheduler's workers.")
]
IdColumn = Annotated[str | None, Option(help="The column that names rows in the report.")]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _read_options(
    *,
    text_column: Annotated[
        list[str] | None, Option(help="The column of texts, or a path such as data.text.")
    ] = None,
    title_column: Annotated[list[str] | None, Option(help="The column of titles.")] = None,
    label_column: Annotated[
        list[str] | None, Option(help="The column of labels. Repeat it for 0/1 columns.")
    ] = None,
    label_separator: Annotated[
        str | None, Option(help="What parts several labels in one cell.")
    ] = None,
    level_column: Annotated[
        list[str] | None, Option(help="A column for one level of the label. Repeat it, top first.")
    ] = None,
    level_separator: Annotated[
        str | None, Option(help="What parts the levels of a label, as / in billing/refund.")
    ] = None,
    class_names: Annotated[
        Path | None, Option(help="A file that names classes 0, 1, 2 ..., one a line.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names columns.")
    ] = None,
    delimiter: Annotated[
        str | None, Option(help="What parts columns: characters, tab, space (the first) or none.")
    ] = None,
    sheet: Annotated[
        str | None, Option(help="A workbook's sheet, a JSON object's key, or a folder's split.")
    ] = None,
    encoding: Annotated[str, Option(help="Such as gb18030, for Chinese Windows files.")] = "utf-8",
    errors: Annotated[str, Option(help="On invalid bytes: strict, replace or ignore.")] = "strict",
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out rows that cannot be read.")
    ] = False,
) -> dict[str, Any]:
    # Columns are lists, so that one given twice is refused and not silently replaced.
    return ReadOptions(**locals()).given()


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, and gather what it hands on to its Python call.

    Its parameter `options` gets the reading options that are given, and its own after the ``*``.
    """
    shared = inspect.signature(_read_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    handed_on = [p.name for p in own if p.kind is p.KEYWORD_ONLY]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = _read_options(**{name: arguments.pop(name) for name in shared})
        if "settings" in arguments:
            arguments["settings"] = _parse_settings(arguments["settings"])

        def run() -> None:
            command(options={name: arguments[name] for name in handed_on} | reading, **arguments)

        try:
            run()
        except OccupiedError as error:
            # It comes before any work, so the command can start again.
            if "overwrite" not in arguments or not confirm_replacing(error.args[0]):
                raise
            arguments["overwrite"] = True
            run()

    with_options.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in [*own, *shared.values()]}
    return with_options


def _parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """The values of --set are Python's, or plain words."""
    parsed = {}
    for setting in settings or ():
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes step__param=value, such as clf__C=0.5; got {setting!r}.")
        if name == "clf":
            raise ValueError(
                "Choose the classifier with --model, and set its parameters as clf__param."
            )
        if name in step_names() and value != "passthrough":
            raise ValueError(
                f"A step can only be set to passthrough. Set its parameters as {name}__param."
            )
        try:
            parsed[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            parsed[name] = _WORDS.get(value.lower(), value)
    return parsed
