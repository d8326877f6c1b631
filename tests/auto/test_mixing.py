import pickle

import numpy as np
import pytest

from sktext import AutoTextClassifier, list_candidates
from sktext.auto.mixing import fit_mixing, mix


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
    mixing, held = fit_mixing(scores, codes, np.ones(500))
    assert mixing is None and held is scores


def test_two_classes_that_are_swapped_are_put_back_whatever_is_added_to_a_row():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=600)
    scores = 3.0 * np.eye(3)[codes][:, [1, 0, 2]] + rng.normal(size=(600, 1))
    mixing, held = fit_mixing(scores, codes, np.ones(600))
    assert (held.argmax(axis=1) == codes).all()
    assert np.allclose(mix(scores + 7, mixing) - 7, mix(scores, mixing))
