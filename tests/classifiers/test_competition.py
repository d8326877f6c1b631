import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sktext import CompetitionClassifier, HANClassifier, TSOHHANClassifier, make_recipe
from tests.support import assert_same, make_corpus

X, Y = make_classification(900, flip_y=0.2, random_state=0)
TEXTS, LABELS = make_corpus()
FRAME = pd.DataFrame({"title": make_corpus(seed=2)[0], "text": TEXTS}, index=range(60, 0, -1))


class Fixed(ClassifierMixin, BaseEstimator):
    def __init__(self, classes=None, table=None):
        self.classes = classes
        self.table = table

    def fit(self, X, y):
        self.classes_ = np.array(self.classes)
        return self

    def predict_proba(self, X):
        return np.array(self.table)


def test_the_most_confident_member_gives_the_whole_vector_in_aligned_columns():
    members = [
        ("first", Fixed(["a", "b", "c"], [[0.7, 0.2, 0.1], [0.5, 0.3, 0.2], [0.6, 0.2, 0.2]])),
        ("second", Fixed(["c", "a"], [[0.6, 0.4], [0.9, 0.1], [0.6, 0.4]])),
    ]
    model = CompetitionClassifier(members).fit(X[:3], ["a", "b", "c"])
    assert_same(model.predict_proba(X[:3]), [[0.7, 0.2, 0.1], [0.1, 0, 0.9], [0.6, 0.2, 0.2]])
    assert model.winners(X[:3]).tolist() == ["first", "second", "first"]


def test_calibration_stops_an_overconfident_member():
    model = CompetitionClassifier(
        [DecisionTreeClassifier(random_state=0), LogisticRegression()], random_state=0
    )
    assert set(model.fit(X[:600], Y[:600]).winners(X[600:])) == {"decisiontreeclassifier"}
    unfair = model.score(X[600:], Y[600:])
    model.set_params(calibrate=True, validation_fraction=0.2).fit(X[:600], Y[:600])
    assert model.score(X[600:], Y[600:]) > unfair + 0.03
    assert model.estimators_[0].tree_.n_node_samples[0] < 500


def test_a_search_reaches_and_replaces_members():
    model = CompetitionClassifier([("line", LogisticRegression()), ("svm", SVC())])
    with pytest.raises(ValueError, match="'svm' has no predict_proba"):
        clone(model).fit(X, Y)
    best = (
        GridSearchCV(model, {"line__tol": [0.5], "svm": ["drop"]}, cv=2).fit(X, Y).best_estimator_
    )
    assert [member.tol for member in best.estimators_] == [0.5]
    assert model.get_params()["line__tol"] == 1e-4


def test_a_forest_competes_on_several_labels():
    y, forest = np.column_stack([Y, X[:, 0] > 0]), RandomForestClassifier(5, random_state=0)
    model = CompetitionClassifier([forest]).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), forest.fit(X, y).predict(X))


def linear_sides(**params):
    return TSOHHANClassifier(make_recipe("tfidf-svm"), make_recipe("nb-svm"), **params)


def test_tsohhan_takes_the_more_confident_side_or_the_only_one():
    model = linear_sides(calibrate=False).fit(FRAME, LABELS)
    titles = model.title_model_.predict_proba(FRAME["title"])
    bodies = model.body_model_.predict_proba(FRAME["text"])
    title_wins = titles.max(axis=1) >= bodies.max(axis=1)
    assert 0 < title_wins.mean() < 1
    assert_same(model.predict_proba(FRAME), np.where(title_wins[:, None], titles, bodies))
    np.testing.assert_array_equal(model.winners(FRAME) == "title", title_wins)
    assert_same(model.predict_proba(FRAME.assign(title=None)), bodies)
    assert_same(model.predict_proba(FRAME.assign(text=" ")), titles)
    assert np.isfinite(model.predict_proba(FRAME.assign(title="", text=""))).all()


def test_a_side_may_lack_a_class_or_be_absent():
    partial = FRAME.assign(title=FRAME["title"].where(LABELS != "food"))
    model = linear_sides(random_state=0).fit(partial, LABELS)
    assert model.title_model_.classes_.tolist() == ["money", "sport"]
    assert model.score(partial, LABELS) > 0.9
    model.fit(FRAME.assign(title=""), LABELS)
    assert model.title_model_ is None
    assert model.score(FRAME.assign(text=""), LABELS) > 0.9


def test_the_first_sentence_of_a_plain_text_is_its_title():
    model = linear_sides().fit([f"标题{n % 3}。{text}" for n, text in enumerate(TEXTS)], LABELS)
    assert "足球" not in model.title_model_["tfidf"].get_feature_names_out()
    assert "足球" in model.body_model_["tfidf"].get_feature_names_out()


def test_the_default_is_mtc_against_han_wc_and_settings_reach_every_network():
    model = TSOHHANClassifier(max_epochs=1, device="cpu", random_state=0).fit(FRAME, LABELS)
    members = model.title_model_["clf"].named_estimators_
    assert list(members) == ["cnn", "textcnn", "bilstm", "bigru"]
    assert isinstance(model.body_model_, HANClassifier) and model.body_model_.unit == "mixed"
    networks = [*members.values(), model.body_model_]
    # All stop early on the same held-out rows, and none holds out more.
    assert {(n.device, len(n.history), n.n_training_rows_) for n in networks} == {("cpu", 1, 54)}
    model.set_params(device="auto")
    assert {network.device for network in networks} == {"auto"}
