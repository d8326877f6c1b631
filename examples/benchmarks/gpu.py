"""The CUDA tests and the GPU benchmarks, in under nine minutes.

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


def stages(headlines: Path, articles: Path) -> list[tuple[str, float, list[object]]]:
    """Each stage's title, its share of the time, and its arguments to Python."""
    tests = ["tests/training/test_cuda.py", "tests/test_contract.py", "-k", "cuda"]
    speed, profile = HERE / "speed.py", HERE / "stages.py"
    flat, longer = ["textcnn", "bilstm", "bilstm-cnn"], ["--epochs", 5]
    random_bert = ["--encoder", "random", "--rows", 10_000]
    return [
        ("CUDA tests", 0.27, ["-m", "pytest", "-q", "--tb=short", *tests]),
        ("A tuned encoder", 0.2, [HERE / "tuning_speed.py", headlines, *random_bert]),
        ("Flat networks", 0.23, [speed, headlines, *flat, "--scale", 3, *longer]),
        ("HAN", 0.13, [speed, articles, "han", "--scale", 10, *longer]),
        ("A recipe on headlines", 0.07, [profile, headlines, "textcnn", "--rows", 10_000]),
        ("Recipes on articles", 0.1, [profile, articles, "han-wc", "bert-chunk", "--rows", 400]),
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
    parser.add_argument("headlines", type=Path)
    parser.add_argument("articles", type=Path)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. speed.py and stages.py run on a CPU too.")
    left, failed = stages(arguments.headlines.resolve(), arguments.articles.resolve()), []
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
