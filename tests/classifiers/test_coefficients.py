"""Linear models with many classes."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import sktext
from sktext import explain, make_recipe
from sktext.base import labels as label_codes
from sktext.classifiers import coefficients, online

CLASSES = [
    sktext.LinearSVMClassifier,
    sktext.LogisticClassifier,
    sktext.NBSVMClassifier,
    sktext.NaiveBayesClassifier,
    sktext.OnlineLogisticClassifier,
]


def make_topics(n_rows, seed, n_classes=30):
    """Texts with two of their class's five words, and six of a thousand others."""
    rng, labels = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    words = [
        [f"c{label}x{n}" for n in rng.integers(5, size=2)]
        + [f"w{n}" for n in rng.integers(1_000, size=6)]
        for label in labels
    ]
    return list(map(" ".join, words)), labels


TEXTS, Y = make_topics(300, 0)
NEW_TEXTS, NEW_Y = make_topics(300, 1)
TERMS = TfidfVectorizer().fit(TEXTS)
X, NEW_X = TERMS.transform(TEXTS), TERMS.transform(NEW_TEXTS)


@pytest.mark.parametrize("cls", CLASSES)
def test_a_pruned_model_is_small_and_as_accurate(cls):
    whole, pruned = (cls(max_weights=n, random_state=0).fit(X, Y) for n in (None, 3_000))
    assert 1_500 < pruned.weights_.nnz <= 3_000
    assert len(pickle.dumps(pruned)) < len(pickle.dumps(whole)) / 3
    assert pruned.score(NEW_X, NEW_Y) >= whole.score(NEW_X, NEW_Y) - 0.01 > 0.8
    reloaded = pickle.loads(pickle.dumps(pruned))
    np.testing.assert_array_equal(reloaded.predict_proba(NEW_X), pruned.predict_proba(NEW_X))

    assert type(pruned.coef_) is np.ndarray and pruned.coef_.shape == whole.coef_.shape
    odds = np.exp((NEW_X @ pruned.coef_.T + pruned.intercept_) * pruned.scale_)
    expected = odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(pruned.predict_proba(NEW_X.toarray()), expected, atol=1e-4)


@pytest.mark.parametrize("y", [Y, np.eye(30)[Y]])
def test_sparse_naive_bayes_loses_nothing(y):
    whole, pruned = (
        sktext.NaiveBayesClassifier(max_weights=n, random_state=0).fit(X, y) for n in (None, X.nnz)
    )
    assert sparse.issparse(pruned.weights_)
    np.testing.assert_allclose(pruned.coef_, whole.coef_, atol=1e-5)
    np.testing.assert_allclose(pruned.predict_proba(NEW_X), whole.predict_proba(NEW_X), atol=1e-4)


def test_pruning_by_columns_keeps_the_largest_of_all():
    rng = np.random.default_rng(0)
    weights, rows = rng.normal(size=(50, 40)), rng.random((9, 50))
    sizes = np.abs(weights) * np.linalg.norm(rows, axis=0)[:, None]
    kept = coefficients.collect(iter(weights.T), weights.shape, 100, rows).toarray()
    expected = np.where(sizes >= np.sort(sizes, axis=None)[-100], weights, 0)
    np.testing.assert_allclose(kept, expected, rtol=1e-6)


def test_a_stream_in_sparse_weights_learns_what_a_dense_one_does(monkeypatch):
    # Columns that no row uses make the model sparse, with room for every weight that it learns.
    def stream(max_weights):
        model = sktext.OnlineLogisticClassifier(
            batch_size=16, max_weights=max_weights, random_state=0
        )
        for rows in np.split(np.arange(300), 3):
            model = pickle.loads(pickle.dumps(model.partial_fit(wide[rows], Y[rows])))
        return model

    wide = sparse.hstack([X, sparse.csr_matrix(X.shape)], "csr")
    dense = stream(None)
    monkeypatch.setattr(online, "_MOST_DENSE", 10_000)
    model = stream(31 * X.shape[1])
    assert sparse.issparse(model.weights_)
    np.testing.assert_allclose(model.predict_proba(wide), dense.predict_proba(wide), atol=1e-5)


def test_auto_keeps_no_more_weights_than_x_has_values(monkeypatch):
    monkeypatch.setattr(coefficients, "_FEWEST_WEIGHTS", 10)
    assert sktext.LinearSVMClassifier(calibrate=False).fit(X, Y).weights_.nnz <= X.nnz


@pytest.mark.parametrize("recipe", ["tfidf-svm", "hashed-logistic"])
def test_a_pruned_model_is_explained_exactly(recipe):
    params = {"hash__n_features": 4_096} if recipe == "hashed-logistic" else {}
    model = make_recipe(recipe, clf__max_weights=3_000, **params).fit(TEXTS, Y)
    found = explain(model, NEW_TEXTS[7:8])[0]
    score = model[:-1].transform(NEW_TEXTS[7:8]) @ model[-1].coef_[found.label]
    assert found.method == "contributions" and found.label == 7
    assert sum(span.weight for span in found.spans) == pytest.approx(score[0], abs=1e-5)


def test_coefficients_can_be_edited():
    model = sktext.LinearSVMClassifier(calibrate=False).fit(X, Y)
    model.coef_[3] = 100
    assert set(model.predict(X)) == {3}
    model.coef_ = np.roll(model.coef_, 1, axis=0)
    assert set(model.predict(X)) == {4}


@pytest.mark.parametrize("cls", CLASSES)
def test_ids_as_labels_are_refused(cls):
    ids = np.arange(label_codes.MAX_CLASSES + 1)
    with pytest.raises(ValueError, match="20,001 classes, and the limit is 20,000"):
        cls().fit(np.ones((len(ids), 1)), ids)


def test_merging_the_rarest_classes_meets_the_limit(monkeypatch):
    monkeypatch.setattr(label_codes, "MAX_CLASSES", 29)
    model = sktext.NaiveBayesClassifier()
    with pytest.raises(ValueError, match="merge the rarest"):
        model.fit(X, Y)
    assert model.fit(X, Y.clip(0, 28)).score(NEW_X, NEW_Y.clip(0, 28)) > 0.8
