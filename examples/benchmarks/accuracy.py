"""Accuracy, time and peak memory of recipes on corpora.

    python examples/benchmarks/accuracy.py FOLDER... --recipes tfidf-svm textcnn

A folder holds files named train* and test*, in any format that load_corpus reads. Each run has a
process of its own, so that its peak memory is its own.
"""

import argparse
import time
from pathlib import Path

import joblib
from _measure import describe_machine, in_new_process, peak_gigabytes, read_split

from sktext import list_recipes, make_recipe
from sktext.evaluation.scores import evaluate, tabulate


def run(folder: Path, recipe: str, bodies_only: bool, keep: Path | None = None) -> str:
    train, test = read_split(folder, "train"), read_split(folder, "test")
    columns = ["text"] if bodies_only else [name for name in train if name != "label"]
    model = make_recipe(recipe)
    started = time.perf_counter()
    model.fit(train[columns], train["label"])
    fitted = time.perf_counter()
    scores = tabulate(evaluate(model, test[columns], test["label"].tolist()))
    finished = time.perf_counter()
    if keep:
        joblib.dump(model, keep / f"{folder.name}-{recipe}.joblib")
    micro = f" (micro-F1 {100 * scores['micro_f1']:.2f})" if "micro_f1" in scores else ""
    return (
        f"| {folder.name} | {recipe} | {100 * scores['accuracy']:.2f}{micro} "
        f"| {100 * scores['macro_f1']:.2f} | {fitted - started:.0f} | {finished - fitted:.1f} "
        f"| {peak_gigabytes():.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--recipes", nargs="+", default=["tfidf-svm"], choices=list_recipes())
    parser.add_argument("--bodies-only", action="store_true", help="leave out the titles")
    parser.add_argument("--keep", type=Path, help="a folder to save the fitted models in")
    arguments = parser.parse_args()
    print(describe_machine())
    print("| Corpus | Recipe | Accuracy % | Macro-F1 % | Fit, s | Predict, s | Peak GB |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for folder in arguments.folders:
        for recipe in arguments.recipes:
            print(
                in_new_process(run, folder, recipe, arguments.bodies_only, arguments.keep),
                flush=True,
            )


if __name__ == "__main__":
    main()
