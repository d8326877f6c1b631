import pickle
import shutil

import pandas as pd
import pytest

from sktext import BertEmbedder, ZeroShotClassifier, make_pipeline
from tests.support import TOPICS, assert_same, build_encoder, make_corpus

TEXTS, LABELS = make_corpus(90)
DESCRIPTIONS = {name: " ".join(words) for name, words in TOPICS.items()}


def test_descriptions_classify_with_or_without_texts_to_fit_on(encoder_folder):
    for texts in (TEXTS, []):
        model = make_pipeline(ZeroShotClassifier(DESCRIPTIONS, encoder=encoder_folder)).fit(texts)
        assert model.score(TEXTS, LABELS) > 0.6


def test_y_gives_the_names_and_nothing_else(encoder_folder):
    named = ZeroShotClassifier(["match", "bank"], encoder=encoder_folder).fit(TEXTS)
    from_y = ZeroShotClassifier(encoder=encoder_folder).fit(TEXTS, ["match", "bank"] * 45)
    assert named.classes_.tolist() == ["bank", "match"]
    assert named.encoder_source_ == encoder_folder
    assert_same(from_y.predict_proba(TEXTS), named.predict_proba(TEXTS))


def test_the_saved_model_holds_its_encoder_unless_given_an_embedder_that_does_not(tmp_path):
    folder = build_encoder(tmp_path / "encoder")
    whole, light = (
        ZeroShotClassifier(DESCRIPTIONS, encoder=encoder).fit(TEXTS)
        for encoder in (folder, BertEmbedder(folder))
    )
    saved = pickle.dumps(whole)
    assert len(pickle.dumps(light)) < len(saved) / 2
    shutil.rmtree(folder)
    assert_same(pickle.loads(saved).predict_proba(TEXTS), whole.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (None, "a list of names"),
        ("refund,delivery", "a list of names"),
        (["refund"], "at least two"),
        ([0, 1], "has no words.*Describe"),
        (["top_up", "TopUp"], "reads the same"),
        ({"a": "words", "b": 2}, "values are texts"),
        (pd.Series(DESCRIPTIONS), r"classes.to_dict\(\)"),
        ([["a"], ["b"]], "multilabel=True"),
    ],
)
def test_classes_that_say_nothing_are_refused_before_any_download(classes, message):
    with pytest.raises(ValueError, match=message):
        ZeroShotClassifier(classes, encoder="no-such-folder").fit(TEXTS)


def test_its_device_reaches_a_given_embedder(encoder_folder):
    embedder = BertEmbedder(encoder_folder, device="cuda:99")
    model = ZeroShotClassifier(DESCRIPTIONS, encoder=embedder, device="cpu").fit(TEXTS)
    assert model.score(TEXTS, LABELS) > 0.6
