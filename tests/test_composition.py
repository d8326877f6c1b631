"""sktext's estimators inside scikit-learn's, and the other way round."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sktext
from sktext import JiebaTokenizer, LDATopics, TextCleaner, TfidfWeighter, Word2VecEmbedder
from sktext.compose.nesting import last_step, walk
from tests.support import assert_same, make_corpus, make_multilabel_corpus, shrink

TEXTS, LABELS = make_corpus()
TOKENS = JiebaTokenizer("char").fit_transform(TEXTS)
FRAME = pd.DataFrame({"title": TEXTS[::-1], "text": TEXTS}, index=range(59, -1, -1))


def test_pandas_output_keeps_rows_aligned_under_a_shuffled_index():
    topics = make_pipeline(TextCleaner(), JiebaTokenizer(), shrink(LDATopics()), StandardScaler())
    columns = ColumnTransformer([("topics", topics, "text"), ("n", "passthrough", ["n"])])
    frame = FRAME.assign(n=range(60))
    expected = clone(columns).fit_transform(frame)
    assert_same(columns.set_output(transform="pandas").fit_transform(frame).to_numpy(), expected)


def test_feature_names_pass_through_preprocessing():
    model = make_pipeline(TextCleaner(), JiebaTokenizer(), TfidfWeighter()).fit(TEXTS)
    assert "足球" in model.get_feature_names_out()


def test_embedded_documents_take_a_weight_in_a_union():
    embedder = shrink(Word2VecEmbedder())
    union = FeatureUnion([("w2v", embedder)], transformer_weights={"w2v": 2})
    assert_same(union.fit_transform(TEXTS), 2 * np.asarray(embedder.transform(TEXTS)))


def test_a_tokenizer_of_ones_own():
    split = FunctionTransformer(lambda texts: [text.split() for text in texts])
    assert TfidfWeighter(tokenizer=split).fit_transform(FRAME).shape[0] == len(FRAME)
    chain = make_pipeline(TextCleaner(), JiebaTokenizer("char"))
    weighter = TfidfWeighter(tokenizer=chain).fit(TOKENS)
    assert (weighter.transform(TEXTS) != weighter.transform(TOKENS)).nnz == 0
    with pytest.raises(ValueError, match="list of tokens for each text"):
        TfidfWeighter(tokenizer=TextCleaner()).fit(TEXTS)


def test_raw_texts_beside_tokens_are_not_cut_another_way_in_silence():
    with pytest.raises(ValueError, match="transform_input"):
        shrink(sktext.BPNNClassifier()).fit(TOKENS, LABELS, X_val=TEXTS, y_val=LABELS)
    with pytest.warns(UserWarning, match="cut both alike"):
        shrink(Word2VecEmbedder()).fit(TOKENS, unlabelled=TEXTS)


def test_an_array_of_titles_and_texts_is_not_read_as_tokens():
    with pytest.raises(ValueError, match="2 columns of text"):
        TfidfWeighter().fit(FRAME.to_numpy())


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (TfidfWeighter(), "tokenizer__unit"),
        (sktext.HANClassifier(), "embedder__window"),
        (sktext.TSOHHANClassifier(), "body_model__lr"),
    ],
)
def test_a_parameter_of_none_is_explained(model, key):
    with pytest.raises(ValueError, match="is None"):
        model.set_params(**{key: 1})


def test_scikit_learn_members_get_titles_and_label_lists_in_their_own_forms():
    member = make_pipeline(TfidfVectorizer(), LogisticRegression())
    assert sktext.CompetitionClassifier([member]).fit(FRAME, LABELS).predict(FRAME).shape == (60,)
    texts, lists = make_multilabel_corpus()
    forest = make_pipeline(TfidfVectorizer(), RandomForestClassifier(20, random_state=0))
    model = sktext.CompetitionClassifier([forest], calibrate=True, random_state=0)
    assert model.fit(texts, lists).score(texts, lists) > 0.8


def test_several_labels_and_no_titles():
    texts, lists = make_multilabel_corpus()
    frame = pd.DataFrame({"title": "", "text": texts})
    model = sktext.TSOHHANClassifier(body_model=sktext.make_recipe("tfidf-svm")).fit(frame, lists)
    assert set(model.winners(frame)) == {"body"}


class Namesake(LogisticRegression):
    """Its attributes have the names of those of pipelines, ensembles and searches."""

    steps = estimators = members_ = named_estimators_ = best_estimator_ = param_grid = 3


def test_a_classifier_is_not_taken_for_a_container(tmp_path):
    class Bare(DummyClassifier):
        steps = estimators = 3

    models = {"last": make_pipeline(TfidfVectorizer(), Namesake()), "bare": Bare()}
    table = sktext.compare(FRAME, LABELS, models, cv=2, verbose=0)
    assert table.index.tolist() == ["last", "bare"]
    assert table["error"].tolist() == ["", ""]
    assert [part for _, part in walk(models["last"])] == list(models["last"])


def test_estimators_declare_their_members():
    def names(model):
        return [name for name, _ in walk(model.fit(FRAME, LABELS))]

    side = sktext.make_recipe("nb-svm")
    assert names(sktext.TSOHHANClassifier(side, side)) == ["", *["title"] * 3, *["body"] * 3]
    auto = sktext.AutoTextClassifier(random_state=0)
    assert set(names(auto)) == {"", *auto.leaderboard_.query("weight > 0").index[1:]}
    frozen = FrozenEstimator(side.fit(TEXTS, LABELS))
    assert last_step(frozen) is side["clf"]
