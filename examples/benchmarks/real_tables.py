"""Other columns, wrong labels, unknown texts and levels, each beside the simplest method.

    python examples/benchmarks/real_tables.py columns FOLDER
    python examples/benchmarks/real_tables.py wrong-labels FOLDER [--cleanlab]
    python examples/benchmarks/real_tables.py unknown FOLDER [--strangers FOLDER] [--encoder NAME]
    python examples/benchmarks/real_tables.py levels FOLDER --upper domain

A folder holds train and test as JSON Lines, with text, label, and any other columns.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import sktext
from sktext import make_recipe


def read(folder: Path, split: str) -> pd.DataFrame:
    if not (files := sorted(folder.glob(f"{split}.jsonl*"))):
        raise SystemExit(f"{folder} has no file named {split}.jsonl or {split}.jsonl.gz.")
    return pd.read_json(files[0], lines=True, dtype={"label": str, "text": str})


def texts_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(["title", "text"])


def show(name: str, share: float) -> None:
    print(f"| {name} | {100 * share:.2f} |", flush=True)


def with_noise(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    n_rows = len(table)
    return texts_of(table).assign(
        normal=rng.normal(size=n_rows),
        skewed=np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows)),
        few=rng.choice(list("abcde"), n_rows),
        many=[f"shop{n}" for n in rng.integers(0, 200, n_rows)],
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n_rows), "D"),
    )


def columns(options: argparse.Namespace, model: Any) -> None:
    train, test = read(options.folder, "train"), read(options.folder, "test")
    rng, both = np.random.default_rng(0), sktext.TextAndColumnsClassifier(model, random_state=0)
    both.fit(train.drop(columns="label"), train["label"])
    show("the text alone", both.estimator_.score(texts_of(test), test["label"]))
    show("with all columns", both.score(test, test["label"]))
    both.fit(with_noise(train, rng), train["label"])
    show("with five columns of noise", both.score(with_noise(test, rng), test["label"]))


def wrong_labels(options: argparse.Namespace, model: Any) -> None:
    """Flip 5% of 10,000 labels. The score is the share of flipped rows among as many suspects."""
    table = read(options.folder, "train")[:10_000]
    classes, codes = np.unique(table["label"].to_numpy(str), return_inverse=True)
    for seed in range(options.draws):
        rng = np.random.default_rng(seed)
        is_flipped = rng.random(len(codes)) < 0.05
        noisy = (codes + is_flipped * rng.integers(1, len(classes), len(codes))) % len(classes)
        rankings = {"find_label_errors": sktext.find_label_errors(texts_of(table), noisy)["row"]}
        held = cross_val_predict(model, texts_of(table), noisy, method="predict_proba")
        rankings["the least likely labels"] = held[np.arange(len(noisy)), noisy].argsort()
        if options.cleanlab:
            from cleanlab.filter import find_label_issues

            for order in ("self_confidence", "normalized_margin"):
                found = find_label_issues(noisy, held, return_indices_ranked_by=order, n_jobs=1)
                rankings[f"cleanlab, by {order}"] = found
        for name, rows in rankings.items():
            hits = is_flipped[np.asarray(rows)[: is_flipped.sum()]].sum()
            show(f"draw {seed}: {name}", hits / is_flipped.sum())


def unknown(options: argparse.Namespace, model: Any) -> None:
    train, test = read(options.folder, "train"), read(options.folder, "test")
    if not options.examples:
        train = train[train["label"] != options.label]
    if options.strangers:
        test = pd.concat([test, read(options.strangers, "test").assign(label=options.label)])
    is_strange = (test["label"] == options.label).to_numpy()
    model = sktext.OpenSetClassifier(model, options.label, random_state=0)
    novelty = model.fit(texts_of(train), train["label"]).novelty(texts_of(test))
    show(
        "known texts kept, for known_recall=0.95", np.mean(novelty[~is_strange] <= model.threshold_)
    )
    if is_strange.any():
        show("strange texts turned away", np.mean(novelty[is_strange] > model.threshold_))
        doubt = -model.estimator_.predict_proba(texts_of(test)).max(axis=1)
        for name, scores in [("novelty", novelty), ("top probability", doubt)]:
            caught = scores[is_strange] > np.quantile(scores[~is_strange], 0.95)
            show(f"{name}: caught while 95% are kept", caught.mean())
            show(f"{name}: AUROC", roc_auc_score(is_strange, scores))


def levels(options: argparse.Namespace, model: Any) -> None:
    train, test = (read(options.folder, split) for split in ("train", "test"))
    train, test = (table[table["label"] != options.label] for table in (train, test))
    paths, truth = (table[options.upper] + "/" + table["label"] for table in (train, test))
    model = sktext.HierarchicalClassifier(model).fit(texts_of(train), paths)
    for name, each in [("whole labels", model.estimator_), ("a model for each level", model)]:
        for level, score in sktext.score_levels(each, texts_of(test), truth)["accuracy"].items():
            show(f"{name}: level {level}", score)
    show("the upper level alone", model.upper_estimators_[1].score(test, test[options.upper]))


def main() -> None:
    jobs = {"columns": columns, "wrong-labels": wrong_labels, "unknown": unknown, "levels": levels}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipe", default="tfidf-svm", choices=sktext.list_recipes())
    parser.add_argument("--encoder", help="logistic regression on this frozen encoder instead")
    parser.add_argument("--draws", type=int, default=1, help="of the labels to flip")
    parser.add_argument("--cleanlab", action="store_true", help="rank with cleanlab too")
    parser.add_argument("--label", default="oos", help="the label of rows that have no class")
    parser.add_argument("--examples", action="store_true", help="train on those rows too")
    parser.add_argument("--strangers", type=Path, help="a corpus whose test rows have no class")
    parser.add_argument("--upper", default="domain", help="the column of the upper level")
    options = parser.parse_args()
    model = make_recipe(options.recipe)
    if options.encoder:
        embedder = sktext.BertEmbedder(options.encoder, normalize=True)
        model = sktext.make_pipeline(embedder, LogisticRegression(C=30, max_iter=1_000))
    print("| Method | % |\n| --- | --- |")
    jobs[options.job](options, model)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
