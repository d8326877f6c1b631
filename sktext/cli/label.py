"""The commands that ask for labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sktext
from sktext.cli.options import Encoder, Overwrite, reads_data
from sktext.cli.terminal import check_table_output, note
from sktext.datasets.writing import write_table
from sktext.system.extras import require_extra

Port = Annotated[int, Option(min=0, max=65_535, help="The port to listen on; 0 is any free one.")]
Browser = Annotated[bool, Option(help="Whether to open the page, or only print its link.")]


@reads_data
def label(
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, of which some may have labels.")],
    port: Port = 0,
    browser: Browser = True,
    *,
    project: Annotated[
        Path | None, Option(help="The file that keeps the work. [default: FILE's name, .sktext]")
    ] = None,
    encoder: Encoder = None,
    options: dict[str, Any],
) -> None:
    """Open a page in which to find classes, label with a model beside you, and export."""
    open_page(file, port, browser, options)


def open_page(file: Path, port: int, browser: bool, options: dict[str, Any]) -> None:
    for package in ("fastapi", "uvicorn"):
        require_extra(package, "web", "The labelling page")
    from sktext.web.labelling import listen, serve

    with listen(port) as listener, sktext.Labeller(file, background=True, **options) as labeller:

        def announce(link: str) -> None:
            note(f"Each step is saved in {labeller.path}, and the same command resumes.")
            note("Leave this running while you use the page, and stop it with Ctrl-C.")
            print(link, flush=True)

        serve(labeller, listener, announce, browser)


@reads_data
def suggest(
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, of which some may have labels.")],
    out: Annotated[Path, Option("--out", "-o", help="The sheet to fill in, such as an .xlsx.")],
    model_file: Annotated[
        Path | None, Option("--model", "-m", help="A saved model, whose doubts then count.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    rows: Annotated[int, Option(min=1, help="How many rows to ask for.")] = 100,
    test_rows: Annotated[
        int | None,
        Option(min=0, help="How many more to draw at random, to score on. [default: a quarter]"),
    ] = None,
    labelled: Annotated[
        list[Path] | None, Option(help="The last round's sheet, whose labels the new one keeps.")
    ] = None,
    encoder: Encoder = None,
    options: dict[str, Any],
) -> None:
    """Choose the rows to label next, and write a sheet for train to read once it is filled in."""
    from sktext.workflow.hints import next_round
    from sktext.workflow.models import open_model

    check_table_output(out, [file, model_file, labelled], options, overwrite)
    sheet = sktext.make_labelling_sheet(file, model := open_model(model_file), **options)
    n_asked, reading = sheet.attrs["asked"], sheet.attrs["reading"]
    separator, choices = reading.get("label_separator"), sheet.attrs["choices"]
    write_table(out, list(sheet), sheet.to_numpy(object), separator, choices)
    note(f"Wrote {out}.")
    below = f" The {len(sheet) - n_asked:,} labelled rows follow them." * (len(sheet) > n_asked)
    columns = ", ".join(map(repr, sheet.attrs["label_columns"]))
    note(f"Fill in {columns} in the first {n_asked:,} rows.{below}")
    if n_test := sheet.attrs["test_rows"]:
        note(f"The last {n_test:,} of those are drawn at random, for train to score on.")
    note(*next_round(sheet, model, model_file, file, out, options))
