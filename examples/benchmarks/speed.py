"""sktext beside its baselines: medians of three runs, their range, and peak memory.

    python examples/benchmarks/speed.py FOLDER textcnn bilstm tfidf-svm

The networks use a GPU if there is one; give it more rows with --scale 20.
"""

import argparse
from pathlib import Path
from statistics import median

from _measure import describe_machine, in_new_process, peak_gigabytes
from _races import RACES

Runs = list[dict[str, float]]


def run_side(
    race: str, folder: Path, is_ours: bool, options: argparse.Namespace
) -> tuple[Runs, float]:
    run = RACES[race](folder, is_ours, options)
    return [run() for _ in range(3)], peak_gigabytes()


def describe(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("races", nargs="+", choices=RACES)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto", help="of both")
    arguments = parser.parse_args()
    print(describe_machine())
    print("| Work | Baseline, s | sktext, s | Times as fast | Peak GB: baseline, sktext |")
    print("| --- | --- | --- | --- | --- |")
    for race in arguments.races:
        (theirs, their_peak), (ours, our_peak) = (
            in_new_process(run_side, race, arguments.folder, is_ours, arguments)
            for is_ours in (False, True)
        )
        for work in ours[0]:
            a, b = ([run[work] for run in runs] for runs in (theirs, ours))
            if work == "accuracy":
                a, b, rest = [100 * x for x in a], [100 * x for x in b], " | "
            else:
                rest = f"{median(a) / median(b):.2f} | {their_peak:.1f}, {our_peak:.1f}"
            print(f"| {race}, {work} | {describe(a)} | {describe(b)} | {rest} |", flush=True)


if __name__ == "__main__":
    main()
