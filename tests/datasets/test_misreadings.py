"""Files that could be read wrongly without a word."""

import json
import os
from threading import Thread

import pandas as pd
import pytest

from sktext import diagnose_corpus, load_corpus

MANY = "".join(f"text {n}\t{n % 2}\n" for n in range(30))
FLAG_ROWS = "".join(f"t{n},{n % 2},1,0\n" for n in range(20))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "text,label\nx\ry,a\nz,b\n", [("x\ny", "a"), ("z", "b")]),
        ("a.csv", "content,class\nx,a\ntext,tag\ny,a\n", [("x", "a"), ("text", "tag"), ("y", "a")]),
        ("a.tsv", "fax\tx\ntext\ty\nfax\tz\n", [("x", "fax"), ("y", "text"), ("z", "fax")]),
        ("a.csv", "text,label\ns,\"('x', 'y')\"\nt,{'x'}", [("s", ["x", "y"]), ("t", ["x"])]),
        ("a.csv", "text,label\ns,(1)\nt,{}", [("s", "(1)"), ("t", "{}")]),
        ("a.tsv", "__label__a\t__label__b\ts\n__label__a\tt", [("s", ["a", "b"]), ("t", ["a"])]),
        ("a.txt", "__label__a b\ts\n__label__c\tt", [("s", "a b"), ("t", "c")]),
        ("a.txt", '[{"text": "t", "label": "a"}]', [("t", "a")]),
        ("a.tsv", 'id\ttext\tlabel\n1\t"two\nlines"\ta\n', [("two\nlines", "a")]),
        (
            "a.txt",
            "review\tgood\nreview\tbad\nnews\tok\n",
            [("good", "review"), ("bad", "review"), ("ok", "news")],
        ),
        ("a.csv", "text,label\nt,['x' 'y z']\n", [("t", ["x", "y z"])]),
        (
            "a.jsonl",
            '{"text":"s","label":1.10}\n{"text":"t","label":1.1}',
            [("s", "1.10"), ("t", "1.1")],
        ),
        ("a.json", '{"text":"t","label":"a","spans":[{"text":"u","label":"b"}]}', [("t", "a")]),
    ],
)
def test_read_as_meant(name, content, expected, load):
    assert list(load(name, content).itertuples(index=False, name=None)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "title,story,label\nHi,a much longer body,a\n", "`text_column=`"),
        ("a.csv", "id,remarks,spam\n0,x,1\n1,y,0\n", "`label_column=`"),
        ("a.csv", ",text,spam\n0,x,1\n1,y,0\n", "`label_column=`"),
        ("a.tsv", "warm cup\t1\t0\nice cubes\t0\t1\n", "`label_column=`"),
        ("a.csv", "id,sent,label\n1,2024-01-05,a\n2,2024-02-15,b\n", "`text_column=`"),
        ("a.csv", "id,label\n1,a\n2,b\n", "`text_column=`"),
        ("a.csv", 'text,label\nt,"[0,1,0]"\n', "line 2.*0/1 vector"),
        ("a.csv", "text,a,b,c\n" + FLAG_ROWS + "u,2,0,0\n", "line 22.*not 0 or 1"),
        ("a.csv", "text,topic,b,c\n" + FLAG_ROWS, "several 0/1 columns"),
        ("a.csv", "text,label\nt,a\ntext,label\nu,b\n", "line 3.*repeats the header"),
        ("a.jsonl", '{"text":"t","label":"a"}\n{"words":"u","label":"b"}', "line 2.*no key 'text'"),
    ],
)
def test_refused(name, content, message, load):
    with pytest.raises(ValueError, match=message):
        load(name, content)


def test_a_doubtful_first_row_is_reported(load):
    with pytest.warns(UserWarning, match="`header=False`"):
        load("a.csv", "good food\nbad food\n", labelled=False)
    with pytest.warns(UserWarning, match="`header=True`"):
        load("a.tsv", "句子\t情感\n" + MANY)


def test_quotes_that_pair_up_across_rows_without_a_header_are_reported(load):
    with pytest.warns(UserWarning, match="Lines 2 to 4 .* read as several"):
        corpus = load("a.tsv", 'x\ta\n"open\ta\t\n \nshut"\tb\n')
    assert corpus.to_numpy().tolist() == [["x", "a"], ['"open', "a"], ['shut"', "b"]]


def test_a_tab_in_a_list_of_texts_cuts_none_short(load):
    with pytest.raises(ValueError, match="line 2: it has 1 cell, not 2"):
        load("a.txt", "warm\tcup\nice cubes\n", labelled=False)


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ({}, {"label": "a", "title": "u"}, {"label": "a", "title": "u"}),
        ({"a": 1, "b": 0}, {"a": 1, "c": 1}, {"label": ["a", "c"]}),
        ({"cats": {}}, {"cats": {"a": 1, "b": 0}}, {"label": "a"}),
        ({"annotations": []}, {"annotations": [{"result": [{"value": "a"}]}]}, {"label": "a"}),
    ],
)
def test_the_last_record_may_be_the_first_with_a_key(usual, last, expected, load):
    records = [{"text": "t"} | usual] * 10_001 + [{"text": "t"} | last]
    corpus = load("a.jsonl", "\n".join(map(json.dumps, records)), partly_labelled=True)
    assert corpus.iloc[-1].to_dict() == {"text": "t"} | expected
    assert corpus["label"][0] == (["a"] if "b" in usual else None)


def test_a_column_of_flags_may_be_blank_until_the_last_row(load):
    content = "text,a,b,c\n" + "s,1,,\nt,,1,\n" * 5_001 + "u,,1,1"
    assert load("a.csv", content)["label"].iloc[-1] == ["b", "c"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_json_lines_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = '{"text": "s"}\n{"text": "t", "label": "a"}\n'
    Thread(target=pipe.write_text, args=[content], daemon=True).start()
    assert load_corpus(pipe, partly_labelled=True)["label"].tolist() == [None, "a"]


def test_plain_lines_are_not_cut_at_commas(load):
    texts = ["Content, but not happy", "Fine, thanks", "Slow"]
    assert load("a.txt", "\n".join(texts), labelled=False)["text"].tolist() == texts


def test_splits_are_not_classes_and_an_undecodable_file_can_be_skipped(tmp_path):
    for name, content in [("train/a/1", b"ok"), ("train/b/2", b"\xff"), ("test/a/3", b"ok")]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match="splits"):
        load_corpus(tmp_path)
    with pytest.warns(UserWarning, match="b/2"):
        assert len(load_corpus(tmp_path / "train", skip_bad_rows=True)) == 1


def test_joined_labels_are_reported():
    corpus = pd.DataFrame({"text": ["s", "t"], "label": ["x", "x|y"]})
    assert "`label_separator='|'`" in diagnose_corpus(corpus)[-1]


def test_utf16_with_no_mark_is_refused_and_its_remedy_works(tmp_path):
    (path := tmp_path / "texts.txt").write_text("rain today\nfried rice\n", encoding="utf-16-le")
    with pytest.raises(ValueError, match="`encoding='utf-16-le'`"):
        load_corpus(path, labelled=False)
    found = load_corpus(path, labelled=False, encoding="utf-16-le")
    assert found["text"].tolist() == ["rain today", "fried rice"]


def test_a_repeated_column_name_is_pointed_out_and_each_can_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label,label\nrain,a,x\nrice,b,y\n")
    for column, expected in [(None, ["a", "b"]), ("label 3", ["x", "y"])]:
        with pytest.warns(UserWarning, match="column 3 is called 'label 3'"):
            assert load_corpus(path, label_column=column)["label"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "text,label\ns,a|b\nt,\nu,None\nv,[]", {"label_separator": "|"}),
        ("a.csv", "text,label\ns,\"['a', 'b']\"\nt, \nu,无\nv,[]", {}),
        ("a.csv", "text,a,b\ns,1,1\nt,,\nu,0,0\nv,,0", {}),
        (
            "a.json",
            json.dumps([{"text": "t", "label": row} for row in (["a", "b"], None, [], [])]),
            {},
        ),
    ],
)
def test_a_blank_among_several_labels_is_unlabelled(name, content, options, load):
    corpus = load(name, content, partly_labelled=True, **options)
    assert corpus["label"].tolist() == [["a", "b"], None, [], []]
    with pytest.raises(ValueError, match=r"it has no label.*meant to have none"):
        load(name, content, **options)


def test_none_may_be_a_class(load):
    assert load("a.csv", "text,label\ns,none\nt,a")["label"].tolist() == ["none", "a"]
    corpus = load("a.csv", "text,label\ns,none\nt,a|none", label_separator="|")
    assert corpus["label"].tolist() == [["none"], ["a", "none"]]


def test_texts_that_say_the_same_conflict_and_others_do_not():
    texts = ["Great food!", "great food", "learn C++", "learn C#", "ok 👍", "ok 👎", "-50", "50"]
    found = diagnose_corpus(pd.DataFrame({"text": texts, "label": ["a", "b"] * 4}))
    assert found[0] == "Texts with different labels in different rows: 1 ('Great food!')."


LIST = ["rain today", "fried rice", "a late bus", "good tea"]
TITLES = ["Feedback in May\n\n", "Feedback\nBy the shop\n\n\n", "客户反馈：\n", "# May\n"]


@pytest.mark.parametrize("title", TITLES)
def test_what_may_be_a_title_above_a_list_is_pointed_out(title, load):
    content = title + "\n".join(LIST)
    with pytest.warns(UserWarning, match="may be a title.*`header=True`.*`header=False`"):
        kept = load("a.txt", content, labelled=False)
    assert kept.equals(load("a.txt", content, labelled=False, header=False))
    assert load("a.txt", content, labelled=False, header=True)["text"].tolist() == LIST


@pytest.mark.parametrize("title", ["In May\n=====\n", *(f"{title}text\n" for title in TITLES)])
def test_a_clear_title_above_a_list_is_left_out(title, load):
    assert load("a.txt", title + "\n".join(LIST), labelled=False)["text"].tolist() == LIST


def test_a_title_above_only_two_texts(load):
    assert len(load("a.txt", "In May\n=====\nrain today\ngood tea", labelled=False)) == 2
    with pytest.warns(UserWarning, match="may be a title"):
        load("a.txt", "In May\n\nrain today\ngood tea", labelled=False)


def test_hashtags_are_no_title(load):
    assert len(load("a.txt", "\n".join(["#rain again", *LIST]), labelled=False)) == 5


def test_a_title_above_labelled_lines_is_left_out(load):
    assert len(load("a.txt", "Labelled in May\n\n" + MANY)) == 30


def test_texts_with_blank_lines_between_them_have_no_title(load):
    texts = ["rain", "", "rice", "", "bus", "", "tea"]
    assert load("a.txt", "\n".join(texts), labelled=False)["text"].tolist() == texts


def test_class_numbers_that_could_count_from_0_or_1(load, tmp_path):
    content, names = "text,label\nwar,1\ngoal,2\nshares,3", ["World", "Sports", "Business", "Tech"]
    with pytest.raises(ValueError, match=r"'World' is 0 or 1.*'unused'.*'0: World'"):
        load("a.csv", content, class_names=names)
    (tmp_path / "names").write_text("".join(f"{n}: {name}\n" for n, name in enumerate(names)))
    for given, expected in [
        (["unused", *names], names[:3]),
        (dict(enumerate(names, start=1)), names[:3]),
        (tmp_path / "names", names[1:]),
    ]:
        assert load("a.csv", content, class_names=given)["label"].tolist() == expected


@pytest.mark.parametrize("label", ["topic", "Class", "分类"])
def test_a_first_label_that_is_also_a_columns_name(label, load):
    rows = [["a warm cup", label], ["ice cubes", "other"], ["tea", label], ["rice", "other"]]
    assert load("a.csv", "\n".join(map(",".join, rows))).to_numpy().tolist() == rows


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("first", ["a warm cup,topic", "good,topic", "很好,类别"])
def test_a_first_label_that_is_a_columns_name_and_never_recurs(first, labelled, load):
    content = f"{first}\nice cubes,a\ntea,b"
    with pytest.warns(UserWarning, match="`header=False`"):
        load("a.csv", content, labelled=labelled)
    assert load("a.csv", content, header=True)["label"].tolist() == ["a", "b"]


@pytest.mark.filterwarnings("error")
def test_a_word_above_sentences_is_a_name(load):
    assert len(load("a.csv", "question,topic\nis it warm,a\nis it cold,b")) == 2


def test_records_that_mix_label_and_labels(load):
    content = '{"text": "tea", "label": "a"}\n{"text": "ice", "labels": ["a", "b"]}'
    with pytest.raises(ValueError, match="several columns that could be the label"):
        load("a.jsonl", content, partly_labelled=True)


def test_shards_with_no_header_must_have_their_texts_in_one_column(tmp_path):
    (tmp_path / "1.tsv").write_text("a warm cup\thot\nice cubes\tcold")
    (tmp_path / "2.tsv").write_text("hot\tfried rice\ncold\ta late bus")
    with pytest.raises(ValueError, match=r"different columns.*1\.tsv.*2\.tsv.*`text_column=`"):
        load_corpus(tmp_path)
    (tmp_path / "2.tsv").write_text("ok\tlukewarm")
    assert load_corpus(tmp_path, text_column="1")["label"].tolist() == ["hot", "cold", "lukewarm"]


def test_json_with_a_list_on_each_line(load):
    content = '["warm cup", "hot"]\r\n["ice cubes", "cold"]\r\n'
    assert load("a.json", content)["label"].tolist() == ["hot", "cold"]
    assert load("a.json", content, labelled=False)["text"].tolist() == ["warm cup", "ice cubes"]


@pytest.mark.parametrize(
    "content",
    [
        "E1001\tdisk\nE1002\tnet\nE2003\tdisk\nE2004\tnet\n",
        "ERR_42:timeout\tal\nhttp://x.org/p?q=1\tbo\n",
    ],
)
def test_codes_may_be_the_texts(content, load):
    with pytest.raises(ValueError, match=r"ids or the texts.*`text_column=`"):
        load("a.tsv", content, labelled=False)
    assert load("a.tsv", content, labelled=False, text_column="1")["text"][0] == content.split()[0]
