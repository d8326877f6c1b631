import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from sktext import AutoTextClassifier
from sktext.reporting.scores import score_model
from sktext.selection import search
from sktext.selection.blending import fit_blend
from sktext.selection.clock import Clock
from tests.support import (
    assert_same,
    make_corpus,
    make_multilabel_corpus,
    make_noisy_corpus,
    shrink,
)

NEW_TEXTS, NEW_LABELS = make_corpus(60, seed=1)


def auto(**params):
    return AutoTextClassifier(**{"random_state": 0, "device": "cpu"} | params)


def tick(monkeypatch):
    """Make a second pass at each look at the clock, so that no test depends on real time."""
    seconds = itertools.count()
    monkeypatch.setattr(Clock, "elapsed", property(lambda _: float(next(seconds))))


def test_probabilities_are_honest_and_the_leaderboard_lists_the_members():
    model = auto().fit(*make_noisy_corpus(450))
    scores = score_model(model, *make_noisy_corpus(3_000, seed=1))
    assert scores["accuracy"] > 0.76 and scores["calibration_error"] < 0.07
    board = model.leaderboard_.drop("blend")
    assert board["weight"].sum() == pytest.approx(1)
    assert set(board.index[board["weight"] > 0]) == {member["name"] for member in model.members_}
    assert (board["note"] == "adds nothing").any()


def test_doubled_rows_do_not_flatter_the_leaderboard():
    texts, labels = make_corpus(200)
    labels = np.random.default_rng(0).permutation(labels)
    assert auto().fit(texts * 2, np.tile(labels, 2)).leaderboard_["accuracy"].max() < 0.48


def test_replies_under_one_title_do_not_flatter_the_leaderboard():
    X = pd.DataFrame({"title": [f"re t{n // 3}" for n in range(450)], "text": make_corpus(450)[0]})
    labels = np.random.default_rng(0).integers(2, size=150).repeat(3)
    assert auto().fit(X, labels).leaderboard_["accuracy"].max() < 0.65


@pytest.mark.parametrize("has_validation", [False, True])
@pytest.mark.parametrize("make", [make_corpus, make_multilabel_corpus])
def test_networks_and_an_encoder_can_join(make, has_validation, encoder_folder, monkeypatch):
    def keep_all(scores, *_):
        return np.ones(len(scores)), np.zeros(3)

    monkeypatch.setattr(search, "_FEWEST_ROWS_FOR_NETWORKS", 0)
    monkeypatch.setattr(search, "clone", lambda model, clone=search.clone: shrink(clone(model)))
    monkeypatch.setattr("sktext.selection.auto.fit_blend", keep_all)
    validation = (
        dict(zip(["X_val", "y_val"], make(30, seed=2), strict=True)) if has_validation else {}
    )
    model = auto(encoder=encoder_folder).fit(*make(90), **validation)
    names = {member["name"] for member in model.members_}
    assert {"encoder logistic", "vectors svm", "textcnn", "bilstm"} <= names
    assert has_validation == (set(model.leaderboard_["held_out_rows"]) == {30})
    assert model.score(*make(60, seed=1)) > 0.8
    reloaded = pickle.loads(pickle.dumps(model))
    assert_same(reloaded.predict_proba(NEW_TEXTS), model.predict_proba(NEW_TEXTS))


def test_titles_count_apart_from_bodies():
    def frame(n_rows, seed):
        titles, labels = make_corpus(n_rows, seed)
        bodies = np.random.default_rng(seed).permutation(titles)
        return pd.DataFrame({"title": titles, "text": bodies}), labels

    assert auto().fit(*frame(150, 0)).score(*frame(90, 1)) > 0.95


def test_a_target_metric_favours_the_rare_class():
    texts, labels = ["rare or not"] * 40 + ["usual"] * 360, [1, 0, 0, 0] * 10 + [0] * 360
    texts = [f"{text} {row}" for row, text in enumerate(texts)]
    plain, aimed = (auto(metric=m).fit(texts, labels) for m in ("accuracy", "balanced_accuracy"))
    new, truth = ["rare or not", "usual"], [1, 0]
    assert [balanced_accuracy_score(truth, m.predict(new)) for m in (plain, aimed)] == [0.5, 1]


def test_out_of_time_it_returns_the_best_so_far(monkeypatch):
    tick(monkeypatch)
    model = auto(time_limit=45).fit(*make_corpus(600))
    notes = model.leaderboard_["note"]
    assert notes["vectors and networks"] == "no time" != notes["words svm"]
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9


def test_it_warns_when_even_the_cheapest_model_is_late(monkeypatch):
    tick(monkeypatch)
    with pytest.warns(UserWarning, match="cheapest model alone"):
        model = auto(time_limit=1).fit(*make_corpus())
    assert [member["name"] for member in model.members_] == ["words svm"]
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9
    tick(monkeypatch)
    raised = model.set_params(time_limit=45).fit(*make_corpus())
    assert raised.leaderboard_["note"]["words bayes"] != "no time"


def test_with_too_many_classes_for_the_time_it_uses_naive_bayes(monkeypatch):
    tick(monkeypatch)
    monkeypatch.setattr(search, "_TRIAL_CLASSES", 2)
    texts, labels = [f"word{n % 100} other{n % 7}" for n in range(500)], np.arange(500) % 100
    model = auto(time_limit=40).fit(texts, labels)
    assert [member["name"] for member in model.members_] == ["words bayes"]
    assert model.leaderboard_["note"]["SVMs and networks"] == "no time"
    assert model.score(texts, labels) == 1


def test_a_blend_weighs_what_helps_and_drops_noise():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=2_000)
    a, b, noise = (s * np.eye(3)[codes] + rng.normal(size=(2_000, 3)) for s in (1, 1, 0))
    weights, _ = fit_blend([a, b[:1_000], noise], codes, np.ones(2_000), lambda: True)
    assert weights == pytest.approx([1, 1, 0], abs=0.2) and weights[2] == 0
