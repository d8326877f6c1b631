"""Where a network's recipe spends its time, from raw text to labels.

    python examples/benchmarks/stages.py FOLDER textcnn han-wc --rows 2000

Only the epochs and the batches of a prediction keep a GPU busy. bert-chunk gets an encoder of
BERT-base's size with random weights, so that nothing is downloaded.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
from _measure import describe_machine
from _races import sample, timed

from sktext import make_recipe


def save_random_encoder(folder: str, texts: Iterable[str]) -> None:
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set("".join(texts)))]
    BertModel(BertConfig(vocab_size=len(pieces))).save_pretrained(folder)
    BertTokenizer({piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder)


def time_stages(recipe: str, corpus: pd.DataFrame, folder: str) -> Iterator[tuple[str, float]]:
    *steps, (_, net) = make_recipe(recipe, clf__max_epochs=3).steps
    if recipe == "bert-chunk":
        save_random_encoder(f"{folder}/encoder", corpus["text"])
        net.set_params(encoder=f"{folder}/encoder", cache_dir=folder)
    X = corpus["text"]
    for name, step in steps:
        seconds, X = timed(step.fit_transform, X)
        yield f"fit: {name}", seconds
    seconds, _ = timed(net.fit, X, corpus["label"])
    epochs = net.history[:, "dur"]
    yield "fit: reading and encoding", seconds - sum(epochs)
    yield "fit: the first epoch", epochs[0]
    yield "fit: the last epoch", epochs[-1]
    X = corpus["text"]
    for name, step in steps:
        seconds, X = timed(step.transform, X)
        yield f"predict: {name}", seconds
    seconds, dataset = timed(net.get_dataset, X)
    yield "predict: reading and encoding", seconds
    yield "predict: the batches", timed(net.predict, dataset)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--rows", type=int, default=2_000)
    arguments = parser.parse_args()
    corpus = sample(arguments.folder, "train", arguments.rows)
    # The first fit in a process loads libraries, and starts the GPU.
    make_recipe("textcnn", clf__max_epochs=1).fit(["载入", "词典"], [0, 1])
    print(describe_machine())
    print("| Recipe | Stage | Seconds |")
    print("| --- | --- | --- |")
    for recipe in arguments.recipes:
        with tempfile.TemporaryDirectory() as folder:
            for stage, seconds in time_stages(recipe, corpus, folder):
                print(f"| {recipe} | {stage} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
