"""The data of a reproduction, and its runs, each of which is saved as it finishes."""

import argparse
import copy
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

import joblib
import pandas as pd
from sklearn.base import clone

from sktext import load_corpus

# One fit: `predictions` on the test rows, `seconds`, and whatever else its script records.
Run = dict[str, Any]

_QUICK_ROWS, _QUICK_ROWS_A_CLASS, _QUICK_CHARACTERS = 300, 4, 200
_READ_OPTIONS = ("text_column", "label_column", "title_column", "encoding")
_QUICK_SETTINGS = {
    "max_epochs": 2,
    "epochs": 2,
    "n_iterations": 20,
    "word_hidden_size": 16,
    "sentence_hidden_size": 16,
}


def make_parser(description: str | None, has_settings: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of train* and test* files, or a corpus")
    parser.add_argument("--quick", action="store_true", help="a small trial, which proves nothing")
    parser.add_argument("--rows", type=int, help="train on a sample of this many rows")
    parser.add_argument("--test-rows", type=int, help="test on a sample of this many rows")
    parser.add_argument("--min-characters", type=int, default=0, help="leave out shorter texts")
    parser.add_argument("--characters", type=int, help="cut each text to this length")
    parser.add_argument("--jobs", type=int, help="fits to run at once")
    parser.add_argument("--seeds", type=int, help="3, or 1 with --quick")
    parser.add_argument("--results", type=Path, default="results", help="the folder to resume from")
    for option in _READ_OPTIONS:
        parser.add_argument(f"--{option.replace('_', '-')}", help="as in load_corpus")
    if has_settings:
        parser.add_argument(
            "--settings",
            choices=("sktext", "paper"),
            default="sktext",
            help="give the paper's model sktext's defaults, or the paper's own settings",
        )
    return parser


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.name, self.is_quick = options.data.resolve().name, options.quick
        self.folder: Path = options.results
        self.folder.mkdir(parents=True, exist_ok=True)
        self.memory = str(self.folder / "vectors")
        self._seeds = range(options.seeds or (1 if options.quick else 3))
        self._n_jobs = options.jobs
        given = {name: value for name in _READ_OPTIONS if (value := getattr(options, name))}
        splits = _read(options.data, partial(load_corpus, **given))
        train, test = (_long_enough(rows, options.min_characters) for rows in splits)
        self.train = _cut(_shuffle(train), options.rows, options.characters)
        self.test = _cut(_shuffle(test), options.test_rows, options.characters)
        if options.quick:
            self.train, self.test = _quick_sample(self.train), _quick_sample(self.test)
        self.is_chinese = self.train["text"].str.contains("[一-鿿]").mean() > 0.5
        print(f"{self.name}: {len(self.train):,} training and {len(self.test):,} test rows")

    def without(self, column: str) -> Self:
        """The same study, for models that may not read this column."""
        other = copy.copy(self)
        other.train, other.test = (rows.drop(columns=column) for rows in (self.train, self.test))
        return other

    def run(
        self, models: dict[str, Any], fit: Callable[[Any], Run] | None = None
    ) -> dict[str, list[Run]]:
        """Fit each model with each seed, unless that was done. `fit` stands in for `Study.fit`."""
        data = joblib.hash([json.dumps(r.to_numpy().tolist()) for r in (self.train, self.test)])
        files: dict[str, list[Path]] = {name: [] for name in models}
        jobs = []
        for seed, (name, model) in product(self._seeds, models.items()):
            seeded = self._prepare(model, seed)
            label = re.sub(r"[^\w.]+", "-", f"{self.name} {name} seed {seed}")
            file = self.folder / f"{label}-{joblib.hash([data, _settings(seeded)])[:12]}.json"
            files[name].append(file)
            if not file.exists():
                jobs.append(joblib.delayed(self._run_one)(seeded, fit or self.fit, file))
        joblib.Parallel(self._n_jobs, batch_size=1)(jobs)
        return {name: [json.loads(f.read_text()) for f in own] for name, own in files.items()}

    def fit(self, model: Any) -> Run:
        started = time.perf_counter()
        model.fit(inputs(self.train), self.train["label"])
        return {"seconds": time.perf_counter() - started}

    def _run_one(self, model: Any, fit: Callable[[Any], Run], file: Path) -> None:
        print(f"fitting {file.stem.rpartition('-')[0]}", file=sys.stderr)
        # A copy, so that the list of jobs holds no fitted model.
        run = fit(model := clone(model))
        run["predictions"] = model.predict(inputs(self.test)).tolist()
        draft = file.with_suffix(".part")
        draft.write_text(json.dumps(run))
        draft.replace(file)

    def _prepare(self, model: Any, seed: int) -> Any:
        values = {"random_state": seed} | (_QUICK_SETTINGS if self.is_quick else {})
        names = {key: key.rpartition("__")[2] for key in model.get_params()}
        return clone(model).set_params(**{k: values[n] for k, n in names.items() if n in values})


def inputs(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns="label")


def first_words(documents: list[list[str]], n: int) -> list[list[str]]:
    return [words[:n] for words in documents]


def _settings(model: Any) -> dict[str, str]:
    """All that shapes a fit, defaults too, so that a changed default is not resumed from."""
    return {
        key: type(value).__name__
        if hasattr(value, "get_params")
        else getattr(value, "__name__", repr(value))
        for key, value in model.get_params().items()
        if not key.endswith(("steps", "estimators", "memory"))
    }


def _read(path: Path, load: Callable[[Path], pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    files = [sorted(path.glob(f"{split}*")) for split in ("train", "test")]
    if all(files):
        train, test = (pd.concat(map(load, paths), ignore_index=True) for paths in files)
        return _one_label(train), _one_label(test)
    corpus = _one_label(load(path))
    corpus = _shuffle(corpus.drop_duplicates(list(inputs(corpus))))
    is_test = corpus.groupby("label").cumcount() % 5 == 1
    return corpus[~is_test], corpus[is_test]


def _one_label(rows: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(rows["label"].iloc[0], list):
        return rows
    print("The papers have one label a row, so other rows are left out.", file=sys.stderr)
    return rows[rows["label"].map(len) == 1].explode("label")


def _long_enough(rows: pd.DataFrame, n_characters: int) -> pd.DataFrame:
    lengths = rows["text"].str.strip().str.len()
    if lengths.max() < n_characters:
        sys.exit(
            f"The training or the test rows have no text of {n_characters:,} characters: the "
            f"longest has {lengths.max():,}. Lower --min-characters."
        )
    return rows[lengths >= n_characters]


def _shuffle(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def _cut(rows: pd.DataFrame, n_rows: int | None, n_characters: int | None) -> pd.DataFrame:
    rows = rows[:n_rows]
    return rows.assign(text=rows["text"].str[:n_characters])


def _quick_sample(rows: pd.DataFrame) -> pd.DataFrame:
    """The first rows, after a few of each class, so that a rare one is not lost."""
    is_surplus = rows.groupby("label").cumcount() >= _QUICK_ROWS_A_CLASS
    first = rows.iloc[is_surplus.argsort(kind="stable")]
    return _shuffle(_cut(first, _QUICK_ROWS, _QUICK_CHARACTERS))
