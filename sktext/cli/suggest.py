"""The command that asks for labels, and spells out the next round."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sktext
from sktext.base.abilities import Ability, can
from sktext.cli.options import (
    Encoder,
    Overwrite,
    reads_data,
)
from sktext.cli.terminal import (
    check_out,
    free_name,
    note,
    put_table,
    spell_command,
)

_FORMAT_OPTIONS = {"header", "sheet", "encoding", "errors", "skip_bad_rows", "delimiter"}


@reads_data
def suggest(
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, of which some may have labels.")],
    out: Annotated[Path, Option("--out", "-o", help="The sheet to fill in, such as an .xlsx.")],
    model_file: Annotated[
        Path | None, Option("--model", "-m", help="A saved model, whose doubts then count.")
    ] = None,
    rows: Annotated[int, Option(min=1, help="How many rows to ask for.")] = 100,
    labelled: Annotated[
        list[Path] | None, Option(help="The last round's sheet, whose labels the new one keeps.")
    ] = None,
    encoder: Encoder = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Choose the rows to label next, and write a sheet for train to read once it is filled in."""
    from sktext.base.record import fingerprint_of
    from sktext.compose.nesting import learns_from_unlabelled
    from sktext.workflow.choice import can_train_again
    from sktext.workflow.models import open_model

    check_out(out, "table", [file, model_file, reading.get("class_names"), labelled], overwrite)
    model = open_model(model_file)
    sheet = sktext.make_labelling_sheet(
        file, model, rows=rows, labelled=labelled or [], encoder=encoder, **reading
    )
    n_asked, train = sheet.attrs["asked"], sheet.attrs["reading"]
    put_table(out, list(sheet), sheet.to_numpy(object), train.get("label_separator"))
    below = f" The {len(sheet) - n_asked:,} labelled rows follow them." * (len(sheet) > n_asked)
    columns = ", ".join(map(repr, sheet.attrs["label_columns"]))
    note(f"Fill in {columns} in the first {n_asked:,} rows.{below}")

    # Go on with the model, or else with the encoder, that is in use.
    trained = free_name(out.with_name(f"{out.name.partition('.')[0]}.joblib"))
    again = {"model": trained, "labelled": out, "rows": rows, "out": free_name(out)}
    if fingerprint_of(model) and can_train_again(model):
        train["like"], again["encoder"], takes_pool = (
            model_file,
            encoder,
            learns_from_unlabelled(model),
        )
    else:
        encoder = encoder or (model.encoder if can(model, Ability.EMBEDS) else None)
        if takes_pool := encoder is not None:
            train |= {"model": "encoder", "encoder": encoder}
    # train reads all its files with the options of the sheet, whose columns have names.
    if takes_pool and sheet.attrs["has_names"] and not _FORMAT_OPTIONS & reading.keys():
        train["unlabelled"] = file
    note("Then train on it, and ask for more:")
    note(f"  {spell_command('train', out, **train, out=trained)}")
    note(f"  {spell_command('suggest', file, **again, **reading)}")
