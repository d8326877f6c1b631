"""Files that could be read wrongly without a word."""

import json

import pandas as pd
import pytest

from sktext import diagnose_corpus, load_corpus

MANY = "".join(f"text {n}\t{n % 2}\n" for n in range(30))
FLAG_ROWS = "".join(f"t{n},{n % 2},1,0\n" for n in range(20))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'x\ta\n"open\ta\t\n \nshut"\tb\n', [("x", "a"), ('"open', "a"), ('shut"', "b")]),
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
        ("a.csv", "title,story,label\nHi,a much longer body,a\n", "--text-column"),
        ("a.csv", "id,label\n1,a\n2,b\n", "--text-column"),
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
    with pytest.warns(UserWarning, match="--no-header"):
        load("a.csv", "good food\nbad food\n", labelled=False)
    with pytest.warns(UserWarning, match="--header"):
        load("a.tsv", "句子\t情感\n" + MANY)


def test_late_keys_are_reported(load):
    records = [{"text": "t", "label": "a"}] * 1_000 + [{"text": "t", "label": "a", "title": "u"}]
    with pytest.warns(UserWarning, match="'title'.*line 1001"):
        load("a.jsonl", "\n".join(map(json.dumps, records)))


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
    assert "--label-separator '|'" in diagnose_corpus(corpus)[-1]
