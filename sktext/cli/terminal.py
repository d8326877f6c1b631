"""Printing users' text so that it cannot act on the terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sktext.system.messages import escape_controls


def escape(text: object) -> str:
    """Write control characters, and any that the terminal's encoding lacks, as escapes."""
    return encodable(escape_controls(text))


def encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def note(message: str) -> None:
    print(escape(message), file=sys.stderr)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A column whose name starts with ">" is set flush right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        justify = "right" if name.startswith(">") else "left"
        table.add_column(name.removeprefix(">"), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(escape(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
