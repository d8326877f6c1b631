"""AutoTextClassifier on whole corpora, or fastText's own tuning with the same time and threads.

    python examples/benchmarks/auto.py FOLDER... [--time-limit 300] [--encoder NAME | --fasttext]
        [--per-class N]

--fasttext needs `pip install fasttext-wheel`. It tunes on a tenth of the training rows, and may
take 20 GB of memory.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from _measure import describe_machine, draw_labelled, in_new_process, peak_gigabytes, read_split

from sktext import AutoTextClassifier, JiebaTokenizer
from sktext.evaluation.scores import evaluate, tabulate


def run_auto(folder: Path, train: pd.DataFrame, time_limit: float, encoder: str | None) -> str:
    test = read_split(folder, "test")
    model = AutoTextClassifier(time_limit, encoder=encoder, random_state=0)
    started = time.perf_counter()
    model.fit(train.drop(columns="label"), train["label"])
    seconds = time.perf_counter() - started
    print(model.leaderboard_.round(4).to_string(), file=sys.stderr)
    scores = tabulate(evaluate(model, test.drop(columns="label"), test["label"]))
    return (
        f"{100 * scores['accuracy']:.2f} | {seconds:.0f} | {scores['calibration_error']:.3f} "
        f"| {len(test):,}"
    )


def run_fasttext(folder: Path, train: pd.DataFrame, time_limit: float) -> str:
    import fasttext

    train, test = train.sample(frac=1, random_state=0), read_split(folder, "test")
    numbers = {label: n for n, label in enumerate(sorted({*train["label"], *test["label"]}))}

    def write(rows: pd.DataFrame, path: Path) -> str:
        pairs = zip(rows["label"], JiebaTokenizer().fit_transform(rows), strict=True)
        lines = (f"__label__{numbers[label]} {' '.join(tokens)}\n" for label, tokens in pairs)
        path.write_text("".join(lines), encoding="utf-8")
        return str(path)

    with tempfile.TemporaryDirectory() as files:
        started, n_held = time.perf_counter(), len(train) // 10
        model = fasttext.train_supervised(
            write(train[n_held:], Path(files, "train")),
            autotuneValidationFile=write(train[:n_held], Path(files, "validation")),
            autotuneDuration=int(time_limit),
            thread=torch.get_num_threads(),
            verbose=0,
        )
        seconds = time.perf_counter() - started
        n_scored, precision, _ = model.test(write(test, Path(files, "test")))
    return f"{100 * precision * n_scored / len(test):.2f} | {seconds:.0f} | | {len(test):,}"


def run(folder: Path, options: argparse.Namespace) -> str:
    train = read_split(folder, "train")
    if options.per_class:
        train, _ = draw_labelled(train, 0, per_class=options.per_class)
    if options.fasttext:
        figures = run_fasttext(folder, train, options.time_limit)
    else:
        figures = run_auto(folder, train, options.time_limit, options.encoder)
    return f"| {folder.name} | {figures} | {peak_gigabytes():.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--time-limit", type=float, default=300)
    parser.add_argument("--per-class", type=int, help="train on this many rows of each class")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--encoder", help="a pretrained encoder that auto may use")
    choice.add_argument("--fasttext", action="store_true")
    options = parser.parse_args()
    print(describe_machine())
    print("| Corpus | Accuracy % | Fit, s | Calibration error | Test rows | Peak GB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for folder in options.folders:
        print(in_new_process(run, folder, options), flush=True)


if __name__ == "__main__":
    main()
