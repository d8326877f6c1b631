"""A command and its Python call give one result, from a file or from any library's table."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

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


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("classes", [[10, 2], [False, True]])
def test_integers_and_booleans_in_a_table_stay_so(convert, classes):
    labels = [classes[label == LABELS[0]] for label in map(str, LABELS)]
    table = convert(pd.DataFrame({"text": TEXTS, "label": [None, *labels[1:]]}))
    weighted = sktext.make_recipe("tfidf-svm", clf__class_weight={classes[0]: 2})
    model = sktext.train_model(
        table, weighted, validation=convert(pd.DataFrame({"text": TEXTS, "label": labels}))
    ).model
    assert repr(model.classes_.tolist()) == repr(sorted(classes))
    assert sktext.predict_table(model, table)["prediction"].tolist() == [*model.predict(TEXTS)]
    assert {*sktext.audit_labels(table)["suggested"]} <= {*classes}
    assert json.loads(json.dumps(model.record_))["held_out"]["accuracy"] > 0.8


def test_an_unknown_label_can_be_an_integer():
    table = pd.DataFrame({"text": TEXTS, "label": pd.factorize(np.array(LABELS))[0]})
    assert sktext.train_model(table, "nb-svm", unknown_label=-1).model.classes_[0] == -1
    assert sktext.train_model(table, "nb-svm", unknown_label="other").score > 0.3


def test_predictions_line_up_with_a_pandas_table(run):
    assert sktext.predict_table("m", TABLE[::-2]).index.equals(TABLE[::-2].index)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_texts_can_come_in_any_column_and_name_a_file_by_chance(form, run):
    assert sktext.predict_table("m", form(["late", ".", "m"]))["text"].tolist()[1] == "."
    small = {"w2v__epochs": 1, "w2v__vector_size": 4}
    more = form(["zebra one", "zebra two"])
    trained = sktext.train_model(
        TABLE, "w2v-svm", settings=small, unlabelled=more, score=False, **COLUMNS
    )
    assert "zebra" in trained.model["w2v"].vocabulary_


def test_a_misspelt_file_is_not_taken_for_a_text(run):
    with pytest.raises(FileNotFoundError):
        sktext.predict_table("m", ["b.csv"])


def test_other_libraries_estimators_stand_in_for_names():
    by_column = make_column_transformer((TfidfVectorizer(), "text"))
    mine = make_pipeline(by_column, LogisticRegression())
    assert sktext.train_model(TABLE, mine, **COLUMNS).score > 0.3
    table = sktext.compare_models(TABLE, ["nb-svm", mine], cv=KFold(2), **COLUMNS)
    assert set(table.index) == {"nb-svm", "LogisticRegression"} and not hasattr(mine, "classes_")
    with pytest.raises(ValueError, match="cannot name several labels a row"):
        sktext.train_model(
            TABLE.assign(Team=TABLE["Team"] + "|x"), mine, label_separator="|", **COLUMNS
        )


def test_a_record_claims_no_size_or_score_after_more_training():
    model = sktext.train_model(TABLE, "hashed-logistic", **COLUMNS).model
    record = model.partial_fit(TEXTS[:5], LABELS[:5]).record_
    assert record["rows"] is record["held_out"] is None and record["columns"]["text"] == ["Notes"]
    sktext.make_pipeline(model).fit(TEXTS, LABELS)
    assert not hasattr(model, "record_")
