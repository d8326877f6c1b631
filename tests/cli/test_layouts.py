"""The commands take the right columns and labels, and say which."""

import io
import json
from pathlib import Path

import joblib
import pandas as pd
import pytest

from sktext import Word2VecEmbedder, load_corpus, triage
from tests.support import make_corpus, make_multilabel_corpus, read_workbook

TEXTS, LABELS = make_corpus()
TICKETS = pd.DataFrame({"Subject": TEXTS, "Description": "today", "body": "x", "Team": LABELS})
COLUMNS = "--text-column Description --title-column Subject --label-column Team"


def accuracy(printed):
    return json.loads(printed.out)["accuracy"]


def predictions(printed):
    header, *rows = (line.split("\t") for line in printed.out.splitlines())
    return [row[header.index("prediction")] for row in rows]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_a_model_remembers_its_columns(name, sktext):
    TICKETS.to_csv(name, index=False, sep="," if name == "a.csv" else "\t")
    taken = "text: column 'Description'; title: column 'Subject'"
    assert (
        sktext(f"train {name} -m nb-svm -o m --validation {name} {COLUMNS}").err.count(taken) == 2
    )
    for command in ("evaluate m", "predict m", "explain m", f"compare -m nb-svm --cv 2 {COLUMNS}"):
        assert taken in sktext(f"{command} {name}").err
    assert (
        "columns: text ['Description']; title ['Subject']; label ['Team']" in sktext("info m").out
    )
    assert accuracy(sktext(f"evaluate m {name} --json")) == 1
    assert predictions(sktext(f"predict m {name}")) == list(LABELS)
    assert "text: column 'body'" in sktext(f"predict m {name} --text-column body").err
    assert predictions(sktext("predict m data.csv")) == list(LABELS)


def test_a_missing_title_is_reported(sktext):
    TICKETS.to_csv("a.csv")
    sktext(f"train a.csv -m nb-svm -o m {COLUMNS}")
    TICKETS.rename(columns={"Subject": "Heading"}).to_csv("b.csv")
    for command in ("predict m b.csv", "evaluate m b.csv", "predict m 股票"):
        assert "titles (column 'Subject')" in sktext(command).err
    printed = sktext("predict m b.csv --title-column Heading")
    assert predictions(printed) == list(LABELS) and "warning" not in printed.err


def test_numbered_columns_are_remembered_only_for_a_file_as_wide(sktext):
    TICKETS.to_csv(
        "a.tsv", sep="\t", header=False, index=False, columns=["Team", "Subject", "Team"]
    )
    sktext("train a.tsv -m nb-svm -o m --text-column 2 --label-column 1")
    assert accuracy(sktext("evaluate m a.tsv --json")) == 1
    Path("b.tsv").write_text("股票\t1\ngoal\t2\n股票\t3\n")
    assert predictions(sktext("predict m b.tsv")) == ["money", "sport", "money"]


def test_a_remembered_number_does_not_make_ids_the_text(sktext):
    TICKETS.to_csv("a.csv", header=False, index=False, columns=["Subject", "Team"])
    sktext("train a.csv -m nb-svm -o m --no-header --text-column 1 --label-column 2")
    Path("b.tsv").write_text("7\tgoal\n8\t股票\n", encoding="utf-8")
    assert "--text-column" in sktext("predict m b.tsv", status=1).err
    assert predictions(sktext("predict m b.tsv --text-column 2")) == ["sport", "money"]


def test_a_column_that_stands_in_for_a_remembered_one_is_reported(sktext):
    TICKETS.to_csv("a.csv")
    sktext(f"train a.csv -m nb-svm -o m {COLUMNS}")
    TICKETS.rename(columns={"Description": "Details"}).to_csv("b.csv")
    for command in ("predict m b.csv", "evaluate m b.csv"):
        assert "trained with ['Description'] as its text" in sktext(command).err
        assert "trained with" not in sktext(f"{command} --text-column Details").err
    flags = pd.get_dummies(LABELS, dtype=int).assign(text=TEXTS)
    flags.to_csv("c.csv", index=False)
    flags.drop(columns="food").to_csv("d.csv", index=False)
    sktext("train c.csv -m nb-svm -o m")
    assert "read with ['money', 'sport']" in sktext("evaluate m d.csv").err


def test_numbers_for_a_models_named_classes(sktext):
    codes, names = pd.factorize(pd.Series(LABELS))
    pd.DataFrame({"text": TEXTS, "label": codes}).to_csv("a.csv")
    Path("names").write_text("\n".join(names))
    assert "--class-names" in sktext("evaluate model a.csv").err
    assert accuracy(sktext("evaluate model a.csv --class-names names --json")) == 1


def test_typed_texts_have_no_columns(sktext):
    assert "give a file's path" in sktext("predict model goal --header").err


def test_a_model_with_no_record_of_columns_goes_by_names(sktext):
    model = joblib.load("model")
    del model.record_
    joblib.dump(model, "earlier")
    assert accuracy(sktext("evaluate earlier data.csv --json")) == 1
    assert predictions(sktext("predict earlier data.csv")) == list(LABELS)


def test_the_label_separator_is_remembered(sktext):
    texts, labels = make_multilabel_corpus()
    pd.DataFrame({"text": texts, "label": ["|".join(of) or "none" for of in labels]}).to_csv(
        "a.csv"
    )
    sktext("train a.csv -m nb-svm -o m --label-separator |")
    assert accuracy(sktext("evaluate m a.csv --json")) == 1


def test_blank_rows_among_several_labels_are_not_learnt_and_none_may_be_a_class(sktext):
    rows = "hot tea,hot|none\n" * 10 + "ice,none\n" * 10 + "rain,[]\n" * 10 + "ice,\n" * 40
    Path("a.csv").write_text("text,label\n" + rows)
    assert "no label: 40" in sktext("train a.csv -m nb-svm -o m --label-separator |").err
    Path("b.csv").write_text("text,label\nice,none\nrain,[]\n")
    assert accuracy(sktext("evaluate m b.csv --json")) == 1


def test_a_nested_field_is_remembered(sktext):
    tasks = [{"m": {"said": t, "by": "al", "kind": k}} for t, k in zip(TEXTS, LABELS, strict=True)]
    Path("a.json").write_text(json.dumps(tasks))
    assert "'m.said'" in sktext("train a.json -m nb-svm -o m", status=1).err
    sktext("train a.json -m nb-svm -o m --text-column m.said --label-column m.kind")
    assert accuracy(sktext("evaluate m a.json --json")) == 1
    assert predictions(sktext("predict m a.json")) == list(LABELS)


@pytest.mark.parametrize("option", ["--text-column", "--title-column"])
def test_a_role_takes_one_column(option, sktext):
    printed = sktext(f"predict model data.csv {option} id {option} label", status=1)
    assert "['id', 'label']" in printed.err and f"Name one with {option}" in printed.err
    assert "column 'label'" in sktext(f"predict model data.csv {option} label").err


def test_a_typed_line_is_answered_before_the_next_is_read(sktext, monkeypatch, capsys):
    class Keyboard(io.StringIO):
        def isatty(self):
            return True

        def readline(self, size):
            assert not self.tell() or "sport" in capsys.readouterr().out
            return super().readline(size)

    monkeypatch.setattr("sys.stdin", keyboard := Keyboard("goal\ngoal\n"))
    sktext("predict model")
    assert keyboard.tell() == len("goal\ngoal\n")


def test_delimiter(sktext):
    Path("a.txt").write_text("".join(map("{} {}\n".format, LABELS, TEXTS)), encoding="utf-8")
    assert "--delimiter" in sktext("evaluate model a.txt", status=1).err
    assert accuracy(sktext("evaluate model a.txt --delimiter space --json")) == 1


@pytest.mark.parametrize(
    "path",
    [
        "data/new",
        "数据/新的",
        "a1/b/c",
        "new.arff",
        "data/new.dat",
        "new.dat",
        "./new",
        "/no/such",
        "new/",
        "new.pkl",
        "d\\new.xyz",
    ],
)
def test_a_missing_path_is_no_text(path, sktext):
    assert "no file or folder" in (error := sktext("predict model", path, status=1).err)
    assert "--text" in error and len(predictions(sktext("predict model --text", path))) == 1


def test_texts_may_hold_slashes_and_dots(sktext):
    texts = ["and/or", "5/10", "好/坏", "/help", "shop.com", "https://a.org/b.html", "ok. a/b.c d"]
    assert len(predictions(sktext("predict model", *texts))) == len(texts)


def test_an_empty_row_keeps_its_place_and_is_marked(sktext):
    Path("a.csv").write_text("title,text\n股票,\n,\n,goal\n")
    printed = sktext("predict model a.csv")
    assert predictions(printed) == ["money", "", "sport"] and "Empty texts: 1." in printed.err
    sktext("predict model a.csv --min-confidence 0 --out a.xlsx")
    assert [row["needs_review"] for row in read_workbook("a.xlsx")] == [False, True, False]
    for X in (["股票", " "], pd.DataFrame({"title": ["股票", None], "text": ""})):
        assert triage(joblib.load("model"), X, min_confidence=0)["needs_review"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("trained", "tested"),
    [((1, 0), ("1.0", "0.0")), ((True, False), ("true", "FALSE")), (("a b", "c"), ("A  b", "ｃ"))],
)
def test_other_spellings_match_the_models_classes(trained, tested, sktext):
    first, second = ([pair[int(n != "food")] for n in LABELS] for pair in (trained, tested))
    pd.DataFrame({"text": TEXTS, "label": first}).to_json("a.json", orient="records")
    pd.DataFrame({"text": TEXTS, "label": second}).to_csv("b.csv")
    assert "accuracy 1.0000" in sktext("train a.json -m nb-svm -o m --validation b.csv").out
    assert accuracy(sktext("evaluate m b.csv --json")) == joblib.load("m").score(TEXTS, second) == 1


@pytest.mark.parametrize("model", ["nb-svm", "hashed-logistic", "auto --time-limit 1"])
def test_a_label_column_of_zeros_is_kept_and_reported(model, sktext):
    flags = pd.get_dummies(LABELS, dtype=int).assign(art=0, text=TEXTS)
    flags.to_csv("a.csv", index=False)
    printed = sktext(f"train a.csv -o m --validation a.csv -m {model}")
    assert "mark no row: 1 ('art')" in printed.err
    assert joblib.load("m").classes_.tolist() == ["art", "food", "money", "sport"]
    assert joblib.load("m").predict(["股票 shares 股票"]).tolist() == [["money"]]


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [("x", ["a", "a"], "at least two"), ("x", ["a", None], "no label"), ("", ["a", "b"], "empty")],
)
def test_a_hopeless_corpus_is_refused_before_any_step(texts, labels, message, sktext, monkeypatch):
    monkeypatch.setattr(Word2VecEmbedder, "fit_transform", lambda *_: pytest.fail("it trained"))
    pd.DataFrame({"text": texts, "label": labels}).to_parquet("a.parquet")
    assert message in sktext("train a.parquet -m textcnn -o m", status=1).err


def test_percent_cells_of_a_workbook_are_the_percentages_of_a_csv(sktext):
    shares, labels = [0.05, 0.4] * 20, ["keep", "return"] * 20
    frame = pd.DataFrame({"text": [f"order {n}" for n in range(40)], "label": labels})
    with pd.ExcelWriter("a.xlsx", engine="xlsxwriter") as book:
        frame.assign(discount=shares).to_excel(book, sheet_name="a", index=False)
        book.sheets["a"].set_column("C:C", None, book.book.add_format({"num_format": "0%"}))
    sktext("train a.xlsx -m nb-svm -o m --extra-column discount")
    Path("b.csv").write_text("text,discount\nmy order,5%\nmy order,40%\n")
    assert predictions(sktext("predict m b.csv")) == ["keep", "return"]


@pytest.mark.parametrize(
    ("typed", "expected", "separator"),
    [(["+", "-"], ["+", "-"], None), (["a|b", "none", ""], [["a", "b"], [], None], "|")],
)
def test_typed_labels_last_through_two_rounds_in_csv(typed, expected, separator, sktext):
    Path("pool.csv").write_text("text\n" + "".join(f"@shop {word}\n" for word in "abcdefghij"))
    options = f"--rows {len(typed)}" + (f" --label-separator {separator}" if separator else "")
    for name, earlier in [("a.csv", ""), ("b.csv", "--labelled a.csv")]:
        sktext(f"suggest pool.csv -o {name} {earlier} {options}")
        sheet = pd.read_csv(name, dtype=str, keep_default_na=False)
        sheet.loc[: len(typed) - 1, "label"] = typed
        sheet.to_csv(name, index=False)
    corpus = load_corpus("b.csv", label_separator=separator, partly_labelled=True)
    assert corpus["label"].tolist() == expected + [label for label in expected if label is not None]
    assert all(text.startswith("@shop") for text in corpus["text"])
