"""The ``sktext`` command. Commands import the library only when they run, so --help is quick."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import sktext
from sktext.cli.discover import discover
from sktext.cli.evaluate import audit, compare, evaluate
from sktext.cli.info import demo, info, models
from sktext.cli.label import label, suggest
from sktext.cli.predict import explain, predict
from sktext.cli.service import count, monitor, serve
from sktext.cli.terminal import note, spell_flags
from sktext.cli.train import distill, export, train

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_COMMANDS = (train, predict, evaluate, compare, explain, audit, suggest, distill, export)
for command in (label, discover, *_COMMANDS, count, monitor, serve, models, info, demo):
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


@contextmanager
def _printing_messages() -> Iterator[None]:
    """Print the library's progress and warnings on standard error, as lines of their own."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(spell_flags(record.getMessage()))

    def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        # A library's notice of a coming change is for maintainers. A user cannot act on it.
        if not issubclass(category, DeprecationWarning | PendingDeprecationWarning | FutureWarning):
            note(f"warning: {spell_flags(message)}")

    logger, printer = logging.getLogger("sktext"), Printer()
    level = logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = show_warning
            yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and a non-zero status."""
    # The command has its process to itself. A library call leaves this to the program around it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with _printing_messages(), _exit_on_signals():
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
            note(f"error: {' '.join(spell_flags(error).split()) or type(error).__name__}")
            return 1
