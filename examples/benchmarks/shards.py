"""How `predict --workers` scales, and whether a killed worker changes its output.

    python examples/benchmarks/shards.py FOLDER WORK [--rows 1000000] [--model nb-svm]

The folder's training texts are repeated to fill 20 CSV shards, which are kept in WORK with a model
of 5,000 rows. Times are of the whole command, and memory is the peak of all its processes together.
"""

import argparse
import filecmp
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from _measure import describe_machine, draw_labelled, read_split

from sktext import train_model

N_SHARDS = 20


def prepare(folder: Path, work: Path, n_rows: int, recipe: str) -> None:
    train = read_split(folder, "train")
    texts = pd.DataFrame({"id": range(n_rows), "text": np.resize(train["text"], n_rows)})
    for name, part in (("all", texts), ("fifth", texts[: n_rows // 5])):
        (work / name).mkdir(parents=True, exist_ok=True)
        for number, rows in enumerate(np.array_split(np.arange(len(part)), N_SHARDS)):
            part.iloc[rows].to_csv(work / name / f"part-{number}.csv", index=False)
    train_model(draw_labelled(train, 0, 5_000)[0], recipe, out=work / "model.joblib")


def predict(
    work: Path, shards: str, n_workers: int, kills: bool = False
) -> tuple[float, float, Path]:
    """Return the seconds, the megabytes and the output."""
    out = work / f"{shards}-{n_workers}{'-killed' * kills}.csv"
    command = [sys.executable, "-m", "sktext", "predict", work / "model.joblib", work / shards]
    started, peak = time.perf_counter(), 0
    job = psutil.Popen(
        [*command, "--workers", str(n_workers), "--out", out, "--overwrite"],
        stderr=subprocess.DEVNULL,
    )
    while job.poll() is None:
        with suppress(psutil.NoSuchProcess):
            children = job.children(recursive=True)
            peak = max(peak, sum(each.memory_info().rss for each in [job, *children]))
            if kills and len(list(work.glob(f".{out.name}.shards/*.done"))) >= N_SHARDS // 3:
                max(children, key=lambda child: child.cpu_times().user).kill()
                kills = False
        with suppress(psutil.TimeoutExpired):
            job.wait(0.5)
    if job.returncode or kills:
        raise SystemExit("The job failed, or ended before a worker could be killed.")
    return time.perf_counter() - started, peak / 1e6, out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--model", default="nb-svm")
    arguments = parser.parse_args()
    work = arguments.work / f"{arguments.model}-{arguments.rows}"
    if not (work / "model.joblib").exists():
        prepare(arguments.folder, work, arguments.rows, arguments.model)
    print(describe_machine())
    print("| Rows | Workers | Seconds | Times as quick | MB | Same output |")
    print("| --- | --- | --- | --- | --- | --- |")
    alone, megabytes, first = predict(work, "all", 1)
    print(f"| {arguments.rows:,} | 1 | {alone:.1f} | | {megabytes:.0f} | |", flush=True)
    for name, kills in (("2", False), ("2, one killed", True)):
        seconds, megabytes, out = predict(work, "all", 2, kills)
        figures = f"{seconds:.1f} | {alone / seconds:.2f} | {megabytes:.0f}"
        is_same = filecmp.cmp(first, out, shallow=False)
        print(f"| {arguments.rows:,} | {name} | {figures} | {is_same} |", flush=True)
    seconds, megabytes, _ = predict(work, "fifth", 2)
    print(f"| {arguments.rows // 5:,} | 2 | {seconds:.1f} | | {megabytes:.0f} | |")


if __name__ == "__main__":
    main()
