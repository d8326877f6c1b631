import gzip
import os
import pickle
import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.dummy import DummyClassifier

from sktext import (
    SktextWarning,
    count_classes,
    export_model,
    load_exported,
    predict_file,
    predict_table,
)
from sktext.cli import main
from tests.workflow.in_service import make_rows, trained

ROWS = make_rows(1, a=300, b=200, c=100).assign(id=range(600))


class Spy(DummyClassifier):
    """A model that logs each load and batch, and fails or dies once where a file tells it to."""

    def __init__(self, folder):
        self.folder, self.model, self.classes_ = folder, trained("fast"), trained("fast").classes_

    def __setstate__(self, state):
        vars(self).update(state)
        self.log("loads")

    def log(self, name):
        with (self.folder / name).open("a") as file:
            file.write(f"{os.getpid()}\n")

    def predict(self, X):
        return self.model.predict(X)

    def predict_proba(self, X):
        if ROWS["text"].iloc[350] in X and (order := self.folder / "order").exists():
            is_death = order.read_text() == "die"
            order.unlink()
            if is_death:
                os._exit(1)
            raise ValueError("told to fail")
        self.log("batches")
        return self.model.predict_proba(X)


@pytest.fixture(autouse=True)
def _with_shards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number in range(6):
        ROWS[100 * number :][:100].to_csv(f"in/part-{number * 2}.csv", index=False)


@pytest.fixture(scope="module")
def scheduler():
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    settings["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(processes=False, protocol="tcp", host="127.0.0.1", **settings) as cluster:
        yield cluster.scheduler_address


def lines(name):
    return Path(name).read_text().split()


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz", ".jsonl", ".parquet"])
def test_shards_of_any_shape_give_the_file_that_one_process_does(suffix, scheduler):
    ROWS[:0].to_csv("in/part-1.csv", index=False)
    ROWS[:5][["id", "text"]].assign(text=["", *"abcd"]).to_csv("in/part-3.csv", index=False)
    Path("in/day=2").mkdir()
    ROWS[:5].to_csv("in/day=2/part-0.csv", index=False)
    outputs = []
    for name, address in (("alone", None), ("shared", scheduler)):
        with pytest.warns(SktextWarning, match="Empty texts: 1"):
            out = predict_file(trained(), "in", name + suffix, top_k=2, scheduler=address)
        content = out.read_bytes()
        if suffix == ".parquet":
            content = pd.read_parquet(out).to_json()
        outputs.append(gzip.decompress(content) if out.suffix == ".gz" else content)
    assert outputs[0] == outputs[1] and len(outputs[0]) > 30_000
    assert sorted(path.name for path in Path().iterdir()) == [
        f"alone{suffix}",
        "in",
        f"shared{suffix}",
    ]


def test_counts_are_the_same_on_a_cluster(scheduler):
    found = count_classes(trained(), "in", "label", scheduler=scheduler)
    pd.testing.assert_frame_equal(found, count_classes(trained(), "in", "label"))


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_failed_job_resumes_but_for_what_has_changed(is_changed, scheduler, tmp_path, caplog):
    caplog.set_level("INFO", "sktext")
    Path("order").write_text("fail")
    with pytest.raises(ValueError, match="told to fail"):
        predict_file(model := Spy(tmp_path), "in", "out.csv", scheduler=scheduler)
    assert not Path("out.csv").exists() and Path(".out.csv.shards").stat().st_mode & 0o77 == 0
    assert ".out.csv.shards. If you give up, delete it" in caplog.text
    # The worker may still be at a shard. It has one thread, so this comes after.
    with Client(scheduler, set_as_default=False) as client:
        client.submit(int, pure=False).result()
    n_done = len(list(Path(".out.csv.shards").glob("*.done")))
    Path("batches").write_text("")
    for file in Path("in").iterdir() if is_changed else ():
        pd.read_csv(file).assign(label="x").to_csv(file, index=False)
    out = pd.read_csv(predict_file(model, "in", "out.csv", scheduler=scheduler))
    assert len(lines("batches")) == (6 if is_changed else 6 - n_done) and n_done
    assert out["id"].tolist() == [*range(600)] and ({*out["label"]} == {"x"}) == is_changed


@pytest.mark.slow
def test_a_killed_worker_changes_nothing_and_each_loads_the_model_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    Path("order").write_text("die")
    model, environment = Spy(tmp_path), dict(os.environ)
    out = predict_file(model, "in", "out.csv", workers=2)
    assert os.environ == environment
    assert not Path("order").exists() and 2 <= len(lines("loads")) == len({*lines("loads")}) <= 3
    assert out.read_bytes() == predict_file(Spy(tmp_path), "in", "alone.csv").read_bytes()


def test_an_export_travels_without_its_folder():
    model = load_exported(export_model(trained("fast"), "folder"))
    parcel = pickle.dumps(model)
    shutil.rmtree("folder")
    assert predict_table(pickle.loads(parcel), ROWS).equals(predict_table(model, ROWS))


def test_parquet_keeps_types_and_settles_those_that_show_late(monkeypatch):
    monkeypatch.setattr("sktext.datasets.parquet._BATCH_ROWS", 2)
    cells = {
        "late": [None, None, 1, 2.5],
        "mixed": [1, 2, "x\ud800", [3]],
        "day": [date(2024, 1, 1)] * 4,
        "lists": [[], [], ["a"], None],
        "huge": [2**70, 1, 1, 1],
    }
    table = pd.DataFrame(cells, dtype=object).assign(text=[*ROWS["text"][:4]])
    found = pd.read_parquet(predict_file(trained(), table, "out.parquet"))
    assert found["late"][2:].tolist() == [1, 2.5] and found["day"][0] == date(2024, 1, 1)
    assert found["mixed"].tolist() == ["1", "2", "x\\ud800", "[3]"] and [*found["lists"][2]] == [
        "a"
    ]
    assert found["huge"][0] == str(2**70) and found["probability"].dtype == float


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--workers 2", "--out"),
        ("--workers 2 --out a.xlsx", ".parquet"),
        ("--workers 2 --scheduler here --out a.csv", "Leave out --workers"),
        ("--workers 2 --out in/a.csv", "would change the input"),
    ],
)
def test_what_workers_cannot_do_is_refused(flags, remedy, capsys):
    assert main(["predict", "model", "in", *flags.split()]) == 1
    assert remedy in capsys.readouterr().err
