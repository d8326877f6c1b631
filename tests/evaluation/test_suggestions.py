import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from sktext import (
    EncoderClassifier,
    OpenSetClassifier,
    ZeroShotClassifier,
    make_pipeline,
    make_recipe,
    suggest_rows,
)
from tests.support import ODD_TEXTS, TOPICS, make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus(150)


def pure_texts(topic, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(TOPICS[topic], 12)) for _ in range(n_rows)]


@pytest.mark.parametrize("has_encoder", [False, True])
def test_the_first_rows_cover_the_topics(has_encoder, encoder_folder):
    texts = [text for topic in TOPICS for text in pure_texts(topic, 30)]
    rows = suggest_rows(None, texts, 3, encoder=encoder_folder if has_encoder else None)
    assert sorted(rows // 30) == [0, 1, 2]


def test_they_are_unlike_the_labelled_texts():
    texts = pure_texts("food", 60) + pure_texts("money", 20)
    assert suggest_rows(None, texts, 1) < 60
    assert suggest_rows(None, texts, 1, labelled=pure_texts("food", 10, seed=1)) >= 60


def test_any_model_gets_rows_that_it_is_unsure_of(encoder_folder):
    sure = [text for topic in TOPICS for text in pure_texts(topic, 40)]
    mixed = [f"{a} {b}" for a, b in zip(sure[:15], sure[40:], strict=False)]
    for model in [
        make_recipe("tfidf-svm"),
        make_pipeline(TfidfVectorizer(), LinearSVC()),
        EncoderClassifier(encoder=encoder_folder, random_state=0),
    ]:
        rows = suggest_rows(model.fit(sure, np.repeat(list(TOPICS), 40)), sure + mixed, 2)
        assert (rows >= len(sure)).all()


def test_with_several_labels_a_row_the_least_sure_label_decides():
    texts, lists = make_multilabel_corpus(200)
    model = make_recipe("tfidf-logistic").fit(texts[:40], lists[:40])
    margins = np.abs(model.predict_proba(texts) - 0.5).min(axis=1)
    assert margins[suggest_rows(model, texts, 5)].max() < np.median(margins)
    model = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LinearSVC()))
    model.fit(texts[:40], MultiLabelBinarizer().fit_transform(lists[:40]))
    margins = np.abs(model.decision_function(texts)).min(axis=1)
    assert margins[suggest_rows(model, texts, 5)].max() <= np.sort(margins)[35]


def test_likeness_comes_from_a_models_encoder_and_from_no_other_vectors(encoder_folder):
    def reads_vectors(model, inner):
        asked, embed = [], inner.embed
        answers = model.predict_proba(TEXTS)
        model.predict_proba = lambda texts: answers[: len(texts)]
        inner.embed = lambda texts: asked.append(texts) or embed(texts)
        suggest_rows(model, TEXTS, 3)
        return bool(asked)

    fast = make_recipe("fast").fit(TEXTS, LABELS)
    assert not reads_vectors(fast, fast[-1])
    wrapped = OpenSetClassifier(EncoderClassifier(encoder=encoder_folder, max_epochs=1), cv=2)
    assert reads_vectors(wrapped.fit(TEXTS[:30], LABELS[:30]), wrapped.estimator_)


def test_a_zero_shot_model_is_also_asked_about_what_it_is_sure_of(encoder_folder):
    texts = [text for topic in TOPICS for text in pure_texts(topic, 60)]
    classes = {topic: " ".join(words) for topic, words in TOPICS.items()}
    del classes["sport"]
    model = ZeroShotClassifier(classes, encoder=encoder_folder).fit([])
    assert set(suggest_rows(model, texts, 4) // 60) == {0, 1, 2}


def test_no_empty_text_or_copy_is_suggested_and_positions_ignore_the_index():
    texts = ["Late parcel", "", "late parcel!", "refund", " ", "Known.", "locked out"]
    table = pd.DataFrame({"id": 7, "text": texts}, index=range(70, 63, -1))
    assert sorted(suggest_rows(None, table, 50, labelled=["known"])) == [0, 3, 6]
    assert suggest_rows(None, ["", "\u200b", "a"], labelled=["a"]).tolist() == []
    assert suggest_rows(None, ["\ufeff"]).tolist() == suggest_rows(None, []).tolist() == []
    assert suggest_rows(None, ["a"]).tolist() == [0]
    assert len(suggest_rows(None, ODD_TEXTS, 3)) == 3


def test_a_seed_repeats_and_the_rows_are_distinct():
    rows = suggest_rows(None, TEXTS, 100)
    assert len(set(rows)) == 100
    assert suggest_rows(None, TEXTS, 100).tolist() == rows.tolist()


def test_mistakes_are_explained():
    for arguments, params, message in [
        ((None, TEXTS, 0), {}, "n_rows must"),
        ((TEXTS, 10), {}, "or None, and then the texts"),
        ((None, TEXTS), {"labelled": np.arange(3)}, "not their positions"),
        ((None, TEXTS), {"encoder": 3}, "encoder must"),
    ]:
        with pytest.raises(ValueError, match=message):
            suggest_rows(*arguments, **params)
