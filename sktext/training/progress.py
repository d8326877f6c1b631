"""The progress bar behind ``verbose``."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

# A log has no bar, so a long epoch writes a line this often.
_SECONDS_BETWEEN_LINES = 60


@contextmanager
def progress_bar(
    verbose: int, title: str, n_steps: int, n_later_steps: int = 0, may_be_sooner: bool = False
) -> Iterator[Callable[[], None]]:
    """Show some steps' progress, and the time left for all. The value yielded adds a step."""
    if not verbose:
        yield lambda: None
        return
    console = Console(stderr=True)
    has_bar = console.is_terminal or console.is_jupyter
    left = TextColumn("{task.fields[left]}")
    with Progress(
        *(TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), left),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not has_bar,
    ) as bar:
        task = bar.add_task(title, total=n_steps, left="")
        started = written = time.perf_counter()
        n_done = 0

        def advance() -> None:
            nonlocal n_done, written
            n_done, now = n_done + 1, time.perf_counter()
            seconds = round((now - started) / n_done * (n_steps - n_done + n_later_steps))
            left = f"{'at most' if may_be_sooner else 'about'} {timedelta(seconds=seconds)} left"
            bar.update(task, advance=1, left=left)
            if not has_bar and now - written > _SECONDS_BETWEEN_LINES:
                written = now
                print_stage(f"{title}  step {n_done} of {n_steps}  {left}", verbose)

        yield advance


def print_epoch(record: dict[str, float], verbose: int) -> None:
    if verbose:
        names = [name for name in ("train_loss", "valid_loss", "valid_acc") if name in record]
        figures = "  ".join(f"{name} {record[name]:.4f}" for name in names)
        print_stage(f"epoch {record['epoch']:>3}  {figures}  {record['dur']:.1f} s", verbose)


def print_stage(line: str, verbose: int) -> None:
    if verbose:
        Console(stderr=True).print(line, highlight=False)
