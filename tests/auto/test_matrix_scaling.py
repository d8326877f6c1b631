import pickle

import numpy as np
import pytest

from sktext import AutoTextClassifier, list_candidates
from sktext.auto.blending import Holdout, fit_matrix_scaling, scale_by_matrix
from sktext.compose.fitting import Rows


def make_grades(n_rows, seed):
    """A text's grade is its share of good words, so no word speaks for the middle one."""
    rng = np.random.default_rng(seed)
    grades = rng.integers(3, size=n_rows)
    texts = [
        " ".join(
            f"{'good' if rng.random() < grade / 2 else 'bad'}{rng.integers(100)}" for _ in range(8)
        )
        for grade in grades
    ]
    return texts, grades


def test_auto_finds_a_middle_class_that_its_member_misses():
    train, test = make_grades(450, seed=0), make_grades(600, seed=1)
    member = list_candidates(train[0])["words svm"]
    model = AutoTextClassifier(candidates=[member], random_state=0).fit(*train)
    assert member.fit(*train).score(*test) < 0.85
    accuracy = pickle.loads(pickle.dumps(model)).score(*test)
    assert accuracy > 0.9
    assert model.leaderboard_.loc["blend", "accuracy"] == pytest.approx(accuracy, abs=0.06)


def test_scores_that_are_right_already_are_left_alone():
    rng = np.random.default_rng(0)
    scores = 2 * rng.normal(size=(500, 10))
    codes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    matrix, held = fit_matrix_scaling(scores, codes, np.ones(500), np.arange(500) < 250)
    assert matrix is None and held is scores


def test_two_classes_that_are_swapped_are_put_back_whatever_is_added_to_a_row():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=600)
    scores = 3.0 * np.eye(3)[codes][:, [1, 0, 2]] + rng.normal(size=(600, 1))
    matrix, held = fit_matrix_scaling(scores, codes, np.ones(600), np.arange(600) < 300)
    assert (held.argmax(axis=1) == codes).all()
    assert np.allclose(scale_by_matrix(scores + 7, matrix) - 7, scale_by_matrix(scores, matrix))


def test_a_class_that_the_validation_rows_lack_is_still_found():
    texts, grades = make_grades(900, seed=0)
    rows = [n for n in range(450, 900) if grades[n] != 0]
    validation = {"X_val": [texts[n] for n in rows], "y_val": grades[rows]}
    model = AutoTextClassifier(candidates=["tfidf-svm"], random_state=0)
    model.fit(texts[:450], grades[:450], **validation)
    assert model.predict(["bad1 bad2 bad3 bad4 bad5 bad6 bad7 bad8"]).tolist() == [0]


def test_labels_that_alternate_do_not_spoil_the_score_of_the_blend():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 2
    texts = [
        f"w{n} {'good' if label != (rng.random() < 0.2) else 'bad'}"
        for n, label in enumerate(labels)
    ]
    model = AutoTextClassifier(candidates=["tfidf-svm"], random_state=0)
    model.fit(texts[:300], labels[:300], X_val=texts[300:], y_val=labels[300:])
    assert model.leaderboard_.loc["blend", "accuracy"] == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("has_validation", [False, True])
def test_copies_share_a_half_or_noise_would_pass_for_a_correction(has_validation):
    texts, grades = make_grades(100, seed=0)
    X, y = np.repeat(texts, 2).tolist(), grades.repeat(2)
    validation = Rows(X, y) if has_validation else None
    holdout = Holdout(Rows(X, y, validation=validation), np.random.default_rng(0))
    held = np.concatenate([fold.held for fold in holdout.folds])
    first, second = (set(held[half] // 2) for half in (holdout.held_halves, ~holdout.held_halves))
    assert min(len(first), len(second)) > 40 and not first & second
