"""What commands print and ask. Users' text cannot act on the terminal."""

import ast
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sktext.datasets.writing import spreadsheet_cells, table_format, write_table
from sktext.system.files import check_output
from sktext.system.messages import escape_controls


def escape(text: object) -> str:
    """Write control characters, and any that the terminal's encoding lacks, as escapes."""
    return encodable(escape_controls(text))


def encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def note(*lines: str) -> None:
    for line in lines:
        print(escape(line), file=sys.stderr)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A column whose name starts with ">" is set flush right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        justify = "right" if name.startswith(">") else "left"
        header = Text(escape(name.removeprefix(">")))
        table.add_column(header, justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(escape(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def spell_flags(message: object) -> str:
    """The library names an option as `sheet=` or `header=False`. Spell it as a flag."""
    from sktext.cli import app

    commands = typer.main.get_group(app).commands.values()
    flags = {param.name: param.opts[0] for command in commands for param in command.params}

    def spell(found: re.Match[str]) -> str:
        if not (flag := flags.get(found[1], "")).startswith("--"):
            return found[0]
        if found[2] in ("", "True", "False"):
            return flag.replace("--", "--no-") if found[2] == "False" else flag
        with suppress(ValueError, SyntaxError):
            return f"{flag} {shlex.quote(str(ast.literal_eval(found[2])))}"
        return found[0]

    return re.sub(r"`(\w+)=([^`]*)`", spell, str(message))


def confirm_replacing(path: object) -> bool:
    """Ask, if there is a person at the terminal."""
    question = escape(f"{path} is there already, and what it holds would be lost. Replace it?")
    return sys.stdin.isatty() and sys.stderr.isatty() and typer.confirm(question, err=True)


def check_table_output(
    out: Path | None, inputs: list[Any], options: dict[str, Any], overwrite: bool
) -> None:
    if out is not None:
        table_format(out)
        check_output(out, [*inputs, options.get("class_names")], "table", overwrite)


def put_table(
    out: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]], separator: str | None
) -> None:
    """Write a file, or without one print tab-separated lines. `separator` joins a row's labels."""
    if out is not None:
        write_table(out, columns, rows, separator)
        note(f"Wrote {out}.")
        return
    for row in chain([columns], rows):
        print("\t".join(map(escape, spreadsheet_cells(row, separator))))
