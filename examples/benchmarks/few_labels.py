"""Accuracy with few labels or none, beside a frozen encoder and SetFit.

    python examples/benchmarks/few_labels.py FOLDER auto few-shot --per-class 0 2 8 32
    python examples/benchmarks/few_labels.py FOLDER auto zero-shot --files train shots/1 shots/2
    python examples/benchmarks/few_labels.py FOLDER auto student frozen --rows 100

Draw d shuffles the training rows with the seed d, and labels the first, or the first of each class.
With --files, each draw has a file's rows instead. The other training texts are unlabelled, and so
are those of any file named unlabelled*. With no labels, any model is a ZeroShotClassifier.

`student` is the model before it, distilled and exported. `suggested` is `few-shot` on as many rows,
chosen by suggest_rows. `setfit` needs that package, and takes the steps that fit in --seconds.
Any other name is a recipe, which with --encoder has that encoder's word vectors.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, read_split
from _peers import fit_frozen, fit_setfit
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import sktext
from sktext.base.inputs import check_texts
from sktext.compose.nesting import keys_named, learns_from_unlabelled


def split_rows(
    options: argparse.Namespace, train: pd.DataFrame, size: int, draw: int
) -> tuple[pd.DataFrame, list[str]]:
    if options.files:
        name = options.files[draw % len(options.files)]
        labelled = sktext.load_corpus(next(options.folder.glob(f"{name}.*")))
        # A published sample may have lost its case and punctuation.
        plain = [t["text"].map(lambda s: re.sub(r"\W", "", s.lower())) for t in (train, labelled)]
        rest = train[~plain[0].isin(plain[1])].sample(frac=1, random_state=draw)
    else:
        labelled, rest = draw_labelled(train, draw, options.rows or 0, size)
    texts = check_texts(rest.drop(columns="label", errors="ignore"))
    for file in options.folder.glob("unlabelled*"):
        more = sktext.load_corpus(file, labelled=False)
        texts += more["text"].sample(frac=1, random_state=draw).tolist()
    return labelled, texts[: options.unlabelled]


def fit(
    name: str,
    options: argparse.Namespace,
    rows: pd.DataFrame,
    pool: list[str],
    draw: int,
    last: Any,
) -> Any:
    X, y = check_texts(rows.drop(columns="label")), rows["label"].tolist()
    encoder = options.encoder or "auto"
    if name == "student":
        student = sktext.DistilledClassifier(FrozenEstimator(last), random_state=draw)
        student.fit(X, y, unlabelled=pool) if y else student.fit(pool)
        with tempfile.TemporaryDirectory() as folder:
            return sktext.load_exported(sktext.export_model(student, folder))
    if name in ("zero-shot", "suggested") or not y:
        model = sktext.ZeroShotClassifier(options.classes, encoder=encoder)
        model.set_params(multilabel=options.multilabel).fit(X + pool)
        if name != "suggested":
            return model
        asked = [pool[row] for row in sktext.suggest_rows(model, pool, len(X))]
        name, X, y = "few-shot", asked, [options.answers[text] for text in asked]
    if name == "frozen":
        return fit_frozen(encoder, X, y)
    if name == "setfit":
        return fit_setfit(encoder, X, y, options.seconds, draw)
    if name == "auto":
        model = sktext.AutoTextClassifier(options.seconds, encoder=encoder, n_jobs=1, verbose=1)
    else:
        model = sktext.make_recipe("few-shot" if name == "n-grams" else name)
        if options.encoder or name == "n-grams":
            given = None if name == "n-grams" else options.encoder
            model.set_params(**dict.fromkeys(keys_named(model, "encoder"), given))
    model.set_params(**dict.fromkeys(keys_named(model, "random_state"), draw))
    model.fit(X, y, **({"unlabelled": pool} if pool and learns_from_unlabelled(model) else {}))
    if name == "auto":
        print(model.leaderboard_.query("weight > 0").round(3).to_string())
    return model


def score(model: Any, test: pd.DataFrame, options: argparse.Namespace) -> dict[str, float]:
    answers = model.predict(check_texts(test.drop(columns="label")))
    if not options.multilabel:
        return {"accuracy": 100 * np.mean(np.asarray(answers) == test["label"])}
    matrix = MultiLabelBinarizer(classes=options.classes).fit_transform
    truth, chosen = matrix(test["label"]), matrix(answers)
    how = {"labels": np.flatnonzero(truth.any(axis=0)), "zero_division": 0}
    return {f"{a}-F1": 100 * f1_score(truth, chosen, average=a, **how) for a in ("micro", "macro")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    labels = parser.add_mutually_exclusive_group(required=True)
    labels.add_argument("--per-class", type=int, nargs="+", help="label so many of each class")
    labels.add_argument("--rows", type=int, help="label so many rows")
    labels.add_argument("--files", nargs="+", help="files of labelled rows, without suffixes")
    parser.add_argument("--unlabelled", type=int, help="use at most so many other texts")
    parser.add_argument("--encoder")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=900, help="for auto, and for SetFit")
    parser.add_argument("--test-rows", type=int, help="score on a sample of this many")
    parser.add_argument("--keep", type=Path, help="a folder for the first model of each draw")
    options = parser.parse_args()
    train, test = (read_split(options.folder, split) for split in ("train", "test"))
    test = test.sample(frac=1, random_state=0)[: options.test_rows]
    options.multilabel = isinstance(train["label"].iloc[0], list)
    options.classes = sorted(train["label"].explode().dropna().unique())
    options.answers = dict(
        zip(check_texts(train.drop(columns="label")), train["label"], strict=True)
    )
    print(describe_machine())
    results = []
    for draw in range(options.draws):
        for size in options.per_class or [0]:
            (rows, pool), model = split_rows(options, train, size, draw), None
            for name in options.models:
                started = time.process_time()
                model = fit(name, options, rows, pool, draw, model)
                found = {"model": name, "labels": len(rows), "CPU s": time.process_time() - started}
                if options.keep and name == options.models[0]:
                    joblib.dump(model, options.keep / f"{options.folder.name}-{draw}.joblib")
                results.append(found | {"a class": size} | score(model, test, options))
                print(
                    f"draw {draw}:",
                    pd.DataFrame(results[-1:]).round(2).iloc[0].to_dict(),
                    flush=True,
                )
    print(pd.DataFrame(results).groupby(["model", "a class"]).mean().round(2).to_string())


if __name__ == "__main__":
    main()
