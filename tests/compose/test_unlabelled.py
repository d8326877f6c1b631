"""Unlabelled texts reach every step that can use them, through any wrapper, and are not saved."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import pipeline as plain
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

import sktext
from sktext import Doc2VecIncentive, Word2VecEmbedder, make_recipe
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.nesting import walk
from tests.support import make_corpus, shrink

TEXTS, TOPICS = make_corpus()
LABELS = np.array([f"{topic}/{row % 2}" for row, topic in enumerate(TOPICS)])
MORE = [f"the zebra grazes by stream {word}" for word in ("one", "two", "three")]
AROUND = {
    "alone": lambda model: model,
    "levels": sktext.HierarchicalClassifier,
    "open set": lambda model: sktext.OpenSetClassifier(model, known_recall=0.8, cv=2),
    "columns": sktext.TextAndColumnsClassifier,
    "search": lambda model: GridSearchCV(model, {}, cv=2),
    "search in levels": lambda model: sktext.HierarchicalClassifier(GridSearchCV(model, {}, cv=2)),
    "plain pipeline in levels": lambda m: sktext.HierarchicalClassifier(plain.Pipeline(m.steps)),
    "nested": lambda m: sktext.make_pipeline(plain.Pipeline(m.steps[:2]), m[2:]),
    "competition": lambda model: sktext.CompetitionClassifier([model, make_recipe("nb-svm")]),
    "tsohhan": lambda model: sktext.TSOHHANClassifier(model, model),
}


def vocabularies(model):
    return [part.vocabulary_ for _, part in walk(model) if isinstance(part, Word2VecEmbedder)]


@pytest.mark.parametrize("around", AROUND)
def test_word_vectors_learn_them(around):
    model = AROUND[around](shrink(make_recipe("w2v-svm"), epochs=1))
    found = vocabularies(model.fit(TEXTS, LABELS, unlabelled=MORE))
    assert found and all("zebra" in vocabulary for vocabulary in found)
    assert b"zebra grazes" not in pickle.dumps(model)


@pytest.mark.parametrize("around", AROUND)
def test_a_fit_warns_once_if_no_step_can(around):
    model = AROUND[around](make_recipe("nb-svm"))
    with pytest.warns(UserWarning, match="No step of this model learns") as caught:
        model.fit(TEXTS, LABELS, unlabelled=MORE)
    # A search makes three fits.
    assert len(caught) == (3 if around == "search" else 1)


def test_a_network_and_an_incentive_learn_them():
    han = shrink(make_recipe("han-w"), max_epochs=1).fit(TEXTS, LABELS, unlabelled=MORE)
    assert "zebra" in han["clf"].embedder_.vocabulary_ and b"zebra grazes" not in pickle.dumps(han)
    held = Doc2VecIncentive(sktext.LinearSVMClassifier())
    for model in (make_recipe("d2v-svm", d2v__lam=1), sktext.Pipeline([("d2v", held)])):
        without = shrink(model, epochs=1).fit(TEXTS, LABELS)["d2v"].models_[-1]["word_vectors"]
        model.fit(TEXTS, LABELS, unlabelled=MORE)
        assert len(model["d2v"].models_[-1]["word_vectors"]) > len(without)


def test_they_arrive_under_metadata_routing_too():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(shrink(make_recipe("w2v-svm"), epochs=1), {}, cv=2)
        assert "zebra" in vocabularies(search.fit(TEXTS, LABELS, unlabelled=MORE))[0]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        lambda m: [plain.make_union(m[:2], TfidfVectorizer()), LogisticRegression()],
        lambda m: [ColumnTransformer([("words", m[:2], "text")]), LogisticRegression()],
        lambda m: [m[0], CalibratedClassifierCV(m[1:], cv=2)],
        lambda m: [sktext.HierarchicalClassifier(VotingClassifier([("a", m)], voting="soft"))],
        lambda m: [OneVsRestClassifier(m)],
        lambda m: [GridSearchCV(OneVsRestClassifier(m), {}, cv=2)],
    ],
)
def test_they_pass_through_scikit_learns_containers(steps, routing):
    model = sktext.make_pipeline(*steps(shrink(make_recipe("w2v-svm"), epochs=1)))
    X = pd.DataFrame({"text": TEXTS}) if hasattr(model[0], "transformers") else TEXTS
    more = pd.DataFrame({"text": MORE}) if X is not TEXTS else MORE
    with sklearn.config_context(enable_metadata_routing=routing):
        saved = pickle.dumps(model.fit(X, TOPICS, unlabelled=more))
    assert b"zebra" in saved and b"zebra grazes" not in saved


def test_a_frozen_model_has_no_use_for_them():
    frozen = FrozenEstimator(shrink(make_recipe("w2v-svm"), epochs=1).fit(TEXTS, TOPICS))
    with pytest.warns(UserWarning, match="No step of this model learns"):
        sktext.make_pipeline(frozen).fit(TEXTS, TOPICS, unlabelled=MORE)


class Halving(plain.Pipeline):
    """Like imbalanced-learn's, it changes the rows, and only while it is fitted."""

    def fit(self, X, y, **params):
        weights = {k: v[::2] for k, v in params.items() if k.endswith("sample_weight")}
        return super().fit(X[::2], y[::2], **params | weights)


def test_a_pipeline_that_resamples_does_so_whatever_else_its_fit_is_given():
    model = Halving(shrink(make_recipe("bpnn"), epochs=1, max_epochs=1).steps)
    weights, held = np.ones(len(TEXTS)), Rows(TEXTS[:9], TOPICS[:9])
    fitted = fit_clone(model, Rows(TEXTS, TOPICS, weights, held, MORE))
    assert fitted["clf"].n_training_rows_ == 30 and "zebra" in fitted["w2v"].vocabulary_
    assert "valid_loss" in fitted["clf"].history[-1] and len(fitted.predict(TEXTS)) == 60
    nested = fit_clone(sktext.make_pipeline(model), Rows(TEXTS, TOPICS, weights))
    assert nested[0]["clf"].n_training_rows_ == 30


def test_they_are_no_parameter():
    with pytest.raises(ValueError, match=r"fit\(X, y, unlabelled=texts\)"):
        make_recipe("w2v-svm", w2v__unlabelled=MORE)


def test_a_network_of_ones_own_warns_too():
    class Mine(sktext.BPNNClassifier):
        pass

    with pytest.warns(UserWarning, match="No step of this model learns"):
        shrink(Mine(), max_epochs=1).fit(TEXTS, LABELS, unlabelled=MORE)
