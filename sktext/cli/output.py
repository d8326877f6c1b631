"""What commands write: whether a file may be replaced, and tables."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option, confirm

from sktext.cli.terminal import escape, note
from sktext.datasets.writing import spreadsheet_cells, table_format, write_table
from sktext.system.files import check_output

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a table, or a file of another kind, without asking.")
]
Kind = Literal["table", "model", "report"]


def check_out(path: Path | None, kind: Kind, inputs: list[object], overwrite: bool) -> None:
    """Refuse, before any work is done, a path that cannot be written or may hold someone's work.

    A model replaces a model, and a report a report. Any table may have had labels typed into it.
    """
    if path is None:
        return
    if kind == "table":
        table_format(path)
    check_output(path, inputs)
    if overwrite or not (path.is_file() and path.stat().st_size) or _kind_of(path) == kind:
        return
    problem = f"{path} is there already, and what it holds would be lost."
    is_attended = sys.stdin.isatty() and sys.stderr.isatty()
    if not (is_attended and confirm(escape(f"{problem} Replace it?"), err=True)):
        raise ValueError(f"{problem} Choose another path, or add --overwrite.")


def _kind_of(path: Path) -> Kind | None:
    with path.open("rb") as file:
        start = file.read(1_024)
    # A pickle opens by naming its object's class.
    if start.startswith(b"\x80") and (b"sktext" in start[:32] or b"sklearn." in start[:32]):
        return "model"
    return "report" if b"default-src 'none'; style-src" in start[:512] else None


def unused_names(names: list[str], taken: Iterable[str]) -> list[str]:
    taken = set(taken)
    while taken.intersection(names):
        names = [f"new_{name}" for name in names]
    return names


def put_table(
    out: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]], separator: str | None
) -> None:
    """Write a file, or without one print tab-separated lines. `separator` joins a row's labels."""
    if out is not None:
        write_table(out, columns, rows, separator)
        note(f"Wrote {out}.")
        return
    print("\t".join(map(escape, spreadsheet_cells(columns))))
    for row in rows:
        print("\t".join(map(escape, spreadsheet_cells(row, separator))))
