"""How many rows `count_classes` misplaces, and how often its intervals hold the truth.

    python examples/benchmarks/counts.py FOLDER:ROWS... [--models 3] [--draws 30]

nb-svm trains on ROWS of the folder's training rows, or on all of them. Each draw counts 1,000 test
rows: as they come, or with class shares from a flat Dirichlet. The last way also drops half of each
text, and counts with 200 of the rows labelled.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, read_split

from sktext import count_classes, train_model

N_ROWS, N_LABELLED = 1_000, 200
WAYS = ("no shift", "shift", "shift, halved texts, a sample")


def measure(model: Any, test: pd.DataFrame, way: str, rng: np.random.Generator) -> list[float]:
    codes, sample = pd.factorize(test["label"])[0], None
    if way == "no shift":
        rows = test.sample(N_ROWS, random_state=rng)
    else:
        weights = (rng.dirichlet(np.ones(codes.max() + 1)) / np.bincount(codes))[codes]
        rows = test.sample(N_ROWS, replace=True, weights=weights, random_state=rng)
    if way.endswith("sample"):
        rows = rows.assign(text=[text[: len(text) // 2 + 1] for text in rows["text"]])
        sample = rows[:N_LABELLED]
    table = count_classes(model, rows[["text"]], sample=sample).set_index("label")
    truth = rows["label"].value_counts().reindex(table.index, fill_value=0)
    misplaced = [abs(table[name] - truth).sum() / 2 / N_ROWS for name in ("predicted", "count")]
    return [*misplaced, truth.between(table["low"], table["high"]).mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="+", metavar="FOLDER:ROWS")
    parser.add_argument("--models", type=int, default=3, help="each has its own training rows")
    parser.add_argument("--draws", type=int, default=30, help="for each model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    print("| Corpus | Rows | Counting misplaces % | count_classes % | Intervals hold % |")
    print("| --- | --- | --- | --- | --- |")
    for corpus in arguments.corpora:
        folder, _, n_train = corpus.partition(":")
        train, test = read_split(Path(folder), "train"), read_split(Path(folder), "test")
        models = [
            train_model(draw_labelled(train, draw, int(n_train or len(train)))[0], "nb-svm").model
            for draw in range(arguments.models)
        ]
        for way in WAYS:
            rng = np.random.default_rng(0)
            draws = [measure(m, test, way, rng) for m in models for _ in range(arguments.draws)]
            figures = " | ".join(f"{100 * mean:.1f}" for mean in np.mean(draws, axis=0))
            print(f"| {Path(folder).name} | {way} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
