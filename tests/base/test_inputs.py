"""Each remedy that an error about X names, followed."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from sktext import (
    JiebaTokenizer,
    LinearSVMClassifier,
    TextCleaner,
    TfidfWeighter,
    Word2VecEmbedder,
    make_recipe,
)
from sktext.base.inputs import check_documents
from tests.support import make_corpus

TEXTS, LABELS = make_corpus()


@pytest.mark.parametrize("dtype", [object, str])
@pytest.mark.parametrize(
    "cells", [["足球", "比赛"], ["A title", "A text of several words, at last"]]
)
def test_an_array_of_several_columns_is_refused_however_short_its_cells(cells, dtype):
    X = np.array([cells, cells[::-1]], dtype)
    with pytest.raises(ValueError, match="2 columns of text"):
        make_recipe("tfidf-svm").fit(X, [0, 1])
    with pytest.raises(ValueError, match="2 columns of text"):
        TfidfWeighter().fit(X)
    assert check_documents(X[:, 1]) == cells[::-1]
    assert check_documents(pd.DataFrame(X, columns=["title", "text"]))[0] == "\n".join(cells)
    assert TfidfWeighter().fit(X.tolist()).get_feature_names_out().tolist() == sorted(cells)


@pytest.mark.parametrize(
    ("X", "advice", "follow", "expected"),
    [
        ("好", r"Pass \[text\]", lambda X: [X], ["好"]),
        (["好".encode()], "Decode it", lambda X: [X[0].decode()], ["好"]),
        (pd.Series(["a", None]), "Drop missing", pd.Series.dropna, ["a"]),
        (pd.Series(["a", None]), "replace them with ''", lambda X: X.fillna(""), ["a", ""]),
        (["a", 7], "convert others with str", lambda X: list(map(str, X)), ["a", "7"]),
        ([["a"], "b"], "every row as a list", lambda X: [X[0], [X[1]]], [["a"], ["b"]]),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "Select", lambda X: X["b"], ["y"]),
        (
            pd.DataFrame({"a": ["x"], "b": ["y"]}),
            "rename",
            lambda X: X.rename(columns={"b": "text"}),
            ["y"],
        ),
    ],
)
def test_advice_on_texts_works(X, advice, follow, expected):
    with pytest.raises(ValueError, match=advice):
        check_documents(X)
    assert check_documents(follow(X)) == expected


STEPS = {
    "clean": TextCleaner,
    "tok": JiebaTokenizer,
    "w2v": lambda: Word2VecEmbedder(8, random_state=0),
    "tfidf": TfidfWeighter,
    "svm": LinearSVMClassifier,
    "svc": SVC,
}


@pytest.mark.parametrize(
    ("wrong", "advice", "right"),
    [
        ("svm", "Put a featurizer before it", "tfidf svm"),
        ("tok clean tfidf svm", "before the tokenizer", "clean tok tfidf svm"),
        ("w2v tok tfidf svm", "before Word2VecEmbedder", "tok tfidf svm"),
        ("tfidf w2v svm", "classifier of matrices", "tfidf svc"),
    ],
)
def test_advice_on_the_order_of_steps_works(wrong, advice, right):
    wrong, right = (Pipeline([(n, STEPS[n]()) for n in names.split()]) for names in (wrong, right))
    with pytest.raises(ValueError, match=advice):
        wrong.fit(TEXTS, LABELS)
    assert right.fit(TEXTS, LABELS).score(*make_corpus(30, seed=1)) > 0.9


def test_advice_on_raw_validation_texts_works():
    texts, labels = make_corpus(30, seed=1)
    model = make_recipe("tfidf-svm")
    with pytest.raises(ValueError, match="transform_input") as error:
        model.fit(TEXTS, LABELS, clf__X_val=texts, clf__y_val=labels)
    assert "enable_metadata_routing" in str(error.value)
    with config_context(enable_metadata_routing=True):
        model.set_params(transform_input=["X_val"]).fit(TEXTS, LABELS, X_val=texts, y_val=labels)
    assert model.score(texts, labels) > 0.9
