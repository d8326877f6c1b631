"""Training from groups that were found, from a language model, and on model-labelled rows."""

import shlex

import joblib
import pandas as pd
import pytest

from sktext import SktextWarning, discover_classes, evaluate_model, train_model
from sktext.cli import main
from tests.chat_server import chat_server, label
from tests.cluster.test_clusterer import LABELS, TEXTS, TOPICS, make_texts

TRUTH = dict(zip(TEXTS, LABELS, strict=True))
NEW_TEXTS, NEW_LABELS = make_texts([8] * 5, seed=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKTEXT_CACHE", str(tmp_path / "cache"))
    pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS}).to_csv("texts.csv", index=False)


def topic_of(groups):
    return groups["example 1"].map(TRUTH)


@pytest.mark.parametrize("name", ["groups.xlsx", "groups.csv"])
def test_the_printed_command_trains_on_the_groups(name, capsys):
    pytest.importorskip("xlsxwriter")
    assert main(["discover", "texts.csv", "--encoder", "none", "-o", name]) == 0
    command = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert main([*command[1:], "-m", "nb-svm"]) == 0
    assert "agreement with those labels, not accuracy" in capsys.readouterr().out
    groups, model = discover_classes("texts.csv", encoder=None), joblib.load("model.joblib")
    names = dict(zip(topic_of(groups), groups["name"], strict=True))
    assert model.predict(NEW_TEXTS).tolist() == [names[topic] for topic in NEW_LABELS]
    assert model.record_["held_out"] is None
    assert main(["train", name, "-o", "other.joblib"]) == 1
    assert "give this sheet as --classes" in capsys.readouterr().err


def test_groups_are_renamed_merged_and_dropped_whatever_the_order_of_rows():
    groups = discover_classes("texts.csv", encoder=None)
    names = {"delivery": "Orders", "refund": " orders", "login": "登录", "餐饮": None}
    groups["name"] = topic_of(groups).map(names)
    edited = groups[topic_of(groups) != "金融"][::-1]
    edited.to_csv("groups.csv", index=False, sep=";", encoding="gb18030")
    pd.DataFrame({"text": ["a new row", *TEXTS[::-1]]}).to_csv(
        "b.csv", index=False, encoding="gb18030"
    )
    train_model("b.csv", "nb-svm", classes="groups.csv", encoding="gb18030", labels_out="out.csv")
    written = pd.read_csv("out.csv")
    assert written["label"].value_counts().to_dict() == {"orders": 110, "登录": 40}
    assert set(written["labelled_by"]) == {"model"}
    with pytest.raises(ValueError, match="Give the file that they were found in"):
        train_model(["other", "texts"], "nb-svm", classes=edited)


@pytest.mark.filterwarnings("ignore:Classes too small")
def test_a_person_outranks_the_groups_and_a_known_class_follows_its_new_name():
    table = pd.DataFrame({"text": TEXTS, "label": ["shipping"] * 5 + [None] * (len(TEXTS) - 5)})
    groups = discover_classes(table, encoder=None)
    assert groups["your label"].tolist() == ["shipping", "", "", "", ""]
    groups["name"] = topic_of(groups)
    table.loc[10:11, "label"] = "damage"
    train_model(table, "nb-svm", classes=groups, labels_out="out.csv")
    written = pd.read_csv("out.csv")
    assert written["label"].tolist() == [*LABELS[:10], "damage", "damage", *LABELS[12:]]
    assert written.index[written["labelled_by"] == "person"].tolist() == [0, 1, 2, 3, 4, 10, 11]


def test_groups_replace_a_models_earlier_labels():
    table = pd.DataFrame({"text": TEXTS, "label": ["x", "y"] * 110, "labelled_by": "model"})
    groups = discover_classes(table, encoder=None)
    assert set(train_model(table, "nb-svm", classes=groups).model.classes_) == set(groups["name"])


def test_a_sheet_as_people_save_it_is_read_or_explained():
    pytest.importorskip("xlsxwriter")
    groups = discover_classes("texts.csv", encoder=None)
    with pd.ExcelWriter("groups.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"notes": ["ask about billing"]}).to_excel(book, sheet_name="notes")
        groups.to_excel(book, sheet_name="groups", index=False)
    assert len(train_model("texts.csv", "nb-svm", classes="groups.xlsx").model.classes_) == 5
    groups.to_csv("gbk.csv", index=False, encoding="gbk")
    groups.drop(columns="group_members").to_csv("cut.csv", index=False)
    for name, message in [("gbk.csv", "CSV UTF-8"), ("cut.csv", "lost its"), ("no.csv", "no file")]:
        with pytest.raises((ValueError, OSError), match=message):
            train_model("texts.csv", "nb-svm", classes=name)


def unreliable(text, request):
    is_wrong = TEXTS.index(text) % 5 == 0
    names = list(TOPICS)
    return label(names[(names.index(TRUTH[text]) + is_wrong * (1 + len(text) % 4)) % 5])


def test_a_model_learns_from_a_language_model_that_is_often_wrong(capsys):
    pytest.importorskip("openai")
    table = pd.DataFrame({"text": TEXTS, "label": ["LOGIN"] + [None] * (len(TEXTS) - 1)})
    table.to_csv("texts.csv", index_label="id")
    with chat_server(unreliable) as server:
        command = f"train texts.csv --classes {','.join(TOPICS)} --llm m --llm-url {server.url}"
        command += (
            " --llm-rows 100 -m tfidf-svm -o model.joblib --labels-out labels.csv --overwrite"
        )
        assert main(command.split()) == 0 and main(command.split()) == 0
    asked = [request["text"] for request in server.seen]
    assert len(set(asked)) == len(asked) == 100 and TEXTS[0] not in asked
    assert TEXTS[0] in server.seen[0]["messages"][1]["content"]
    assert "Making 100 requests" in capsys.readouterr().err
    model, written = joblib.load("model.joblib"), pd.read_csv("labels.csv")
    assert written.iloc[0, :4].tolist() == [0, TEXTS[0], "login", "person"]
    n_wrong = (written["label"] != written["text"].map(TRUTH))[1:].sum()
    counts = model.record_["model_labelled"]
    assert counts["by"] == "m" and 0.7 * n_wrong <= counts["doubted"] <= n_wrong > 10
    assert (written["doubted"] == "yes").sum() == counts["doubted"]
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.95


def test_mistakes_are_found_before_any_request():
    pytest.importorskip("openai")
    with chat_server(unreliable) as server:
        usual = {"classes": list(TOPICS), "llm": "m", "llm_url": server.url, "model": "nb-svm"}
        for changed, message in [
            ({"llm_url": None}, "needs `llm_url=`"),
            ({"llm": None}, "go with `llm=`"),
            ({"classes": None}, "needs the classes"),
            ({"model": "no-such"}, "no-such"),
            ({"validation": "absent.csv"}, "no file"),
            ({"validation": pd.DataFrame({"text": TEXTS[:1], "label": "odd"})}, "not among"),
            ({"settings": {"clf__C": -1}}, "C must"),
            ({"labels_out": "texts.csv"}, "texts.csv"),
            ({"data": pd.DataFrame({"text": TEXTS[:2], "label": ["odd", None]})}, "not among"),
        ]:
            with pytest.raises((ValueError, OSError), match=message):
                train_model(**{"data": "texts.csv"} | usual | changed)
    assert not server.seen


@pytest.mark.filterwarnings("ignore:(Duplicate|Conflicting|Texts)")
def test_model_labelled_rows_are_overruled_and_never_give_the_score():
    guessed = pd.DataFrame(
        {"text": TEXTS, "label": LABELS, "labelled_by": "model", "test_row": True}
    )
    trained = train_model(guessed, "nb-svm")
    assert trained.score is None
    with pytest.warns(SktextWarning) as caught:
        evaluate_model(trained.model, guessed)
    assert any("agreement, not accuracy" in str(each.message) for each in caught)
    own = pd.DataFrame({"text": NEW_TEXTS, "label": NEW_LABELS, "test_row": True})
    correction = pd.DataFrame({"text": TEXTS[:1], "label": "refund"})
    record = train_model(pd.concat([guessed, own, correction]), "nb-svm").model.record_
    assert record["held_out"]["rows"] == len(set(NEW_TEXTS))
    assert record["model_labelled"]["rows"] == len(TEXTS) - sum(
        text in {TEXTS[0], *NEW_TEXTS} for text in TEXTS
    )
