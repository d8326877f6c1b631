"""CPU time from raw text to label, one text at a time and in batches, beside fastText's.

    python examples/benchmarks/latency.py FOLDER [--recipes tfidf-svm nb-svm]

It needs `pip install fasttext-wheel`. Set OMP_NUM_THREADS=1 and TOKENIZERS_PARALLELISM=false.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from _fasttext import FastTextPeer
from _measure import describe_machine, race, read_split

from sktext import export_model, load_exported, make_recipe

Predict = Callable[[list[str]], Any]

BATCH_SIZE = 250


def train_models(train: pd.DataFrame, options: argparse.Namespace) -> dict[str, Predict]:
    """The peer, and then each recipe as it is after saving and loading; `fast` exported too."""
    models = {"fastText": FastTextPeer(options.epochs).fit(train["text"], train["label"]).predict}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.recipes:
            file = Path(folder, f"{name}.joblib")
            joblib.dump(make_recipe(name).fit(train["text"], train["label"]), file)
            models[name] = joblib.load(file).predict
            if name == "fast":
                exported = export_model(joblib.load(file), Path(folder, name))
                models["fast, exported"] = load_exported(exported).predict
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipes", nargs="*", default=["tfidf-svm"])
    parser.add_argument("--rows", type=int, help="train on this many rows at most")
    parser.add_argument("--epochs", type=int, default=1, help="fastText's; 25 for its accuracy")
    options = parser.parse_args()
    train, test = (
        read_split(options.folder, split).sample(frac=1, random_state=0)
        for split in ("train", "test")
    )
    models = train_models(train[: options.rows], options)
    texts = test["text"].tolist()[: 20 * BATCH_SIZE]
    alone, batched = (race(models, texts, size, BATCH_SIZE) for size in (1, BATCH_SIZE))
    print(describe_machine())
    print("| Corpus | Model | One text, µs | ÷ fastText | In batches, µs | ÷ fastText |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in models:
        cells = (f"{t[name]:.0f} | {t[name] / t['fastText']:.2f}" for t in (alone, batched))
        print(f"| {options.folder.name} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
