"""From no labels to a few: name the classes, label the rows that are asked for, and train."""

import json
import shlex
from datetime import date
from pathlib import Path

import joblib
import pandas as pd
import pytest

from sktext import EncoderClassifier
from sktext.encoders import choice as encoder_choice
from sktext.workflow.choice import read_classes
from tests.cli.test_tables import save
from tests.support import (
    TOPICS,
    make_corpus,
    make_multilabel_corpus,
    make_noisy_corpus,
    read_workbook,
)

TEXTS, LABELS = make_corpus()
TRUTH = dict(zip(TEXTS, LABELS.tolist(), strict=True))
QUICK = "--no-score --set clf__max_epochs=1"


def commands(printed):
    """Those that a command offers as the next ones."""
    lines = printed.err.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  sktext ")]


def fill_in(name, text="Notes", label="label", leave=0):
    rows = read_workbook(name)
    for row in rows[leave:]:
        row[label] = row[label] or TRUTH[row[text]]
    save(name, rows)
    return rows


def test_three_rounds_ask_for_no_row_twice_and_lose_no_label(sktext):
    pool = [
        {"id": f"{row:04}", "day": date(2024, 5, 1), "Notes": text, "Agent": "li lei"}
        for row, text in enumerate([*TEXTS, *TEXTS[:5], ""])
    ]
    save("pool.xlsx", pool)
    printed = sktext("suggest pool.xlsx --text-column Notes --rows 12 --out to-label.xlsx")
    known = {}
    for _ in range(3):
        train, suggest = commands(printed)
        rows = read_workbook(train[1])
        asked, carried = rows[:12], rows[12:]
        added = {"label": 0, "model_guess": 0}
        assert all(row | added == pool[int(row["id"])] | added for row in rows)
        assert {row["Notes"]: row["label"] for row in carried} == known
        assert len({row["Notes"] for row in asked if not row["label"]} - {"", *known}) == 12
        known = {r["Notes"]: r["label"] for r in fill_in(train[1], leave=1) if r["label"]}
        assert "nb-svm" in sktext("", *train, "--no-score", *["-mnb-svm"] * (not carried)).out
        printed = sktext("", *suggest)
        assert "warning" not in printed.err
    assert len(known) == 33


def test_a_label_is_never_written_over(sktext):
    Path("pool.txt").write_text("\n".join(TEXTS), encoding="gb18030")
    command = "suggest pool.txt --encoding gb18030 --rows 9 --out"
    sktext(f"{command} first.xlsx")
    fill_in("first.xlsx", "text")
    assert "--overwrite" in sktext(f"{command} first.xlsx", status=1).err
    sktext("train first.xlsx -m nb-svm -o m --no-score")
    assert "trained on 9 labelled texts" in sktext(f"{command} second.xlsx -m m").err
    assert (
        len({row["text"] for row in read_workbook("first.xlsx") + read_workbook("second.xlsx")})
        == 18
    )
    sktext(f"{command} third.csv --labelled first.xlsx")
    sktext(f"{command} fourth.xlsx --labelled third.csv")
    assert read_workbook("fourth.xlsx")[9:] == read_workbook("first.xlsx")


def test_a_partly_labelled_file_keeps_its_labels_and_a_correction_stands(sktext):
    table = pd.DataFrame({"text": TEXTS, "Team": [*LABELS[:6], *[""] * 54]})
    table.to_csv("pool.csv", index=False)
    save("fixed.xlsx", [{"content": TEXTS[0], "label": "art", "why": "checked"}])
    printed = sktext(
        "suggest pool.csv --label-column Team --rows 99 --labelled fixed.xlsx -o a.xlsx"
    )
    rows = read_workbook("a.xlsx")
    assert "Only 54" in printed.err and not any(row["Team"] for row in rows[:54])
    assert [row["Team"] for row in rows[54:]] == [*LABELS[1:6], "art"]
    assert rows[-1] == {"text": TEXTS[0], "Team": "art", "why": "checked"}
    assert "no label: 54. They are left out" in sktext("", *commands(printed)[0], "-mnb-svm").err
    assert "--label-column" in sktext("suggest data.csv -o b.xlsx", status=1).err
    sktext("suggest data.csv -o b.xlsx --label-column Mood --rows 2")
    assert list(read_workbook("b.xlsx")[0]) == ["id", "text", "label", "Mood"]


def test_texts_that_differ_by_a_symbol_or_a_title_all_keep_their_labels(sktext):
    body = "the same long body under both of these titles"
    pairs = [("C++?", "C#?"), ("service 👍", "service 👎"), ("balance -50", "balance 50")]
    for side, name in enumerate(("a.xlsx", "b.xlsx")):
        rows = [{"title": "", "text": pair[side], "label": name} for pair in pairs]
        save(name, [*rows, {"title": name, "text": body, "label": name}])
    save("pool.xlsx", [{"title": "", "text": text} for text in ("C?", "balance +50", "c++")])
    sktext("suggest pool.xlsx --labelled a.xlsx --labelled b.xlsx -o c.xlsx")
    rows = read_workbook("c.xlsx")
    assert {row["text"] for row in rows[:2]} == {"C?", "balance +50"}
    assert rows[2:] == read_workbook("a.xlsx") + read_workbook("b.xlsx")


def test_a_correction_reaches_every_copy(sktext):
    rows = [("1", "late", "food"), ("2", "late", "food"), ("3", "new", "")]
    save("pool.xlsx", [dict(zip(("id", "text", "label"), row, strict=True)) for row in rows])
    save("fixed.xlsx", [{"id": "1", "text": "late", "label": "post"}])
    sktext("suggest pool.xlsx --labelled fixed.xlsx -o a.xlsx")
    labels = {row["id"]: row["label"] for row in read_workbook("a.xlsx")}
    assert labels == {"1": "post", "2": "post", "3": ""}


def test_blank_rows_and_a_file_serve_as_unlabelled_text(sktext, encoder_folder, monkeypatch):
    given, fit = [], EncoderClassifier.fit

    def spy(self, X, y, unlabelled=None):
        given.append((len(X), sorted(unlabelled["text"])))
        return fit(self, X, y, unlabelled=unlabelled)

    monkeypatch.setattr(EncoderClassifier, "fit", spy)
    pd.DataFrame({"text": TEXTS[:30], "label": [*LABELS[:12], *[""] * 18]}).to_csv("a.csv")
    options = f"--encoder {encoder_folder} --unlabelled data.csv {QUICK}"
    printed = sktext(f"train a.csv -o m -m encoder {options}")
    assert given == [(12, sorted(TEXTS[12:]))] and "hint" not in printed.err
    assert len(sktext("predict m data.csv").out.splitlines()) == 61


def test_the_next_round_learns_from_the_pool_if_train_can_read_it(sktext, encoder_folder):
    pool = pd.DataFrame({"Notes": TEXTS, "Agent": "li lei"})
    pool.to_csv("pool.csv", index=False)
    options = f"--text-column Notes --rows 12 --encoder {encoder_folder}"
    printed = sktext(f"suggest pool.csv {options} -o a.xlsx")
    for n_left in (48, 36):
        train, suggest = commands(printed)
        fill_in(train[1])
        assert f"to learn from: {n_left}," in sktext("", *train, "--time-limit", "5").err
        printed = sktext("", *suggest)
    pool.to_csv("pool.csv", index=False, encoding="gb18030")
    assert (
        "--unlabelled" not in sktext(f"suggest pool.csv {options} --encoding gb18030 -o b.csv").err
    )


def test_classes_name_the_encoder_that_auto_takes(sktext, encoder_folder, monkeypatch):
    for name in ("_MULTILINGUAL", "_CHINESE"):
        monkeypatch.setattr(encoder_choice, name, encoder_folder)
    monkeypatch.setitem(encoder_choice._MEGABYTES, encoder_folder, 1)
    monkeypatch.setattr(encoder_choice, "is_downloaded", lambda _: True)
    Path("pool.txt").write_text("面条好吃\n股票基金", encoding="utf-8")
    assert "already downloaded" in sktext("train pool.txt -o m --classes 米饭,银行").err
    assert joblib.load("m").verbose == 0


def test_word_vectors_learn_from_unlabelled_text_which_is_not_saved(sktext):
    Path("more.txt").write_text(
        "\n".join(f"歌剧 opera {n} 号" for n in range(20)), encoding="utf-8"
    )
    pd.DataFrame({"text": TEXTS, "label": [f"{y}/{n % 2}" for n, y in enumerate(LABELS)]}).to_csv(
        "a.csv"
    )
    options = f"--unlabelled more.txt --level-separator / --set w2v__epochs=1 {QUICK}"
    sktext(f"train a.csv -o m -m bpnn {options}")
    model = joblib.load("m")
    for pipeline in (model.estimator_, model.upper_estimators_[1]):
        assert "opera" in pipeline["w2v"].vocabulary_
    assert b"opera 7" not in Path("m").read_bytes()
    assert "Trained bpnn on 6" in sktext("train a.csv -o again --like m --no-score").out


def test_auto_takes_an_encoder(sktext, encoder_folder):
    assert "few-shot" in sktext(f"train data.csv -o m --encoder {encoder_folder}").out


@pytest.mark.parametrize("name", ["textcnn", "han-w"])
def test_the_papers_networks_take_an_encoders_vectors(name, sktext, encoder_folder):
    pd.DataFrame({"text": ["tasty", "bank"] * 3, "label": ["a", "b"] * 3}).to_csv("a.csv")
    sktext(f"train a.csv -o m -m {name} --encoder {encoder_folder} {QUICK}")
    model = joblib.load("m")
    assert "goal" in (model["clf"].embedder_ if name == "han-w" else model["w2v"]).vocabulary_


def test_descriptions_pass_from_the_guess_to_the_next_round(sktext, encoder_folder):
    pd.DataFrame({"Notes": TEXTS}).to_csv("pool.csv", index=False)
    Path("classes.txt").write_text("food: tasty\nmoney: bank\nsport: goal", encoding="utf-8")
    sktext(f"train pool.csv -o guess --classes classes.txt --encoder {encoder_folder}")
    train, _ = commands(sktext("suggest pool.csv -m guess --rows 9 -o a.xlsx"))
    fill_in("a.xlsx")
    sktext("", *train, "-m", "few-shot")
    sktext(f"train a.xlsx -o b -m few-shot --descriptions classes.txt --encoder {encoder_folder}")
    for name in ("a.joblib", "b"):
        assert joblib.load(name)["clf"].descriptions_ == ["tasty", "bank", "goal"]
    for options, message in [
        ("-m nb-svm --descriptions guess", "no use for --descriptions"),
        ("--descriptions svm", "describes no class"),
    ]:
        sktext("train a.xlsx -o svm -m nb-svm --no-score")
        assert message in sktext(f"train a.xlsx -o c {options}", status=1).err


def test_a_label_separator_makes_names_give_several_labels(sktext, encoder_folder):
    Path("pool.txt").write_text("\n".join(make_multilabel_corpus()[0]), encoding="utf-8")
    Path("classes.json").write_text(json.dumps({k: " ".join(v) for k, v in TOPICS.items()}))
    sktext(
        f"train pool.txt -o m --classes classes.json --label-separator | --encoder {encoder_folder}"
    )
    sktext("predict m pool.txt -o out.csv")
    assert set(pd.read_csv("out.csv")["prediction"].str.count(r"\|")) == {0, 1}


def test_classes_need_no_labels(sktext, encoder_folder):
    Path("pool.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    options = f"--classes food,money,sport --encoder {encoder_folder}"
    assert "No score" in sktext(f"train pool.txt -o m {options}").out
    assert joblib.load("m").classes_.tolist() == ["food", "money", "sport"]
    sktext("suggest pool.txt -m m --rows 5 -o a.xlsx")
    assert len(read_workbook("a.xlsx")) == 5
    printed = sktext("train data.csv -o again --like m")
    accuracy = joblib.load("again").score(TEXTS, LABELS)
    assert f"Labelled rows: accuracy {accuracy:.4f}" in printed.out
    assert "trained on" not in sktext("evaluate again data.csv").err
    refusal = sktext(f"train data.csv -o x {options} --unknown-label other", status=1).err
    assert "sktext suggest" in refusal and "one of --classes" not in refusal
    for more in ("--extra-column id", "--unknown-label x", "--time-limit 9", "-m encoder"):
        assert "error: " in sktext(f"train data.csv -o x {options} {more}", status=1).err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff退款：money back, please\r\n\r\nlate\r\n"),
        ("a.csv", '退款,"money back, please"\nlate,\n'),
        ("a.csv", 'Description,Class\n"money back, please",退款\n,late\n'),
        ("a.json", '{"退款": "money back, please", "late": null}'),
    ],
)
def test_a_file_of_classes(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    classes = read_classes(str(tmp_path / name), "utf-8")
    assert classes == {"退款": "money back, please", "late": ""}


def test_a_list_of_classes():
    assert read_classes("退款，late delivery, 007", "utf-8") == ["退款", "late delivery", "007"]
    for given in ("refund", "a,b,a"):
        with pytest.raises(ValueError, match="two or more names, each once"):
            read_classes(given, "utf-8")
    with pytest.raises(FileNotFoundError):
        read_classes("absent.txt", "utf-8")


def test_with_few_labels_train_gives_a_command_for_an_encoder(sktext, encoder_folder):
    texts, labels = make_noisy_corpus()
    pd.DataFrame({"My notes": texts, "Team": labels}).to_csv("a b.csv", encoding="gb18030")
    columns = ["--text-column", "My notes", "--label-column", "Team", "--encoding", "gb18030"]
    printed = sktext("train -m nb-svm -o m.joblib", "a b.csv", *columns)
    assert "only 60 labels for 3 classes" in printed.err and "points" not in printed.err
    printed = sktext("", *commands(printed)[0], "--encoder", encoder_folder, "--time-limit", "5")
    assert "Trained auto on 3 classes" in printed.out and Path("m-encoder.joblib").exists()
    assert "hint" not in sktext("train data.csv -m nb-svm -o m").err


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_rounds_with_several_labels_leave_blank_rows_unlabelled(name, sktext):
    cells = ["food|money", "sport", "none", "food", *[""] * 8]
    save("pool.xlsx", [{"text": t, "label": c} for t, c in zip(TEXTS, cells, strict=False)])
    train, _ = commands(sktext(f"suggest pool.xlsx --label-separator | --rows 5 -o {name}"))
    assert "no label: 5." in sktext("", *train, "-mnb-svm", "--no-score").err
    assert joblib.load("a.joblib")["clf"].n_training_rows_ == 3


def test_several_labels_are_written_as_they_were_read(sktext):
    rows = [{"text": text, "label": f"all|{label}"} for text, label in TRUTH.items()]
    save("a.xlsx", rows)
    sktext("train a.xlsx -m nb-svm -o m --label-separator | --no-score")
    sktext("predict m a.xlsx -o b.xlsx")
    written = read_workbook("b.xlsx")
    assert all({*row["prediction"].split("|")} == {*row["label"].split("|")} for row in written)


def test_audit_finds_a_conflict_only_in_the_same_text(sktext):
    pairs = ["balance -50", "balance 50", "Great food!", "great food"]
    table = pd.DataFrame({"text": [*pairs, *TEXTS], "label": [*["food", "money"] * 2, *LABELS]})
    table.to_csv("a.csv", index=False)
    sktext("audit a.csv -o a.xlsx")
    assert {row["text"] for row in read_workbook("a.xlsx") if row["conflicts_with"]} == {*pairs[2:]}
