"""Real tables: other columns, wrong labels, two levels, and none of these."""

import html
import json
import re
import shlex
from datetime import date, datetime, timedelta
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sktext import (
    AutoTextClassifier,
    OpenSetClassifier,
    TextAndColumnsClassifier,
    find_label_errors,
    make_recipe,
    triage,
)
from sktext.compose.nesting import unwrap
from sktext.datasets.writing import write_table
from tests.support import make_corpus, make_noisy_corpus, read_workbook

TEXTS, LABELS = make_corpus()
LEVELS = "--level-column Department --level-column Issue"


def make_tickets(n_rows, seed):
    """The text tells the department, and only the amount tells the issue."""
    texts, topics = make_corpus(n_rows, seed)
    amounts = np.random.default_rng(seed).uniform(1, 30, n_rows) + 500 * (np.arange(n_rows) % 2)
    return [
        {
            "Ticket ID": f"00{seed}{row:03}" if row % 7 else f"{seed}{row:019}",
            "Opened": date(2024, 1, 1) + timedelta(row),
            "Seen": datetime(2024, 3, 1, 9, 30) + timedelta(hours=row),
            "Amount": round(float(amounts[row]), 2),
            "Channel": ["web", "=app", ""][row % 5 % 3],
            "Message": texts[row],
            "Department": str(topics[row]),
            "Issue": ["small", "large"][row % 2],
        }
        for row in range(n_rows)
    ]


def save(name, records):
    write_table(Path(name), list(records[0]), [list(record.values()) for record in records])


def own_cells(records, like):
    return [{name: (type(record[name]), record[name]) for name in like[0]} for record in records]


def test_a_workbook_goes_through_audit_train_predict_and_evaluate(sktext):
    tickets, new = make_tickets(120, seed=1), make_tickets(48, seed=2)
    tickets[30]["Department"] = "sport"
    save("tickets.xlsx", tickets)
    save("new.xlsx", new)

    sktext(f"audit tickets.xlsx {LEVELS} --out suspects.xlsx")
    suspects = read_workbook("suspects.xlsx")
    meant = [tickets[int(suspect["row"]) - 2] for suspect in suspects]
    assert own_cells(suspects, tickets) == own_cells(meant, tickets)
    assert meant[0] is tickets[30] and suspects[0]["suggested"].startswith("food/")

    extras = "--extra-column amount --extra-column Channel --extra-column Opened"
    printed = sktext(f"train tickets.xlsx -m tfidf-svm -o m {LEVELS} {extras}")
    assert "Trained tfidf-svm on 6 classes" in printed.out and "level 2: accuracy" in printed.out

    sktext("predict m new.xlsx --out answers.xlsx")
    answers = read_workbook("answers.xlsx")
    assert own_cells(answers, new) == own_cells(new, new)
    right = np.mean([a["prediction"] == f"{a['Department']}/{a['Issue']}" for a in answers])

    scores = json.loads(sktext("evaluate m new.xlsx --json --report r --language zh").out)
    assert scores["accuracy"] == pytest.approx(right) and right > 0.8
    assert [level["classes"] for level in scores["levels"]] == [3, 6]
    page = Path("r").read_text(encoding="utf-8")
    assert "各层级的表现" in page and "Ticket ID 002" in page and "new.xlsx" in page

    assert "Trained tfidf-svm" in sktext("train new.xlsx -o again --like m --no-score").out
    assert list(joblib.load("again").estimator_.columns_) == ["amount", "Channel", "Opened"]
    assert "'amount'" in sktext("predict m data.csv", status=1).err
    assert "taken as empty" in sktext("predict m 足球比赛").err


def test_an_unsure_answer_falls_back_a_level(sktext):
    save("a.csv", make_tickets(120, seed=1))
    sktext(f"train a.csv -m tfidf-svm -o m {LEVELS} --no-score")
    sktext("predict m --min-confidence 0.8 -o out.json", "足球 比赛 冠军", "")
    sure, empty = json.loads(Path("out.json").read_text(encoding="utf-8"))
    assert (sure["prediction"], sure["level"], empty["level"]) == ("sport", 1, None)
    assert "\tsport/" in sktext("predict m 足球比赛").out


def test_a_level_that_holds_the_separator(sktext):
    save("a.csv", [row | {"Issue": f"{row['Issue']}/odd"} for row in make_tickets(30, seed=1)])
    command = f"train a.csv -m nb-svm -o m {LEVELS} --no-score"
    assert "--level-separator '>'" in sktext(command, status=1).err
    sktext(f"{command} --level-separator >")
    assert joblib.load("m").classes_[0] == "food>large/odd"
    assert "level 1: accuracy 1.0000" in sktext("evaluate m a.csv").out


def test_audit_points_to_the_copy_with_another_label(sktext):
    table = pd.DataFrame({"text": [*TEXTS, TEXTS[0], "?"], "label": [*LABELS, "sport", ""]})
    table.assign(score=1).to_csv("a.csv", index=False)
    printed = sktext("audit a.csv")
    header, first, *_ = (line.split("\t") for line in printed.out.splitlines())
    assert header[3:] == ["new_suggested", "new_score", "new_line", "new_conflicts_with"]
    assert (first[3], first[5:]) == ("food", ["62", "2"]) and "no label: 1." in printed.err


def test_audit_says_when_the_rows_are_too_few_to_judge(sktext):
    pd.DataFrame({"text": TEXTS, "label": np.arange(60) // 10}).to_csv("a.csv", index=False)
    said = sktext("audit a.csv").err
    assert "the model is often wrong" in said and "look like one" not in said
    assert "the judge is often wrong" not in sktext("audit data.csv").err


def test_audit_ranks_as_the_function_does(sktext):
    texts, labels = make_noisy_corpus()
    pd.DataFrame({"text": texts, "label": labels}).to_csv("a.csv", index=False)
    sktext("audit a.csv -o out.csv")
    expected = find_label_errors(texts, labels)["score"]
    np.testing.assert_allclose(pd.read_csv("out.csv")["score"], expected, atol=1e-4)


def test_audit_can_judge_by_other_columns(sktext):
    tickets = make_tickets(120, seed=1)
    tickets[30]["Issue"] = "large"
    save("a.csv", tickets)
    printed = sktext(f"audit a.csv {LEVELS} --extra-column Amount --cv 3 -o out.csv")
    lines = pd.read_csv("out.csv")["line"].tolist()
    assert 32 in lines[:3] and "look like one" not in printed.err
    assert "look like one" in sktext(f"audit a.csv {LEVELS} --cv 3 -o plain.csv").err
    assert len(lines) < len(pd.read_csv("plain.csv")) / 3


def test_a_columns_kind_can_be_named_and_is_kept(sktext):
    pd.read_csv("data.csv").assign(**{"Store": [7, 8] * 30, "a=b": 1}).to_csv("a.csv", index=False)
    first = "-m tfidf-svm --extra-column store=category --extra-column a=b"
    for options in (first, "--like m"):
        printed = sktext(f"train a.csv -o {'m' if options == first else 'n'} {options} --no-score")
        assert "reads 'store' as category, 'a=b' as number" in printed.out
        assert "--extra-column store=category --extra-column a=b" in printed.err


def test_columns_answer_a_row_with_no_text_and_one_that_is_the_label_is_named(sktext):
    table = pd.DataFrame(
        {"text": TEXTS, "label": LABELS, "queue": [f"0{n}" for n in range(1, 7)] * 10}
    )
    table.assign(n=range(60)).to_csv("a.csv", index=False)
    printed = sktext(
        "train a.csv -o m -m tfidf-svm --extra-column queue --extra-column n --no-score"
    )
    assert "'queue' gives away" in printed.err and "'n' gives away" not in printed.err
    assert "reads 'queue' as category, 'n' as number" in printed.out
    Path("new.csv").write_text("id,text,queue,n\n1,,03,\n2,,,\n")
    assert "Empty texts: 1." in sktext("predict m new.csv -o out.csv").err
    assert pd.read_csv("out.csv")["prediction"].fillna("").tolist() == ["sport", ""]


def test_a_row_with_no_text_needs_review_where_no_column_can_answer_it(sktext):
    table = pd.read_csv("data.csv").assign(n=range(60))
    reader = make_column_transformer((TfidfVectorizer(), "text"), ("passthrough", ["n"]))
    foreign = make_pipeline(reader, LogisticRegression()).fit(table, LABELS)
    open_set = OpenSetClassifier(TextAndColumnsClassifier(columns=["n"], cv=2), cv=2)
    new = pd.DataFrame({"text": [""], "n": [3]})
    new.to_csv("new.csv", index=False)
    for model in (foreign, open_set.fit(table, LABELS)):
        assert triage(model, new, min_confidence=0.1)["needs_review"].tolist() == [True]
        joblib.dump(model, "m")
        assert "Empty texts: 1." in sktext("predict m new.csv").err


def test_the_commands_in_a_report_work_on_its_file(sktext):
    def follow(verb):
        page = Path("r").read_text(encoding="utf-8")
        options = html.unescape(re.search(f"<code>sktext {verb}(.*?)<", page)[1])
        sktext(verb, *shlex.split(options))
        return options

    tickets = make_tickets(60, seed=1)
    tickets[30]["Department"] = "sport"
    pd.DataFrame(tickets).rename(columns={"Message": "Their words"}).to_csv("DATA", sep=";")
    options = f"{LEVELS} --delimiter ; --extra-column Amount --text-column"
    sktext(f"compare DATA -m tfidf-svm --cv 2 --report r {options}", "Their words")
    follow("train")
    assert list(joblib.load("MODEL").estimator_.columns_) == ["Amount"]

    tickets = make_tickets(60, seed=2)
    tickets[30]["Department"] = "sport"
    pd.DataFrame(tickets).rename(columns={"Message": "Their words"}).to_csv("DATA", sep=";")
    sktext("evaluate MODEL DATA --delimiter ; --report r")
    assert "--extra-column Amount" in follow("audit")
    suggested = {row["Ticket ID"]: row["suggested"] for row in read_workbook("suspects.xlsx")}
    assert suggested[tickets[30]["Ticket ID"]].startswith("food/")


@pytest.mark.parametrize(
    ("options", "n_fits"),
    [
        ("--unknown-label other", 3),
        ("--unknown-label other --validation a.csv --level-separator /", 3),
        ("--extra-column id", 1),
    ],
)
def test_auto_shares_its_time_among_the_fits_that_are_made(options, n_fits, sktext, monkeypatch):
    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None, unlabelled=None):
        limits.append(self.time_limit)
        self.stand_in_, self.members_ = make_recipe("tfidf-svm").fit(X, y), []
        self._learn_labels(y, len(X))
        return self

    limits = []
    monkeypatch.setattr(AutoTextClassifier, "fit", fit)
    monkeypatch.setattr(
        AutoTextClassifier, "predict_proba", lambda m, X: m.stand_in_.predict_proba(X)
    )
    monkeypatch.setattr(AutoTextClassifier, "named_estimators_", {})
    monkeypatch.setattr(AutoTextClassifier, "columns_", {}, raising=False)
    monkeypatch.setattr(import_module("sktext.cli.train"), "print_members", lambda _: None)
    for module in ("meta.open_set", "workflow.choice"):
        monkeypatch.setattr(f"sktext.{module}.ENOUGH_KNOWN", 20)
    labels = [f"{label}/{label}/{label}" for label in LABELS]
    pd.DataFrame({"id": range(60), "text": TEXTS, "label": labels}).to_csv("a.csv")
    sktext(f"train a.csv -o m --time-limit 60 --no-score {options}")
    assert limits == [60 / n_fits] * n_fits
    assert unwrap(joblib.load("m")).time_limit == 60


def test_auto_weighs_columns_itself_and_takes_a_latency(sktext):
    pd.DataFrame({"shop": LABELS[::-1], "text": TEXTS, "label": LABELS}).to_csv("a.csv")
    printed = sktext("train a.csv -o m --extra-column shop --max-latency 9").out
    assert "'shop' as category" in printed and "one text, ms" in printed
    assert "columns" in joblib.load("m").leaderboard_.index and joblib.load("m").max_latency == 9
    sktext("train a.csv -o again --like m --no-score")
    sktext("predict again a.csv -o out.csv")
    assert (pd.read_csv("out.csv")["prediction"] == LABELS).mean() > 0.9


def test_unknown_label(sktext):
    options = "--unknown-label other --known-recall 0.9 --extra-column id --no-score"
    sktext(f"train data.csv -m nb-svm -o m {options} --set clf__C=0.4")
    pd.DataFrame({"id": [1, 2], "text": [TEXTS[2], "量子 quantum"]}).to_csv("new.csv")
    sktext("predict m new.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["sport", "other"]
    sktext("train data.csv -o again --like m --unknown-label none --set clf__C=2 --no-score")
    again = joblib.load("again")
    assert again.known_recall == 0.9 and "none" in again.classes_
    assert again.estimator_.estimator_["clf"].C == 2
    assert "recipe: nb-svm" in sktext("info again").out


@pytest.mark.parametrize("wrap", [lambda model: model, CalibratedClassifierCV])
def test_a_column_transformer_gets_every_column_that_it_was_fitted_on(wrap, sktext):
    table = pd.DataFrame({"Notes": TEXTS, "Reply": TEXTS[::-1], "label": LABELS, "id": range(60)})
    table = table.assign(
        stars=[1, 2, np.nan, 4] * 15, shop=[7, 8, 9] * 20, code=["007", "8"] * 30, vip=LABELS > "g"
    )
    columns = ColumnTransformer(
        [
            ("notes", TfidfVectorizer(), "Notes"),
            ("reply", TfidfVectorizer(), "Reply"),
            ("numbers", SimpleImputer(), ["stars"]),
            ("kinds", OneHotEncoder(), ["shop", "vip"]),
            ("codes", OneHotEncoder(), ["code"]),
        ]
    )
    if wrap is CalibratedClassifierCV:
        table["code"] = "x" + table["code"]
    model = wrap(make_pipeline(columns, LogisticRegression())).fit(table, LABELS)
    joblib.dump(model, "m")
    table.drop(columns=["id", "label"]).iloc[:, ::-1].to_csv("new.csv", index=False)
    sktext("predict m new.csv -o out.csv")
    expected = model.predict_proba(table).max(axis=1)
    np.testing.assert_allclose(pd.read_csv("out.csv")["probability"], expected, atol=1e-4)
    table.to_parquet("a.parquet")
    assert json.loads(sktext("evaluate m a.parquet --json").out)["accuracy"] == 1
    sktext("train a.parquet --like m -o again --no-score")
    np.testing.assert_allclose(joblib.load("again").predict_proba(table).max(axis=1), expected)
    table.drop(columns="shop").to_csv("short.csv")
    assert "['shop']" in sktext("predict m short.csv", status=1).err


def test_options_that_cannot_work_together_are_refused_before_any_fit(sktext, monkeypatch):
    monkeypatch.setattr("sktext.workflow.training.fit_clone", lambda *_: pytest.fail("it trained"))
    pd.DataFrame({"text": TEXTS, "label": "a|b", "up": "", "down": "x"}).to_csv("odd.csv")
    for options, message in {
        "data.csv --like model -m nb-svm": "Give one of them",
        "data.csv --like model -m auto": "Give one of them",
        "data.csv --like model --classes a,b": "Give one of them",
        "data.csv --like model --set clf__D=1": "no parameter 'clf__D'",
        "data.csv --like model --time-limit 9": "for the model auto",
        "data.csv --like .": "would change the input",
        "data.csv -m nb-svm --encoder auto": "no use for --encoder",
        "data.csv -m nb-svm --unlabelled data.csv": "cannot learn from --unlabelled",
        "data.csv --extra-column price": "no column 'price'",
        "data.csv --known-recall 0.9": "goes with --unknown-label",
        "data.csv --unknown-label x --known-recall 95": "between 0 and 1",
        "data.csv --unknown-label Food": "as 'food'",
        "odd.csv --unknown-label x --label-separator |": "one label a row",
        "odd.csv --level-separator / --label-separator |": "one label a row",
        "odd.csv --level-column up --label-column label": "make up the label",
        "odd.csv --level-column up --level-column down": "has no up, but a level below",
        "odd.csv --label-column up": "No row of odd.csv has a label",
        "odd.csv --label-column down --extra-column label": "Rename it",
    }.items():
        assert message in sktext(f"train -o m {options}", status=1).err, options
    assert "Add --report" in sktext("evaluate model data.csv --language zh", status=1).err
    assert "en or zh" in sktext("compare data.csv --report r --language fr", status=1).err
    assert "--model" in sktext("audit data.csv --set clf__C=1", status=1).err
