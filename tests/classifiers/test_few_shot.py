import pickle
import shutil

import numpy as np
import pytest
import torch
from sklearn.base import clone
from transformers import AutoModelForMaskedLM, AutoTokenizer

from sktext import BertEmbedder, FewShotClassifier, ZeroShotClassifier
from sktext.encoders import choice
from sktext.encoders.encoder import Encoder
from tests.support import (
    TOPICS,
    assert_same,
    build_encoder,
    make_corpus,
    make_multilabel_corpus,
    run_python,
)

POOL, POOL_LABELS = make_corpus(300, seed=2)
TEST, TEST_LABELS = make_corpus(300, seed=1)
# Each names a third of its class's words, so names alone leave much to learn.
NAMES = {name: " ".join(words[:2]) for name, words in TOPICS.items()}


def fit(n_rows, seed=0, unlabelled=POOL, **params):
    texts, labels = make_corpus(n_rows, seed + 10)
    return FewShotClassifier(**{"encoder": None} | params).fit(texts, labels, unlabelled=unlabelled)


def mean_score(n_rows, **params):
    return np.mean([fit(n_rows, seed, **params).score(TEST, TEST_LABELS) for seed in range(4)])


@pytest.fixture(scope="module")
def masked_folder(tmp_path_factory):
    return str(build_encoder(tmp_path_factory.mktemp("masked"), masked=True))


def test_more_labels_never_make_it_worse():
    few = {
        "descriptions": {name: words[0] for name, words in TOPICS.items()},
        "unlabelled": POOL[:20],
    }
    scores = [mean_score(n_rows, **few) for n_rows in (0, 3, 6, 24)]
    assert (np.diff(scores) > -0.01).all() and scores[-1] > scores[0]


def test_descriptions_and_unlabelled_texts_each_help():
    alone = mean_score(3, unlabelled=None)
    assert mean_score(3) > alone + 0.05
    assert mean_score(3, unlabelled=None, descriptions=NAMES) > alone + 0.05


@pytest.mark.parametrize("n_rows", [12, 30])
def test_names_that_mislead_are_not_followed(n_rows):
    wrong = dict(zip(NAMES, np.roll(list(NAMES.values()), 1).tolist(), strict=True))
    model = fit(n_rows, descriptions=wrong)
    assert model.evidence_.get("names, by n-grams", 0) == 0
    assert model.score(TEST, TEST_LABELS) > 0.85


def test_with_no_labels_it_is_the_zero_shot_model(encoder_folder):
    zero_shot = ZeroShotClassifier(NAMES, encoder=encoder_folder).fit(POOL)
    few_shot = fit(0, encoder=encoder_folder, descriptions=NAMES)
    assert_same(few_shot.predict_proba(TEST), zero_shot.predict_proba(TEST))
    with pytest.raises(ValueError, match=r"no rows|empty"):
        fit(0)


def test_a_class_that_is_only_described_gets_its_texts():
    texts, labels = make_corpus(30)
    is_seen = labels != "sport"
    model = FewShotClassifier(None, {"sport": " ".join(TOPICS["sport"]), "FOOD": "好吃"})
    model.fit(np.array(texts)[is_seen], labels[is_seen], unlabelled=POOL)
    assert model.classes_.tolist() == list(TOPICS) and model.descriptions_[0] == "好吃"
    assert (model.predict(TEST)[TEST_LABELS == "sport"] == "sport").mean() > 0.9


def test_copies_of_a_row_do_not_vouch_for_each_other():
    texts, _ = make_corpus(60)
    noise = np.random.default_rng(0).integers(3, size=60)
    model = FewShotClassifier(None).fit(texts * 3, [*noise] * 3)
    assert model.evidence_["labels, by n-grams"] < 0.3


def test_the_order_of_the_rows_changes_nothing():
    texts, labels = make_corpus(30)
    forwards = FewShotClassifier(None).fit(texts, labels, unlabelled=POOL)
    backwards = FewShotClassifier(None).fit(texts[::-1], labels[::-1], unlabelled=POOL[::-1])
    assert_same(backwards.predict_proba(TEST), forwards.predict_proba(TEST))


def test_a_warm_start_reads_no_text_again_and_changes_no_answer(encoder_folder, monkeypatch):
    model = FewShotClassifier(encoder_folder, warm_start=True)
    model.fit(POOL[:6], POOL_LABELS[:6], unlabelled=POOL)
    cold = clone(model).fit(POOL[:30], POOL_LABELS[:30], unlabelled=POOL)
    read, tokenize = [], Encoder.tokenize
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "tokenize", lambda e, text: read.append(text) or tokenize(e, text))
        model.fit(POOL[:30], POOL_LABELS[:30], unlabelled=POOL)
    assert set(read) == set(TOPICS)
    assert_same(model.predict_proba(TEST), cold.predict_proba(TEST))
    assert POOL[-1].encode() not in pickle.dumps(model)
    # Other texts are read anew.
    fresh = clone(model).fit(TEST[:30], TEST_LABELS[:30])
    assert_same(
        model.fit(TEST[:30], TEST_LABELS[:30]).predict_proba(POOL), fresh.predict_proba(POOL)
    )


def test_it_reads_only_so_many_texts_and_so_much_of_each(encoder_folder):
    model = fit(6, encoder=encoder_folder, max_unlabelled=40, max_characters=5)
    assert model.n_unlabelled_ == 40
    assert_same(model.embed(["米饭 面条 股票"]), model.embed(["米饭 面条 足球"]))


def test_thousands_of_rows_fit_too():
    texts, labels = make_corpus(2_500)
    assert len(set(texts)) > 2_000
    assert FewShotClassifier(None).fit(texts, labels).score(TEST, TEST_LABELS) > 0.98


@pytest.mark.parametrize("texts", [["", " "], ["😀", "?"], ["13948675309", "a@b.org"]])
def test_texts_with_nothing_to_store_give_an_answer(texts):
    probabilities = FewShotClassifier(None).fit(texts, [1, 2]).predict_proba(["", "new"])
    assert np.isfinite(probabilities).all()


def test_without_an_encoder_it_imports_no_torch():
    run_python(
        "import sys, sktext; sktext.FewShotClassifier(None).fit(['a b', 'c d'], [0, 1]); "
        "assert 'torch' not in sys.modules"
    )


def test_the_prompt_scores_names_as_the_language_model_itself_does(masked_folder):
    texts, names = ["面条好吃", "股票基金", "足球比赛", "今天"], ["股", "球"]
    model = ZeroShotClassifier(names, encoder=masked_folder).fit(texts)
    [reader] = model._readers
    scores = reader.read(texts)[0] @ reader.read_names(names, 0)[0].T
    tokenizer = AutoTokenizer.from_pretrained(masked_folder)
    language_model, expected = AutoModelForMaskedLM.from_pretrained(masked_folder).eval(), []
    for text in texts:
        prompt = f"这是关于__的内容：{text}。关键词：__、__。".replace("_", "[MASK]")
        ids = tokenizer(prompt, return_tensors="pt")["input_ids"]
        with torch.no_grad():
            logits = language_model(ids).logits[ids == tokenizer.mask_token_id].mean(dim=0)
        expected.append(logits[tokenizer.convert_tokens_to_ids(names)].numpy())
    margins = np.diff(expected), np.diff(scores)
    assert np.ptp(margins[0]) > 0.01
    np.testing.assert_allclose(*(each - each.mean() for each in margins), atol=2e-3)


def test_in_chinese_auto_adds_a_masked_language_model_and_saves_both(tmp_path, monkeypatch):
    folders = [str(build_encoder(tmp_path / name, masked=name == "b")) for name in "ab"]
    for name, folder in zip(["_MULTILINGUAL", "_CHINESE"], folders, strict=True):
        monkeypatch.setattr(choice, name, folder)
    monkeypatch.setattr(choice, "is_downloaded", lambda _: True)
    texts, labels = ["面条好吃", "米饭好吃", "股票基金", "银行利率"], ["餐厅"] * 2 + ["基金"] * 2
    model = FewShotClassifier().fit(texts, labels)
    assert {"labels, by prompt", "labels, by sentence vectors"} <= model.evidence_.keys()
    named = FewShotClassifier(folders).fit(texts, labels)
    assert_same(named.predict_proba(TEST), expected := model.predict_proba(TEST))
    # It could not say English names.
    assert len(ZeroShotClassifier(["tasty", "bank"]).fit(texts).embedders_) == 1
    saved = pickle.dumps(model)
    for folder in folders:
        shutil.rmtree(folder)
    assert_same(pickle.loads(saved).predict_proba(TEST), expected)


def test_it_follows_an_embedder_that_has_moved(tmp_path):
    model = fit(9, encoder=BertEmbedder(str(build_encoder(tmp_path / "before"))))
    saved, expected = pickle.dumps(model), model.predict_proba(TEST)
    moved = (tmp_path / "before").rename(tmp_path / "after")
    assert_same(pickle.loads(saved).set_params(encoder=moved).predict_proba(TEST), expected)


@pytest.mark.parametrize("name", ["Other", "其他", "none_of_these"])
def test_a_catch_all_takes_the_texts_that_fit_no_name(name, encoder_folder):
    classes = {key: " ".join(TOPICS[key]) for key in ("food", "money")} | {name: ""}
    strangers = [text for text, label in zip(POOL, POOL_LABELS, strict=True) if label == "sport"]
    known = [text for text in POOL if text not in strangers]
    model = ZeroShotClassifier(classes, encoder=encoder_folder).fit(known + strangers[:50])
    assert (model.predict(strangers) == name).mean() > 0.6
    assert (model.predict(known) == name).mean() < 0.15


def test_names_alone_give_several_labels_a_row(encoder_folder):
    texts, lists = make_multilabel_corpus(200)
    classes = {name: " ".join(words) for name, words in TOPICS.items()}
    model = ZeroShotClassifier(classes, multilabel=True, encoder=encoder_folder).fit(texts)
    answers = model.predict(texts)
    assert min(map(len, answers)) == 1 < max(map(len, answers))
    pairs = [(set(a), set(b)) for a, b in zip(answers, lists, strict=True) if b]
    assert np.mean([a <= b for a, b in pairs]) > 0.9


def test_with_several_labels_a_catch_all_is_given_only_alone(encoder_folder):
    texts, lists = make_multilabel_corpus(200)
    classes = {name: " ".join(words) for name, words in TOPICS.items()} | {"other": ""}
    model = ZeroShotClassifier(classes, multilabel=True, encoder=encoder_folder).fit(texts)
    answers = model.predict(texts).tolist()
    assert all(row == ["other"] for row in answers if "other" in row)
    is_other, is_empty = (
        np.array([row == ["other"] for row in answers]),
        ~np.array([*map(bool, lists)]),
    )
    assert is_other[is_empty].mean() > 2 * is_other[~is_empty].mean()
    assert np.ptp(model.predict_proba(texts)[:, model.classes_ == "other"]) > 0.5


def test_beside_one_class_a_catch_all_may_take_most_texts():
    model = ZeroShotClassifier({"food": " ".join(TOPICS["food"]), "other": ""}, encoder=None)
    assert model.fit(POOL).score(TEST, np.where(TEST_LABELS == "food", "food", "other")) > 0.9


def test_a_lone_surrogate_is_text_like_any_other():
    model = FewShotClassifier(None).fit(["a b \ud800", "c d"], ["x", "y"])
    assert model.predict(["c d"]).tolist() == ["y"]
