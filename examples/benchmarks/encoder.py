"""Accuracy of a tuned encoder with its defaults, on all of a corpus's labels or on a few.

    python examples/benchmarks/encoder.py FOLDER [--rows 2000 | --per-class 10 --unlabelled]

Draw d shuffles the training rows with the seed d, and takes the first rows, or the first of each
class. With --unlabelled, the other training texts are given too, without their labels.
"""

import argparse
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, peak_gigabytes, read_split
from skorch.callbacks import Callback

from sktext import EncoderClassifier, make_recipe


class ScoreAfterTuning(Callback):
    """The unlabelled texts come in after this, so one fit gives the score without them too."""

    def __init__(self, test: pd.DataFrame) -> None:
        self.test = test

    def on_train_end(self, net: EncoderClassifier, **_: object) -> None:
        started = time.process_time()
        self.accuracy_ = net.score(self.test, self.test["label"])
        self.seconds_ = time.process_time() - started


def run(arguments: argparse.Namespace, train: pd.DataFrame, test: pd.DataFrame, draw: int) -> dict:
    labelled, rest = draw_labelled(train, draw, arguments.rows, arguments.per_class)
    X, y = labelled.drop(columns="label"), labelled["label"]
    found = {"nb-svm": make_recipe("nb-svm").fit(X, y).score(test, test["label"])}
    model = EncoderClassifier(encoder=arguments.encoder, random_state=draw, verbose=1)
    started = time.process_time()
    if arguments.unlabelled:
        model.set_params(callbacks=[ScoreAfterTuning(test)]).fit(X, y, unlabelled=rest)
        [(_, score)] = model.callbacks_
        found["labels alone"], started = score.accuracy_, started + score.seconds_
        model.set_params(callbacks=None)
    else:
        model.fit(X, y)
    costs = {"fit, CPU s": time.process_time() - started, "peak GB": peak_gigabytes()}
    if arguments.keep:
        joblib.dump(model, arguments.keep / f"{arguments.folder.name}-{len(y)}-{draw}.joblib")
    probabilities = model.predict_proba(test)
    if arguments.keep:
        np.save(arguments.keep / f"{arguments.folder.name}-{len(y)}-{draw}-test", probabilities)
    found["encoder"] = np.mean(model.classes_[probabilities.argmax(axis=1)] == test["label"])
    found["its mean confidence"] = probabilities.max(axis=1).mean()
    return {name: 100 * share for name, share in found.items()} | costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="auto")
    parser.add_argument("--rows", type=int, help="label this many rows")
    parser.add_argument("--per-class", type=int, help="label this many rows of each class")
    parser.add_argument("--unlabelled", action="store_true")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--test-rows", type=int, help="score on a sample of this many")
    parser.add_argument("--keep", type=Path, help="a folder for the models and their answers")
    arguments = parser.parse_args()
    train, test = (read_split(arguments.folder, split) for split in ("train", "test"))
    if arguments.test_rows:
        test = test.sample(frac=1, random_state=0)[: arguments.test_rows]
    print(describe_machine())
    results = []
    for draw in range(arguments.draws):
        results.append(run(arguments, train, test, draw))
        print(f"draw {draw}:", pd.Series(results[-1]).round(2).to_dict(), flush=True)
    print("mean:", pd.DataFrame(results).mean().round(2).to_dict())


if __name__ == "__main__":
    main()
