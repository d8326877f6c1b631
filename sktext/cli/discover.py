"""The command that finds classes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sktext
from sktext.cli.options import Overwrite, reads_data
from sktext.cli.terminal import check_table_output, note, print_table
from sktext.datasets.writing import write_table


@reads_data
def discover(
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, of which some may have labels.")],
    out: Annotated[
        Path | None, Option("--out", "-o", help="The sheet of groups to edit, such as an .xlsx.")
    ] = None,
    n_clusters: Annotated[
        int | None, Option("--groups", min=1, help="How many to find. By default it chooses.")
    ] = None,
    encoder: Annotated[
        str,
        Option(metavar="NAME", help="A Hugging Face encoder, its folder, or none for no download."),
    ] = "auto",
    overwrite: Overwrite = False,
    *,
    options: dict[str, Any],
) -> None:
    """Find the groups in some texts, and write them as a sheet for you to edit and train on."""
    from sktext.workflow.hints import free_name, spell_command

    check_table_output(out, [file], options, overwrite)
    if out is not None and ".txt" in map(str.lower, out.suffixes):
        raise ValueError(f"The groups are a table. End {out} with .xlsx or .csv.")
    wanted = None if encoder == "none" else encoder
    groups = sktext.discover_classes(
        file, n_clusters or "auto", encoder=wanted, verbose=1, **options
    )
    if out is not None:
        write_table(out, list(groups), groups.to_numpy(object))
    shown = groups.filter(["size", "name", "your label", "example 1"])
    rows = ([*row[:-1], row[-1][:60]] for row in shown.to_numpy(object))
    print_table([">size", *shown.columns[1:-1], "example"], rows)
    if out is None:
        note("To edit these groups and train on them, add --out groups.xlsx.")
        return
    model = free_name(out.with_name("model.joblib"))
    note(
        f"Wrote {out}. There, rename a group, give two one name to merge them, or delete a row to "
        "drop it. Then:",
        f"  {spell_command('train', file, classes=out, encoder=encoder, **options, out=model)}",
    )
