"""The ``sktext`` command. Commands import the library only when they run, so --help is quick."""

import ast
import os
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

import sktext
from sktext.cli.audit import audit
from sktext.cli.compare import compare
from sktext.cli.demo import demo
from sktext.cli.distill import distill
from sktext.cli.evaluate import evaluate
from sktext.cli.explain import explain
from sktext.cli.export import export
from sktext.cli.info import info, models
from sktext.cli.predict import predict
from sktext.cli.suggest import suggest
from sktext.cli.terminal import note
from sktext.cli.train import train

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_COMMANDS = (train, predict, evaluate, compare, explain, audit, suggest, distill, export)
for command in (*_COMMANDS, models, info, demo):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Classify Chinese and English text."""
    if context.invoked_subcommand is None:
        print(f"sktext {sktext.__version__}" if version else context.get_help())


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Unwind on a request to stop, so that a half-written file is removed."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # One that the caller handles or ignores, as nohup does, is left to it.
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _spell_flags(message: object) -> str:
    """The library names an option as `sheet=` or `header=False`. Spell it as a flag."""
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


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # A library's notice of a coming change is for sktext's maintainers. A user cannot act on it.
    if not issubclass(category, DeprecationWarning | PendingDeprecationWarning | FutureWarning):
        note(f"warning: {_spell_flags(message)}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and a non-zero status."""
    with warnings.catch_warnings(), _exit_on_signals():
        warnings.showwarning = _show_warning
        warnings.simplefilter("default", UserWarning)
        try:
            status = app(arguments, prog_name="sktext", standalone_mode=False)
            sys.stdout.flush()
            return status or 0
        except typer.TyperException as error:
            message = error.format_message() if hasattr(error, "format_message") else error
            note(f"error: {message} See --help.")
            return 2
        except (typer.Abort, KeyboardInterrupt):
            return 130
        except (BrokenPipeError, SystemExit) as error:
            # Typer and Rich turn a closed pipe into an exit with status 1.
            if BrokenPipeError not in (type(error), type(error.__context__)):
                raise
            # The reader, such as head, has all it wants. Python would flush again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (ValueError, OSError, ImportError, FloatingPointError, MemoryError) as error:
            note(f"error: {' '.join(_spell_flags(error).split()) or type(error).__name__}")
            return 1
