import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from sktext import OpenSetClassifier, explain, make_recipe, triage
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus(90)
STRANGE = ["央行宣布新的货币政策", "my cat has fleas", ""]


def make_texts(n_rows, seed, topics="ab"):
    """Words by Zipf's law, so that a new text has some that training never saw."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(topics), n_rows)
    ranks = rng.zipf(1.5, (n_rows, 8))
    rows = zip(labels, ranks, strict=True)
    return [
        " ".join(f"{c if n < 4 else 'w'}{r}" for n, r in enumerate(rs)) for c, rs in rows
    ], labels


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier(random_state=0).fit(TEXTS, LABELS)


def test_strange_texts_are_turned_away_by_every_method(model):
    texts = [*make_corpus(60, seed=1)[0], *STRANGE]
    answers, probabilities = model.predict(texts), model.predict_proba(texts)
    assert model.classes_.tolist() == ["food", "money", "other", "sport"]
    assert answers[60:].tolist() == ["other"] * 3
    is_kept = model.novelty(texts) <= model.threshold_
    assert is_kept.tolist() == (answers != "other").tolist()
    assert answers[is_kept].tolist() == model.estimator_.predict(texts)[is_kept].tolist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert triage(model, texts)["prediction"].tolist() == answers.tolist()


@pytest.mark.parametrize("recall", [0.7, 0.95])
def test_known_recall_is_met_with_two_classes(recall):
    model = OpenSetClassifier(known_recall=recall, random_state=0).fit(*make_texts(1_000, 0))
    kept = np.mean(model.predict(make_texts(2_000, 1)[0]) != "other")
    sampling_error = np.sqrt(recall * (1 - recall) * (1 / 1_000 + 1 / 2_000))
    assert kept == pytest.approx(recall, abs=3 * sampling_error)
    assert np.mean(model.predict(make_texts(200, 2, "c")[0]) == "other") > 0.95


def test_copies_do_not_vouch_for_each_other():
    texts, labels = make_texts(300, 0)
    model = OpenSetClassifier(random_state=0).fit(texts * 3, np.tile(labels, 3))
    assert np.mean(model.predict(make_texts(500, 1)[0]) != "other") > 0.9


def test_examples_catch_what_only_they_can_tell():
    def with_spam(seed):
        texts, labels = make_texts(400, seed)
        return [f"{t} win" for t in texts[:40]] + texts[40:], ["other"] * 40 + list(labels[40:])

    (texts, labels), (new, _) = with_spam(0), with_spam(1)
    caught = [
        np.mean(OpenSetClassifier(random_state=0).fit(X, y).predict(new[:40]) == "other")
        for X, y in [(texts[40:], labels[40:]), (texts, labels)]
    ]
    assert caught[0] < 0.5 < 0.9 < caught[1]


def test_validation_rows_set_the_threshold_and_may_hold_unknown_ones():
    (held, held_labels), strange = make_texts(99, 1), make_texts(10, 2, "c")[0]
    model = OpenSetClassifier(known_recall=0.8).fit(
        *make_texts(200, 0), X_val=held + strange, y_val=[*held_labels, *["other"] * 10]
    )
    assert (model.predict(held) != "other").sum() == 80


def test_a_frozen_model_is_not_fitted_again():
    inner = make_recipe("nb-svm").fit(*make_texts(200, 0))
    model = OpenSetClassifier(FrozenEstimator(inner)).fit(*make_texts(200, 1))
    assert model.estimator_.estimator is inner
    assert model.predict(["a1 a2 a1 w1 w2", *STRANGE]).tolist() == ["a", *["other"] * 3]


def test_vectors_are_judged_by_their_distance():
    rng = np.random.default_rng(0)
    X = np.eye(3)[np.arange(100) % 2] + rng.normal(0, 0.1, (100, 3))
    model = OpenSetClassifier(LogisticRegression(), -1).fit(X, np.arange(100) % 2)
    assert model.classes_.tolist() == [-1, 0, 1]
    # The last is one that the classifier is sure of.
    assert model.predict([[1, 0, 0], [0, 1, 0], [1, 0, 3]]).tolist() == [0, 1, -1]


def test_numbers_as_labels_stay_numbers():
    codes = pd.factorize(LABELS)[0]
    model = OpenSetClassifier(cv=2, random_state=0).fit(TEXTS, codes)
    assert model.predict([TEXTS[1], STRANGE[0]]).tolist() == [1, "other"]


def test_explain_names_the_words_that_are_strange(model):
    known, strange = explain(model, [TEXTS[0], "足球 比赛 xylophone zebra quartz kiwi lemur"])
    assert (known.label, known.method) == ("food", "contributions")
    assert (strange.label, strange.method) == ("other", "occlusion")
    assert strange.top(1)[0].text.isascii()


@pytest.mark.parametrize("n_rows", [3, 12])
def test_too_few_rows_are_a_warning(n_rows):
    with pytest.warns(UserWarning, match="needs 19 held-out texts"):
        model = OpenSetClassifier().fit(TEXTS[:n_rows], LABELS[:n_rows])
    assert model.predict(TEXTS[:3]).tolist() == LABELS[:3].tolist()


def test_several_labels_a_row_are_refused():
    with pytest.raises(ValueError, match="one label a row"):
        OpenSetClassifier().fit(*make_multilabel_corpus(20))


def test_neighbouring_rows_do_not_vouch_for_each_other():
    def by_authors(seed):
        texts, labels = make_texts(600, seed)
        order = labels.argsort()
        return [f"{texts[row]} name{seed}x{n // 20}" for n, row in enumerate(order)], labels[order]

    model = OpenSetClassifier(known_recall=0.8, random_state=0).fit(*by_authors(0))
    assert np.mean(model.predict(by_authors(1)[0]) != "other") > 0.7
