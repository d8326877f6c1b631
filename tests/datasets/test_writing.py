import errno
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sktext import load_corpus
from sktext.datasets.writing import write_table
from sktext.system.files import check_output, write_atomically

CELLS = st.text(
    st.characters(codec="utf-8") | st.sampled_from("\",;\t\n\r=-1好 '"), max_size=12
).map(str.strip)
LABELS = st.text("ab0 \"好,+-'", min_size=1, max_size=4).map(str.strip).filter(bool)


def as_documented(text, suffix):
    if ".json" in suffix:
        return text
    return re.sub("\r\n?", "\n", text)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".jsonl", ".json", ".xlsx"])
@given(rows=st.lists(st.tuples(CELLS, LABELS), min_size=1, max_size=5))
def test_a_written_table_reads_back(suffix, rows, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"table{suffix}"
    write_table(path, ["text", "label"], rows)
    expected = [[as_documented(text, suffix), label] for text, label in rows]
    assert load_corpus(path).to_numpy().tolist() == expected


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_signs_and_apostrophes_survive_any_number_of_rounds(suffix, tmp_path):
    rows = expected = [["@al hi", "+"], ["'tis so", "-"], ["'=1", "+"], ["- a dash", "'s"]]
    for _ in range(3):
        write_table(path := tmp_path / f"a{suffix}", ["text", "label"], rows)
        rows = load_corpus(path).to_numpy().tolist()
        assert rows == expected


def test_a_typed_sign_is_the_class_that_was_written(load):
    assert load("a.csv", "text,label\na,'+\nb,+\nc,-\nd,'-")["label"].tolist() == [*"++--"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_lists_are_joined_by_the_label_separator_and_read_back(name, tmp_path):
    labels = [["corn", "grain"], ["corn"], [], ["a|b", "c"], ["none"], ["+", "-"]]
    write_table(path := tmp_path / name, ["text", "label"], [["t", row] for row in labels], "|")
    cells = load_corpus(path, text_column="label", labelled=False)["text"].tolist()
    assert cells == ["corn|grain", "corn", "[]", '["a|b", "c"]', '["none"]', "+|-"]
    assert load_corpus(path, label_separator="|")["label"].tolist() == labels


def test_spreadsheets_get_chinese_and_no_formula(tmp_path):
    rows = [["=cmd()", "中文", -1]]
    write_table(tmp_path / "a.csv", ["@a", "b", "c"], rows)
    assert (tmp_path / "a.csv").read_bytes() == "\ufeff'@a,b,c\r\n'=cmd(),中文,-1\r\n".encode()
    write_table(tmp_path / "a.xlsx", ["a", "b", "c"], rows)
    with zipfile.ZipFile(tmp_path / "a.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<t>=cmd()</t>" in sheet and "中文" in sheet and "<f>" not in sheet
    with pytest.warns(UserWarning, match="1 cells were cut"):
        write_table(tmp_path / "a.xlsx", ["a"], [["x" * 40_000]])


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl.gz", "a.xlsx"])
def test_a_failure_leaves_the_old_file_whole(name, failure, tmp_path):
    def rows():
        yield ["new"]
        raise failure

    (tmp_path / name).write_text("old")
    with pytest.raises(type(failure)):
        write_table(tmp_path / name, ["text"], rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_and_its_files_mode_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    with write_atomically(link) as file:
        file.write(b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="would change the input"):
        check_output(link, [target], "table", overwrite=True)
