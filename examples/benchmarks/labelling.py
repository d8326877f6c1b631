"""The labelling page: its model's accuracy, its interval, its speed, and what a kill loses.

    python examples/benchmarks/labelling.py accuracy CORPUS LABELS [--encoder auto]
    python examples/benchmarks/labelling.py interval CORPUS
    python examples/benchmarks/labelling.py speed CORPUS [--rows 100000] [--encoder auto]
    python examples/benchmarks/labelling.py kills CORPUS

CORPUS is a folder with files named train* and test*. The corpus's labels stand in for the person,
who knows no class at the start. `speed` and `kills` drive the real command over HTTP, on Linux.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from _measure import describe_machine, read_split

from sktext import Labeller, load_corpus

# A quick person's pause between two keys.
THINKING_SECONDS = 0.2


def answer(labeller: Labeller, truth: list[str], n_labels: int) -> None:
    """Label as many more rows as are asked, with the test rows on top."""
    while n_labels and (row := labeller.ask()):
        labeller.label([row["row"]], truth[row["row"]], add=True)
        n_labels -= not row["is_test"]


def true_accuracy(labeller: Labeller, test: pd.DataFrame) -> float:
    """The live model's, on texts that the table lacks. Only a benchmark needs it apart."""
    labeller.find_rows(suspect=True, n=0)
    model, names = labeller._learner.model, labeller._project.classes
    answers = model.choose(model.predict_proba(test.drop(columns="label")))
    return float(np.mean([names[number].name for (number,) in answers] == test["label"]))


def accuracy(options: argparse.Namespace, folder: Path) -> None:
    train, test = (read_split(options.corpus, split) for split in ("train", "test"))
    found = []
    for seed in range(options.seeds):
        table, project = train.drop(columns="label"), folder / f"{seed}.sktext"
        with Labeller(table, project, encoder=options.encoder, random_state=seed) as labeller:
            answer(labeller, train["label"].tolist(), options.labels)
            found.append(100 * true_accuracy(labeller, test))
    each = ", ".join(f"{score:.1f}" for score in found)
    print(f"| {options.corpus.name} | {options.labels} | {np.mean(found):.1f} | {each} |")


def interval(options: argparse.Namespace, folder: Path) -> None:
    """Each sitting has 1,000 rows of its own. The truth is measured on up to 2,000 others."""
    corpus = read_split(options.corpus, "train").drop_duplicates("text")
    found = []
    for seed in range(options.sittings):
        rows = corpus.sample(frac=1, random_state=seed)
        table, others = rows[:1_000], rows[1_000:3_000]
        with Labeller(table[["text"]], folder / f"{seed}.sktext", random_state=seed) as labeller:
            for before, size in pairwise([0, 40, 80, 160]):
                answer(labeller, table["label"].tolist(), size - before)
                truth = true_accuracy(labeller, others)
                found.append(labeller.status()["score"] | {"labels": size, "truth": truth})
    for size, part in pd.DataFrame(found).groupby("labels"):
        n_held = part["truth"].between(part["low"], part["high"]).sum()
        bias = 100 * (part["accuracy"] - part["truth"]).mean()
        print(f"| {size} labels | held in {n_held} of {len(part)} | bias {bias:+.1f} points |")


class Page:
    """The command in a process of its own, and the calls that its page makes."""

    def __init__(self, file: Path, *flags: str) -> None:
        command = [sys.executable, "-m", "sktext", "label", str(file), "--no-browser", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.link = urlsplit(self.process.stdout.readline().decode().strip())
        self.connection = http.client.HTTPConnection(self.link.netloc)

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        body = json.dumps({"parameters": parameters, "author": "tab", "next": {}}).encode()
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST", f"{self.link.path}api/{method}", body, headers)
        return json.load(self.connection.getresponse())

    def peak_gigabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9

    def close(self) -> None:
        self.connection.close()
        with self.process:
            self.process.kill()


def speed(options: argparse.Namespace, folder: Path) -> None:
    corpus = read_split(options.corpus, "train")
    if len(corpus) < options.rows:
        raise SystemExit(f"{options.corpus} has only {len(corpus):,} rows. Give fewer --rows.")
    corpus = corpus.sample(options.rows, random_state=0)
    corpus.drop(columns="label").to_csv(file := folder / "table.csv", index=False)
    truth, waits, started = corpus["label"].tolist(), [], time.perf_counter()
    with closing(Page(file, *["--encoder", options.encoder] * bool(options.encoder))) as page:
        reply, groups = page.call("status"), None
        first = time.perf_counter() - started
        end = time.perf_counter() + options.seconds
        while time.perf_counter() < end:
            # The time runs from when any encoder has read the texts.
            if reply["status"]["model"]["reading"] is not None:
                end = time.perf_counter() + options.seconds
            time.sleep(THINKING_SECONDS)
            row, was_busy = reply["next"]["row"], reply["status"]["model"]["is_busy"]
            pressed = time.perf_counter()
            reply = page.call("label", rows=[row], labels=truth[row], add=True)
            waits += [1e3 * (time.perf_counter() - pressed)] * was_busy
            if reply["status"]["model"]["n_groupings"] and groups is None:
                groups = time.perf_counter() - started
        model, asked = reply["status"]["model"], time.perf_counter()
        assert not (model["error"] or model["encoder_error"]), model
        print(f"first row: {first:.1f} s; groups: {groups or np.nan:.1f} s")
        median, high, worst = np.percentile(waits, [50, 95, 100])
        print(
            f"next row, over {len(waits)} keys during {model['n_fits']} refits: median "
            f"{median:.0f} ms, 95th percentile {high:.0f} ms, worst {worst:.0f} ms"
        )
        if not options.encoder:
            assert sum(each["total"] for each in page.call("counts")["result"]) == options.rows
            print(f"every row labelled: {time.perf_counter() - asked:.1f} s")
        print(f"peak memory: {page.peak_gigabytes():.2f} GB")


def kills(options: argparse.Namespace, folder: Path) -> None:
    corpus = read_split(options.corpus, "train").drop_duplicates("text")[:5_000]
    corpus[["text"]].to_csv(file := folder / "table.csv", index=False)
    confirmed, lost, rng = {}, set(), random.Random(0)
    for _ in range(options.kills):
        with closing(Page(file)) as page, suppress(OSError, http.client.HTTPException, ValueError):
            reply = page.call("status")
            threading.Timer(rng.uniform(0.02, 0.4), page.process.kill).start()
            while row := reply["next"]:
                name = corpus["label"].iloc[row["row"]]
                reply = page.call("label", rows=[row["row"]], labels=name, add=True)
                confirmed[row["row"]] = name
        saved = load_corpus(file.with_suffix(".sktext"), partly_labelled=True)["label"]
        lost |= {row for row, name in confirmed.items() if saved[row] != name}
    print(f"{options.kills} kills: {len(lost)} of {len(confirmed):,} confirmed decisions were lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (accuracy, interval, speed, kills)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("labels", type=int, nargs="?", default=300)
    parser.add_argument("--encoder")
    numbers = {"seeds": 3, "sittings": 50, "rows": 100_000, "seconds": 60, "kills": 50}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))
    print(describe_machine())


if __name__ == "__main__":
    main()
