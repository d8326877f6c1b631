import numpy as np
import pytest

from sktext import (
    FastClassifier,
    LDATopics,
    NgramHasher,
    OpenSetClassifier,
    TextAnalyzer,
    TfidfWeighter,
    Word2VecEmbedder,
    make_recipe,
)
from tests.support import make_corpus

TEXTS, LABELS = make_corpus()
PRIVATE = [
    "4929 1876 5437 9058",
    "4929-1876-5437-9058",
    "+1 (493) 867-5309",
    "１３９４８６７５３０９",
    "tel13948675309",
    "jqx.vwz_9@kvj-xq.zq.uk",
]


def stored_terms(texts, **params):
    weighter = TfidfWeighter(ngram_range=(1, 3), char_ngram_range=(1, 2), **params).fit(texts)
    return {name for name in weighter.get_feature_names_out() if "<" not in name}


@pytest.mark.parametrize("private", PRIVATE)
@pytest.mark.parametrize("frame", ["{}", "{}了"])
@pytest.mark.parametrize("unit", ["words", "letters"])
def test_long_numbers_and_addresses_are_not_stored_however_often_they_recur(private, frame, unit):
    def terms(filling):
        texts = [f"{text} {frame.format(filling)}" for text in TEXTS]
        return stored_terms(TextAnalyzer(unit).fit_transform(texts))

    # Marks at the edge, such as a leading +, are no secret.
    assert not [t for t in terms(private) - terms("+") if any(map(str.isdigit, t)) or "q" in t]


@pytest.mark.parametrize("private", PRIVATE)
def test_fast_and_the_hasher_learn_nothing_of_them_either(private):
    planted = [f"{text} {private}" for text in TEXTS]
    assert FastClassifier(max_epochs=1).fit(planted, LABELS).familiarity([private[1:]])[0] < 0.1
    assert NgramHasher().fit_transform([private.lstrip("+")]).nnz == 0


def test_short_numbers_and_handles_are_ordinary_words():
    assert {"2024", "united"} <= stored_terms(["@united in 2024, why", "not 2024 @united again"])


def test_copies_and_repeats_count_as_one_text():
    texts = [*TEXTS, *["Xyzzy xyzzy, the bank", "xyzzy XYZZY the bank!"] * 3]
    for min_df in (1, 2):
        assert not [term for term in stored_terms(texts, min_df=min_df) if "xyzzy" in term]
    for step in (Word2VecEmbedder(4, epochs=1, min_count=2), LDATopics(2, n_iterations=1)):
        assert "xyzzy" not in step.fit(texts).vocabulary_
    assert "xyzzy" in stored_terms([*texts, "another xyzzy"])


def test_buckets_pass_many_wrong_guesses():
    texts = [*TEXTS, "my pin is 4821 and my password correcthorse"]
    weighter = TfidfWeighter().fit(texts)
    open_set = OpenSetClassifier(make_recipe("tfidf-svm"), cv=2, known_recall=0.85)
    open_set.fit(texts, [*LABELS, "money"])
    letters = np.random.default_rng(0).choice(list("abcdefghij"), (2_000, 12))
    for guesses in (list(map(str, range(2_000))), list(map("".join, letters))):
        assert weighter.transform(guesses).getnnz(axis=1).mean() > 1 / 40
        novelty = open_set.novelty(guesses)
        assert (novelty < np.median(novelty) - 1e-9).mean() > 1 / 40


@pytest.mark.parametrize("recipe", ["tfidf-svm", "nb-svm", "fast", "hashed-logistic"])
@pytest.mark.parametrize(
    ("texts", "new"),
    [
        (["really good", "really bad"], ["good", "bad"]),
        (["很好吃", "太难吃"], ["很好", "太难"]),
        (["error 404", "error 500"], ["404", "500"]),
    ],
)
def test_two_rows_are_enough_to_learn_from(recipe, texts, new):
    assert make_recipe(recipe).fit(texts, [0, 1]).predict(new).tolist() == [0, 1]


def test_hashed_pairs_are_found_alike_in_one_text_and_in_many():
    rng = np.random.default_rng(0)
    words = ["".join(word) for word in rng.choice(list("abcdefgh"), (600, 6))]
    texts = [" ".join(row) for row in rng.choice(words, (200, 8))]
    weighter = TfidfWeighter(ngram_range=(1, 3)).fit(texts[:150])
    names, matrix = weighter.get_feature_names_out(), weighter.transform(texts)
    assert sum(name.startswith("<rare pair") for name in names[matrix[0].indices]) >= 6
    for text, row in zip(texts, matrix, strict=True):
        np.testing.assert_allclose(weighter.transform([text]).toarray(), row.toarray())
        assert set(weighter.locate(text.split())[0]) == set(row.indices)
