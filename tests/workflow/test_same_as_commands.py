"""A command and its Python call give one result, from a file or from any library's table."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sktext
from sktext.cli import main
from tests.support import make_noisy_corpus, read_workbook

TEXTS, LABELS = make_noisy_corpus(90)
TABLE = pd.DataFrame({"Notes": TEXTS, "Team": LABELS, "body": "x"})
COLUMNS = {"text_column": "Notes", "label_column": "Team"}
FLAGS = "--text-column Notes --label-column Team"
FORMS = {
    "path": lambda table: "a.csv",
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
}
pytestmark = pytest.mark.filterwarnings("ignore::sktext.SktextWarning")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("a.csv", index=False)

    def run(command):
        assert main(command.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    run(f"train a.csv -m nb-svm --set clf__C=0.7 -o m {FLAGS}")
    return run


@pytest.fixture(params=FORMS)
def data(request):
    return FORMS[request.param](TABLE)


def records(table):
    return table.astype(object).where(table.notna(), "").to_dict("records")


def assert_same_model(ours, saved):
    np.testing.assert_array_equal(ours.predict_proba(TEXTS), saved.predict_proba(TEXTS))
    assert ours.record_ == saved.record_


def test_train(run, data):
    trained = sktext.train_model(data, "nb-svm", settings={"clf__C": 0.7}, **COLUMNS)
    assert_same_model(trained.model, joblib.load("m"))
    assert f"accuracy {trained.score:.4f}" in run("train a.csv --like m -o again")
    assert_same_model(sktext.train_model(data, like=trained.model).model, joblib.load("again"))


def test_evaluate(run, data):
    printed = json.loads(run("evaluate m a.csv --json --target-accuracy 0.7"))
    assert sktext.evaluate_model("m", data, target_accuracy=0.7) == printed


def test_audit(run):
    run(f"audit a.csv -o found.xlsx {FLAGS}")
    found = sktext.audit_labels("a.csv", **COLUMNS)
    assert len(found) > 5 and records(found) == read_workbook("found.xlsx")
    assert sktext.audit_labels(TABLE, **COLUMNS)["score"].equals(found["score"])


def test_suggest(run):
    TABLE[["Notes"]].assign(Notes=TABLE["Notes"] + " again").to_csv("pool.csv", index=False)
    run("suggest pool.csv -m m --labelled a.csv --rows 7 -o sheet.xlsx")
    sheet = sktext.make_labelling_sheet(pd.read_csv("pool.csv"), "m", rows=7, labelled=TABLE)
    assert len(sheet) == 97 and records(sheet) == read_workbook("sheet.xlsx")
    assert sktext.train_model(sheet, "nb-svm", **sheet.attrs["reading"]).model.record_["rows"] == 90


def test_distill(run):
    run("distill m a.csv --variations 20 -o fast")
    assert_same_model(sktext.distill_model("m", TABLE, variations=20), joblib.load("fast"))


def test_predict(run, data):
    run("predict m a.csv --top-k 2 --min-confidence 0.6 -o b.xlsx")
    answered = sktext.predict_table("m", data, top_k=2, min_confidence=0.6)
    assert records(answered) == read_workbook("b.xlsx")


def test_compare(run):
    table = sktext.compare_models(TABLE, ["nb-svm"], cv=2, **COLUMNS)
    assert f"{table['accuracy'].item():.3f}" in run(f"compare a.csv -m nb-svm --cv 2 {FLAGS}")


def test_a_record_is_plain_data_that_an_export_carries_and_a_new_fit_drops(run):
    model = sktext.train_model(TABLE, "fast", **COLUMNS).model
    record = json.loads(json.dumps(model.record_))
    assert (record["version"], record["recipe"], record["rows"]) == (1, "fast", 90)
    assert record["columns"]["text"] == ["Notes"] and record["held_out"]["rows"] > 0
    assert sktext.load_exported(sktext.export_model(model, "folder")).record_ == record
    assert "held out: accuracy" in run("info folder")
    assert not hasattr(model.fit(TEXTS[:30], LABELS[:30]), "record_")


def test_python_is_told_of_its_own_arguments_and_loses_no_file(run):
    with pytest.raises(ValueError, match="`time_limit=` is for the model auto"):
        sktext.train_model(TABLE, "nb-svm", time_limit=5)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sktext.train_model(TABLE, "nb-svm", out="a.csv", **COLUMNS)
    assert Path("a.csv").read_text(encoding="utf-8").startswith("Notes")
