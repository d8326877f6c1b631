import json
import re
import shlex

import joblib
import pandas as pd
import pytest

from sktext.cli import main
from tests.support import make_corpus, run_python

TEXTS, LABELS = make_corpus()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"Head": TEXTS, "Words": "今天", "Other": "足球", "label": LABELS})
    table.to_csv("data.csv", index=False)

    def run(command, status=0):
        assert main(shlex.split(command)) == status, capsys.readouterr().err
        return capsys.readouterr()

    run("train data.csv -m nb-svm -o 'my svm.joblib' --text-column Words --title-column Head")
    return run


def test_following_exports_advice_ends_in_a_folder_that_answers_as_the_student(run):
    advice = run("export 'my svm.joblib' --out folder", status=1).err
    printed = run(re.search("`sktext (.*)`", advice)[1].replace("TEXTS", "data.csv")).out
    assert re.search(r"teacher +nb-svm.*student +fast.*100.0% of 6 held-out", printed, re.S)
    assert "same label to 100.0%" in run("export fast.joblib -o folder --check-on data.csv").out
    answers = [
        run(f"predict {model} data.csv --top-k 2").out for model in ("folder", "fast.joblib")
    ]
    assert answers[0] == answers[1]
    assert json.loads(run("evaluate folder data.csv --json --report r.html").out)["accuracy"] == 1
    assert "classes: food, money, sport" in run("info folder").out
    assert json.loads(run("explain folder 今天足球 --json").out)["label"] == "sport"
    assert "Give its folder" in run("predict folder/model.onnx 好", status=1).err


@pytest.mark.parametrize(
    ("option", "wrapper", "warning"),
    [
        ("--level-column Words --level-column label", "HierarchicalClassifier", None),
        ("--extra-column Other", "TextAndColumnsClassifier", "also reads the columns ['Other']"),
    ],
)
def test_export_names_the_wrapper_that_it_cannot_write(run, option, wrapper, warning):
    run(f"train data.csv -m fast -o wrapped.joblib --text-column Head {option}")
    advice = run("export wrapped.joblib --out folder", status=1).err
    assert f"this is a {wrapper} around fast" in advice
    command = re.search("`sktext (.*)`", advice)[1].replace("TEXTS", "data.csv --variations 0")
    notes = run(command).err
    assert warning in notes if warning else "warning" not in notes
    run("export fast.joblib --out folder")
    assert "food" in run("predict folder 'tasty noodles'").out


def test_distill_takes_a_student_its_settings_and_labelled_rows(run):
    pd.DataFrame({"Head": ["好吃", ""], "Words": "", "id": 1}).to_csv("new.csv", index=False)
    options = "--student tfidf-logistic --set clf__C=3 --labelled data.csv --variations 5"
    assert "Empty texts: 1" in run(f"distill 'my svm.joblib' new.csv -o s.joblib {options}").err
    model = joblib.load("s.joblib")
    assert (model.student_["clf"].C, model.n_training_rows_, model.teacher) == (3, 61, None)
    error = run("distill 'my svm.joblib' new.csv -o 'my svm.joblib'", status=1).err
    assert "would change the input" in error


def test_predict_on_a_folder_imports_neither_torch_nor_scikit_learn(run):
    run("train data.csv -m fast -o fast.joblib --text-column Head")
    run("export fast.joblib --out folder --int8 --min-confidence 0.9")
    code = """if True:
        import sys
        from sktext.cli import main
        assert main(["predict", "folder", "data.csv", "--top-k", "2", "-o", "out.csv"]) == 0
        assert main(["predict", "folder", "tasty noodles", "zzz"]) == 0
        assert not {"torch", "sklearn"} & set(sys.modules)"""
    header, sure, unsure = (line.split("\t") for line in run_python(code).stdout.splitlines())
    assert (header[-1], sure[1], sure[-1], unsure[-1]) == ("needs_review", "food", "False", "True")
    assert pd.read_csv("out.csv")["prediction"].tolist() == LABELS.tolist()


def test_evaluate_knows_an_exports_training_rows(run):
    run("train data.csv -m fast --text-column Head --no-score -o m")
    run("export m -o folder")
    for model in ("m", "folder"):
        assert "trained on 60 of these 60" in run(f"evaluate {model} data.csv").err
