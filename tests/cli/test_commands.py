import io
import json
import signal
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import classification_report, f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from sktext import TextCleaner, find_threshold, load_corpus, make_recipe
from sktext.base import state
from sktext.datasets.corpus import load_demo_reviews
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus()


def table(printed):
    return [line.split("\t") for line in printed.out.splitlines()]


def test_predict_reads_arguments_standard_input_and_files(sktext, monkeypatch):
    header, first, second = table(sktext("predict model 足球比赛 bank"))
    assert (header, first[:2], second[1]) == (
        ["text", "prediction", "probability"],
        ["足球比赛", "sport"],
        "money",
    )
    assert float(first[2]) == round(joblib.load("model").predict_proba(["足球比赛"]).max(), 4)

    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO("足球比赛\r\n\r\nbank".encode("gbk")))
    )
    assert table(sktext("predict model --encoding gbk"))[1::2] == [first, second]

    sktext("predict model data.csv --out out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "text", "label", "prediction", "probability"]
    assert written["prediction"].tolist() == list(LABELS)
    assert table(sktext("predict model out.csv"))[0][-2:] == ["new_prediction", "new_probability"]


def test_users_text_cannot_act_on_the_terminal(sktext):
    printed = sktext("predict model", "\x1b[2J[red]a\tb\nc\u202e", "=1+1")
    assert [row[0] for row in table(printed)[1:]] == [r"\x1b[2J[red]a\tb\nc\u202e", "'=1+1"]
    pd.DataFrame({"text": ["a"], "label": ["[/bold]\x1b[0m"]}).to_csv("odd.csv")
    printed = sktext("evaluate model odd.csv")
    assert r"[/bold]\x1b[0m" in printed.out and "\x1b" not in printed.out + printed.err


def test_any_string_is_predicted_on_one_line(sktext):
    @given(st.text(st.characters(exclude_characters="\0")))
    def check(text):
        header, row = table(sktext("predict model", f"--text={text}"))
        assert len(row) == len(header) and row[1] in (LABELS if text.strip() else [""])

    check()


def test_evaluate_agrees_with_scikit_learn_and_reports_new_labels(sktext):
    truth = ["new", "money", "money", *LABELS[3:]]
    pd.DataFrame({"text": TEXTS, "label": truth}).to_json("test.json", orient="records")
    printed = sktext("evaluate model test.json --json")
    scores = json.loads(printed.out)
    expected = classification_report(truth, LABELS, output_dict=True, zero_division=0)
    assert scores["accuracy"] == pytest.approx(expected["accuracy"])
    assert scores["macro_f1"] == pytest.approx(expected["macro avg"]["f1-score"])
    for label, figures in scores["classes"].items():
        assert list(figures.values()) == pytest.approx(list(expected[label].values()))
    assert scores["unseen_labels"] == {"new": 1} and "'new'" in printed.err
    assert f"{scores['macro_recall']:.4f}" in sktext("evaluate model test.json").out


def test_several_labels(sktext):
    texts, labels = make_multilabel_corpus()
    pd.DataFrame({"text": texts, "label": labels}).to_json("a.jsonl", orient="records", lines=True)
    pd.DataFrame({"text": texts, "label": labels[::-1]}).to_parquet("b.parquet")
    sktext("train a.jsonl --out several")
    truth, found = map(
        MultiLabelBinarizer().fit_transform, (labels[::-1], joblib.load("several").predict(texts))
    )
    scores = json.loads(sktext("evaluate several b.parquet --json").out)
    assert scores["micro_f1"] == pytest.approx(f1_score(truth, found, average="micro"))
    sktext("predict several a.jsonl --out out.xlsx")
    written = load_corpus("out.xlsx", label_column="prediction")["label"]
    assert list(map(sorted, written)) == labels


@pytest.mark.parametrize(
    "model",
    [
        "auto",
        "nb-svm",
        "textcnn --set clf__max_epochs=1",
        "d2v-lenet --set d2v__lam=1 --set clf__max_epochs=1",
        "tsohhan --set clf__max_epochs=1",
    ],
)
def test_validation_file(model, sktext):
    assert (
        "Validation: accuracy"
        in sktext(f"train data.csv -o net --validation data.csv -m {model}").out
    )
    usual = make_recipe("nb-svm").transform_input
    assert getattr(joblib.load("net"), "transform_input", usual) == usual


def test_train_makes_a_blend_by_default(sktext):
    assert "words svm" in sktext("train data.csv -o m --time-limit 100").out
    printed = sktext("info m").out
    assert "recipe: auto" in printed and "time_limit=100" in printed and "verbose=0" in printed


def test_compare(sktext, tmp_path):
    command = "compare data.csv -m tfidf-svm,nb-svm --cv 3 --group-column id --cache c --report r"
    first, again = sktext(command), sktext(command)
    assert first.out == again.out and "has the best accuracy" in first.out
    assert "Leaderboard" in (tmp_path / "r").read_text(encoding="utf-8")
    assert "Lower cv" in sktext("compare data.csv --group-column label", status=1).err


def test_explain(sktext):
    printed = sktext("explain model", "今天足球\x1b[2J").out
    assert printed.startswith("sport") and "  足球\n" in printed and "\x1b" not in printed
    lines = sktext("explain model data.csv --json --top 1").out.splitlines()
    assert [json.loads(line)["label"] for line in lines] == list(LABELS)


def test_unsure_rows(sktext, tmp_path):
    header, sure, unsure = table(
        sktext("predict model 足球比赛 今天 --top-k 2 --min-confidence 0.7")
    )
    assert header[3:] == ["prediction_2", "probability_2", "needs_review"]
    assert (sure[-1], unsure[-1]) == ("False", "True")
    pd.DataFrame({"text": ["足球比赛", "今天"], "label": ["sport", "new"]}).to_csv("test.csv")
    printed = sktext("evaluate model test.csv --target-accuracy 0.9 --report r").out
    assert "That needs 22 or more distinct rows" in printed
    assert "今天" in (tmp_path / "r").read_text(encoding="utf-8")
    texts, labels = make_corpus(90, seed=7)
    pd.DataFrame({"text": texts, "label": labels}).to_csv("test.csv")
    command = "evaluate model test.csv --target-accuracy 0.9 --confidence 0.99"
    threshold = find_threshold(joblib.load("model"), texts, labels, 0.9, 0.99)
    assert f"--min-confidence {threshold:.4f}. With 99% confidence" in sktext(command).out
    assert json.loads(sktext(f"{command} --json").out)["target"]["threshold"] == threshold


def test_settings_and_info(sktext):
    sktext(
        "train data.csv -o m -m tfidf-svm --set clf__C=0.25 --set tfidf__ngram_range=1,3 "
        "--set tok__stem=true --set tok__unit=char"
    )
    lines = {line.strip() for line in sktext("info m").out.splitlines()}
    assert {
        "clf__C=0.25",
        "tfidf__ngram_range=(1, 3)",
        "tok__stem=True",
        "tok__unit='char'",
    } <= lines
    assert {"recipe: tfidf-svm", "classes: food, money, sport", "training rows: 60"} <= lines
    assert any(line.startswith("versions: sktext") for line in lines)


def test_a_model_from_plain_scikit_learn_works_too(sktext):
    joblib.dump(
        make_pipeline(TfidfVectorizer(), LinearSVC()).fit(TEXTS, np.arange(60) % 3), "plain"
    )
    assert table(sktext("predict plain bank"))[1] == ["bank", "1", ""]
    assert "recipe: not recorded" in sktext("info plain").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv -o m", "no file or folder absent.csv"),
        ("train data.csv -o m -m svm", "no recipe 'svm'"),
        ("train data.csv -o m -m nb-svm --set C=1", "Did you mean clf__C"),
        ("train data.csv -o m --set clf__C", "step__param=value"),
        ("train data.csv -o m -m nb-svm --set clf__C=high", "C must be a number"),
        ("train data.csv -o m --set clf__C=1", "name a recipe with --model"),
        ("train data.csv -o m -m nb-svm --time-limit 5", "for the model auto"),
        ("train data.csv -o m -m nb-svm --checkpoint c", "--checkpoint is for networks"),
        ("train data.csv -o m --time-limit 0", "time_limit must be"),
        ("compare data.csv -m svm", "no recipe 'svm'"),
        ("compare data.csv --report data.csv", "would change the input"),
        ("compare data.csv --group-column author", "no column 'author'"),
        ("evaluate model data.csv --report model", "would change the input"),
        ("evaluate model data.csv --target-accuracy 95", "between 0 and 1"),
        ("predict model bank --min-confidence 80", "between 0 and 1"),
        ("predict model bank --top-k 0", "at least 1"),
        ("explain model bank --label art", "no class 'art'"),
        ("explain model bank --method attention", "contributions or occlusion"),
        ("train data.csv -o m --set clf=svm", "clf__"),
        ("train data.csv -o m --encoding nonsense", "unknown encoding"),
        ("train data.csv -o m --label-column nope", "no column 'nope'"),
        ("train data.csv -o absent/m", "cannot be written"),
        ("train data.csv -o ./data.csv", "would change the input"),
        ("train data.csv -o .", "is a folder"),
        ("train data.csv", "--out"),
        ("trian", "No such command"),
        ("predict model dta.csv", "no file or folder dta.csv"),
        ("predict model data.csv data.csv", "one file at a time"),
        ("predict model data.csv -o data.csv", "would change the input"),
        ("predict model data.csv -o out.pdf", "end the name with"),
        ("predict data.csv model", "not a saved model"),
        ("predict absent a", "no model file"),
        ("evaluate short data.csv", "cut short"),
        ("info cleaner", "not a fitted classifier"),
        ("info future", "Upgrade sktext"),
    ],
)
def test_a_mistake_gets_one_line(command, message, sktext, tmp_path, monkeypatch):
    (tmp_path / "short").write_bytes((tmp_path / "model").read_bytes()[:-500])
    joblib.dump(TextCleaner(), "cleaner")
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT_VERSION", 99)
        joblib.dump(joblib.load("model"), "future")
    is_usage = command in ("train data.csv", "trian")
    printed = sktext(command, status=2 if is_usage else 1)
    errors = [line for line in printed.err.splitlines() if not line.startswith("Read ")]
    assert len(errors) == 1 and errors[0].startswith("error: ") and message in errors[0]


def test_killing_train_while_it_saves_leaves_the_earlier_model(sktext):
    code = """if True:
        import os, signal, joblib
        from sktext.cli import main
        def dump(model, file):
            file.write(b"half of a model")
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        joblib.dump = dump
        main(["train", "data.csv", "--out", "model"])"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert table(sktext("predict model bank"))[1][1] == "money"


def test_demo(sktext):
    reviews = load_demo_reviews()
    assert reviews["text"].is_unique and len(reviews) > 10_000
    lines = sktext("demo --rows 400").out.splitlines()
    scores = {line.split()[0]: float(line.split()[1][:-1]) for line in lines if "%" in line}
    assert list(scores) == ["tfidf-svm", "textcnn"] and scores["tfidf-svm"] > 65


@pytest.mark.parametrize("name", ["new.ndjson", "new.xls", "new.pq"])
def test_a_missing_file_of_any_known_kind_is_not_taken_for_a_text(name, sktext):
    assert "no file" in sktext("predict model", name, status=1).err


def test_info_names_a_searched_recipe(sktext):
    search = GridSearchCV(make_recipe("nb-svm"), {"clf__C": [1]}, cv=2)
    joblib.dump(search.fit(TEXTS, LABELS), "search")
    assert "recipe: nb-svm" in sktext("info search").out
    joblib.dump(search.set_params(param_grid={"clf": [LinearSVC()]}).fit(TEXTS, LABELS), "other")
    assert "recipe: not recorded" in sktext("info other").out


def test_the_group_column_is_found_in_any_letter_case(sktext):
    assert "nb-svm" in sktext("compare data.csv -m nb-svm --cv 2 --group-column ID").out
