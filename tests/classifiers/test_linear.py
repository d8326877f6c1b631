import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext import (
    LinearSVMClassifier,
    LogisticClassifier,
    NaiveBayesClassifier,
    NBSVMClassifier,
    OnlineLogisticClassifier,
)
from sktext.compose.calibration import fit_scale_and_offsets

LINEAR = [LinearSVMClassifier, LogisticClassifier, NBSVMClassifier, NaiveBayesClassifier]

X, Y = make_classification(1_500, n_informative=6, n_classes=3, flip_y=0.1, random_state=0)


@pytest.mark.parametrize("y", [Y, Y > 0])
def test_the_svm_is_scikit_learns(y):
    expected = LinearSVC(C=0.1, dual=False).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        LinearSVMClassifier(0.1, calibrate=False).fit(X, y).decision_function(X),
        expected,
        atol=1e-3,
    )


def test_the_nb_svm_is_an_svm_on_log_count_ratios():
    present, y = (X > 0).astype(float), Y > 0
    inside, outside = 1 + present[y].sum(0), 1 + present[~y].sum(0)
    ratios = np.log(inside / inside.sum() / (outside / outside.sum()))
    plain, scaled = (
        LinearSVC(C=0.01).fit(m, y).decision_function(m) for m in (present, present * ratios)
    )
    for share in (0, 0.25):
        model = NBSVMClassifier(0.01, plain_share=share, calibrate=False, random_state=0)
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
        predicted = (
            LogisticClassifier(class_weight=class_weight, random_state=0).fit(X, y).predict(X)
        )
        return (predicted if y.ndim == 1 else predicted[:, 1]).sum()

    assert n_found({1: 10}) > n_found("balanced") > n_found(None)


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer, CountVectorizer, HashingVectorizer])
def test_confidence_matches_accuracy_when_most_words_are_seen_once(vectorizer):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3_000)
    clues = np.where(rng.random(len(y)) < 0.8, y, 1 - y)
    texts = [f"clue{c} " + " ".join(f"w{row}x{n}" for n in range(8)) for row, c in enumerate(clues)]
    svm = LinearSVMClassifier(renormalize=vectorizer is TfidfVectorizer, random_state=0)
    model = make_pipeline(vectorizer(), svm)
    model.fit(texts[:2_000], y[:2_000])
    assert model.predict_proba(texts[2_000:]).max(axis=1).mean() == pytest.approx(0.8, abs=0.07)


def test_naive_bayes_is_scikit_learns():
    counts = np.abs(X)
    for y in (Y, Y > 0):
        model = NaiveBayesClassifier(0.5, calibrate=False).fit(counts, y)
        model.scale_ = 1
        expected = MultinomialNB(alpha=0.5).fit(counts, y).predict_proba(counts)
        np.testing.assert_allclose(model.predict_proba(counts), expected)


@pytest.mark.parametrize("cls", [*LINEAR, OnlineLogisticClassifier])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_array, sparse.csc_array])
def test_sparse_arrays_give_what_sparse_matrices_do(cls, form):
    counts, y = np.maximum(X[:200], 0), Y[:200]
    expected = cls(random_state=0).fit(sparse.csr_matrix(counts), y).predict_proba(counts)
    model = cls(random_state=0).fit(form(counts), y)
    np.testing.assert_allclose(model.predict_proba(form(counts)), expected, atol=1e-6)
    wide = sparse.csr_array(counts)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    np.testing.assert_allclose(model.fit(wide, y).predict_proba(wide), expected, atol=1e-6)


def test_merging_the_terms_of_one_row_changes_no_weight():
    rare = sparse.random(300, 2_000, density=0.003, random_state=0)
    terms = sparse.hstack([rare, np.maximum(X[:300], 0) / 5], "csr")
    model = LinearSVMClassifier(calibrate=False, random_state=0).fit(terms, Y[:300])
    for label, coef in enumerate(model.coef_):
        expected = LinearSVC(tol=1e-6).fit(terms, Y[:300] == label).coef_[0]
        np.testing.assert_allclose(coef, expected, atol=0.05)


def test_calibration_depends_on_neither_the_units_nor_an_empty_column():
    rare = sparse.hstack([sparse.csr_matrix(np.abs(X[:400])), sparse.eye(400)], "csr") / 10
    wider = sparse.hstack([rare, sparse.csr_matrix((400, 1))], "csr")
    models = [
        NaiveBayesClassifier(random_state=0).fit(rare, Y[:400]),
        NaiveBayesClassifier(random_state=0).fit(wider, Y[:400]),
    ]
    assert models[0].scale_ == pytest.approx(models[1].scale_, rel=0.02)
    small, large = (
        LinearSVMClassifier(1 / unit**2, random_state=0).fit(rare * unit, Y[:400]).scale_
        for unit in (10, 100)
    )
    assert small == pytest.approx(large, rel=0.2)


@pytest.mark.parametrize(("cls", "C"), [(LinearSVMClassifier, 0.02), (LogisticClassifier, 0.15)])
@pytest.mark.parametrize("shares", [[0.85, 0.15], [0.7, 0.2, 0.1]])
def test_a_small_class_is_found_under_a_strong_penalty(cls, C, shares):
    X, y = make_classification(
        3_000, n_informative=6, n_classes=len(shares), weights=shares, class_sep=2, random_state=0
    )
    train, new = sparse.csr_matrix(X[:2_000] / 50), X[2_000:] / 50
    rough, model = (
        cls(C, calibrate=flag, random_state=0).fit(train, y[:2_000]) for flag in (False, True)
    )
    assert rough.predict(new).astype(bool).mean() < (1 - shares[0]) / 3
    assert model.predict(new).astype(bool).mean() == pytest.approx(1 - shares[0], abs=0.07)
    np.testing.assert_allclose(model.predict_proba(new).mean(axis=0), shares, atol=0.04)


@pytest.mark.parametrize("how", ["fit", "X_val", "stream", "small parts"])
def test_the_online_model_is_calibrated(how):
    def overconfidence(calibrate):
        model = OnlineLogisticClassifier(lr=0.02, calibrate=calibrate, random_state=0)
        if how == "fit":
            model.fit(X[:1_000], Y[:1_000])
        elif how == "X_val":
            model.fit(X[:700], Y[:700], X_val=X[700:1_000], y_val=Y[700:1_000])
        else:
            for rows in np.split(np.arange(1_000), 1 if how == "stream" else 50):
                model.partial_fit(X[rows], Y[rows], classes=[0, 1, 2])
        confidence = model.predict_proba(X[1_000:]).max(axis=1).mean()
        return confidence - model.score(X[1_000:], Y[1_000:])

    assert overconfidence(False) < -0.1
    assert overconfidence(True) == pytest.approx(0, abs=0.07)


@pytest.mark.parametrize("sizes", [[100, 4], [100, 4, 4], [50, 50, *[4] * 10]])
def test_classes_too_small_to_hold_out_are_not_pushed_down(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    rough, model = (
        LinearSVMClassifier(calibrate=flag, random_state=0).fit(X[: len(y)], y)
        for flag in (False, True)
    )
    offsets = (model.intercept_ - rough.intercept_) * model.scale_
    assert not offsets[-1]
    assert offsets.sum() == pytest.approx(0, abs=0.01)


def test_a_class_with_few_held_out_rows_gets_no_offset():
    codes = np.repeat([0, 1, 2], [200, 10, 9])
    _, offsets = fit_scale_and_offsets(np.zeros((219, 3)), codes, np.ones(219), usual=2.0)
    assert offsets[0] > 1 and offsets[1] != 0 and offsets[2] == 0
