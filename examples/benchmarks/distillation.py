"""How much of a tuned encoder's accuracy its students keep, with a few labels.

    python examples/benchmarks/distillation.py FOLDER (--rows 2000 | --per-class 10) --cache DIR

The draws are those of encoder.py. The teacher and its answers are kept in DIR, the answers in
pieces, so a second run or a killed one starts where the first ended. --teacher takes a model that
`encoder.py --keep` saved, with {draw} for the draw's number. `fast` and `middle` are also
scored as they are exported, and the students are kept in DIR.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, read_split
from sklearn.base import BaseEstimator, ClassifierMixin

from sktext import DistilledClassifier, EncoderClassifier, export_model, load_exported, make_recipe
from sktext.base.inputs import check_texts
from sktext.encoders.words import missing_words
from sktext.system.files import write_atomically
from sktext.workflow.students import MIDDLE, listing_students

PIECE = 500


class CachedTeacher(ClassifierMixin, BaseEstimator):
    """Answers from the files in `folder`, and calls `load` only for texts that they lack."""

    def __init__(self, folder: Path, load: Callable[[], Any]) -> None:
        self.folder = folder
        self.load = load

    def fit(self, X: Any, y: Any) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.classes_, self.answers_ = np.unique(y), {}
        for file in self.folder.glob("*.answers"):
            self.answers_ |= joblib.load(file)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        texts = check_texts(X)
        new = sorted(set(texts) - set(self.answers_), key=len)
        for start in range(0, len(new), PIECE):
            some = new[start : start + PIECE]
            piece = dict(zip(some, self.load().predict_proba(some), strict=True))
            with write_atomically(self.folder / f"{joblib.hash(some)}.answers") as file:
                joblib.dump(piece, file)
            self.answers_ |= piece
            print(f"The teacher has labelled {start + len(some):,} of {len(new):,}.", flush=True)
        return np.array([self.answers_[text] for text in texts])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def make_teacher(options: argparse.Namespace, draw: int, X: Any, y: Any, rest: Any) -> Any:
    folder = options.cache / f"{options.folder.name}-{len(y)}-{draw}"
    file = Path(options.teacher.format(draw=draw)) if options.teacher else folder / "model.joblib"

    @cache
    def load() -> Any:
        if not (options.teacher or file.exists()):
            model = EncoderClassifier(encoder=options.encoder, random_state=draw, verbose=1)
            joblib.dump(model.fit(X, y, unlabelled=rest), file)
        return joblib.load(file)

    return CachedTeacher(folder, load).fit(X, y)


def score_exports(model: Any, test: pd.DataFrame) -> dict[str, float]:
    found = {}
    for name, int8 in [("exported", False), ("int8", True)]:
        with tempfile.TemporaryDirectory() as place:
            folder = export_model(model, place, int8=int8)
            found[name] = 100 * np.mean(load_exported(folder).predict(test) == test["label"])
            found[f"{name}, MB"] = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    return found


def run(options: argparse.Namespace, train: pd.DataFrame, test: pd.DataFrame, draw: int) -> dict:
    labelled, rest = draw_labelled(train, draw, options.rows, options.per_class)
    X, y, rest = labelled.drop(columns="label"), labelled["label"], rest[: options.unlabelled]
    teacher, unlabelled = make_teacher(options, draw, X, y, rest), check_texts(rest)

    def score(model: Any) -> float:
        return 100 * model.score(test.drop(columns="label"), test["label"])

    found = {f"{name} alone": score(make_recipe(name).fit(X, y)) for name in ("nb-svm", "fast")}
    found["teacher"], baseline = score(teacher), found["nb-svm alone"]
    teacher.predict_proba(check_texts(X) + unlabelled)
    # A student cannot see the encoder behind the cache, to choose its words or its layers.
    words = missing_words(teacher.load(), check_texts(X) + unlabelled, options.words)
    for name in options.students:
        given = None if name == MIDDLE else make_recipe(name)
        with listing_students(teacher.load(), given, X, None, None) as [student]:
            model = DistilledClassifier(teacher, student, words=words, random_state=draw)
            started = time.process_time()
            model.fit(X, y, unlabelled=unlabelled)
        found[f"{name}, CPU s"], found[name] = time.process_time() - started, score(model)
        found[f"{name}, agreement"] = 100 * model.agreement_
        found[f"{name}, lead kept"] = 100 * (found[name] - baseline) / (found["teacher"] - baseline)
        model.teacher = None
        joblib.dump(model, teacher.folder / f"{name}.joblib")
        if name in ("fast", MIDDLE):
            found |= {f"{name}, {key}": value for key, value in score_exports(model, test).items()}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder of its own a teacher")
    parser.add_argument("--teacher", help="a saved model; by default an encoder is tuned")
    parser.add_argument("--encoder", default="auto")
    labels = parser.add_mutually_exclusive_group(required=True)
    labels.add_argument("--rows", type=int, help="label this many rows")
    labels.add_argument("--per-class", type=int, help="label this many rows of each class")
    parser.add_argument("--unlabelled", type=int, help="use this many of the other texts")
    parser.add_argument("--students", nargs="*", default=["fast"])
    parser.add_argument("--words", type=int, default=12_000, help="common words to ask about")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--test-rows", type=int, help="score on a sample of this many")
    options = parser.parse_args()
    train, test = (read_split(options.folder, split) for split in ("train", "test"))
    if options.test_rows:
        test = test.sample(frac=1, random_state=0)[: options.test_rows]
    print(describe_machine())
    results = []
    for draw in range(options.draws):
        results.append(run(options, train, test, draw))
        print(f"draw {draw}:", pd.Series(results[-1]).round(2).to_dict(), flush=True)
    print("mean:", pd.DataFrame(results).mean().round(2).to_dict())


if __name__ == "__main__":
    main()
