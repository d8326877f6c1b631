"""polars, Arrow and Hugging Face tables give the answers that pandas does."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sktext
from tests.support import make_corpus

TEXTS, LABELS = make_corpus()
COLUMNS = {
    "text": list(TEXTS),
    "title": [None, "news"] * 30,
    "price": [None, *range(59)],
    "label": list(LABELS),
    "tags": [[label, "new"][: 1 + n % 2] for n, label in enumerate(LABELS)],
}
MAKERS = {
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.RecordBatch.from_pydict,
    "dataset": datasets.Dataset.from_dict,
}


def table(make, *names):
    return make({name: COLUMNS[name] for name in names})


def column(make, name):
    return table(make, name)[name]


def recipe():
    return sktext.make_recipe("nb-svm", clf__random_state=0)


def answers(model, X, y, **params):
    return model.fit(X, y, **params).predict_proba(X)


def with_columns(make, label="label"):
    model = sktext.TextAndColumnsClassifier(recipe(), cv=2, random_state=0)
    return answers(model, table(make, "text", "price"), column(make, label))


def fitted():
    return recipe().fit(TEXTS, LABELS)


USES = {
    "column": lambda make: answers(recipe(), column(make, "text"), column(make, "label")),
    "one column": lambda make: answers(recipe(), table(make, "text"), column(make, "tags")),
    "titles": lambda make: answers(recipe(), table(make, "text", "title"), LABELS),
    "columns": with_columns,
    "columns and lists": lambda make: with_columns(make, "tags"),
    "open set": lambda make: answers(
        sktext.OpenSetClassifier(recipe(), cv=2, random_state=0),
        table(make, "text", "title"),
        column(make, "label"),
    ),
    "compare": lambda make: sktext.compare(
        table(make, "text"), column(make, "label"), ["nb-svm"], cv=2
    )["accuracy"],
    "explain": lambda make: [e.probability for e in sktext.explain(fitted(), table(make, "text"))],
    "triage": lambda make: sktext.triage(fitted(), table(make, "text"))["probability"],
    "errors": lambda make: sktext.find_label_errors(
        table(make, "text", "price"), make({"y": [*LABELS[1::-1], *LABELS[2:]]})["y"], cv=2
    )[["row", "price"]].astype(float),
    "unlabelled": lambda make: answers(
        sktext.DistilledClassifier(recipe(), recipe(), random_state=0),
        table(make, "text"),
        column(make, "label"),
        unlabelled=make({"text": [f"{text} again" for text in TEXTS]}),
    ),
    "suggest": lambda make: sktext.suggest_rows(fitted(), table(make, "text"), 5, random_state=0),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("library", MAKERS)
def test_the_answers_are_those_of_pandas(library, use):
    np.testing.assert_allclose(USES[use](MAKERS[library]), USES[use](pd.DataFrame), atol=1e-6)


@pytest.mark.parametrize("library", MAKERS)
def test_columns_of_flags_name_their_classes(library):
    y = MAKERS[library]({"hot": [0, 1] * 30, "cold": [1, 1, 0] * 20})
    assert recipe().fit(TEXTS, y).classes_.tolist() == ["hot", "cold"]


def test_a_lazy_frame_and_a_selection_of_rows():
    expected = fitted().predict(TEXTS).tolist()
    assert fitted().predict(table(pl.LazyFrame, "text")).tolist() == expected
    some = table(datasets.Dataset.from_dict, "text").select([2, 1])
    for X in (some, some["text"]):
        assert fitted().predict(X).tolist() == [expected[2], expected[1]]
