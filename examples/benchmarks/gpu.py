"""The CUDA tests, or else the GPU benchmarks. Either stops within nine minutes.

    python examples/benchmarks/gpu.py
    python examples/benchmarks/gpu.py HEADLINES ARTICLES

HEADLINES is a corpus of short texts, such as thucnews-titles, and ARTICLES one of long texts, such
as sogou-news. Nothing is downloaded. A stage that overruns is stopped, and the next one starts.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
SECONDS = 520

# A title, a share of the time, and arguments to Python. Time that is left over passes on.
Stage = tuple[str, float, list[object]]


def test_stages() -> list[Stage]:
    tests = [
        "-m",
        "pytest",
        "-v",
        "--tb=short",
        "tests/training/test_cuda.py",
        "-k",
        "not stand_in",
    ]
    return [
        ("Quick CUDA tests", 0.6, [*tests, "-m", "not slow"]),
        ("CUDA tests with threads and processes", 0.4, [*tests, "-m", "slow"]),
    ]


def benchmark_stages(headlines: Path, articles: Path) -> list[Stage]:
    speed, profile = HERE / "speed.py", HERE / "stages.py"
    flat, longer = ["textcnn", "bilstm", "bilstm-cnn"], ["--epochs", 5]
    random_bert = ["--encoder", "random", "--rows", 10_000]
    return [
        ("A tuned encoder", 0.27, [HERE / "tuning_speed.py", headlines, *random_bert]),
        ("Flat networks", 0.31, [speed, headlines, *flat, "--scale", 3, *longer]),
        ("HAN", 0.18, [speed, articles, "han", "--scale", 10, *longer]),
        ("A recipe on headlines", 0.1, [profile, headlines, "textcnn", "--rows", 10_000]),
        ("Recipes on articles", 0.14, [profile, articles, "han-wc", "bert-chunk", "--rows", 400]),
    ]


def run(arguments: list[object], seconds: float) -> bool:
    command = [sys.executable, "-u", *map(str, arguments)]
    # A session of its own, so that its workers stop with it.
    with subprocess.Popen(command, cwd=HERE.parent.parent, start_new_session=True) as process:
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print(f"Stopped after {seconds:.0f} s.", flush=True)
            # As by Ctrl-C, so that pytest prints the failures so far.
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            return False
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("headlines", type=Path, nargs="?")
    parser.add_argument("articles", type=Path, nargs="?")
    arguments = parser.parse_args()
    corpora = [path.resolve() for path in (arguments.headlines, arguments.articles) if path]
    if len(corpora) == 1:
        parser.error("name both corpora for the benchmarks, or neither for the tests")
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. speed.py and stages.py run on a CPU too.")
    left, failed = benchmark_stages(*corpora) if corpora else test_stages(), []
    while left:
        title, _, command = left.pop(0)
        print(f"\n## {title}\n", flush=True)
        kept_for_later = SECONDS * sum(share for _, share, _ in left)
        if not run(command, deadline - time.monotonic() - kept_for_later):
            failed.append(title)
    if failed:
        raise SystemExit(f"\nFailed or unfinished: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
