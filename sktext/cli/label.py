"""The commands that ask for labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sktext
from sktext.cli.options import Encoder, Overwrite, reads_data
from sktext.cli.terminal import check_table_output, note, put_table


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
    put_table(out, list(sheet), sheet.to_numpy(object), reading.get("label_separator"))
    below = f" The {len(sheet) - n_asked:,} labelled rows follow them." * (len(sheet) > n_asked)
    columns = ", ".join(map(repr, sheet.attrs["label_columns"]))
    note(f"Fill in {columns} in the first {n_asked:,} rows.{below}")
    note(*next_round(sheet, model, model_file, file, out, options))
