"""Accuracy against the time for one text, with a few labels: sktext, fastText, an SVM and SetFit.

    OMP_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false \\
        python examples/benchmarks/frontier.py FOLDER --cache DIR --out frontier.svg

It needs `pip install fasttext-wheel setfit`, and the extras bert, export and report. All models get
the labelled rows of `encoder.py --per-class`. sktext's encoders and the student also read the
other texts. The peers are tuned by cross-validation, and SetFit's body trains for --seconds.

DIR is as in distillation.py, and can be shared with it. Each point is added to a frontier.json
there as it is measured, so the same command resumes. The encoder is kept there too, and --again
times it anew without training it.
"""

import argparse
import json
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _fasttext import FastTextPeer
from _measure import describe_machine, draw_labelled, read_split
from _peers import fit_frozen, fit_setfit
from distillation import make_teacher
from latency import BATCH_SIZE, Predict, race
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from sktext import (
    BertEmbedder,
    DistilledClassifier,
    FewShotClassifier,
    export_model,
    load_exported,
    make_recipe,
)
from sktext.encoders.words import missing_words
from sktext.system.files import write_atomically

CAPTIONS = {
    "encoder": "sktext encoder*",
    "student": "sktext fast,\ndistilled and exported*",
    "nb-svm": "sktext nb-svm",
    "fasttext": "fastText",
    "svm": "scikit-learn SVM",
    "few-shot": "sktext few-shot*",
    "frozen": "frozen encoder and\nlogistic regression",
    "setfit": "SetFit",
}
FOLDS = StratifiedKFold(3)
ONE_THREAD = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


@dataclass
class Models:
    """Each `fit_...` returns a function from raw texts to labels."""

    options: argparse.Namespace
    labelled: pd.DataFrame
    unlabelled: pd.DataFrame

    def __post_init__(self) -> None:
        self.X, self.y = self.labelled["text"], self.labelled["label"]

    @cached_property
    def teacher(self) -> Any:
        return make_teacher(self.options, self.options.draw, self.X, self.y, self.unlabelled)

    def fit_encoder(self) -> Predict:
        return self.teacher.load().set_params(device="cpu", verbose=0).predict

    def fit_student(self) -> Predict:
        model = DistilledClassifier(self.teacher, make_recipe("fast"))
        # The student cannot see the encoder behind the cache, to choose its own words.
        words = missing_words(self.teacher.load(), self.unlabelled["text"].tolist(), model.words)
        model.set_params(words=words, random_state=self.options.draw)
        model.fit(self.X, self.y, unlabelled=self.unlabelled["text"])
        with tempfile.TemporaryDirectory() as folder:
            return load_exported(export_model(model, folder)).predict

    def fit_nb_svm(self) -> Predict:
        return make_recipe("nb-svm").fit(self.X, self.y).predict

    def fit_fasttext(self) -> Predict:
        def score(settings: dict[str, int]) -> float:
            return sum(
                FastTextPeer(**settings)
                .fit(self.X.iloc[train], self.y.iloc[train])
                .score(self.X.iloc[held], self.y.iloc[held])
                for train, held in FOLDS.split(self.X, self.y)
            )

        # A tenth of the usual buckets is plenty for so few rows, and much quicker to set up.
        grid = {"epochs": [25, 100, 400], "wordNgrams": [1, 2], "bucket": [200_000]}
        best = max(ParameterGrid([grid, grid | {"minn": [3], "maxn": [6]}]), key=score)
        print("fastText takes", best)
        return FastTextPeer(**best).fit(self.X, self.y).predict

    def fit_svm(self) -> Predict:
        kinds = [("word", (1, 1)), ("word", (1, 2)), ("char", (1, 2)), ("char_wb", (2, 5))]
        terms = [TfidfVectorizer(analyzer=a, ngram_range=n, sublinear_tf=True) for a, n in kinds]
        model = Pipeline([("terms", terms[0]), ("svm", LinearSVC(random_state=0))])
        search = GridSearchCV(model, {"terms": terms, "svm__C": [0.3, 1, 3]}, cv=FOLDS)
        print("The SVM takes", search.fit(self.X, self.y).best_params_)
        return search.best_estimator_.predict

    def fit_frozen(self) -> Predict:
        return fit_frozen(self.options.encoder, self.X.tolist(), self.y.tolist()).predict

    def fit_few_shot(self) -> Predict:
        # With the cache, it would be timed on texts that the frozen peer has already encoded.
        model = FewShotClassifier(BertEmbedder(self.options.encoder, cache_size=0))
        return model.fit(self.X, self.y, unlabelled=self.unlabelled).predict

    def fit_setfit(self) -> Predict:
        options, rows = self.options, (self.X.tolist(), self.y.tolist())
        return fit_setfit(options.encoder, *rows, options.seconds, options.draw).predict


def measure(predict: Predict, test: pd.DataFrame) -> dict[str, Any]:
    """It is timed before it is scored, so that no cache has seen the texts."""
    texts = test["text"].tolist()
    [microseconds] = race({"": predict}, texts[: 20 * BATCH_SIZE], batch_size=1).values()
    accuracy = 100 * np.mean(np.asarray(predict(texts)) == test["label"])
    return {"accuracy": accuracy, "microseconds": microseconds, "machine": describe_machine()}


def draw(points: dict[str, dict[str, Any]], title: str, out: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        place = point["microseconds"] / 1_000, point["accuracy"]
        colour = "tab:blue" if CAPTIONS[name].startswith("sktext") else "dimgray"
        axes.plot(*place, "o", color=colour, markersize=8)
        # The SVMs come close together, and so do the encoders; ours are named above, peers below.
        offset = (0, 8) if colour == "tab:blue" else (0, -16)
        offset = {"setfit": (26, -3), "frozen": (0, -28)}.get(name, offset)
        axes.annotate(
            CAPTIONS[name], place, offset, textcoords="offset points", ha="center", color=colour
        )
    axes.set(title=title, xscale="log", ylabel="Test accuracy, %")
    axes.set_xlabel("Milliseconds from one raw text to its label, on one CPU thread")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.18)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("* Also learns from the unlabelled training texts.", fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(out, metadata={"Date": None})


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder of its own a teacher")
    parser.add_argument("--out", type=Path, default=Path("frontier.svg"))
    parser.add_argument("--models", nargs="*", choices=CAPTIONS, default=list(CAPTIONS))
    parser.add_argument("--again", action="store_true", help="measure --models anew")
    parser.add_argument("--teacher", help="what `encoder.py --unlabelled --keep` saved")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--per-class", type=int, default=10)
    parser.add_argument("--draw", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=360, help="of CPU time for SetFit")
    if any(os.environ.get(name) != value for name, value in ONE_THREAD.items()):
        parser.error("Set OMP_NUM_THREADS=1 and TOKENIZERS_PARALLELISM=false, to time one thread.")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    train, test = (read_split(options.folder, split) for split in ("train", "test"))
    test = test.sample(frac=1, random_state=0)
    rows = draw_labelled(train[["text", "label"]], options.draw, per_class=options.per_class)
    models = Models(options, *rows)
    file = models.teacher.folder / "frontier.json"
    points = json.loads(file.read_bytes()) if file.exists() else {}
    for name in options.models:
        if options.again or name not in points:
            points[name] = measure(getattr(models, f"fit_{name.replace('-', '_')}")(), test)
            with write_atomically(file) as stream:
                stream.write(json.dumps(points, indent=1).encode())
    print("| Model | Accuracy % | One text, µs | Machine |\n| --- | --- | --- | --- |")
    for name, point in points.items():
        print("| {} | {accuracy:.2f} | {microseconds:.0f} | {machine} |".format(name, **point))
    draw(points, f"{options.folder.name}, with {options.per_class} labels a class", options.out)


if __name__ == "__main__":
    main()
