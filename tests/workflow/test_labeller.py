import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from sktext import Labeller, evaluate_model, load_corpus, predict_table, train_model
from sktext.cli import main
from tests.support import ODD_TEXTS, make_corpus, make_multilabel_corpus, run_python

TEXTS, LABELS = make_corpus(300)
LABELS = LABELS.tolist()
TABLE = pd.DataFrame({"id": [f"{n:04}" for n in range(300)], "Notes": TEXTS, "team": "north"})
TRUTH = dict(zip(TEXTS, LABELS, strict=True))
SAVED = Path(__file__).parent.parent / "saved_models" / "project-1"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("a.csv", index=False)


def resume(**options):
    return Labeller("a.csv", text_column="Notes", **options)


@pytest.fixture
def labeller():
    with resume() as opened:
        yield opened


def answer(labeller, n_rows, truth=TRUTH, test=False):
    asked = []
    while len(asked) < n_rows and (row := labeller.ask(test)):
        labeller.label([row["row"]], truth[row["text"]], add=True)
        asked.append(row)
    return asked


def counts(labeller):
    return {each["name"]: each["count"] for each in labeller.status()["classes"]}


def saved_labels():
    corpus = load_corpus("a.sktext")
    return dict(zip(corpus["text"], corpus["label"], strict=True))


def test_a_few_labels_give_every_row_one(labeller):
    before = Path("a.csv").read_bytes()
    asked = answer(labeller, 30)
    assert {TRUTH[row["text"]] for row in asked[:3]} == set(LABELS)
    assert all(row["guesses"][0][0] == TRUTH[row["text"]] for row in asked[-2:] if row["guesses"])
    assert asked[0]["columns"].keys() == {"id", "team"}
    table = labeller.table()
    assert table[list(TABLE)].to_dict("list") == TABLE.to_dict("list")
    assert (table["label"] == LABELS).mean() > 0.97
    by_person = table["labelled_by"] == "person"
    assert set(table["Notes"][by_person]) == {row["text"] for row in asked}
    assert table["probability"].isna().tolist() == by_person.tolist()
    totals = labeller.counts().set_index("label")
    assert totals["total"].to_dict() == table["label"].value_counts().to_dict()
    assert totals["person"].sum() == by_person.sum()
    assert Path("a.csv").read_bytes() == before
    assert sorted(os.listdir()) == ["a.csv", "a.sktext"]  # noqa: PTH208
    assert os.name == "nt" or Path("a.sktext").stat().st_mode & 0o077 == 0
    with Labeller(table, "again.sktext", text_column="Notes") as again:
        assert again.status()["n_labelled"] == 30 and list(again.table()) == list(table)


def test_the_test_is_blind_and_is_never_learnt(labeller):
    # Were the model to learn these labels, it would soon get some of them right.
    test = answer(labeller, 40, dict.fromkeys(TEXTS, "planted"), test=True)
    assert labeller.score() is None
    assert all(row["is_test"] and not row["guesses"] for row in test)
    others = [row for row in answer(labeller, 24) if not row["is_test"]]
    assert len(others) == 18
    score = labeller.score()
    assert (score["rows"], score["accuracy"]) == (46, 6 / 46)
    interval = binomtest(6, 46).proportion_ci(method="exact")
    assert (score["low"], score["high"]) == pytest.approx(interval)
    assert [point["labels"] for point in score["curve"]] == [10, 14, 18]
    [weak] = score["weak_classes"]
    assert (weak["name"], weak["right"], weak["tested"], weak["labels"]) == ("planted", 0, 40, 0)
    assert "planted" not in labeller.table().query("labelled_by == 'model'")["label"].tolist()
    for query in ({"like": "food"}, {"group": 0}):
        found = labeller.find_rows(**query, n=300)["rows"]
        assert found and not any(row["is_test"] or row["labels"] for row in found)
    assert labeller.find_rows(suspect=True)["total"] == 0
    waiting = [row for row in labeller.find_rows(n=300)["rows"] if row["is_test"]]
    assert len(waiting) > 46 and not any(row["guesses"] for row in waiting)
    assert labeller.explain(waiting[0]["row"], "food") == {"title": [], "text": []}


def test_rows_that_a_person_picks_do_not_make_up_the_test(labeller):
    for name in ("food", "sport"):
        labeller.label([row for row, of in enumerate(LABELS) if of == name], name, add=True)
    assert labeller.score() is None
    answer(labeller, 100, test=True)
    assert set(load_corpus("a.sktext", sheet="test")["label"]) == set(LABELS)


def test_it_says_when_to_stop(labeller):
    answer(labeller, 44)
    assert labeller.score()["advice"] == "test"
    answer(labeller, 100, test=True)
    assert labeller.score()["advice"] == "stop"


def test_it_resumes_after_the_table_is_sorted_grown_and_cut():
    with resume() as labeller:
        asked = answer(labeller, 50)
        labeller.skip(skipped := labeller.ask()["row"])
    test, given = set(load_corpus("a.sktext", sheet="test")["text"]), saved_labels()
    lost = next(row["text"] for row in asked if not row["is_test"])
    more, labels = make_corpus(600, seed=1)
    table = pd.concat([TABLE, pd.DataFrame({"Notes": more})]).sort_values("Notes")
    table[table["Notes"] != lost].to_csv("a.csv", index=False)
    with resume() as labeller:
        assert saved_labels() == given and lost in given
        assert set(load_corpus("a.sktext", sheet="test")["text"]) == test
        assert [row["text"] for row in labeller.find_rows(skipped=True)["rows"]] == [TEXTS[skipped]]
        later = answer(labeller, 30, TRUTH | dict(zip(more, labels.tolist(), strict=True)))
        assert not {row["text"] for row in later} & {*given, TEXTS[skipped]}
        assert len(labeller.table()) == len(pd.read_csv("a.csv"))


def test_classes_can_be_changed_and_every_step_undone(labeller):
    steps = [
        (lambda: labeller.label([0, 3, 6], "food", add=True), {"food": 3}),
        (lambda: labeller.add_class(" money ", "banks"), {"food": 3, "money": 0}),
        (lambda: labeller.label([1], "money"), {"food": 3, "money": 1}),
        (lambda: labeller.label([3], "rice", add=True), {"food": 2, "money": 1, "rice": 1}),
        (lambda: labeller.edit_class("food", "meals"), {"meals": 2, "money": 1, "rice": 1}),
        (lambda: labeller.merge_classes("meals", "rice"), {"money": 1, "rice": 3}),
        (lambda: labeller.delete_class("rice"), {"money": 1}),
        (lambda: labeller.label([2], []), {"money": 1, "None of these": 1}),
    ]
    for step, expected in steps:
        step()
        assert counts(labeller) == expected
    assert saved_labels() == {TEXTS[1]: "money", TEXTS[2]: "None of these"}
    for _, expected in reversed(steps):
        assert counts(labeller) == expected
        assert labeller.undo() is not None
    assert counts(labeller) == {} and labeller.undo() is None


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("label", ([0], "fod"), "no class 'fod'"),
        ("label", ([300], "food"), "No row 300"),
        ("label", ([-1], "food"), "No row -1"),
        ("add_class", ("food",), "already"),
        ("add_class", (" ",), "blank"),
        ("merge_classes", ("food", "food"), "itself"),
        ("delete_class", ("None of these",), "other labels"),
        ("train", ("a.csv",), "there already"),
    ],
)
def test_a_mistake_changes_nothing(method, arguments, message, labeller):
    labeller.label([0], "food", add=True), labeller.label([1], [])
    before = Path("a.sktext").read_bytes()
    with pytest.raises(ValueError, match=message):
        getattr(labeller, method)(*arguments)
    assert Path("a.sktext").read_bytes() == before


def test_two_authors_leave_each_others_work_alone(labeller):
    first, second = labeller.ask(author="a"), labeller.ask(author="b")
    assert first["row"] != second["row"]
    labeller.label([0], "food", add=True, author="a")
    labeller.label([1], "money", add=True, author="b")
    assert labeller.label([0, 4], "money", since=second["step"], author="b") == 1
    labeller.label([2], "food", author="a")
    labeller.label([2], "sport", add=True, author="b")
    labeller.undo("a")
    labeller.label([3], "food", author="b")
    with pytest.raises(ValueError, match="another tab"):
        labeller.undo("a")
    assert saved_labels() == dict(zip(TEXTS[:5], LABELS, strict=False))


def test_two_programs_can_share_a_project(labeller):
    with resume() as other:
        labeller.label([0], "food", add=True)
        other.label([1], "money", add=True)
        assert counts(labeller) == counts(other) == {"food": 1, "money": 1}


def test_the_files_own_labels_are_a_start_and_a_wrong_one_is_found():
    labels = [label if row < 150 else "" for row, label in enumerate(LABELS)]
    TABLE.assign(类别=labels).to_csv("a.csv", index=False)
    with resume() as labeller:
        assert set(counts(labeller)) == set(LABELS) and labeller.undo() is None
        row = next(r["row"] for r in labeller.find_rows(label="food")["rows"] if not r["is_test"])
    labels[row] = "sport"
    TABLE.assign(类别=labels).to_csv("a.csv", index=False)
    with resume() as labeller:
        [suspect] = labeller.find_rows(suspect=True)["rows"]
        assert (suspect["row"], suspect["suggested"]) == (row, ["food"])
        labeller.label([row], "sport")
        assert not labeller.find_rows(suspect=True)["rows"]
        labeller.edit_class("money", "cash")
    with resume() as labeller:
        table = labeller.table()
    assert list(table) == [*TABLE, "类别", "labelled_by", "probability"]
    assert set(table["类别"]) == {"food", "cash", "sport"}
    assert table["labelled_by"][[row, 149, 299]].tolist() == ["person", "file", "model"]


def test_copies_share_a_decision_but_keep_their_own_labels_until_then():
    table = pd.DataFrame({"text": ["Late!", "late", "C++", "C#", ""], "label": [*"ab", "", "", ""]})
    with Labeller(table, "b.sktext") as labeller:
        assert labeller.table()["label"].tolist()[:2] == ["a", "b"]
        labeller.label([1, 2], "c", add=True)
        assert labeller.table()["label"].tolist() == ["c", "c", "c", None, None]


def test_several_labels_a_row():
    texts, labels = make_multilabel_corpus(300)
    with Labeller(texts, "b.sktext") as labeller:
        answer(labeller, 80, dict(zip(texts, labels, strict=True)))
        given = labeller.table()["label"]
        assert labeller.status()["multilabel"] and labeller.score()["accuracy"] > 0.7
    assert np.mean([set(a) == set(b) for a, b in zip(given, labels, strict=True)]) > 0.85
    assert [] in load_corpus("b.sktext")["label"].tolist()
    with pytest.warns(UserWarning, match="no label|Duplicate"):
        assert set(train_model("b.sktext", "nb-svm").model.classes_) == set(LABELS)


def test_splitting_a_class_leaves_a_rows_other_labels(labeller):
    labeller.label([0], ["food", "money"], add=True), labeller.label([3], "food")
    labeller.label([0, 3], "rice", add=True, instead_of="food")
    assert saved_labels() == {TEXTS[0]: ["money", "rice"], TEXTS[3]: ["rice"]}


def test_groups_search_and_the_words_behind_a_guess(labeller):
    labeller.add_class("dinner", "noodles")
    assert "noodles" in labeller.find_rows(like="dinner")["rows"][0]["text"]
    groups = labeller.groups(3)
    assert sum(group["share"] for group in groups) == pytest.approx(1)
    for number in range(3):
        rows = [row["row"] for row in labeller.find_rows(group=number, n=5)["rows"]]
        [name] = {LABELS[row] for row in rows}
        labeller.label(rows, name, add=True)
    assert {group["label"] for group in labeller.groups()} == set(LABELS)
    assert {LABELS[row["row"]] for row in labeller.find_rows(like="food")["rows"]} == {"food"}
    found = labeller.find_rows("ＢＡＮＫ 今天", n=2)
    assert found["total"] == len({t for t in TEXTS if "bank" in t and "今天" in t}) > 2
    row = labeller.find_rows("the today", like="food")["rows"][0]
    spans = labeller.explain(row["row"], "food")["text"]
    assert spans and not {row["text"][a:b] for a, b in spans} & {"the", "today"}


def test_a_row_is_found_by_its_number_or_that_of_a_copy():
    with Labeller(["good food", "a late goal", "Good food!"], "copies.sktext") as labeller:
        labeller.label([0], "food", add=True)
        for row in (0, 2):
            [found] = labeller.find_rows(row=row)["rows"]
            assert (found["row"], found["labels"]) == (0, ["food"])
        assert labeller.find_rows(row=1, label="food")["total"] == 0
        with pytest.raises(ValueError, match="No row 3"):
            labeller.find_rows(row=3)


def test_the_commands_read_the_project_and_score_on_its_test(labeller, capsys):
    asked = answer(labeller, 60)
    test = {row["text"] for row in asked if row["is_test"]}
    with pytest.warns(UserWarning, match="no label"):
        model = train_model("a.sktext", "nb-svm").model
    assert model.record_["held_out"]["rows"] == len(test) == 15
    assert model.record_["rows"] == sum(t in {r["text"] for r in asked} - test for t in TEXTS)
    assert len(predict_table(model, "a.csv")) == len(predict_table(model, "a.sktext")) == 300
    assert evaluate_model(model, "a.sktext", sheet="test")["accuracy"] > 0.9
    assert main(["audit", "a.sktext"]) == main(["suggest", "a.sktext", "-o", "b.csv"]) == 0


def test_an_encoder_is_remembered(encoder_folder):
    with resume(encoder=encoder_folder) as labeller:
        answer(labeller, 10)
        assert labeller.groups() and labeller.table()["label"].notna().all()
    with resume() as labeller:
        assert labeller.status()["model"]["encoder"] == encoder_folder


@pytest.mark.parametrize("texts", [["one"], ["!", "?"], [*ODD_TEXTS[:5], "a\ud800\x00"]], ids=len)
def test_odd_and_tiny_tables_can_be_labelled_to_the_end(texts):
    with Labeller(texts, "b.sktext") as labeller:
        labeller.groups()
        for name in "ababab":
            if row := labeller.ask():
                labeller.label([row["row"]], name, add=True)
                labeller.table()
        assert labeller.ask() is None
    assert load_corpus("b.sktext")["text"].tolist() == [text for text in texts if text.strip()]


def test_what_cannot_be_opened_is_left_as_it_is(labeller):
    labeller.label([0], "food", add=True)
    Path("many.txt").write_bytes(b"a text\n" * 200_001 + b"x\n" * 100_000 + b"\xff")
    shutil.copy("a.sktext", "later.sktext")
    with closing(sqlite3.connect("later.sktext")) as later:
        later.execute("PRAGMA user_version = 99")
    Path("cut.sktext").write_bytes(Path("a.sktext").read_bytes()[:5_000])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for data, project, message in [
        ("many.txt", None, "more than 200,000 rows"),
        ("a.sktext", None, "is a project"),
        ("a.csv", "a.csv", "would change"),
        (TEXTS, None, "Name a file"),
        (TEXTS, "a.csv", "not a labelling project"),
        (TEXTS, "absent/b.sktext", "cannot be written"),
        (TEXTS, "later.sktext", "later sktext"),
        (TEXTS, "cut.sktext", "damaged"),
        (["something else"], "a.sktext", "other texts"),
    ]:
        with pytest.raises(ValueError, match=message):
            Labeller(data, project)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_project_of_the_first_format_opens_whole():
    """Its files are never rewritten. labelled.json is what it held when it was saved."""
    shutil.copytree(SAVED, ".", dirs_exist_ok=True)
    expected = pd.read_json("labelled.json", dtype=object)
    assert load_corpus("tickets.sktext")["label"].tolist() == expected["label"].tolist()
    test = load_corpus("tickets.sktext", sheet="test")["text"]
    assert test.tolist() == expected["text"][expected["is_test"].astype(bool)].tolist()
    with Labeller("tickets.csv") as labeller:
        status = labeller.status()
        assert load_corpus("tickets.sktext")["text"].tolist() == expected["text"].tolist()
        assert status["n_skipped"] == 1
        assert [(each["name"], each["description"]) for each in status["classes"]] == [
            ("餐饮", "meals"),
            ("money", ""),
            ("sport", ""),
            ("None of these", ""),
        ]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_kills_lose_no_confirmed_decision():
    code = """if True:
        import os, random, time
        from sktext import Labeller, load_corpus
        texts, confirmed, rng = [f"text {n}" for n in range(150)], {}, random.Random(0)
        for life in range(15):
            reader, writer = os.pipe()
            if not (child := os.fork()):
                labeller = Labeller(texts, "b.sktext")
                for row in range(10 * life, 10 * life + 10):
                    labeller.label([row], "first", add=True)
                    os.write(writer, b".")
                while True:
                    labeller.label([row], "first")
            os.close(writer)
            with open(reader, "rb", 0) as pipe:
                first = pipe.read(1)
                time.sleep(rng.uniform(0, 0.02))
                os.kill(child, 9), os.waitpid(child, 0)
                n_confirmed = len(first + pipe.read())
            confirmed |= dict.fromkeys(texts[10 * life :][:n_confirmed])
            assert n_confirmed and confirmed.keys() <= set(load_corpus("b.sktext")["text"])"""
    run_python(code, OPENBLAS_NUM_THREADS="1")
