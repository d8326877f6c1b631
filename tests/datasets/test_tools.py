"""Files from labelling tools, surveys and data platforms."""

import json
import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, ipc

from sktext import diagnose_corpus, load_corpus

FRAME = pd.DataFrame({"text": ["warm cup", "ice cubes", "tea"], "label": ["hot", "cold", "hot"]})
RECORDS = FRAME.to_dict("records")


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def with_labels(*cells):
    return pd.DataFrame({"text": [f"t{n}" for n in range(len(cells))], "label": cells}).to_csv()


def annotation(*choices, **more):
    return {"id": 1, "result": [{"from_name": "c", "value": {"choices": [*choices]}}], **more}


def task(text, *annotations):
    return {"id": 7, "annotations": [*annotations], "predictions": [], "data": {"text": text}}


@pytest.mark.parametrize("options", [{}, {"label_separator": ","}])
@pytest.mark.parametrize(
    "cells",
    [
        ("refund", '{"choices": ["refund", "delivery"]}'),
        ("refund", "{'choices': ['refund', 'delivery']}"),
        ("[refund]", "[refund, delivery]"),
        ("refund", "[refund，delivery]"),
        ("【refund】", "【refund；delivery】"),
        ("{refund}", "{refund,delivery}"),
        ("refund", 'c("refund", "delivery")'),
        ('{"refund": 1, "delivery": 0}', '{"refund": true, "delivery": 0.9, "fee": 0.1}'),
        ('[{"name": "refund"}]', '[{"id": 4, "name": "refund"}, {"id": 5, "name": "delivery"}]'),
    ],
)
def test_a_label_cell_may_be_a_structure(cells, options, load):
    labels = load("a.csv", with_labels(*cells), **options)["label"].tolist()
    assert labels == [["refund"], ["refund", "delivery"]]


def test_brackets_alone_make_no_list(load):
    cells = ["[urgent]", "[0, 10)", "{a}"]
    assert load("a.csv", with_labels(*cells))["label"].tolist() == cells


def test_scores_name_the_label(load):
    cats = [{"refund": 1.0, "delivery": 0.0}, {"refund": 0.0, "delivery": 1.0}]
    content = jsonl(*({"text": "t", "cats": scores} for scores in cats))
    for options in ({}, {"label_column": "cats"}):
        assert load("a.jsonl", content, **options)["label"].tolist() == ["refund", "delivery"]
    content += jsonl({"text": "t", "cats": {"refund": 0, "delivery": 0}})
    assert load("a.jsonl", content)["label"].tolist() == [["refund"], ["delivery"], []]


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ({"a": 0.4, "b": 0.35, "c": 0.25}, "a"),
        ([{"label": "a", "value": 1.0}, {"label": "b", "value": 0.0}], "a"),
        ([{"name": "a", "value": True}, {"name": "b", "value": False}], "a"),
        ([{"name": "a", "confidence": 0.9}, {"name": "b", "confidence": 0.2}], "a"),
        ([{"label": "a", "value": 0}, {"label": "b", "value": 2}], ["a", "b"]),
        ({"labels": ["b", "a"], "scores": [0.1, 0.9]}, "a"),
        ({"name": "topic", "value": "a"}, "a"),
        ({"label": 0, "confidence": 0.9}, "0"),
        ({"value": 1}, "1"),
    ],
)
def test_scores_are_told_from_labels(cell, label, load):
    assert load("a.jsonl", jsonl({"text": "t", "label": cell}))["label"][0] == label


def test_bracketed_names_keep_their_brackets_beside_a_separator(load):
    corpus = load("a.csv", with_labels("【a】", "【a】|[b]", "[b]"), label_separator="|")
    assert corpus["label"].tolist() == [["【a】"], ["【a】", "[b]"], ["[b]"]]


def test_the_answers_to_two_questions_are_not_mixed(load):
    mood = {"from_name": "mood", "value": {"choices": ["glad"]}}
    content = json.dumps([task("t", {"result": [*annotation("a")["result"], mood]})])
    with pytest.raises(ValueError, match=r"'c', 'mood'.*`label_column='annotations.0.result.c'`"):
        load("a.json", content)
    assert load("a.json", content, label_column="annotations.0.result.c")["label"][0] == "a"


def test_a_files_name_is_not_taken_for_a_nested_text(load):
    record = task("", annotation("a")) | {"data": {"said": "it came late"}, "upload": "may.csv"}
    with pytest.raises(ValueError, match=r"`text_column=`.*'data.said'"):
        load("a.json", json.dumps([record]))
    assert load("a.json", json.dumps([record]), text_column="data.said")["label"][0] == "a"


def test_spans_are_not_taken_for_labels(load):
    content = jsonl(*[{"text": "t", "label": [{"start": 0, "end": 1, "labels": ["PER"]}]}] * 3)
    with pytest.raises(ValueError, match=r"not a name or number.*'label\.0\.labels'"):
        load("a.jsonl", content)


@pytest.mark.parametrize(
    ("labels", "mark"),
    [
        (["refund", "refund#delivery"], "#"),
        (["refund#delivery", "fee#delivery", "other", "spam"], "#"),
        (["money,money##refund", "ship,ship##late"], ","),
        (["退款；物流", "退款"], "；"),
        (["退款┋物流", "退款"], "┋"),
    ],
)
def test_joined_labels_are_pointed_out_and_the_advice_splits_them(labels, mark, load):
    found = [f for f in diagnose_corpus(load("a.csv", with_labels(*labels))) if "several" in f]
    assert len(found) == 1 and f"`label_separator='{mark}'`" in found[0]
    split = load("a.csv", with_labels(*labels), label_separator=mark)["label"].tolist()
    assert split == [label.split(mark) for label in labels]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["C", "C#", "F#"], {}),
        (["Toys, Games", "Food, Drink"], {}),
        (["a|b", "a|c"], {"level_separator": "|"}),
    ],
)
def test_names_that_hold_a_mark_are_not_joined_labels(labels, options, load):
    assert "several" not in str(diagnose_corpus(load("a.csv", with_labels(*labels), **options)))


def test_tasks_with_annotations(load):
    tasks = [task(r["text"], annotation(r["label"])) for r in RECORDS]
    assert load("a.json", json.dumps(tasks)).to_dict("records") == RECORDS
    assert load("a.json", json.dumps(tasks[0])).to_dict("records") == RECORDS[:1]
    named = {"text_column": "data.text", "label_column": "annotations.0.result.0.value.choices.0"}
    assert load("a.json", json.dumps(tasks), **named).to_dict("records") == RECORDS
    assert load("a.json", json.dumps(tasks), labelled=False)["text"].tolist() == [*FRAME["text"]]
    tasks += [task("new"), task("skipped", annotation("cold", was_cancelled=True))]
    labels = load("a.json", json.dumps(tasks), partly_labelled=True)["label"].tolist()
    assert labels == ["hot", "cold", "hot", None, None]


def test_annotators_must_agree(load):
    tasks = [task("s", annotation("a"), annotation("a")), task("t", annotation("a", "b"))]
    assert load("a.json", json.dumps(tasks))["label"].tolist() == [["a"], ["a", "b"]]
    with pytest.raises(ValueError, match="annotators disagree"):
        load("a.json", json.dumps([*tasks, task("u", annotation("a"), annotation("b"))]))


@pytest.mark.parametrize(("role", "content"), [("role", "content"), ("from", "value")])
def test_the_error_lists_a_chats_fields_and_they_can_be_named(role, content, load):
    def chat(text, label):
        turns = [("system", "Sort it")] * (label == "cold") + [("user", text), ("bot", label)]
        return {"messages": [{role: speaker, content: said} for speaker, said in turns]}

    lines = jsonl(*(chat(**record) for record in RECORDS))
    text, label = f"messages.user.{content}", f"messages.bot.{content}"
    for labelled in (True, False):
        with pytest.raises(ValueError, match=f"`text_column=`.*'{text}', '{label}'"):
            load("a.jsonl", lines, labelled=labelled)
    for name in (label, f"messages.-1.{content}"):
        corpus = load("a.jsonl", lines, text_column=text, label_column=name)
        assert corpus.to_dict("records") == RECORDS
    with pytest.raises(ValueError, match=f"no column 'messages.usr'.*'{text}'"):
        load("a.jsonl", lines, text_column="messages.usr", label_column=label)


def test_a_field_of_json_in_a_csv_and_of_a_parquet_struct(load):
    data = [{"body": text, "stars": 5} for text in FRAME["text"]]
    frame = pd.DataFrame({"data": data, "label": FRAME["label"]})
    files = {"a.parquet": frame.to_parquet()}
    files["a.csv"] = frame.assign(data=list(map(json.dumps, data))).to_csv()
    for name, content in files.items():
        corpus = load(name, content, text_column="data.body", extra_column="data.stars")
        assert corpus.to_dict("records") == [record | {"data.stars": 5} for record in RECORDS]


def test_json_that_is_the_text_stays_whole(load):
    texts = ['{"message": "disk full"}', '{"message": "no route"}']
    for name in ("text", "event"):
        content = pd.DataFrame({name: texts, "label": ["a", "b"]}).to_csv(index=False)
        assert load("a.csv", content)["text"].tolist() == texts


def test_a_field_elsewhere_is_not_taken_for_the_text_or_the_label(load):
    record = {"said": "it came late", "meta": {"comment": "x", "topic": "y"}, "a": 1, "b": 0}
    corpus = load("a.jsonl", jsonl(record, record | {"b": 1}))
    assert corpus.to_dict("list") == {"text": ["it came late"] * 2, "label": [["a"], ["a", "b"]]}


def test_rejected_labels_are_left_out_and_counted(load):
    answers = ["accept", "Reject.", "ignore"]
    lines = jsonl(*(r | {"answer": a} for r, a in zip(RECORDS, answers, strict=True)))
    with pytest.warns(UserWarning, match="Left out 2 rows"):
        assert load("a.jsonl", lines).to_dict("records") == RECORDS[:1]
    assert load("a.jsonl", lines, label_column="answer")["label"].tolist() == answers
    assert len(load("a.jsonl", lines, labelled=False)) == 3


SURVEY = "".join(f"2024-05-0{n + 1},{n},said {n},{'ab'[n % 2]}\n" for n in range(6))
QUESTIONS = {"text_column": "Q1", "label_column": "Q2"}


def test_a_surveys_three_header_rows(load):
    ids = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(4))
    corpus = load("a.csv", f"Date,N,Q1,Q2\nDate,N,Tell us,Topic\n{ids}\n{SURVEY}", **QUESTIONS)
    assert corpus["label"].tolist() == [*"ababab"]
    assert "header: line 1 to line 3" in corpus.attrs["columns"]


@pytest.mark.parametrize(
    "second",
    [
        "Start Date,Progress,Tell us,Topic",
        ",,What happened?,Which topic?",
        ",,请描述,属于哪一类？",
        ",,Open-Ended Response,Response",
        "ResponseID,,Tell us,Topic",
    ],
)
def test_a_second_header_row(second, load):
    content = f"Date,N,Q1,Q2\n{second}\n{SURVEY}"
    with pytest.warns(UserWarning, match="line 2, looks like a second header.*`header=True`"):
        assert load("a.csv", content, **QUESTIONS)["label"].tolist() == [*"ababab"]
    assert len(load("a.csv", content, header=True, **QUESTIONS)) == 7


@pytest.mark.filterwarnings("ignore:The row below the header")
def test_a_surveys_checkboxes_are_several_labels(load):
    content = "Why?,Topics?,,\nOpen-Ended Response,Refund,Late,Fee\n"
    content += "it broke,Refund,,\nit is slow,,Late,\ntoo dear,Refund,,Fee\n"
    labels = load("a.csv", content, text_column="Why?")["label"].tolist()
    assert labels == [["Refund"], ["Late"], ["Refund", "Fee"]]


def test_a_skipped_question_is_no_label(load):
    corpus = load("a.csv", with_labels("退款", "(跳过)", "(空)"), partly_labelled=True)
    assert corpus["label"].tolist() == ["退款", None, None]


@pytest.mark.parametrize("first", ["2024-01-01,9,Why?,what?", ",unknown,Is it late?,c"])
def test_an_odd_first_row_is_still_data(first, load):
    assert len(load("a.csv", f"Date,N,Q1,Q2\n{first}\n{SURVEY}", **QUESTIONS)) == 7


ARFF = "% reviews\n@RELATION r\n\n@attribute text string\n@attribute class {a,b}\n@data\n'x',a\n"


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.arff", ARFF, "an ARFF file"),
        ("a.txt", ARFF, "an ARFF file"),
        ("a.xml", "<rows><row>a</row></rows>", "XML"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1\xb1", "an old or locked Office file"),
        ("a.bin", pickle.dumps(RECORDS), "a pickle"),
        ("a.csv.zst", b"", "an archive"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_format_that_is_not_read_is_named(name, content, kind, load):
    with pytest.raises(ValueError, match=f"is {kind}.*cannot be read.*CSV"):
        load(name, content)


def test_arrow_files(tmp_path):
    table = pa.Table.from_pandas(FRAME)
    feather.write_feather(table, tmp_path / "a.feather")
    feather.write_feather(table, tmp_path / "no-suffix")
    with ipc.new_stream(str(tmp_path / "a.arrow"), table.schema) as stream:
        stream.write_table(table)
    for path in tmp_path.iterdir():
        assert load_corpus(path).to_dict("records") == RECORDS
    (tmp_path / "a.arrow").write_text("text")
    with pytest.raises(ValueError, match="not a whole Arrow file"):
        load_corpus(tmp_path / "a.arrow")


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_folder_of_shards(suffix, tmp_path):
    parts = {2: FRAME[:1], 3: FRAME[:0], 10: FRAME[1:][["label", "text"]]}
    for number, part in parts.items():
        WRITERS[suffix](part, tmp_path / f"part-{number}.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("About")
    assert load_corpus(tmp_path).to_dict("records") == RECORDS
    assert load_corpus(tmp_path, labelled=False)["text"].tolist() == [*FRAME["text"]]
    (tmp_path / "notes.txt").write_text("About")
    with pytest.raises(ValueError, match=r"holds tables, but also notes\.txt"):
        load_corpus(tmp_path, labelled=False)


def test_a_folder_that_is_partitioned_by_label(tmp_path):
    frame = FRAME.assign(label=["a b/c", "热", None])
    frame.to_parquet(tmp_path, partition_cols=["label"])
    corpus = load_corpus(tmp_path, partly_labelled=True)
    assert dict(corpus.to_numpy()) == {"warm cup": "a b/c", "ice cubes": "热", "tea": None}


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("train", "eval"), ("训练集", "测试集")]
)
def test_splits_are_not_mixed(train, test, tmp_path):
    FRAME[:2].to_parquet(tmp_path / f"{train}-00000-of-00001.parquet")
    FRAME[2:].to_parquet(tmp_path / f"{test}-00000-of-00001.parquet")
    with pytest.raises(ValueError, match=rf"splits \({test}, {train}\).*`sheet=`"):
        load_corpus(tmp_path)
    assert load_corpus(tmp_path, sheet=train).to_dict("records") == RECORDS[:2]


def test_shards_of_plain_lines(tmp_path):
    for name, content in [
        ("part-00000", "rain\nrice\n"),
        ("part-00001", "tea\n"),
        ("_SUCCESS", ""),
    ]:
        (tmp_path / name).write_text(content)
    assert load_corpus(tmp_path, labelled=False)["text"].tolist() == ["rain", "rice", "tea"]


def test_a_list_of_files(tmp_path):
    FRAME[:1].to_csv(first := tmp_path / "a.csv")
    FRAME[1:].rename(columns=str.upper).to_parquet(second := tmp_path / "b.parquet")
    assert load_corpus([first, str(second)]).to_dict("records") == RECORDS
    (third := tmp_path / "c.csv").write_text("text,label\nx,a\ny,\n")
    with pytest.raises(ValueError, match=r"c\.csv, line 3: it has no label"):
        load_corpus([first, third])
    third.write_text("text,kind\nx,a\n")
    with pytest.raises(ValueError, match=r"c\.csv has the columns.*same names"):
        load_corpus([first, third], partly_labelled=True)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_in_memory_is_read_as_its_file_is(make, load):
    columns = {"said": ["a", None, "c"], "top": ["x", "y", None], "sub": [1, None, None]}
    columns |= {"price": [None, 2.5, 3.0], "tags": [["p", "q"], [], None]}
    options = {"text_column": "said", "extra_column": "price", "partly_labelled": True}
    corpus = load_corpus(make(columns), level_column=["top", "sub"], **options)
    expected = {"text": ["a", "", "c"], "label": ["x/1", "y", None], "price": [None, 2.5, 3.0]}
    assert corpus.to_dict("list") == expected
    content = pd.DataFrame(columns).to_parquet()
    assert corpus.equals(load("a.parquet", content, level_column=["top", "sub"], **options))
    corpus = load_corpus(make(columns), **options)
    assert corpus["label"].tolist() == [["p", "q"], [], None]
    assert diagnose_corpus(corpus)[0] == "Empty texts: 1."
