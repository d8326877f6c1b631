"""Unlabelled texts reach every step that can use them, through any wrapper, and are not saved."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import pipeline as plain
from sklearn.model_selection import GridSearchCV

import sktext
from sktext import Doc2VecIncentive, Word2VecEmbedder, make_recipe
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


def test_they_are_no_parameter():
    with pytest.raises(ValueError, match=r"fit\(X, y, unlabelled=texts\)"):
        make_recipe("w2v-svm", w2v__unlabelled=MORE)
