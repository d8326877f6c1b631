import joblib
import numpy as np
import pytest
from gensim.models import doc2vec as gensim_doc2vec
from sklearn.linear_model import LogisticRegression

from sktext import Doc2VecIncentive
from sktext.features import doc2vec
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


@pytest.mark.parametrize("sample", [0, 0.01])
@pytest.mark.parametrize("params", ALGORITHMS)
def test_inference_agrees_with_gensims(params, sample, monkeypatch):
    """From the same start and the same random numbers, which gensim leaves to chance."""
    trained, train = [], gensim_doc2vec.Doc2Vec.train
    monkeypatch.setattr(
        gensim_doc2vec.Doc2Vec, "train", lambda m, *a, **k: trained.append(m) or train(m, *a, **k)
    )
    model = small(epochs=5, window=3, sample=sample, **params).fit(TEXTS)
    (theirs,) = trained
    monkeypatch.setattr(
        gensim_doc2vec,
        "pseudorandom_weak_vector",
        lambda size, **_: ((theirs.random.random_sample(size) - 0.5) / size).astype(np.float32),
    )
    monkeypatch.setattr(doc2vec, "_seed_of", lambda _: 7)
    documents = model.tokenizer_.transform([f"unseen {text}" for text in make_corpus(9, 1)[0]])
    for tokens, ours in zip(documents, model.transform(documents), strict=True):
        theirs.random.seed(7)
        np.testing.assert_allclose(ours, theirs.infer_vector(tokens), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_workers_share_the_inference_and_change_no_vector(n_jobs, monkeypatch):
    model = small(epochs=3).fit(TEXTS)
    alone, pools = model.transform(TEXTS), []
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("sktext.base.params.cpu_count", lambda: 2)
    monkeypatch.setattr(doc2vec, "_STEPS_TO_SHARE", 0)
    monkeypatch.setattr(
        doc2vec, "Parallel", lambda n: pools.append(n) or joblib.Parallel(n, max_nbytes=1)
    )
    np.testing.assert_array_equal(model.set_params(n_jobs=n_jobs).transform(TEXTS), alone)
    assert pools == [2, 2]


@pytest.mark.parametrize("normalize", [False, True])
def test_empty_and_unknown_documents_are_zeros(normalize):
    model = small(epochs=1, normalize=normalize).fit(TEXTS)
    assert not model.transform(["", "unseen"]).any()
    assert model.transform([]).shape == (0, 16)


@pytest.mark.parametrize("algorithm", ["dbow", "dm"])
def test_normalizing_keeps_the_directions_and_the_scale(algorithm):
    before, after = (
        small(algorithm=algorithm, normalize=flag).fit_transform(TEXTS) for flag in (False, True)
    )
    lengths, length = np.linalg.norm(before, axis=1, keepdims=True), np.linalg.norm(after[0])
    np.testing.assert_allclose(after, before / lengths * length, atol=1e-5)
    assert lengths.mean() / 2 < length < lengths.mean() * 2


def test_normalizing_makes_the_dm_half_a_third_as_long():
    dbow, dm = np.hsplit(small(normalize=True).fit_transform(TEXTS), 2)
    alone = small(algorithm="dbow", normalize=True).fit_transform(TEXTS)
    np.testing.assert_array_equal(dbow, alone)
    np.testing.assert_allclose(np.linalg.norm(dm, axis=1), np.linalg.norm(dbow[0]) / 3, rtol=1e-5)


def test_tokens_past_ten_thousand_are_trained_and_read():
    body = [f"w{n % 50}" for n in range(10_000)]
    model = small(algorithm="dm", epochs=3).fit([body + ["tail", "end"] * 200, ["tail", "end"]])
    (fitted,) = model.models_
    assert np.abs(fitted["word_vectors"][fitted["words"]["tail"]]).max() > 2 / 8
    first, second = model.transform([[*body, "tail"], [*body, "end"]])
    assert not np.allclose(first, second)


def test_a_nul_token_is_not_the_padding_word():
    model = small(dm_concat=True, epochs=1).fit([["\0", "a"], ["b"]])
    assert len(model.models_[1]["words"]) == 4
    assert model.transform([["\0"]]).any()


def test_unlabelled_text_trains_words_and_adds_no_row():
    model = small()
    assert model.fit_transform(["a b", "c"], unlabelled=["extra words"]).shape == (2, 16)
    assert model.transform(["extra"]).any()


def test_a_small_corpus_gets_more_epochs():
    assert small().fit(TEXTS[:5]).models_[0]["epochs"] == 40


@pytest.mark.parametrize("lam", [-0.1, float("nan"), float("inf"), "0.3", None])
def test_a_bad_lambda_is_refused(lam):
    with pytest.raises(ValueError, match="lam must be a number of at least 0"):
        small(lam=lam).fit(TEXTS)
