"""An error's advice is a promise: each is followed here."""

import gzip
import json

import pytest

from sktext import diagnose_corpus, load_corpus

PAIRS = [["warm cup", "hot"], ["ice cubes", "cold"]]
ROWS = "warm cup,hot\nice cubes,cold\n"
CSV = "text,label\n" + ROWS
RECORDS = [{"text": text, "label": label} for text, label in PAIRS]


@pytest.mark.parametrize(
    ("name", "content", "advice", "options"),
    [
        (
            "a.csv",
            "words,label,by\nwarm cup,hot,me\nice cubes,cold,you",
            "`text_column=`",
            {"text_column": "words"},
        ),
        ("a.csv", "text,kind\n" + ROWS, "`label_column=`", {"label_column": "kind"}),
        ("a.csv", ROWS, "`header=False`", {"header": False}),
        (
            "a.csv",
            "body,review,label\nx,warm cup,hot\ny,ice cubes,cold",
            "'body', 'review'.*`text_column=`",
            {"text_column": "review"},
        ),
        (
            "a.csv",
            "comment,feedback,label\n,warm cup,hot\n,ice cubes,cold",
            "'comment'.*'feedback'.*`text_column=`",
            {"text_column": "feedback"},
        ),
        (
            "a.csv",
            "review,remarks,label\n5,warm cup,hot\n1,ice cubes,cold",
            "'review'.*'remarks'.*`text_column=`",
            {"text_column": "remarks"},
        ),
        (
            "a.csv",
            "title,story,label\nA,warm cup,hot\nB,ice cubes,cold",
            "`text_column=`",
            {"text_column": "story"},
        ),
        (
            "a.csv",
            "text,class,topic\nwarm cup,hot,x\nice cubes,cold,y",
            "`label_column=`",
            {"label_column": "class"},
        ),
        (
            "a.txt",
            "hot warm cup\ncold ice cubes\n",
            "no column for labels.*`delimiter=`.*space",
            {"delimiter": "space"},
        ),
        (
            "a.csv",
            "text~label\nwarm cup~hot\nice cubes~cold",
            "no column for labels.*`delimiter=`",
            {"delimiter": "~"},
        ),
        (
            "a.json",
            json.dumps({"train": PAIRS, "test": [["x", "y"]] * 2}),
            "'train', 'test'.*`sheet=`",
            {"sheet": "train"},
        ),
        (
            "a.json",
            json.dumps({"train": RECORDS[:1], "test": RECORDS}),
            "`sheet=`",
            {"sheet": "test"},
        ),
        ("a.csv", CSV + "no label,\n", "`skip_bad_rows=True`", {"skip_bad_rows": True}),
        (
            "a.json",
            "{oops}\n" + "\n".join(map(json.dumps, RECORDS)),
            "line 1.*`skip_bad_rows=True`",
            {"skip_bad_rows": True},
        ),
        (
            "a.csv",
            (CSV + "\u3000").encode("gb18030"),
            "`encoding='gb18030'`",
            {"encoding": "gb18030"},
        ),
        ("a.csv", CSV.encode("utf-16"), "`encoding='utf-16'`", {"encoding": "utf-16"}),
    ],
    ids=lambda value: str(value)[:25],
)
@pytest.mark.filterwarnings("ignore:Skipped 1 bad row")
def test_the_option_that_an_error_names(name, content, advice, options, load):
    with pytest.raises(ValueError, match=advice):
        load(name, content)
    assert load(name, content, **options)[["text", "label"]].to_numpy().tolist() == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "advice", "options"),
    [
        (
            "a.csv",
            "id,comment,feedback\n1,,a\n2,,b",
            "'comment'.*'feedback'",
            {"text_column": "feedback"},
        ),
        ("a.csv", "message,said\nM-1,a\nM-2,b", "'message' and 'said'", {"text_column": "said"}),
        ("a.csv", "title,text,said\n,,a\n,,b", "'text' and 'said'", {"text_column": "said"}),
        ("a.csv", "user,said\na,\nb,", "'user', 'said'.*`text_column=`", {"text_column": "user"}),
        ("a.csv", "1,a\n2,b\n", "`header=False`", {"header": False}),
        ("a.csv", "text\na\nb\nc,d", "line 4.*`skip_bad_rows=True`", {"skip_bad_rows": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipped 1 bad row")
def test_the_option_named_for_unlabelled_text(name, content, advice, options, load):
    with pytest.raises(ValueError, match=advice):
        load(name, content, labelled=False)
    assert load(name, content, labelled=False, **options)["text"].tolist() == ["a", "b"]


def test_names_beside_repeated_texts_are_not_guessed_at(load):
    content = "al\tgood food\nbo\tbad food\ncy\tgood food\n"
    with pytest.raises(ValueError, match=r"'1', '2'.*`text_column=`"):
        load("a.tsv", content, labelled=False)
    assert load("a.tsv", content, labelled=False, text_column="2")["text"][1] == "bad food"


def test_lines_that_could_be_fasttext_or_a_table(load):
    content = "__label__hot warm cup, really\n__label__cold ice cubes, sadly\n"
    with pytest.raises(ValueError, match="`delimiter=','` for a table, or `delimiter='none'`"):
        load("a.csv", content)
    assert load("a.csv", content, delimiter="none").iloc[0].tolist() == ["warm cup, really", "hot"]
    assert load("a.csv", content, delimiter=",").iloc[0].tolist() == ["really", "hot warm cup"]


def test_one_column_of_texts_with_unquoted_commas(load):
    content = "text\nwarm, really\ncold, sadly\n"
    with pytest.raises(ValueError, match=r"line 2.*`delimiter='none'`"):
        load("a.csv", content, labelled=False)
    corpus = load("a.csv", content, labelled=False, delimiter="none")
    assert corpus["text"].tolist() == ["warm, really", "cold, sadly"]


def test_a_table_that_is_not_there(load):
    with pytest.raises(ValueError, match=r"\['train'\].*`sheet=`"):
        load("a.json", json.dumps({"train": RECORDS}), sheet="test")
    assert len(load("a.json", json.dumps({"train": RECORDS}), sheet="train")) == 2


def test_a_column_that_is_not_found(load):
    content, names = "words~kind\nwarm cup~hot", {"text_column": "words", "label_column": "kind"}
    with pytest.raises(ValueError, match=r"no column 'words'.*`delimiter=`"):
        load("a.csv", content, **names)
    assert load("a.csv", content, delimiter="~", **names).to_numpy().tolist() == PAIRS[:1]
    with pytest.raises(ValueError, match=r"no column '1'.*`header=False`"):
        load("a.csv", ROWS, text_column="1")
    assert load("a.csv", ROWS, text_column="1", header=False).to_numpy().tolist() == PAIRS


def test_doubtful_first_rows(load):
    with pytest.warns(UserWarning, match="`header=False`"):
        load("a.csv", "good\nbad\n", labelled=False)
    assert load("a.csv", "good\nbad\n", labelled=False, header=False)["text"][0] == "good"
    content = "words\tkind\n" + "".join(f"text {n}\t{n % 2}\n" for n in range(30))
    with pytest.warns(UserWarning, match="`header=True` and `label_column=`"):
        load("a.tsv", content)
    assert load("a.tsv", content, header=True, label_column="kind").iloc[0].tolist() == [
        "text 0",
        "0",
    ]


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("n_classes", [2, 40])
def test_class_numbers_from_one(n_classes, skip, load):
    names = [f"class {n}" for n in range(1, n_classes + 1)]
    content = "text,label\n" + "".join(f"t,{n}.0\n" for n in range(1, n_classes + 1))
    with pytest.raises(ValueError, match=r"count from 1.*spare name") as raised:
        load("a.csv", content, class_names=names, skip_bad_rows=skip)
    assert "skip" not in str(raised.value).partition("a.csv")[2]
    assert load("a.csv", content, class_names=["unused", *names])["label"].tolist() == names


def test_two_columns_of_classes(load):
    content = "text,a,b\nwarm cup,hot,x\nice cubes,cold,y"
    with pytest.raises(ValueError, match=r"several label columns.*Name one with `label_column=`"):
        load("a.csv", content, label_column=["a", "b"], skip_bad_rows=True)
    assert load("a.csv", content, label_column="a").to_numpy().tolist() == PAIRS


def test_a_topic_among_columns_of_flags(load):
    content = "text,topic,b,c\nx,1,1,0\ny,0,0,1"
    with pytest.raises(ValueError, match="`label_column=`"):
        load("a.csv", content)
    assert load("a.csv", content, label_column="topic")["label"].tolist() == ["1", "0"]
    assert load("a.csv", content, label_column=["topic", "b", "c"])["label"][0] == ["topic", "b"]


@pytest.mark.parametrize(
    ("n_bad", "is_advised", "is_allowed"), [(5, True, True), (20, False, True), (40, False, False)]
)
def test_only_a_few_rows_are_skipped(n_bad, is_advised, is_allowed, load):
    content = "text,label\n" + "t,\n" * n_bad + "t,a\n" * (100 - n_bad)
    with pytest.raises(ValueError, match="line 2: it has no label") as raised:
        load("a.csv", content)
    assert ("`skip_bad_rows=True`" in str(raised.value)) == is_advised
    if is_allowed:
        with pytest.warns(UserWarning, match=f"Skipped {n_bad} bad rows"):
            assert len(load("a.csv", content, skip_bad_rows=True)) == 100 - n_bad
    else:
        with pytest.raises(ValueError, match="40 of 100 rows are bad"):
            load("a.csv", content, skip_bad_rows=True)


def test_a_vector_becomes_a_list_or_columns(load):
    with pytest.raises(ValueError, match="list the classes, or give each a column"):
        load("a.csv", 'text,label\nx,"[1,0,1]"\ny,"[0,1,0]"')
    for content in ["text,label\nx,\"['a','c']\"\ny,['b']", "text,a,b,c\nx,1,0,1\ny,0,1,0"]:
        assert load("a.csv", content)["label"].tolist() == [["a", "c"], ["b"]]


def test_joined_labels(load):
    content = "text,label\ns,x\nt,x|y"
    assert "`label_separator='|'`" in diagnose_corpus(load("a.csv", content))[-1]
    assert load("a.csv", content, label_separator="|")["label"].tolist() == [["x"], ["x", "y"]]


def test_bad_bytes_in_a_named_encoding(load):
    content = gzip.compress(b"text,label\n\x81 ok,a")
    with pytest.raises(ValueError, match="`errors='replace'`"):
        load("a.csv.gz", content, encoding="gbk")
    assert load("a.csv.gz", content, encoding="gbk", errors="replace")["text"][0] == "\ufffd ok"


def test_folders_that_are_not_classes(tmp_path):
    for name in ["train/hot/a.txt", "test/hot/a.txt"]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("hot\twarm cup")
    with pytest.raises(ValueError, match="Give one of them"):
        load_corpus(tmp_path)
    assert load_corpus(tmp_path / "train")["label"].tolist() == ["hot"]
    with pytest.raises(ValueError, match="Give one of its files"):
        load_corpus(tmp_path / "train" / "hot")
    assert load_corpus(tmp_path / "train" / "hot" / "a.txt").to_numpy().tolist() == PAIRS[:1]
