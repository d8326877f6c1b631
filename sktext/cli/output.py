"""The tables that commands give back: the user's own columns, and then some more."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sktext.cli.terminal import inert, note
from sktext.datasets.writing import spreadsheet_cells, table_format, write_table
from sktext.system.files import check_output


def check_table_output(out: Path | None, inputs: list[object]) -> None:
    if out is not None:
        table_format(out)
        check_output(out, inputs)


def unused_names(names: list[str], taken: Iterable[str]) -> list[str]:
    taken = set(taken)
    while taken.intersection(names):
        names = [f"new_{name}" for name in names]
    return names


def put_table(out: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a file, or without one print tab-separated lines."""
    if out is not None:
        write_table(out, columns, rows)
        note(f"Wrote {out}.")
        return
    print("\t".join(map(inert, spreadsheet_cells(columns))))
    for row in rows:
        print("\t".join(map(inert, spreadsheet_cells(row))))
