from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sktext import FastClassifier, export_model, load_exported
from sktext.features import characters
from tests.support import make_corpus, make_multilabel_corpus, make_noisy_corpus, run_python

TEXTS, LABELS = make_corpus()


def ngrams(text, longest):
    spaced = f" {' '.join(text.split())} "
    found = [spaced[a : a + n] for n in range(1, longest + 1) for a in range(len(spaced) - n + 1)]
    return Counter(ngram for ngram in found if ngram.strip())


@given(st.lists(st.text("ab好 \n", max_size=12), min_size=1, max_size=4), st.integers(1, 8))
def test_codes_count_the_ngrams_that_slicing_finds(texts, longest):
    tokenizer, _ = characters.build_tokenizer(["ab好"], 100)
    codes, _ = characters.select_ngrams(tokenizer, ["a", texts[0]] * 2, longest, 1, 1_000)
    known = ngrams("a", longest) + ngrams(texts[0], longest)
    assert len(codes) == len(known)
    [matrix] = characters.count_ngrams(tokenizer, texts, longest, codes)
    for text, row in zip(texts, matrix.toarray(), strict=True):
        counts = ngrams(text, longest)
        assert sorted(row[1:][row[1:] > 0]) == sorted(counts[n] for n in counts if n in known)
        assert row[0] == sum(counts[n] for n in counts if n not in known)


@pytest.mark.parametrize("max_length", [None, 150])
def test_reading_in_chunks_changes_nothing(monkeypatch, max_length):
    texts = [" \n ".join(TEXTS), *TEXTS[1:-2], " " * 300, "好" * 250]
    whole = FastClassifier(max_length=max_length, random_state=0).fit(texts, LABELS)
    expected = whole.predict_proba(texts)
    monkeypatch.setattr(characters, "_CHUNK_CHARACTERS", 100)
    chunked = FastClassifier(max_length=max_length, random_state=0).fit(texts, LABELS)
    np.testing.assert_array_equal(chunked.ngrams_, whole.ngrams_)
    np.testing.assert_allclose(chunked.predict_proba(texts), expected, atol=1e-5)


@pytest.mark.parametrize("opening", ["nothing to see here ", "今天没有什么事情。"])
def test_the_whole_text_is_read_unless_max_length_is_given(opening, tmp_path):
    def late(clues):
        return [opening * 250 + clue for clue in clues]

    model = FastClassifier(random_state=0).fit(late(TEXTS), LABELS)
    new, labels = late(["noodles tasty", "bank shares", "goal match"]), ["food", "money", "sport"]
    assert model.predict(new).tolist() == labels
    cut = FastClassifier(max_length=2048).fit(late(TEXTS), LABELS)
    assert len(set(cut.predict(new))) == 1
    pytest.importorskip("onnxruntime")
    assert load_exported(export_model(model, tmp_path / "out")).predict(new).tolist() == labels


def test_width_case_spacing_and_invisible_characters_do_not_matter():
    model = FastClassifier(random_state=0).fit(TEXTS, LABELS)
    plain, odd, other = model.embed(["goal 银行", " \ufeffＧo\u200bAL\r\n\u3000银行 ", "goal 行银"])
    np.testing.assert_array_equal(plain, odd)
    assert not np.allclose(plain, other)


def test_ngrams_are_longer_in_a_small_alphabet():
    rng = np.random.default_rng(0)
    for first, size, longest in [(0x4E00, 1_000, 3), (ord("a"), 20, 6)]:
        texts = ["".join(map(chr, first + rng.integers(size, size=500))) for _ in range(8)]
        assert characters.build_tokenizer(texts, 500)[1] == longest


def test_ngrams_are_never_too_long_for_their_codes():
    texts = ["".join(map(chr, range(0x4E00, 0x5600))), *["a" * 2_000] * 9]
    assert FastClassifier(max_epochs=1).fit(texts, [0, 1] * 5).max_ngram_ == 5
    with pytest.raises(ValueError, match="max_ngram must be at most 5"):
        FastClassifier(max_ngram=6).fit(texts, [0, 1] * 5)


def test_more_classes_than_the_vectors_are_long():
    texts = [f"{a}{b} item" for a in "bcdfg" for b in "aeiou"]
    model = FastClassifier(vector_size=8, max_weights=400, random_state=0).fit(texts, texts)
    assert model.vectors_.shape == (51, 8)
    assert model.score(texts, texts) > 0.9


@pytest.mark.parametrize("y", [["a", "b"], [["a"], ["b"]]])
def test_soft_targets_are_learnt_and_may_name_more_classes(y):
    soft = pd.DataFrame([[0.1, 0.6, 0.3], [0.2, 0.1, 0.7]], columns=["c", "a", "b"])
    model = FastClassifier(dropout=0).fit(["米饭", "足球"], y, soft_targets=soft)
    expected = soft[["a", "b", "c"]]
    np.testing.assert_allclose(model.predict_proba(["米饭", "足球"]), expected, atol=0.01)


def test_it_learns_several_labels():
    model = FastClassifier(random_state=0).fit(*make_multilabel_corpus(200))
    assert model.score(*make_multilabel_corpus(50, seed=1)) > 0.9


def test_class_weight_decides_between_conflicting_rows():
    model = FastClassifier(class_weight={"a": 1, "b": 9}).fit(["好"] * 4, ["a", "a", "a", "b"])
    assert model.predict(["好"]).tolist() == ["b"]


def test_calibration_brings_confidence_to_accuracy():
    train, test = make_noisy_corpus(400), make_noisy_corpus(400, seed=1)
    model = FastClassifier(max_epochs=60, lr=2.0, random_state=0)

    def gap(**validation):
        model.fit(*train, **validation)
        return abs(model.predict_proba(test[0]).max(axis=1).mean() - model.score(*test))

    calibrated = max(gap(), gap(X_val=test[0], y_val=test[1]))
    model.set_params(calibrate=False)
    assert calibrated < 0.1 < gap()


def test_familiarity_is_the_share_of_known_ngrams():
    model = FastClassifier(max_ngram=2).fit(["ab", "ab ab"], [0, 1])
    # Of "ac", it knows "a" and " a", but not "c", "ac" or "c ".
    assert model.familiarity(["ab", "ac", "", "zz"]).tolist() == [1, 0.4, 0, 0]


def test_empty_texts_are_refused():
    with pytest.raises(ValueError, match="Check that they are not empty"):
        FastClassifier().fit(["", " "], [0, 1])


def test_it_needs_neither_torch_nor_a_dictionary():
    code = """if True:
        import sys, sktext
        sktext.make_recipe("fast").fit(["好", "差"], [1, 0]).predict(["好"])
        assert not {"torch", "jieba", "rjieba", "transformers"} & set(sys.modules)"""
    run_python(code)


def test_one_text_gets_the_answer_that_it_does_in_a_batch():
    texts, labels = make_corpus()
    model = FastClassifier(random_state=0).fit(texts, labels)
    odd = [*texts[:9], "", " ", "a  b ", "\ud800ＧＯＡＬ", " ".join(texts) * 9]
    odd += ["The \x00 BANK\t\r\n~goal"]
    alone = np.vstack([model.predict_proba([text]) for text in odd])
    np.testing.assert_allclose(alone, model.predict_proba(odd), atol=1e-5)
    model.set_params(max_length=7).fit(["the goal", "a zebra"] * 2, [0, 1] * 2)
    np.testing.assert_allclose(model.predict_proba(odd[-1:]), model.predict_proba(odd)[-1:], 1e-5)
