"""The progress bar behind ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def epoch_bar(verbose: int, epoch: int, n_steps: int) -> Iterator[Callable[[], None]]:
    """Show a bar on standard error for one epoch. The value yielded advances it by a step."""
    if not verbose:
        yield lambda: None
        return
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task(f"epoch {epoch:>3}", total=n_steps)
        yield lambda: bar.advance(task)


def print_epoch(record: dict[str, float], verbose: int) -> None:
    if not verbose:
        return
    names = [name for name in ("train_loss", "valid_loss", "valid_acc") if name in record]
    figures = "  ".join(f"{name} {record[name]:.4f}" for name in names)
    line = f"epoch {record['epoch']:>3}  {figures}  {record['dur']:.1f} s"
    Console(stderr=True).print(line, highlight=False)


def print_resuming(step: int, verbose: int) -> None:
    if verbose:
        Console(stderr=True).print(f"Resuming after step {step}.", highlight=False)
