"""What the benchmarks share."""

import multiprocessing
import platform
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor

from sktext import load_corpus


def read_split(folder: Path, split: str) -> pd.DataFrame:
    files = sorted(folder.glob(f"{split}*"))
    if not files:
        raise SystemExit(f"{folder} has no file named {split}*.")
    return pd.concat(map(load_corpus, files), ignore_index=True)


def draw_labelled(
    train: pd.DataFrame, draw: int, rows: int | None = None, per_class: int | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first rows after a shuffle, or the first of each class; and the rest, without labels."""
    shuffled = train.sample(frac=1, random_state=draw)
    labelled = shuffled.groupby("label").head(per_class) if per_class else shuffled[:rows]
    return labelled, shuffled.drop(index=labelled.index, columns="label")


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that the work's peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_work_and_stop, work, *arguments).result()


def _work_and_stop(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    finally:
        # Otherwise the process outlives its work by the five minutes that joblib's workers idle.
        get_reusable_executor(reuse=True).shutdown()


def race(
    models: dict[str, Any], texts: list[str], batch_size: int, round_size: int = 250
) -> dict[str, float]:
    """Each model's microseconds a text: the median over rounds in which they take turns.

    Every round has new texts, so that no cache can answer for them.
    """
    rounds: dict[str, list[float]] = {name: [] for name in models}
    for first in range(0, len(texts), round_size):
        part = texts[first : first + round_size]
        batches = [part[start : start + batch_size] for start in range(0, len(part), batch_size)]
        for name, predict in models.items():
            started = time.process_time()
            for batch in batches:
                predict(batch)
            rounds[name].append(1e6 * (time.process_time() - started) / len(part))
    return {name: float(np.median(times)) for name, times in rounds.items()}


def peak_gigabytes() -> float:
    """This process's highest resident memory so far."""
    # On Linux, getrusage would count the memory of the process that started this one.
    if sys.platform == "linux":
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def resident_gigabytes() -> float:
    """This process's resident memory now, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e9


def describe_machine() -> str:
    import torch

    cpu = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", platform.machine())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cpu}, torch {torch.__version__} on {torch.get_num_threads()} thread(s), {gpu}"
