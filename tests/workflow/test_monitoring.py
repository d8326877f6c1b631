import json
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest

from sktext import (
    SktextWarning,
    check_drift,
    count_classes,
    distill_model,
    evaluate_model,
    export_model,
    make_recipe,
    predict_table,
    train_model,
)
from sktext.cli import main
from tests.support import read_workbook
from tests.workflow.in_service import OWN, make_rows, trained

USUAL, WITH_NEW = make_rows(1, a=170, b=170, c=160), make_rows(2, a=150, b=150, c=140, new=60)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_usual_rows_raise_no_alarm_and_get_their_accuracy():
    found = []
    for rows in (make_rows(seed, a=170, b=170, c=160) for seed in range(1, 16)):
        if not (drift := check_drift(trained(), rows["text"])).drifted:
            found.append(drift.estimated_accuracy - trained().score(rows["text"], rows["label"]))
    assert len(found) >= 14 and np.abs(found).mean() < 0.03


def test_a_new_class_is_found_and_named():
    drift = check_drift(trained(), rows := make_rows(2, a=300, b=300, c=300, new=200))
    assert drift.drifted and drift.estimated_accuracy is None and "no guide" in drift.accuracy_note
    assert {*drift.words["word"]} <= {*OWN["new"]} and len(drift.words) >= 5
    group = drift.groups.iloc[0]
    assert {*group["keywords"]} <= {*OWN["new"]}
    assert {*rows.set_index("text")["label"][group["examples"]]} == {"new"}


def test_doubt_alone_shows_texts_of_known_words_that_fit_no_class():
    own = {word for words in OWN.values() for word in words}
    vague = [" ".join(w for w in text.split() if w not in own) for text in USUAL["text"][:150]]
    assert [*check_drift(trained(), [*vague, *USUAL["text"][150:]]).reasons] == ["doubt"]


def test_other_shares_of_the_same_classes_leave_the_accuracy_known():
    drift = check_drift(trained(), rows := make_rows(3, a=450, b=40, c=10))
    assert [*drift.reasons] == ["classes"] and drift.classes["label"][0] == "a"
    assert drift.classes["now"][0] == pytest.approx(0.9, abs=0.05)
    accuracy = trained().score(rows["text"], rows["label"])
    assert drift.estimated_accuracy == pytest.approx(accuracy, abs=0.05)


def test_one_odd_text_is_no_drift():
    assert not check_drift(trained(), ["please call me"]).drifted


def test_copies_of_one_text_are_one_piece_of_evidence():
    assert not check_drift(trained(), [*USUAL["text"], *["please call me"] * 100]).drifted


@pytest.mark.parametrize(
    ("rows", "cause"), [(USUAL[:10], "at least 50"), (make_rows(a=500, b=500, c=500), "trained on")]
)
def test_no_accuracy_is_made_up(rows, cause):
    drift = check_drift(trained(), rows)
    assert drift.estimated_accuracy is None and cause in drift.accuracy_note


def test_without_a_record_a_reference_serves_even_if_it_was_trained_on():
    rows = make_rows(a=300, b=300, c=300)
    model = make_recipe("tfidf-logistic").fit(rows["text"], rows["label"])
    with pytest.raises(ValueError, match="`reference=`"):
        check_drift(model, USUAL)
    assert not check_drift(model, USUAL, rows["text"].tolist()).drifted
    with pytest.warns(SktextWarning, match="labels of the reference are not used"):
        assert not check_drift(model, USUAL, rows).drifted
    assert check_drift(model, WITH_NEW, rows["text"]).drifted


def test_a_student_knows_its_own_words_and_not_its_teachers_accuracy():
    student = distill_model(trained(), make_rows(4, a=200, b=200, c=200), variations=0)
    drift = check_drift(folder := export_model(student, "folder"), USUAL)
    assert not drift.drifted and drift.estimated_accuracy is None
    assert check_drift(folder, WITH_NEW).drifted


def test_auto_records_what_it_held_out():
    settings = {"candidates": ["nb-svm", "tfidf-svm"]}
    model = train_model(make_rows(a=300, b=300, c=300), settings=settings, out="model").model
    accuracy = model.score(USUAL["text"], USUAL["label"])
    assert check_drift("model", USUAL).estimated_accuracy == pytest.approx(accuracy, abs=0.06)


def test_the_record_lists_no_word_of_under_three_texts_and_no_address():
    secret = [f"{text} hunter ann@example.org 13948675309" for text in USUAL["text"][:3]]
    secret = [*secret[:2], secret[2].replace("hunter", ""), *[secret[0].upper()] * 3]
    rows = pd.concat([USUAL, pd.DataFrame({"text": secret, "label": "a"})])
    with warnings.catch_warnings(action="ignore", category=SktextWarning):
        words = train_model(rows, "nb-svm", score=False).model.record_["words"]
    listed = set(" ".join(words["counts"].values()).split())
    assert OWN["a"][0] in listed and not listed & {"hunter", "ann", "example", "13948675309"}


def test_the_command_suits_a_scheduled_job_and_its_rows_serve_the_next_steps(capsys):
    joblib.dump(trained(), "model")
    USUAL[["text"]].to_csv("usual.csv", index=False)
    WITH_NEW[["text"]].assign(id=range(500)).to_csv("new.csv", index=False)
    assert main(["monitor", "model", "usual.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == check_drift("model", "usual.csv").to_dict()
    assert main(["monitor", "model", "new.csv", "--out", "rows.xlsx", "--rows", "150"]) == 3
    assert "Perhaps a new class" in capsys.readouterr().out
    sheet = pd.DataFrame(read_workbook("rows.xlsx"))
    assert [*sheet] == ["text", "id", "label"] and len(sheet) == 150 and {*sheet["label"]} == {""}
    sheet["label"] = WITH_NEW["label"].to_numpy()[sheet["id"].astype(int)]
    assert count_classes("model", "new.csv", sample=sheet)["count"][3] == pytest.approx(60, abs=25)
    assert main(["monitor", "model", "new.csv", "--out", "rows.xlsx"]) == 1


def test_predict_warns_once_and_only_of_a_file_that_is_far():
    for near in (USUAL, make_rows(5, a=500)):
        predict_table(trained(), near)
    with pytest.warns(SktextWarning, match="far from those") as caught:
        predict_table(trained(), pd.concat([USUAL[:100], make_rows(6, new=400)]))
    assert len(caught) == 1


def test_predict_takes_no_known_class_for_far_where_the_model_was_not_scored():
    rows = make_rows(a=20, b=500, c=500)
    predict_table(train_model(rows, "nb-svm", score=False).model, make_rows(5, a=500))


def test_against_names_the_class_and_rows_that_got_worse(capsys):
    rows = make_rows(7, a=300, b=300, c=300)
    worse = train_model(rows[(rows["label"] != "c") | (np.arange(900) % 30 == 0)], "nb-svm").model
    found = evaluate_model(worse, USUAL, against=trained())["against"]
    old, new = (model.predict(USUAL["text"]) for model in (trained(), worse))
    gain = (new == USUAL["label"]).mean() - (old == USUAL["label"]).mean()
    assert found["difference"] == pytest.approx(gain) and found["p_value"] < 0.01
    assert found["interval"][0] < gain < found["interval"][1] < 0
    assert found["worse"][0]["label"] == "c" and found["worse"][0]["p_value"] < 0.01
    assert sorted(row["row"] - 1 for row in found["changed"]) == [*np.flatnonzero(old != new)]
    same = evaluate_model(worse, USUAL, against=worse)["against"]
    assert (same["p_value"], same["worse"], same["changed"]) == (1, [], [])

    joblib.dump(worse, "new"), joblib.dump(trained(), "old"), USUAL.to_csv("a.csv", index=False)
    assert main(["evaluate", "new", "a.csv", "--against", "old", "--out", "changed.csv"]) == 0
    assert "The new model is worse" in capsys.readouterr().out
    assert (pd.read_csv("changed.csv")["change"] == "broken").sum() == found["broken"]


def test_against_gives_each_model_its_own_columns_and_no_row_that_it_saw():
    rows = make_rows(8, a=100, b=100, c=100)
    old = train_model(rows.rename(columns={"text": "Notes"}), "nb-svm", text_column="Notes").model
    table = pd.concat([USUAL, rows]).assign(Notes=lambda t: t["text"])
    table["text"] = table["text"].str[:3]
    with pytest.warns(SktextWarning, match="earlier model was trained on about"):
        found = evaluate_model(trained(), table, against=old)["against"]
    assert 440 < found["rows"] <= 500 and found["difference"] < -0.15
