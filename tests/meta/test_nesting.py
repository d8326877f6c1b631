"""Each wrapper around each kind of model, and around the others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sktext import (
    AutoTextClassifier,
    HierarchicalClassifier,
    OpenSetClassifier,
    TextAndColumnsClassifier,
    compare,
    explain,
    find_label_errors,
    make_pipeline,
    make_recipe,
)
from sktext.compose.nesting import extra_columns, last_step, unwrap, walk
from tests.support import make_corpus, shrink


def make_table(n_rows, seed):
    """The text tells the upper level, and a column the lower."""
    texts, topics = make_corpus(n_rows, seed)
    channels = np.where(np.arange(n_rows) % 2, "web", "phone")
    table = pd.DataFrame({"title": texts, "text": "", "channel": channels})
    return table, [f"{topic}/{channel}" for topic, channel in zip(topics, channels, strict=True)]


TABLE, LABELS = make_table(90, 0)
NEW_TABLE, NEW_LABELS = make_table(30, 1)
WRAPPERS = {
    "columns": lambda inner: TextAndColumnsClassifier(inner, ["channel"], cv=2, random_state=0),
    "open": lambda inner: OpenSetClassifier(inner, cv=2, random_state=0),
    "levels": HierarchicalClassifier,
}


def nest(names, model):
    for name in reversed(names.split()):
        model = WRAPPERS[name](model)
    return model


@pytest.mark.parametrize(
    "order", ["open levels columns", "columns open levels", "levels columns open"]
)
def test_wrappers_nest_in_any_order(order):
    model = nest(order, make_recipe("tfidf-svm")).fit(TABLE, LABELS, np.ones(90))
    model = pickle.loads(pickle.dumps(model))
    assert model.score(NEW_TABLE, NEW_LABELS) > 0.8
    assert model.predict(NEW_TABLE.assign(title="my cat has fleas")).tolist() == ["other"] * 30
    assert extra_columns(model) == ["channel"]
    [found] = explain(model, NEW_TABLE[:1], label=NEW_LABELS[0])
    assert (found.method, found.columns[0].name) == ("contributions", "channel")


@pytest.mark.filterwarnings("ignore:The fit took")
@pytest.mark.parametrize(
    "name", ["textcnn", "bert-logistic", "encoder", "fast", "auto", "scikit-learn"]
)
def test_every_kind_of_model_can_be_wrapped(name, encoder_folder):
    if name == "auto":
        inner = AutoTextClassifier(time_limit=0.3, random_state=0)
    elif name == "scikit-learn":
        inner = make_pipeline(TfidfVectorizer(), LogisticRegression())
    else:
        inner = shrink(make_recipe(name), encoder_folder)
    model = nest("open columns", inner).fit(TABLE, LABELS, X_val=NEW_TABLE, y_val=NEW_LABELS)
    kept = model.predict(NEW_TABLE) != "other"
    channels = [label.partition("/")[2] for label in model.predict(NEW_TABLE[kept])]
    assert kept.mean() > 0.9
    assert channels == NEW_TABLE["channel"][kept].tolist()
    kinds = {"bert-logistic": "embed", "encoder": "embed", "fast": "familiarity"}
    assert model.reference_["kind"] == kinds.get(name, "words")


def test_a_search_reaches_the_innermost_model():
    model = nest("open columns", make_recipe("tfidf-svm"))
    grid = {"estimator__estimator__clf__C": [0.25], "known_recall": [0.2, 0.95]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(TABLE, LABELS)
    assert search.best_params_["known_recall"] == 0.95
    assert unwrap(search)["clf"].C == 0.25


def test_wrappers_can_be_compared():
    models = {names: nest(names, None) for names in ("columns", "open columns")}
    assert compare(TABLE, LABELS, models, cv=2, verbose=0)["accuracy"].min() > 0.8


def test_the_upper_levels_are_among_a_models_parts():
    model = HierarchicalClassifier().fit(TABLE["title"], LABELS)
    found = [(name, len(p.classes_)) for name, p in walk(model) if hasattr(p, "C")]
    assert found == [("", 6), ("level 1", 3)]


class Listener(LogisticRegression):
    def fit(self, X, y, unlabelled=None, hint=None):
        assert (unlabelled.shape[0], hint) == (30, "heard")
        self.has_heard_ = True
        return super().fit(X, y)


def test_fit_arguments_reach_the_innermost_model():
    inner, arguments = (
        make_recipe("tfidf-svm", clf=Listener()),
        {"unlabelled": NEW_TABLE, "hint": "heard"},
    )
    model = nest("open levels columns", inner).fit(TABLE, LABELS, **arguments)
    assert last_step(unwrap(model)).has_heard_
    assert len(find_label_errors(TABLE, LABELS, nest("open columns", inner), cv=2, **arguments)) < 9


def test_only_the_last_fit_uses_a_checkpoint_and_a_fitted_model_follows_its_device(tmp_path):
    inner = shrink(make_recipe("bpnn", clf__checkpoint=str(tmp_path)))
    model = nest("levels columns", inner).fit(TABLE, LABELS)
    assert unwrap(model)["clf"].checkpoint == str(tmp_path)
    upper = model.upper_estimators_[1]
    assert unwrap(upper)["clf"].checkpoint is None
    model.set_params(estimator__estimator__clf__device="cpu:0")
    assert unwrap(model)["clf"].device == unwrap(upper)["clf"].device == "cpu:0"
