import gzip
import json

import pandas as pd
import pytest

from sktext import diagnose_corpus, load_corpus
from sktext.datasets import formats, tables

ROWS = [("很好, 不错", "007"), ('say "NA"', "NA"), ("null", "007"), ("=1+1", "NA")]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]
FRAME = pd.DataFrame(RECORDS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def lines(template):
    return "".join(template.format(text=text, label=label) + "\n" for text, label in ROWS)


SAME_TABLE = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "hint.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "indexed.csv": FRAME.to_csv(),
    "titled.csv": "Reviews of 2024,\n,\n\n" + CSV + ",\n\n",
    "spare-columns.csv": CSV.replace("\n", ",,\n"),
    "padded.csv": " Label , REVIEW \n"
    + "".join(f' {b} , "{a.replace(chr(34), chr(34) * 2)}" \n' for a, b in ROWS),
    "chinese.tsv": "类别\t内容\n" + lines("{label}\t{text}"),
    "one-known-name.tsv": "words\tlabel\n" + lines("{text}\t{label}"),
    "text-first.txt": lines("{text}\t{label}"),
    "label-first.tsv": lines("{label}\t{text}"),
    "fasttext.train": lines("__label__{label} {text}"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": "\ufeff" + JSON_LINES + "\n",
    "list.jsonl": json.dumps(RECORDS, indent=2),
    "lines.json": JSON_LINES,
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "index.json": FRAME.to_json(orient="index"),
    "dated.csv": "Exported,2024-01-01\n" + CSV,
    "packed.parquet.gzip": FRAME.to_parquet(compression="gzip"),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_however_it_was_saved_it_is_the_same_table(name, load):
    assert load(name, SAME_TABLE[name]).to_dict("records") == RECORDS


def test_json_is_the_same_wherever_a_read_ends(load, monkeypatch):
    for size in range(1, 12):
        monkeypatch.setattr(formats, "_CHUNK", size)
        assert load("list.json", SAME_TABLE["list.json"]).to_dict("records") == RECORDS
        assert load("texts.json", '["a\\"b", "c"]', labelled=False)["text"].tolist() == ['a"b', "c"]


def test_xlsx_and_parquet(tmp_path):
    frame = pd.DataFrame({"Title": ["t", None], "text": ["NA", "b"], "label": [1, 20]})
    frame.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        frame.to_excel(book, sheet_name="notes")
    expected = {"text": ["NA", "b"], "label": ["1", "20"], "title": ["t", ""]}
    assert load_corpus(tmp_path / "a.parquet").to_dict("list") == expected
    assert load_corpus(tmp_path / "a.xlsx", sheet="data").to_dict("list") == expected
    with pytest.raises(ValueError, match=r"\['data', 'notes'\].*`sheet=`"):
        load_corpus(tmp_path / "a.xlsx")


def test_a_folder_for_each_class(tmp_path):
    for name in ["a/1.txt", "b/deep/2", "a/.DS_Store", "b/Thumbs.db", "__MACOSX/a/1.txt", "README"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes("中文\r\n二\r\n".encode("gbk"))
    with pytest.warns(UserWarning, match="README"):
        corpus = load_corpus(tmp_path, encoding="gb18030")
        with pytest.raises(ValueError, match=r"1\.txt is not valid utf-8.*`encoding='gb18030'`"):
            load_corpus(tmp_path)
    assert corpus.to_dict("list") == {"text": ["中文\n二"] * 2, "label": ["a", "b"]}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", '{"text":"x","label":["a","b"]}\n{"text":"y","label":"b"}', {}),
        ("a.csv", "text,label\nx,a| b\ny,b", {"label_separator": "|"}),
        ("a.csv", "text,label\nx,\"['a', 'b']\"\ny,['b']", {}),
        ("a.csv", "id,#content,a,b\n7,x,1,1\n8,y,0,1", {}),
        ("a.csv", "text,a,b,c\nx,TRUE,1,1\ny,,1,1", {"label_column": ["a", "b"]}),
        ("a.txt", "__label__a __label__b x\ny __label__b", {}),
    ],
)
def test_several_labels(name, content, options, load):
    assert load(name, content, **options)["label"].tolist() == [["a", "b"], ["b"]]


def test_quotes(load):
    texts = ['"open', 'middle"', '"Great" film', '5" disk']
    assert load("a.tsv", "".join(f"{t}\t1\n" for t in texts))["text"].tolist() == texts
    assert load("b.tsv", "".join(f"1\t{t}\n" for t in texts))["text"].tolist() == texts
    broken = pd.DataFrame({"label": ["a", "b"], "text": ['one,\n\n"two"', "x" * 200_000]})
    for name, separator in [("c.csv", ","), ("c.tsv", "\t")]:
        content = broken.to_csv(index=False, sep=separator).replace("\n", "\r\n")
        assert load(name, content)["text"].tolist() == broken["text"].tolist()


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.csv", 'label,text\na,"x\ny"\nb,one,two\nb,z', "line 4: it has 3 cells, not 2"),
        ("a.csv", 'label,text\na,x\nb,"open\nb,"z"', "line 3: a quote opens and never closes"),
        ("a.csv", "label,text\na,x\n\n,y\nb,z", "line 4: it has no label"),
        ("a.txt", "a\txx\nbyy\nb\tzz", "line 2: it has 1 cell, not 2"),
        ("a.txt", "__label__a x\nyy\n__label__b z", "line 2: it has no label"),
        (
            "a.jsonl",
            '{"text":"x","label":"a"}\n{"text"\n{"text":"z","label":"b"}',
            "line 2: it is not JSON",
        ),
        (
            "a.json",
            '[{"text":"x","label":"a"},\n{"text":"y"},{"text":"z","label":"b"}]',
            "line 2: it has no label",
        ),
    ],
)
def test_a_bad_row_is_named_or_skipped_aloud(name, content, fault, load):
    with pytest.raises(ValueError, match=f"{name}, {fault}.*`skip_bad_rows=True`"):
        load(name, content)
    with pytest.warns(UserWarning, match=f"Skipped 1 bad row .*{fault.partition(':')[0]}"):
        assert load(name, content, skip_bad_rows=True)["label"].tolist() == ["a", "b"]


def test_options_override_names(load, tmp_path):
    corpus = load(
        "a.csv", "text,label,x,y\n1,2,3,4", text_column="X", label_column="y", title_column="text"
    )
    assert corpus.to_dict("records") == [{"text": "3", "label": "4", "title": "1"}]
    (tmp_path / "names").write_text("zero\none\n")
    corpus = load("b.csv", "aa,1\nbb,0", header=False, class_names=tmp_path / "names")
    assert corpus.to_dict("list") == {"text": ["aa", "bb"], "label": ["one", "zero"]}
    assert load("c.csv", b"text,label\n\xff,a", errors="replace")["text"][0] == "\ufffd"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "comment\nx, y\n"),
        ("a.csv", 'review\ncomment\n"x, y"'),
        ("a.tsv", "id\ttext\n1\tcomment\n2\tx, y"),
    ],
)
def test_unlabelled_text(name, content, load):
    assert load(name, content, labelled=False).to_dict("list") == {"text": ["comment", "x, y"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "foo,bar\n1,2", "'foo', 'bar'.*`text_column=`"),
        ("a.csv", "content,review,label\n1,2,3", "several columns that could be the text"),
        ("a.csv", "text,stars,user\nx,5,me", "`label_column=`"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        # The bytes are in the test's name, on which parallel workers must agree.
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "not a whole gzip"),
        ("a.json", json.dumps(RECORDS)[:-1], "breaks off"),
        ("a.xlsx", "text", "not a whole xlsx"),
        ("a.parquet", "text", "not a whole Parquet"),
        ("a.xls", "text", "cannot be read"),
        ("a.json", "[" * 100_000, "nested over the limit"),
        ("a.jsonl", "[" * 100_000, "nested over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_their_cause(name, content, message, load):
    with pytest.raises(ValueError, match=message):
        load(name, content)


def test_a_document_over_the_limit_is_refused(load):
    with pytest.raises(ValueError, match="line 2 is over the limit of 10,000,000"):
        load("a.csv", f"text,label\n{'x' * (tables.MAX_DOCUMENT_LENGTH + 1)},a")


def test_diagnosis():
    clean = pd.DataFrame({"text": list("abcdefghijklmnopqrst"), "label": ["x", "y"] * 10})
    assert diagnose_corpus(clean) == []
    faults = pd.DataFrame({"text": ["", "a", "b", "new"], "label": ["x", "x", "x", "X"]})
    assert diagnose_corpus(pd.concat([clean, faults])) == [
        "Empty texts: 1.",
        "Duplicate rows: 1. Remove them before splitting, or test scores will be too high.",
        "Texts with different labels in different rows: 1 ('b').",
        "Classes too small to split (under 10 rows): 1 ('X').",
        "Labels that differ only by case: 2 ('x', 'X').",
    ]
