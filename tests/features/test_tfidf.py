import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from sktext import JiebaTokenizer, TfidfWeighter, Word2VecEmbedder
from tests.support import make_corpus

TRAIN, NEW = (JiebaTokenizer().fit_transform(make_corpus(40, seed)[0]).tolist() for seed in (0, 1))
NEW += [[], ["unseen"], ["足球", "unseen", "比赛"]]


def twice(documents):
    """Each document and another that ends differently, so that its terms are stored as text."""
    return [*documents, *([*document, "too"] for document in documents)]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"ngram_range": (1, 3), "min_df": 2, "sublinear_tf": True},
        {"ngram_range": (2, 2), "min_df": 2},
        {"ngram_range": (1, 2), "min_df": 3, "binary": True, "norm": None},
    ],
)
def test_the_matrix_is_scikit_learns(params):
    ours = TfidfWeighter(**params).fit(TRAIN)
    reference = TfidfVectorizer(tokenizer=list, preprocessor=list, token_pattern=None, **params)
    reference.fit(TRAIN)
    names = ours.get_feature_names_out().tolist()
    assert sorted(names) == reference.get_feature_names_out().tolist()
    expected = reference.transform(NEW).toarray()[:, [reference.vocabulary_[n] for n in names]]
    np.testing.assert_allclose(ours.transform(NEW).toarray(), expected)


def test_the_papers_formula_as_a_matrix_and_as_token_weights():
    documents = [["a", "a", "b", "rare"], ["b"], ["a", "b"]]
    a, b, rare = (np.log(3 / (df + 0.01)) for df in (2, 3, 1))
    weighter = TfidfWeighter(idf="paper", norm="length")
    np.testing.assert_allclose(
        weighter.fit_transform(documents).toarray()[0], [rare / 4, a / 2, b / 4]
    )
    # "rare" has no vector, and still counts towards the length.
    embedded = Word2VecEmbedder(4, min_count=2).fit_transform(documents)
    weights = weighter.fit_transform(embedded).weights
    np.testing.assert_allclose(weights[:4], [a / 2, a / 2, b / 4, rare / 4], rtol=1e-6)


def test_token_weights_average_one_and_a_new_word_is_the_rarest():
    embedder = Word2VecEmbedder(4).fit(TRAIN)
    weighter = TfidfWeighter().fit(embedder.transform(TRAIN))
    weights = weighter.transform(embedder.transform([["。", "足球", "unseen"]])).weights
    assert weights.mean() == pytest.approx(1)
    assert weights[0] < weights[1] < weights[2]


def test_titles_get_their_own_normalised_columns():
    frame = pd.DataFrame({"title": ["a", "", ""], "text": ["b b", "a", "b b"]})
    weighter = TfidfWeighter(ngram_range=(1, 2), idf=None, tokenizer=JiebaTokenizer(titles="apart"))
    matrix = weighter.fit_transform(frame).toarray()[:2]
    assert weighter.get_feature_names_out().tolist() == ["a", "b", "b b", "title: a"]
    np.testing.assert_allclose(matrix, [[*np.array([1, 2, 1]) / 6**0.5, 1], [1, 0, 0, 0]])
    np.testing.assert_allclose(weighter.transform(["a"]).toarray(), [[1, 0, 0, 0]])


def test_character_ngrams_cross_tokens_and_skip_documents_without_chinese():
    weighter = TfidfWeighter(char_ngram_range=(2, 2), idf=None)
    documents = [["only", "english"], ["服务", "ok", "98"]]
    matrix = weighter.fit(twice(documents)).transform(documents).toarray()
    names = weighter.get_feature_names_out()
    pairs = {"chars: 服 务", "chars: 务 ok", "chars: ok 9", "chars: 9 8"}
    assert set(names[matrix[1] > 0]) == {"服务", "ok", "98"} | pairs
    np.testing.assert_allclose((matrix**2).sum(axis=1), [1, 2])
    assert weighter.fit_transform(["only english"]).shape == (1, 2)


def test_max_features_keeps_the_commonest():
    weighter = TfidfWeighter(max_features=2).fit(["a b c", "b c", "c"])
    assert weighter.get_feature_names_out().tolist() == ["b", "c"]


def test_mistakes_are_explained():
    embedded = Word2VecEmbedder(4).fit_transform(TRAIN)
    with pytest.warns(UserWarning, match="ngram_range=.* has no effect"):
        weighter = TfidfWeighter(ngram_range=(1, 2)).fit(embedded)
    with pytest.raises(ValueError, match="fitted on EmbeddedDocuments"):
        weighter.transform(TRAIN)
    with pytest.raises(ValueError, match="no terms"):
        TfidfWeighter(min_df=2).fit(["a", "b"])
    assert TfidfWeighter(min_df=1).fit_transform(["a", "b"]).shape == (2, 2)
    with pytest.raises(ValueError, match=r"lower .* ngram_range"):
        TfidfWeighter(ngram_range=(2, 2)).fit(["a", "b"])
    assert weighter.transform(embedded).weights.mean() == pytest.approx(1)


def test_characters_take_their_share_only_in_chinese_documents():
    weighter = TfidfWeighter(char_ngram_range=(1, 2), char_share=0.8)
    documents = [["only", "english"], ["服务", "很", "好"]]
    squares = weighter.fit(documents).transform(documents).toarray() ** 2
    is_char = np.array([name.startswith("chars: ") for name in weighter.get_feature_names_out()])
    np.testing.assert_allclose(squares[:, ~is_char].sum(axis=1), [1, 0.4])
    np.testing.assert_allclose(squares[:, is_char].sum(axis=1), [0, 1.6])


def test_a_word_in_an_alphabet_keeps_its_weight_among_chinese():
    def weights(share):
        weighter = TfidfWeighter(char_ngram_range=(1, 2), char_share=share)
        row = weighter.fit_transform(twice([["银行", "bank"], ["足球", "goal"]])).toarray()[0]
        return dict(zip(weighter.get_feature_names_out(), row, strict=True))

    even, uneven = weights(0.5), weights(0.8)
    assert uneven["bank"] == even["bank"] > 0 and uneven["chars: bank"] == even["chars: bank"]
    assert uneven["银行"] == pytest.approx(even["银行"] * 0.4**0.5)


@pytest.mark.parametrize("has_titles", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"ngram_range": (1, 2), "char_ngram_range": (1, 2), "char_share": 0.8},
        {"ngram_range": (2, 3), "char_ngram_range": (1, 3), "min_df": 2, "norm": "mean"},
        {"ngram_range": (1, 40), "sublinear_tf": True, "max_features": 30, "norm": "length"},
        {"binary": True, "idf": "paper", "norm": None},
    ],
)
def test_a_few_documents_get_the_rows_that_they_get_among_many(params, has_titles):
    texts = [*make_corpus(20)[0], "iPhone 15 很好很好 很好", "good good food", "", "鼐", "!"]
    X = pd.DataFrame({"text": texts} | ({"title": texts[::-1]} if has_titles else {}))
    tfidf = TfidfWeighter(tokenizer=JiebaTokenizer(titles="apart"), **params).fit(X[3:-2])
    expected = tfidf.transform(X)
    for size in (1, 3):
        for start in range(0, len(X), size):
            rows, wanted = tfidf.transform(X[start : start + size]), expected[start : start + size]
            rows.check_format()
            assert rows.indices.tolist() == wanted.indices.tolist()
            np.testing.assert_allclose(rows.toarray(), wanted.toarray(), rtol=1e-12)
