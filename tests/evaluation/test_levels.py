import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from sktext import HierarchicalClassifier, make_recipe, score_levels, triage
from tests.support import make_corpus, make_multilabel_corpus


def always(counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return DummyClassifier().fit(labels, labels)


@pytest.mark.parametrize(
    ("counts", "least", "expected"),
    [
        ({"a/x": 9, "b/x": 1}, 0.8, ["a/x", 0.9, 2, False]),
        ({"a/x": 5, "a/y": 4, "b/x": 1}, 0.8, ["a", 0.9, 1, False]),
        ({"a/x": 5, "b/x": 4, "c": 1}, 0.8, ["a/x", 0.5, 0, True]),
        ({"a/x": 3, "a/y": 3, "b/x": 4}, 0.55, ["a", 0.6, 1, False]),
        ({"a/x/1": 5, "a/x/2": 4, "a/y": 1}, 0.8, ["a/x", 0.9, 2, False]),
        ({"a": 9, "b/x": 1}, 0.8, ["a", 0.9, 1, False]),
        ({"a/x": 3, "a/y": 3, "c": 4}, 0.35, ["c", 0.4, 1, False]),
        ({"a / x": 5, "a / y": 4, "ab / x": 1}, 0.8, ["a", 0.9, 1, False]),
    ],
)
def test_an_answer_falls_back_to_the_longest_sure_path(counts, least, expected):
    table = triage(always(counts), ["any", " "], min_confidence=least, level_separator="/")
    assert list(table) == ["prediction", "probability", "level", "needs_review"]
    assert table.iloc[0].tolist() == pytest.approx(expected)
    assert table.iloc[1].tolist()[2:] == [0, True]


def test_falling_back_does_not_lose_the_likeliest_label():
    model = always({"a/x": 5, "a/y": 4, "b/x": 1})
    for least, expected in {0.8: ["a", 0.9, "a/x", 0.5], 0.5: ["a/x", 0.5, "a/y", 0.4]}.items():
        table = triage(model, ["any"], top_k=2, min_confidence=least, level_separator="/")
        assert table.iloc[0].tolist()[:4] == pytest.approx(expected)


def test_scores_come_by_level_and_count_new_labels():
    model = always({"a/x": 2, "a/y": 1, "b": 1})
    with pytest.warns(UserWarning, match="never saw"):
        table = score_levels(model, ["any"] * 4, ["a/x", "a/y", "a/new", "b"])
    assert table["accuracy"].to_dict() == {1: 0.75, 2: 0.25}
    assert table["classes"].tolist() == [2, 4]


def test_what_cannot_fall_back_is_refused():
    with pytest.raises(ValueError, match="No label holds the level separator '>'"):
        triage(always({"a/x": 1, "b/x": 1}), ["any"], level_separator=">")
    texts, lists = make_multilabel_corpus(30)
    lists = [[f"all/{label}" for label in row] for row in lists]
    model = make_recipe("tfidf-svm").fit(texts, lists)
    assert score_levels(model, texts, lists)["classes"].tolist() == [1, 3]
    with pytest.raises(ValueError, match="one label a row"):
        triage(model, texts, min_confidence=0.8, level_separator="/")
    with pytest.raises(ValueError, match="one label a row"):
        HierarchicalClassifier().fit(texts, lists)
    with pytest.raises(ValueError, match="not frozen"):
        HierarchicalClassifier(FrozenEstimator(model)).fit(texts, lists)


def test_a_model_of_the_upper_level_has_half_of_the_say_in_it():
    texts, topics = make_corpus(60)
    labels = [f"all>{t}" + f">{n % 2}" * (t != "food") for n, t in enumerate(topics)]
    model = HierarchicalClassifier(level_separator=">")
    model.fit(texts[:45], labels[:45], X_val=texts[45:], y_val=labels[45:])
    assert list(model.upper_estimators_) == [2]
    assert set(model.predict(texts)) <= set(labels)

    def by_topic(p):
        return np.add.reduceat(p, [0, 1, 3], axis=1)

    whole, upper = (m.predict_proba(texts) for m in (model.estimator_, model.upper_estimators_[2]))
    mean = np.sqrt(by_topic(whole) * upper)
    expected = mean / mean.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(by_topic(model.predict_proba(texts)), expected, atol=1e-6)
