import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from sktext import LinearSVMClassifier
from sktext.classifiers import linear, svm

RNG = np.random.default_rng(0)
Y = RNG.integers(5, size=2_000)
CLUES = np.eye(5)[Y].repeat(4, axis=1) * (RNG.random((2_000, 20)) < 0.6)
X = sparse.csr_matrix(np.hstack([CLUES + (RNG.random((2_000, 20)) < 0.02), np.ones((2_000, 1))]))


@pytest.mark.parametrize("guess", [None, np.where(Y == 0, 2.0, -2.0) * RNG.normal(1.5, 1, 2_000)])
def test_a_working_set_gives_the_svm_of_all_the_rows(guess, monkeypatch):
    expected = LinearSVC(tol=1e-6).fit(X, Y == 0).decision_function(X)
    sizes, fit = [], LinearSVC.fit
    monkeypatch.setattr(svm, "FEWEST_TO_SCREEN", 0)
    monkeypatch.setattr(LinearSVC, "fit", lambda m, *a: sizes.append(len(a[1])) or fit(m, *a))
    coef, intercept = svm.fit_svm(X, Y == 0, np.ones(len(Y)), 1.0, 0, guess)
    assert max(sizes) < len(Y) / 2
    np.testing.assert_allclose(X @ coef + intercept, expected, atol=0.15)


def test_scaled_terms_give_coefficients_for_the_matrix_as_given():
    present, y = X.sign().toarray(), Y == 0
    inside, outside = 1 + present[y].sum(axis=0), 1 + present[~y].sum(axis=0)
    scales = np.abs(np.log(inside / inside.sum() * outside.sum() / outside))
    scaled = X.toarray() * scales
    scaled *= np.linalg.norm(X.data) / np.linalg.norm(scaled)
    expected = LinearSVC(C=0.01, dual=False).fit(scaled, y).decision_function(scaled)
    model = LinearSVMClassifier(0.01, scale_terms=True, calibrate=False).fit(X.toarray(), y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-3)


def test_terms_are_scaled_only_with_many_rows_in_each_class(monkeypatch):
    model = LinearSVMClassifier(scale_terms="auto")
    assert not model.fit(X, Y == 0).scale_terms_
    monkeypatch.setattr(linear, "_ROWS_TO_SCALE", len(Y))
    assert model.fit(X, Y == 0).scale_terms_
    assert not model.fit(X, Y).scale_terms_
    with pytest.raises(ValueError, match="scale_terms must be"):
        model.set_params(scale_terms="yes").fit(X, Y)


@pytest.mark.parametrize("max_weights", [None, 50])
def test_one_row_is_scored_and_checked_as_many_are(max_weights):
    model = LinearSVMClassifier(max_weights=max_weights).fit(X, Y)
    rows = sparse.vstack([X[:5], X[0] * 0], "csr")
    rows.eliminate_zeros()
    alone = np.vstack([model.predict_proba(row) for row in rows])
    np.testing.assert_allclose(alone, model.predict_proba(rows), rtol=1e-5)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X[0] * np.nan)
    with pytest.raises(ValueError, match="expecting 21 features"):
        model.predict(X[0, :5])
