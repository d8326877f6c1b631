"""What `suggest` gives a person who labels in a spreadsheet."""

import re
import zipfile

import joblib
import pandas as pd

from sktext import make_labelling_sheet
from tests.cli.test_tables import save
from tests.support import make_corpus, read_workbook

TEXTS, LABELS = make_corpus(200, seed=1)
TRUTH = dict(zip(TEXTS, LABELS.tolist(), strict=True))


def test_guesses_and_test_rows_last_through_the_rounds(sktext):
    pd.DataFrame({"Notes": TEXTS}).to_csv("pool.csv", index=False)
    assert "first 50 rows" in sktext("suggest pool.csv -m model --rows 40 -o a.xlsx").err
    rows = read_workbook("a.xlsx")
    assert [bool(row["test_row"]) for row in rows] == [False] * 40 + [True] * 10
    assert [row["model_guess"] for row in rows] == [TRUTH[r["Notes"]] for r in rows[:40]] + [
        ""
    ] * 10
    assert not any(row["label"] for row in rows)
    save("a.xlsx", [row | {"label": TRUTH[row["Notes"]]} for row in rows])
    assert "on 10 rows" in sktext("train a.xlsx -m nb-svm -o m").out
    assert joblib.load("m").record_["rows"] == 40

    sktext("suggest pool.csv -m m --labelled a.xlsx --rows 5 --test-rows 2 -o b.csv")
    sheet = pd.read_csv("b.csv")
    assert sheet["test_row"].count() == 12 and sheet["model_guess"].count() == 5
    assert sheet["Notes"].is_unique
    sktext("train b.csv -m nb-svm -o m --no-score")
    assert joblib.load("m").record_["rows"] == 50


def test_a_workbook_has_a_dropdown_and_widths(sktext):
    pd.DataFrame({"id": 1, "text": [text * 9 for text in TEXTS]}).to_csv("pool.csv", index=False)
    sktext("suggest pool.csv -m model --rows 5 -o a.xlsx")
    with zipfile.ZipFile("a.xlsx") as book:
        sheet, choices = (book.read(f"xl/worksheets/sheet{n}.xml").decode() for n in (1, 2))
    assert re.search(r'sqref="C2:C\d+"><formula1>choices3!\$A\$1:\$A\$3<', sheet)
    assert re.findall("<t>(.*?)</t>", choices) == ["food", "money", "sport"]
    first, second, *_ = map(float, re.findall(r' width="([\d.]+)"', sheet))
    assert first < 12 and 60 < second < 80


def test_each_level_has_its_own_choices():
    table = pd.DataFrame({"text": [*"abc"], "top": ["x", "y", ""], "sub": ["1", "", ""]})
    sheet = make_labelling_sheet(table, rows=1, level_column=["top", "sub"])
    assert sheet.attrs["choices"] == {"top": ["x", "y"], "sub": ["1"]}
