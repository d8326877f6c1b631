import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext import LinearSVMClassifier, LogisticClassifier, NBSVMClassifier

X, Y = make_classification(1_500, n_informative=6, n_classes=3, flip_y=0.1, random_state=0)


@pytest.mark.parametrize("y", [Y, Y > 0])
def test_the_svm_is_scikit_learns(y):
    expected = LinearSVC(C=0.1, dual=False).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        LinearSVMClassifier(0.1).fit(X, y).decision_function(X), expected, atol=1e-3
    )


def test_the_nb_svm_is_an_svm_on_log_count_ratios():
    present, y = (X > 0).astype(float), Y > 0
    inside, outside = 1 + present[y].sum(0), 1 + present[~y].sum(0)
    ratios = np.log(inside / inside.sum() / (outside / outside.sum()))
    plain, scaled = (
        LinearSVC(C=0.01).fit(m, y).decision_function(m) for m in (present, present * ratios)
    )
    for share in (0, 0.25):
        model = NBSVMClassifier(0.01, plain_share=share, random_state=0)
        scores = model.fit(sparse.csr_matrix(present), y).decision_function(present)
        np.testing.assert_allclose(scores, share * plain + (1 - share) * scaled, atol=0.03)
    with pytest.raises(ValueError, match="Negative values"):
        NBSVMClassifier().fit(X, Y)


@pytest.mark.parametrize("cls", [LinearSVMClassifier, LogisticClassifier])
def test_confidence_matches_accuracy_even_when_scores_are_tiny(cls):
    model = cls(C=1e-4, random_state=0).fit(X[:1_000], Y[:1_000])
    confidence = model.predict_proba(X[1_000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[1_000:], Y[1_000:]), abs=0.07)


def test_repeated_noise_does_not_look_learnable():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(200, 400)), rng.integers(2, size=200)
    model = LogisticClassifier(random_state=0).fit(
        np.tile(noise[:100], (4, 1)), np.tile(y[:100], 4)
    )
    assert log_loss(y[100:], model.predict_proba(noise[100:])) < 0.8


def test_labels_that_all_rows_have_or_none():
    y = np.column_stack([Y > 0, np.ones(len(Y)), np.zeros(len(Y))])
    assert (LinearSVMClassifier().fit(X, y).predict(X)[:, 1:] == [1, 0]).all()


@pytest.mark.parametrize("y", [(Y == 0).astype(int), np.eye(3)[Y]])
def test_class_weight_raises_recall(y):
    def n_found(class_weight):
        predicted = LogisticClassifier(class_weight=class_weight).fit(X, y).predict(X)
        return (predicted if y.ndim == 1 else predicted[:, 1]).sum()

    assert n_found({1: 10}) > n_found("balanced") > n_found(None)


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer, CountVectorizer, HashingVectorizer])
def test_confidence_matches_accuracy_when_most_words_are_seen_once(vectorizer):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3_000)
    clues = np.where(rng.random(len(y)) < 0.8, y, 1 - y)
    texts = [f"clue{c} " + " ".join(f"w{row}x{n}" for n in range(8)) for row, c in enumerate(clues)]
    model = make_pipeline(vectorizer(), LinearSVMClassifier(random_state=0))
    model.fit(texts[:2_000], y[:2_000])
    assert model.predict_proba(texts[2_000:]).max(axis=1).mean() == pytest.approx(0.8, abs=0.07)
