"""Which columns, rows and labels are taken from untidy files."""

import csv
import json

import pandas as pd
import pytest

from sktext import diagnose_corpus
from sktext.datasets import formats

PAIRS = [("warm cup", "hot"), ("ice cubes", "cold")]
METADATA = "Title,Customer reviews\nAuthor,Sales\nTopic,Review\nRows,2\nSource,Shop\nYear,2024\n"


def pairs(corpus):
    return list(zip(corpus["text"], corpus["label"], strict=True))


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.tsv", "1\t很好吃\n2\t太难吃了\n3\t很好吃\n", ["很好吃", "太难吃了", "很好吃"]),
        ("a.txt", "好\tA-1001\n差\tA-1002\n好\tA-1003\n", ["好", "差", "好"]),
        ("a.txt", "2024-01-01 10:00\t好\n2024-01-02 11:00\t好\n", ["好", "好"]),
        ("a.tsv", "1\t7.5\tgood\n2\t3\tgood\n", ["good", "good"]),
        ("a.tsv", "a\tgood food\na\tbad food\n", ["good food", "bad food"]),
        ("a.csv", "id,feedback\n1,good\n2,bad\n", ["good", "bad"]),
        ("a.csv", "ticket,opened,remarks\nT1,2024-01-01,good\nT2,2024-01-02,bad", ["good", "bad"]),
        ("a.tsv", "no\tremarks\n1\tgood\n2\tbad\n", ["good", "bad"]),
        ("a.csv", "Feedback in May\nfeedback\ngood\nbad\n", ["good", "bad"]),
        ("a.csv", "In May\nBy the shop\nfeedback\ngood\nbad\n", ["good", "bad"]),
        ("a.csv", "Feedback, May\nfeedback\ngood\nbad\n", ["good", "bad"]),
        ("a.csv", "Title,Survey\nBy,Sales\ntext\ngood\nbad\n", ["good", "bad"]),
        ("a.tsv", "good\nbad\ncomment\nfine", ["good", "bad", "comment", "fine"]),
        ("a.tsv", "\ttext\n0\tgood\n1\tbad\n", ["good", "bad"]),
        ("a.csv", ",remarks\n0,good\n1,bad\n", ["good", "bad"]),
        ("a.csv", "title,url\ngood,example.org/1\nbad,example.org/2", ["good", "bad"]),
        ("a.csv", "text\nrain\rtoday\nrice\n", ["rain\ntoday", "rice"]),
        ("a.csv", "text\r\r\nrain\r\r\nrice\r\r\n", ["rain", "rice"]),
        ("a.csv", 'text\r"rain\ntoday"\rrice\r', ["rain\ntoday", "rice"]),
        ("a.txt", json.dumps([{"text": "good"}, {"text": "bad"}], indent=1), ["good", "bad"]),
        ("a.tsv", "review\ngood\nbad\n", ["good", "bad"]),
        ("a.txt", '{"text": "good"}\n{"text": "bad"}\n', ["good", "bad"]),
        ("a.txt", "rain today\n\nfried rice\n", ["rain today", "", "fried rice"]),
        ("a.txt", "\nrain\n \nrice\n\n\n", ["", "rain", "", "rice"]),
        ("a.csv", 'text\n\nrain\n""\nrice\n""\n', ["", "rain", "", "rice", ""]),
        ("a.csv", "title,text\na,rain\n,\n\nb,rice\n,\n", ["rain", "", "rice"]),
    ],
)
def test_texts_to_predict(name, content, texts, load):
    assert load(name, content, labelled=False)["text"].tolist() == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "__label__hot,warm cup\n__label__cold,ice cubes\n"),
        ("a.csv", "label,text\n__label__hot,warm cup\n__label__cold,ice cubes\n"),
        ("a.tsv", "warm cup\t__label__hot\nice cubes\t__label__cold\n"),
        ("a.csv", "__label__hot warm cup\n__label__cold ice cubes\n"),
        ("a.tsv", "hot\twarm cup\t\ncold\tice cubes\t\n"),
        ("a.csv", "text|label\nwarm cup|hot\nice cubes|cold\n"),
        ("a.tsv", "text,label\nwarm cup,hot\nice cubes,cold\n"),
        ("a.csv", METADATA + "text,label\nwarm cup,hot\nice cubes,cold\n"),
        ("a.csv", (METADATA + "text,label\nwarm cup,hot\nice cubes,cold\n").replace(",", ";")),
        ("a.tsv", (METADATA + "text,label\nwarm cup,hot\nice cubes,cold\n").replace(",", "\t")),
        ("a.csv", "id,remarks,label\n1,warm cup,hot\n2,ice cubes,cold\n"),
        ("a.json", json.dumps({"train": PAIRS})),
        ("a.json", json.dumps([["label", "text"], *(pair[::-1] for pair in PAIRS)])),
        ("a.jsonl", "\n".join(map(json.dumps, PAIRS))),
    ],
)
def test_labelled_texts(name, content, load):
    assert pairs(load(name, content)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "warm cup~hot\nice cubes~cold\n", {"delimiter": "~", "header": False}),
        ("a.txt", "hot_!_warm cup\ncold_!_ice cubes\n", {"delimiter": "_!_"}),
        ("a.csv", "text\tlabel\nwarm cup\thot\nice cubes\tcold\n", {"delimiter": "\\t"}),
        ("a.txt", "__label__hot,warm cup\n__label__cold,ice cubes\n", {"delimiter": ","}),
        ("a.txt", "__label__hot\twarm cup\n__label__cold\tice cubes\n", {"label_column": "1"}),
    ],
)
def test_options_outrank_the_suffix_and_the_content(name, content, options, load):
    assert pairs(load(name, content, **options)) == PAIRS


def test_no_delimiter_keeps_each_line_whole(load):
    texts = ['a\tb, "c"', "d\te, f"]
    corpus = load("a.txt", "\n".join(texts), delimiter="none", labelled=False)
    assert corpus["text"].tolist() == texts


def test_a_prefixed_label_in_a_table_is_the_whole_cell(load):
    assert pairs(load("a.tsv", "__label__hot drink\ta warm cup")) == [("a warm cup", "hot drink")]
    assert pairs(load("a.tsv", "__label__a __label__b\tcup")) == [("cup", ["a", "b"])]


def test_a_named_header_is_found_below_a_title(load):
    corpus = load("a.csv", "In May\nremarks\ngood\nbad\n", text_column="remarks", labelled=False)
    assert corpus["text"].tolist() == ["good", "bad"]
    assert corpus.attrs["columns"] == "text: column 'remarks'; header: line 2"


def test_rows_above_a_later_header_are_not_dropped_as_titles(load):
    rows = "".join(f"text {n},{'ab'[n % 2]}\n" for n in range(8))
    assert len(load("a.csv", f"review,class\n{rows}text,label\n{rows}")) == 17


@pytest.mark.parametrize("columns", [["text", "label"], ["label", "text"]])
@pytest.mark.parametrize("header", [True, False])
def test_a_quoted_text_with_a_line_end_and_a_tab_is_one_row(columns, header, load):
    frame = pd.DataFrame({"text": ["line one\nname\tvalue", "plain"], "label": ["a", "a"]})
    corpus = load("a.tsv", frame[columns].to_csv(sep="\t", index=False, header=header))
    assert corpus.to_dict("list") == frame.to_dict("list")


def test_doubled_quotes_show_that_a_file_is_quoted(load):
    frame = pd.DataFrame({"label": ["a", "b"], "text": ['say "x"', "open\na\tshut"]})
    assert pairs(load("a.tsv", frame.to_csv(sep="\t", index=False))) == pairs(frame)


def test_quotes_that_pair_up_across_rows_of_known_labels_are_reported(load):
    with pytest.warns(UserWarning, match="Lines 3 to 4 .* read as several"):
        corpus = load("a.tsv", 'label\ttext\na\tx\nb\t"open\na\tshut"\n')
    assert pairs(corpus) == [("x", "a"), ('"open', "b"), ('shut"', "a")]
    frame = pd.DataFrame({"label": ["a", "b"], "text": ["x", "open\na\tshut"]})
    assert pairs(load("a.csv", frame.to_csv(index=False))) == pairs(frame)


def test_rows_may_omit_their_last_empty_cells(load):
    with pytest.warns(UserWarning, match="lack their last cells, first at line 2"):
        assert pairs(load("a.csv", "text,label,note\nwarm cup,hot\nice cubes,cold,new")) == PAIRS
    with pytest.warns(UserWarning, match="lack their last cells"):
        assert pairs(load("a.csv", "text,a,b\nx,1\ny,0,1")) == [("x", ["a"]), ("y", ["b"])]


def test_a_record_without_the_key_is_unlabelled(load):
    corpus = load("a.jsonl", '{"text":"x"}\n{"text":"y","labels":["a","b"]}', partly_labelled=True)
    assert pairs(corpus) == [("x", None), ("y", ["a", "b"])]


@pytest.mark.parametrize("vectors", [[[1, 0], [0, 1]], [[True, False]] * 2, [[1.0, 0.0], [0, 1]]])
def test_vectors_of_two_are_refused_like_longer_ones(vectors, load):
    frame = pd.DataFrame({"text": ["x", "y"], "label": vectors})
    for name, content in [("a.json", frame.to_json(orient="records")), ("a.csv", frame.to_csv())]:
        with pytest.raises(ValueError, match=r"0/1 vector.*too many"):
            load(name, content, skip_bad_rows=True)


def test_classes_0_and_1_may_be_listed_beside_other_lists(load):
    corpus = load("a.jsonl", '{"text":"x","label":[0,1]}\n{"text":"y","label":[1]}')
    assert corpus["label"].tolist() == [["0", "1"], ["1"]]


@pytest.mark.parametrize(
    "twins",
    [
        ["1", "1.0", "01"],
        ["a b", "a  b", "a\xa0b"],
        ["ab", "a\u200bb", "ab\ufeff"],
        ["ab", "ａｂ", "ab."],
    ],
)
def test_spellings_of_one_label_are_reported(twins, load):
    corpus = load("a.csv", "text,label\n" + "".join(f"t,{n}\n" for n in [*twins, "1.5", "1.50"]))
    assert corpus["label"].tolist()[:3] == twins
    assert diagnose_corpus(corpus)[-1].startswith("Labels that differ only by spelling: 3 (")


def test_an_accent_is_one_letter_however_it_is_stored(load):
    assert set(load("a.csv", "text,label\nx,caf\xe9\ny,cafe\u0301")["label"]) == {"caf\xe9"}


def test_a_long_cell_leaves_the_csv_modules_limit_alone(load):
    assert len(load("a.csv", f'text,label\n"{"x" * 200_000}",a')["text"][0]) == 200_000
    assert csv.field_size_limit() == 131_072


def test_the_limit_on_a_json_value_is_exact(load, monkeypatch):
    content = json.dumps({"data": [{"text": "t", "label": "a"}] * 20})
    monkeypatch.setattr(formats, "_CHUNK", 64)
    monkeypatch.setattr(formats, "MAX_RECORD_LENGTH", len(content))
    assert len(load("a.json", content)) == 20
    monkeypatch.setattr(formats, "MAX_RECORD_LENGTH", len(content) - 1)
    with pytest.raises(ValueError, match=r"one line or JSON value.*JSON Lines"):
        load("a.json", content)
    assert len(load("a.json", "\n".join(map(json.dumps, json.loads(content)["data"])))) == 20
