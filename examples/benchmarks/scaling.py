"""One text's latency, the cost of ten times the rows or the length, and a stream's memory.

    python examples/benchmarks/scaling.py FOLDER

FOLDER holds short texts. Longer documents are made by joining texts of one class.
"""

import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import joblib
from _measure import (
    describe_machine,
    in_new_process,
    peak_gigabytes,
    read_split,
    resident_gigabytes,
)

from sktext import make_recipe
from sktext.cli import main as sktext_command

FIXED_EPOCHS = {"clf__max_epochs": 1, "clf__early_stopping": False, "clf__batch_size": 128}
SETTINGS = {
    "tfidf-svm": {},
    "textcnn": {**FIXED_EPOCHS, "w2v__epochs": 1, "clf__max_length": None},
    "han-wc": FIXED_EPOCHS,
}


def cost_of_fit(recipe: str, texts: list[str], labels: list[str]) -> tuple[float, float]:
    """Seconds, and the memory beyond that of the loaded libraries."""
    model = make_recipe(recipe, **SETTINGS[recipe]).fit(["载入词典", "warm up"], [0, 1])
    before, started = resident_gigabytes(), time.perf_counter()
    model.fit(texts, labels)
    return time.perf_counter() - started, peak_gigabytes() - before


def peak_of_predict(model: Path, data: Path) -> float:
    sktext_command(["predict", str(model), str(data), "--out", str(data.with_suffix(".csv"))])
    return peak_gigabytes()


def main() -> None:
    corpus = read_split(Path(sys.argv[1]), "train").sample(30_000, random_state=0)
    corpus = corpus.sort_values("label")
    texts, labels = corpus["text"].tolist(), corpus["label"].tolist()
    usual = texts[::10], labels[::10]
    joined = ["。".join(texts[row : row + 10]) for row in range(0, len(texts), 10)], labels[::10]
    print(describe_machine())

    for recipe in ("textcnn", "tfidf-svm"):
        model = make_recipe(recipe, **SETTINGS[recipe]).fit(texts, labels)
        seconds = []
        for text in usual[0][:500]:
            started = time.perf_counter()
            model.predict([text])
            seconds.append(time.perf_counter() - started)
        print(f"{recipe}, one text: median {1e3 * median(seconds):.2f} ms", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        saved, data = Path(folder, "model.joblib"), Path(folder, "texts.txt")
        joblib.dump(model, saved)
        for n_rows in (100_000, 1_000_000):
            data.write_text("\n".join(islice(cycle(texts), n_rows)), encoding="utf-8")
            peak = in_new_process(peak_of_predict, saved, data)
            print(f"sktext predict, {n_rows:,} rows: peak {peak:.3f} GB", flush=True)

    for recipe in SETTINGS:
        seconds, memory = in_new_process(cost_of_fit, recipe, *usual)
        for name, larger in [("rows", (texts, labels)), ("length", joined)]:
            more_seconds, more_memory = in_new_process(cost_of_fit, recipe, *larger)
            print(
                f"{recipe}, ten times the {name}: {more_seconds / seconds:.1f} times the time "
                f"({seconds:.1f} s), {more_memory / memory:.1f} times the memory ({memory:.2f} GB)",
                flush=True,
            )


if __name__ == "__main__":
    main()
