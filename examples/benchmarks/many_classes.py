"""Size, time and memory of linear models with many classes, pruned and whole.

    python examples/benchmarks/many_classes.py FOLDER --classes 200 --recipes tfidf-svm
    python examples/benchmarks/many_classes.py FOLDER --recipes tfidf-svm peer

With --classes, each class of a sample is cut into clusters of like texts, and every row is
labelled with its cluster. Without it, the corpus keeps its own rows and labels. "peer" is
scikit-learn's LinearSVC on character 1-2-grams.
"""

import argparse
import io
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from _measure import describe_machine, in_new_process, peak_gigabytes, read_split
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext import AutoTextClassifier, make_recipe


def cluster_labels(table: pd.DataFrame, n_classes: int, n_rows: int) -> pd.DataFrame:
    """Label the first texts apart, and each other one like the nearest of them."""
    table = table.sample(n_rows, random_state=0, ignore_index=True)
    features = TfidfVectorizer(analyzer="char").fit_transform(table["text"])
    own_class = table["label"].to_numpy()[:, None] == table["label"].to_numpy()[:n_classes]
    nearness = (features @ features[:n_classes].T).toarray() + own_class
    return table.assign(label=np.append(range(n_classes), nearness[n_classes:].argmax(axis=1)))


def make_model(name: str, whole: bool, time_limit: float) -> Any:
    if name == "peer":
        terms = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True, min_df=2)
        return make_pipeline(terms, LinearSVC())
    if name == "auto":
        return AutoTextClassifier(time_limit=time_limit, random_state=0)
    return make_recipe(name, clf__max_weights=None if whole else "auto")


def run(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> str:
    started = time.process_time()
    model.fit(train["text"], train["label"])
    seconds = time.process_time() - started
    accuracy, peak = model.score(test["text"], test["label"]), peak_gigabytes()
    joblib.dump(model, saved := io.BytesIO())
    return f"{100 * accuracy:.2f} | {saved.tell() / 1e6:.1f} | {seconds:.1f} | {peak:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipes", nargs="+", default=["tfidf-svm"], help="or auto, or peer")
    parser.add_argument("--classes", type=int, help="make up this many classes")
    parser.add_argument("--rows", type=int, default=6_000, help="to train on, and to test on")
    parser.add_argument("--whole", action="store_true", help="keep every weight")
    parser.add_argument("--time-limit", type=float, default=15, help="for auto")
    arguments = parser.parse_args()
    train, test = (read_split(arguments.folder, split) for split in ("train", "test"))
    if arguments.classes:
        table = cluster_labels(train, arguments.classes, 2 * arguments.rows)
        train, test = table[: arguments.rows], table[arguments.rows :]
    print(describe_machine())
    print("| Classes | Model | Accuracy % | Saved, MB | Fit, CPU s | Peak GB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in arguments.recipes:
        model = make_model(name, arguments.whole, arguments.time_limit)
        figures = in_new_process(run, model, train, test)
        print(f"| {train['label'].nunique()} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
