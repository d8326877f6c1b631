"""With no labels, with labels that suggest_rows asks for, and against SetFit.

    python examples/benchmarks/few_labels.py FOLDER zero-shot suggest
    python examples/benchmarks/few_labels.py FOLDER setfit --seconds 360

SetFit needs the package setfit. Its rows are those of `encoder.py --per-class`, and its steps as
many as fit in the CPU seconds given.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _measure import describe_machine, draw_labelled, read_split

from sktext import EncoderClassifier, ZeroShotClassifier, suggest_rows


def zero_shot(train: pd.DataFrame, test: pd.DataFrame, options: argparse.Namespace) -> list[dict]:
    model = ZeroShotClassifier(train["label"].unique(), encoder=options.encoder)
    texts = {"names alone": [], "with the texts": train["text"]}
    return [{name: model.fit(X).score(test, test["label"]) for name, X in texts.items()}]


def suggest(train: pd.DataFrame, test: pd.DataFrame, options: argparse.Namespace) -> list[dict]:
    """All the rows are asked for at once, by a zero-shot model."""
    guess = ZeroShotClassifier(train["label"].unique(), encoder=options.encoder).fit(train["text"])
    n_rows, results = options.per_class * len(guess.classes_), []
    for draw in range(options.draws):
        # Each draw has a pool of its own, or the suggestions would all be the same.
        pool = train.sample(frac=0.9, random_state=draw)
        asked = pool.iloc[suggest_rows(guess, pool["text"], n_rows)]
        model = EncoderClassifier(encoder=options.encoder, random_state=draw)
        results.append(
            {
                name: model.fit(rows["text"], rows["label"]).score(test, test["label"])
                for name, rows in {"random": pool[:n_rows], "suggested": asked}.items()
            }
        )
        print(results[-1], flush=True)
    return results


def fit_setfit(encoder: str, rows: pd.DataFrame, n_steps: int, seed: int) -> tuple[Any, float]:
    """The model, and the CPU seconds that it took."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    started = time.process_time()
    model = SetFitModel.from_pretrained(encoder)
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        settings = TrainingArguments(folder, max_steps=n_steps, seed=seed, **quiet)
        table = Dataset.from_dict(rows[["text", "label"]].to_dict("list"))
        Trainer(model, settings, train_dataset=table).train()
    return model, time.process_time() - started


def count_setfit_steps(encoder: str, rows: pd.DataFrame, seconds: float) -> int:
    """Its rate falls to nothing at the last step, so the steps are counted beforehand."""
    _, few, more = (fit_setfit(encoder, rows, n_steps, 0)[1] for n_steps in (1, 1, 16))
    return max(round((seconds - few) / (more - few) * 15), 1)


def setfit(train: pd.DataFrame, test: pd.DataFrame, options: argparse.Namespace) -> list[dict]:
    draws = [draw_labelled(train, d, per_class=options.per_class)[0] for d in range(options.draws)]
    n_steps, results = count_setfit_steps(options.encoder, draws[0], options.seconds), []
    for draw, rows in enumerate(draws):
        model, seconds = fit_setfit(options.encoder, rows, n_steps, draw)
        results.append({"SetFit": np.mean(model.predict(test["text"].tolist()) == test["label"])})
        print(f"{n_steps} steps in {seconds:.0f} CPU s:", results[-1], flush=True)
    return results


TASKS = {"zero-shot": zero_shot, "suggest": suggest, "setfit": setfit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--per-class", type=int, default=10, help="labels, on average")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=360, help="for SetFit")
    options = parser.parse_args()
    train, test = (read_split(options.folder, split) for split in ("train", "test"))
    print(describe_machine())
    for task in options.tasks:
        means = 100 * pd.DataFrame(TASKS[task](train, test, options)).mean()
        print(f"{task}, accuracy %:", means.round(2).to_dict(), flush=True)


if __name__ == "__main__":
    main()
