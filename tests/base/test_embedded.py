import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sktext import BPNNClassifier, EmbeddedDocuments, LDATopics, TfidfWeighter, Word2VecEmbedder
from sktext.base.tokens import TokenIds
from tests.support import make_corpus, shrink

TOKENS = TokenIds.from_tokens([["a", "b", "?"], [], ["?"], ["b", "b"]])
VECTORS = np.array([[1, 0], [0, 2]], np.float32)


def embed(**fields):
    return EmbeddedDocuments(TOKENS, VECTORS, np.array([0, 1, -1]), **fields)


def test_pooling_weighs_known_tokens_and_appends_document_vectors():
    np.testing.assert_array_equal(embed(), [[0.5, 1], [0, 0], [0, 0], [0, 2]])
    weights, extra = np.arange(1, 7, dtype=np.float32), np.arange(4.0)[:, None]
    documents = embed(pooling="sum", weights=weights, document_vectors=extra)
    assert documents.shape == (4, 3)
    np.testing.assert_array_equal(documents, [[1, 4, 0], [0, 0, 1], [0, 0, 2], [0, 22, 3]])


@pytest.mark.parametrize(
    "key", [np.s_[1:], np.s_[::-1], [3, 0, 0], np.arange(4) > 1, np.s_[[0, 3], ...], np.s_[[-1], :]]
)
def test_selecting_rows_keeps_the_tokens(key):
    documents = embed(weights=np.arange(6, dtype=np.float32), document_vectors=np.eye(4))
    assert isinstance(documents[key], EmbeddedDocuments)
    assert documents[key].vectors is VECTORS
    np.testing.assert_array_equal(documents[key], np.asarray(documents)[key])


@pytest.mark.parametrize("key", [0, -1, np.s_[:, 1], np.s_[3, 1], np.s_[:2, :1]])
def test_other_indexing_acts_on_the_pooled_array(key):
    np.testing.assert_array_equal(embed()[key], np.asarray(embed())[key], strict=True)


@pytest.mark.parametrize(
    "steps",
    [
        [RandomForestClassifier(10, random_state=0)],
        [StandardScaler(), PCA(5), SVC()],
        [make_union(PCA(2), StandardScaler()), LogisticRegression()],
        [CalibratedClassifierCV(shrink(BPNNClassifier()), cv=2)],
        [StackingClassifier([("svm", SVC()), ("net", shrink(BPNNClassifier()))], cv=2)],
    ],
)
def test_it_passes_through_scikit_learn(steps, tmp_path):
    features = [Word2VecEmbedder(12, random_state=0), TfidfWeighter(), LDATopics(6, random_state=0)]
    pipeline = make_pipeline(*features, *steps, memory=str(tmp_path)).fit(*make_corpus(300))
    assert pipeline.score(*make_corpus(30, seed=1)) > 0.7


@pytest.mark.parametrize(
    "steps", [[StandardScaler(), BPNNClassifier()], [BaggingClassifier(BPNNClassifier())]]
)
def test_a_network_given_the_pooled_array_says_so(steps):
    with pytest.raises(ValueError, match="only their pooled vectors"):
        make_pipeline(Word2VecEmbedder(4), *steps).fit(*make_corpus())
