"""Tables of awkward texts and labels, as pandas saves them."""

import json
import re
from pathlib import Path

import joblib
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sktext import load_corpus

WORDS = ["bank", "足球", "NA", "null", "007", "1.0", "text", "label", "__label__", "=1+1", "😀"]
PIECES = st.sampled_from(
    [*WORDS, *"\"',;|\t\n\n\t \\[]{}#", "\r\n", "x\ry", "\xa0", "\u2028", "e\u0301"]
)
TEXTS = st.lists(PIECES, max_size=5).map("".join)
LABELS = st.sampled_from(["a", "review", "NA", "007", "1.10", "a b", "a,b", '"', "好", "", "x\ty"])
TABLES = st.lists(st.tuples(TEXTS, LABELS), min_size=1, max_size=6)
ORDERS = st.permutations(["text", "label"])
SAVERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.xlsx": lambda frame, path: frame.to_excel(
        path, index=False, engine_kwargs={"options": {"strings_to_formulas": False}}
    ),
}
# In a tab-separated file, a quoted text can look like two rows. That doubt is reported.
DOUBT = "could be several rows"


def as_read(text, name):
    return (text if name == "a.jsonl" else re.sub("\r\n?", "\n", text)).strip()


@pytest.mark.parametrize("name", SAVERS)
@given(rows=TABLES, order=ORDERS)
def test_a_table_comes_back_equal_or_is_refused_by_its_cause(name, rows, order, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / name
    SAVERS[name](pd.DataFrame(rows, columns=["text", "label"])[order], path)
    expected = [[as_read(text, name), label] for text, label in rows]
    if name != "a.jsonl":
        expected = [row for row in expected if any(row)]
    try:
        assert load_corpus(path).to_numpy().tolist() == expected
    except UserWarning as warning:
        assert name == "a.tsv" and DOUBT in str(warning)
    except ValueError as error:
        assert not expected or not all(label for _, label in expected), error
        assert ("has no label" if expected else "has no rows") in str(error)


@pytest.mark.parametrize("name", SAVERS)
def test_predict_answers_each_row_in_order(name, sktext):
    model = joblib.load("model")

    @settings(max_examples=20)
    @given(texts=st.lists(TEXTS, max_size=5), has_ids=st.booleans())
    def check(texts, has_ids):
        # Empty rows at the very end of a sheet leave no trace in it.
        frame = pd.DataFrame({"text": [*texts, "goal"]})
        SAVERS[name](frame.reset_index() if has_ids else frame, name)
        if (
            DOUBT in sktext(f"predict model {name} --out out.jsonl --overwrite").err
            and name == "a.tsv"
        ):
            return
        written = list(map(json.loads, re.findall(".+", Path("out.jsonl").read_text("utf-8"))))
        read = [as_read(text, name) for text in frame["text"]]
        assert [row["text"].strip() for row in written] == read
        answers = [label if t else None for t, label in zip(read, model.predict(read), strict=True)]
        assert [row["prediction"] for row in written] == answers

    check()
