import numpy as np
import pytest

from sktext import LDATopics, Word2VecEmbedder
from sktext.system.extras import import_quietly
from tests.support import TOPICS

RNG = np.random.default_rng(0)
DOCUMENTS = [RNG.choice(words, 12).tolist() for words in list(TOPICS.values()) * 30]


@pytest.fixture(scope="module")
def lda():
    return LDATopics(3, random_state=0).fit([[], *DOCUMENTS])


def test_it_recovers_planted_topics(lda):
    assert sorted(map(sorted, lda.top_words(6))) == sorted(map(sorted, TOPICS.values()))
    np.testing.assert_allclose(lda.components_.sum(axis=1), 1, rtol=1e-5)


def test_folding_in_is_twenty_steps_of_em(lda):
    document = ["足球", "足球", "bank", "unseen", "goal"]
    shares = np.full(3, 1 / 3)
    for _ in range(20):
        totals = np.full(3, 1 / 3)
        for word in filter(lda.vocabulary_.__contains__, document):
            joint = shares * lda.components_[:, lda.vocabulary_[word]]
            totals += joint / joint.sum()
        shares = totals / totals.sum()
    np.testing.assert_allclose(lda.transform([document])[0], shares, rtol=1e-5)


def test_empty_and_unknown_documents_get_the_prior(lda):
    np.testing.assert_allclose(lda.transform([[], ["unseen"]]), 1 / 3)


def test_the_sampler_keeps_the_papers_priors(monkeypatch):
    tomotopy, models = import_quietly("tomotopy"), []
    make = tomotopy.LDAModel
    monkeypatch.setattr(tomotopy, "LDAModel", lambda **k: models.append(make(**k)) or models[0])
    LDATopics(4, n_iterations=55).fit(DOCUMENTS)
    np.testing.assert_allclose([*models[0].alpha, models[0].eta], [0.25] * 4 + [0.01])
    assert models[0].global_step == 55


def test_topics_are_attached_to_embedded_documents(lda):
    embedded = Word2VecEmbedder(4, max_vocabulary=2).fit_transform(DOCUMENTS)
    fused = lda.transform(embedded)
    assert fused.shape == (90, 7)
    np.testing.assert_array_equal(fused.document_vectors, lda.transform(DOCUMENTS))


def test_nothing_to_learn_from_is_an_error():
    with pytest.raises(ValueError, match="empty"):
        LDATopics().fit(["", " "])
    with pytest.raises(ValueError, match="Lower min_count"):
        LDATopics(min_count=2).fit(["a b"])


def test_odd_tokens_and_several_threads_train():
    lda = LDATopics(2, n_jobs=2).fit([["\ud800", "\0", "", "a b", last] for last in "cde"])
    assert set(lda.top_words()[0]) == {"\ud800", "\0", "", "a b"}
