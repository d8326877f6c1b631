import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from sktext import TextCleaner, TextClusterer

TOPICS = {
    "delivery": "parcel courier late tracking warehouse shipping doorstep",
    "refund": "refund charged money invoice receipt overpaid billing",
    "login": "password locked login reset username verification signin",
    "餐饮": "面条 火锅 饺子 餐厅 味道 米饭 厨师",
    "金融": "股票 基金 银行 利率 债券 投资 理财",
}


def make_texts(sizes=(60, 50, 40, 40, 30), seed=0):
    rng, rows = np.random.default_rng(seed), []
    for (label, words), size in zip(TOPICS.items(), sizes, strict=False):
        start, mark = ("the ", " and ") if label.isascii() else ("我的", "和")
        some = (start + mark.join(rng.permutation(words.split())[:4]) for _ in range(2 * size))
        rows += [(text, label) for text in dict.fromkeys(some)][:size]
    return [list(column) for column in zip(*rows, strict=True)]


TEXTS, LABELS = make_texts()


@pytest.fixture(scope="module")
def fitted():
    return TextClusterer(encoder=None).fit(TEXTS)


def test_it_finds_the_number_and_the_groups_largest_first(fitted):
    assert fitted.n_clusters_ == 5 and adjusted_rand_score(LABELS, fitted.labels_) == 1
    assert fitted.summary_["size"].tolist() == [60, 50, 40, 40, 30]
    np.testing.assert_array_equal(fitted.predict(TEXTS), fitted.labels_)


def test_a_group_has_its_own_words_and_texts(fitted):
    for group, row in fitted.summary_.iterrows():
        words = TOPICS[LABELS[np.argmax(fitted.labels_ == group)]].split()
        assert sorted(row["keywords"]) == sorted(words)
        assert row["name"] in (mark.join(row["keywords"][:2]) for mark in (", ", "、"))
        assert len(set(row["examples"])) == 5 and row["label"] is None
        assert set(fitted.predict(row["examples"])) == {group}


def test_cuts_nest_and_leave_the_original_alone(fitted):
    cuts = [fitted.cut(n) for n in (1, 2, 5, 9, 20)]
    assert [len(cut.summary_) for cut in cuts] == [1, 2, 5, 9, 20] and fitted.n_clusters_ == 5
    for coarse, fine in pairwise(cuts):
        assert len(set(zip(fine.labels_, coarse.labels_, strict=True))) == fine.n_clusters_
        assert fine.summary_["name"].is_unique and all(fine.summary_["examples"])
    assert 20 < fitted.cut(10_000).n_clusters_ <= len(TEXTS)
    with pytest.raises(ValueError, match="at least 1"):
        fitted.cut(0)


def test_the_order_of_rows_and_their_copies_change_no_group(fitted):
    order = np.random.default_rng(1).permutation(len(TEXTS))
    texts = [TEXTS[row] for row in order] + [TEXTS[0].upper()] * 200 + ["", " "]
    again = TextClusterer(encoder=None, random_state=5).fit(texts).cut(12)
    assert adjusted_rand_score(fitted.cut(12).labels_[order], again.labels_[: len(order)]) > 0.8
    assert set(again.labels_[len(order) : -2]) == {0} and again.labels_[-2:].tolist() == [-1, -1]


def test_known_classes_are_kept_and_the_others_proposed():
    # One class has two topics, and another shares its topic with nothing labelled.
    names = {"delivery": "orders", "refund": "orders", "login": -1}
    y = [names.get(label) if row % 10 == 0 else None for row, label in enumerate(LABELS)]
    clusterer = TextClusterer(encoder=None)
    groups = clusterer.fit_predict(TEXTS, y)
    assert adjusted_rand_score([str(names.get(c, c)) for c in LABELS], groups) == 1
    summary = clusterer.summary_
    assert summary["name"][0] == "orders" and set(summary["label"]) == {"orders", -1, None}
    assert clusterer.cut(1).n_clusters_ == 2
    assert clusterer.cut(30).summary_["label"].tolist().count("orders") == 1
    with pytest.raises(ValueError, match="2 classes"):
        TextClusterer(1, encoder=None).fit(TEXTS, y)


def test_a_labelled_row_is_in_its_class_even_if_a_copy_is_not():
    y = pd.Series(["a", "b", np.nan, "", *[None] * (len(TEXTS) - 4), "b", "a"])
    clusterer = TextClusterer(6, encoder=None).fit([*TEXTS, TEXTS[0], TEXTS[0]], y)
    found = clusterer.summary_["label"].to_numpy()[clusterer.labels_]
    assert found[[0, 1, -2, -1]].tolist() == ["a", "b", "b", "a"]


def test_rows_beyond_the_sample_join_their_groups(monkeypatch):
    monkeypatch.setattr("sktext.cluster.clusterer._MOST_IN_GRAPH", 150)
    clusterer = TextClusterer(5, encoder=None).fit(TEXTS)
    assert adjusted_rand_score(LABELS, clusterer.labels_) == 1


def test_a_saved_clusterer_keeps_its_groups_and_no_text():
    secret = "refund to card 4929187654379058 correcthorse"
    clusterer = TextClusterer(5, encoder=None).fit([*TEXTS, secret, secret])
    saved = pickle.dumps(clusterer)
    assert not any(part.encode() in saved for part in (TEXTS[0], *secret.split()[-2:]))
    ours, theirs = (c.cut(7).summary_ for c in (clusterer, pickle.loads(saved)))
    pd.testing.assert_frame_equal(ours.drop(columns="examples"), theirs.drop(columns="examples"))


@pytest.mark.parametrize("texts", [["a", "b"], ["!", "?", "🙂"], ["one", "two", "three", "", "六"]])
@pytest.mark.parametrize("n_clusters", ["auto", 1, 2])
def test_a_handful_of_texts_that_share_nothing(texts, n_clusters):
    clusterer = TextClusterer(n_clusters, encoder=None).fit(texts)
    assert clusterer.summary_["size"].sum() == len([text for text in texts if text])
    assert clusterer.summary_["name"].is_unique


def test_mistakes_are_explained():
    for n_clusters, X, y, message in [
        (3, ["a", "A", "b"], None, "only 2 different"),
        ("auto", ["", " "], None, "only 0 different"),
        (2, TEXTS, ["a"], "rows but y has 1"),
        (2, TEXTS[:2], [["a"], ["b", "c"]], "one label a row"),
    ]:
        with pytest.raises(ValueError, match=message):
            TextClusterer(n_clusters, encoder=None).fit(X, y)


def test_it_ends_a_pipeline():
    pipeline = make_pipeline(TextCleaner(), TextClusterer(5, encoder=None))
    assert adjusted_rand_score(LABELS, pipeline.fit_predict([f"<p>{t}</p>" for t in TEXTS])) == 1
