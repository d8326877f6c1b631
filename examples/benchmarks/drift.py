"""How often `check_drift` raises an alarm on 500 rows, with and without unseen classes.

    python examples/benchmarks/drift.py FOLDER:ROWS... [--models 10] [--draws 20]

Each nb-svm lacks another tenth of the classes, and trains on ROWS of the rest, or on all, in the
file's order. Each draw has 500 test rows, of which none or a tenth are of the classes it lacks.
Rows labelled "oos" belong to no class, and are tried as unseen ones too.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, read_split

from sktext import check_drift, train_model

N_ROWS, N_UNSEEN = 500, 50


def measure(
    folder: Path, n_train: int, n_models: int, n_draws: int
) -> dict[str, list[list[float]]]:
    train, test = read_split(folder, "train").query("label != 'oos'"), read_split(folder, "test")
    rng, found = np.random.default_rng(0), defaultdict(list)
    for unseen in np.array_split(rng.permutation(np.unique(train["label"])), 10)[:n_models]:
        rows = train[~train["label"].isin(unseen)]
        model = train_model(draw_labelled(rows, 0, n_train or None)[0].sort_index(), "nb-svm").model
        known = test[test["label"].isin(model.classes_)]
        others = {"none": [], "a tenth": unseen, "a tenth, oos": ["oos"]}
        for name, labels in others.items():
            pool = test[test["label"].isin(labels)]
            for _ in range(n_draws if name == "none" or len(pool) else 0):
                new = pool.sample(min(N_UNSEEN, len(pool)), random_state=rng)
                rows = pd.concat([known.sample(N_ROWS - len(new), random_state=rng), new])
                drift = check_drift(model, rows[["text"]])
                error = np.nan
                if drift.estimated_accuracy is not None:
                    error = abs(drift.estimated_accuracy - model.score(rows["text"], rows["label"]))
                found[name].append([drift.drifted, len(drift.groups) > 0, error])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="+", metavar="FOLDER:ROWS")
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--draws", type=int, default=20, help="for each model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    print("| Corpus | Unseen rows | Alarms % | With a group % | Accuracies given | Their error |")
    print("| --- | --- | --- | --- | --- | --- |")
    for corpus in arguments.corpora:
        folder, _, n_train = corpus.partition(":")
        found = measure(Path(folder), int(n_train or 0), arguments.models, arguments.draws)
        for name, draws in found.items():
            alarms, groups, error = 100 * np.nanmean(draws, axis=0)
            given = f"{np.isfinite(draws)[:, 2].sum()} of {len(draws)}"
            figures = f"{alarms:.1f} | {groups:.0f} | {given} | {error:.1f}"
            print(f"| {Path(folder).name} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
