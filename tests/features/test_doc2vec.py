import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sktext import Doc2VecIncentive
from tests.support import make_corpus

TEXTS, LABELS = make_corpus(300)
ALGORITHMS = [{"algorithm": "dbow"}, {"algorithm": "dm"}, {"algorithm": "dm", "dm_concat": True}]


def small(**params):
    return Doc2VecIncentive(**{"vector_size": 8, "sample": 0, "random_state": 0} | params)


@pytest.mark.parametrize("params", ALGORITHMS)
def test_each_algorithm_tells_topics_apart_and_inference_changes_nothing(params):
    model = small(estimator=LogisticRegression(), window=2, **params).fit(TEXTS, LABELS)
    before = joblib.hash(model.models_)
    # Concatenation learns word order, of which this corpus has none. Chance is a third.
    assert model.score(*make_corpus(60, seed=1)) > (0.5 if model.dm_concat else 0.8)
    assert joblib.hash(model.models_) == before


def test_both_is_dbow_followed_by_dm():
    parts = [small(epochs=2, **params).fit_transform(TEXTS) for params in ALGORITHMS[:2]]
    np.testing.assert_array_equal(small(epochs=2).fit_transform(TEXTS), np.hstack(parts))


def test_threads_change_no_inferred_vector():
    model = small(epochs=3).fit(TEXTS)
    alone = model.transform(TEXTS)
    np.testing.assert_array_equal(model.set_params(n_jobs=-1).transform(TEXTS), alone)


def test_empty_and_unknown_documents_are_zeros():
    assert not small(epochs=1).fit(TEXTS).transform(["", "unseen"]).any()


def test_tokens_past_ten_thousand_are_trained_and_read():
    body = [f"w{n % 50}" for n in range(10_000)]
    model = small(algorithm="dm", epochs=3).fit([body + ["tail", "end"] * 200])
    (fitted,) = model.models_
    assert np.abs(fitted["word_vectors"][fitted["words"]["tail"]]).max() > 2 / 8
    first, second = model.transform([[*body, "tail"], [*body, "end"]])
    assert not np.allclose(first, second)


def test_a_nul_token_is_not_the_padding_word():
    model = small(dm_concat=True, epochs=1).fit([["\0", "a"], ["b"]])
    assert len(model.models_[1]["words"]) == 4
    assert model.transform([["\0"]]).any()


def test_unlabelled_text_trains_words_and_adds_no_row():
    model = small(unlabelled=["extra words"])
    assert model.fit_transform(["a b", "c"]).shape == (2, 16)
    assert model.transform(["extra"]).any()


def test_a_small_corpus_gets_more_epochs():
    assert small().fit(TEXTS[:5]).models_[0]["epochs"] == 40


@pytest.mark.parametrize("lam", [-0.1, float("nan"), float("inf"), "0.3", None])
def test_a_bad_lambda_is_refused(lam):
    with pytest.raises(ValueError, match="lam must be a number of at least 0"):
        small(lam=lam).fit(TEXTS)
