"""What every estimator with an encoder shares: what "auto" means, and `embed`."""

import pickle

import numpy as np
import pytest

from sktext import BertChunkClassifier, BertEmbedder, EncoderClassifier, ZeroShotClassifier
from sktext.base.abilities import Ability, can
from sktext.encoders import choice, fit_embedder
from tests.support import (
    answers,
    assert_same,
    build_encoder,
    make_corpus,
    make_small,
    run_python,
)

TEXTS, LABELS = make_corpus(18)
NAMES = ["_CHINESE", "_SMALL_ENGLISH", "_MULTILINGUAL"]


@pytest.fixture
def defaults(tmp_path, monkeypatch):
    """A folder in the place of each encoder that "auto" may take on a CPU."""
    monkeypatch.setattr(choice, "is_downloaded", lambda _: True)
    for name in NAMES:
        monkeypatch.setattr(choice, name, str(build_encoder(tmp_path / name)))


@pytest.mark.usefixtures("defaults")
@pytest.mark.parametrize(
    ("text", "with_labels", "without"),
    [
        ("We met in 北京 last year, twice", "_SMALL_ENGLISH", "_SMALL_ENGLISH"),
        ("Ich habe meine Karte verloren", "_MULTILINGUAL", "_MULTILINGUAL"),
        ("新款 iPhone 发布", "_CHINESE", "_MULTILINGUAL"),
    ],
)
def test_auto_means_the_same_to_every_estimator(text, with_labels, without):
    texts = [f"{text} {n}" for n in range(len(LABELS))]
    for cls in (BertEmbedder, BertChunkClassifier, EncoderClassifier):
        model = make_small(cls, "auto", max_epochs=1).fit(texts, LABELS)
        assert model.encoder_source_.endswith(with_labels)
    for encoder in ("auto", BertEmbedder()):
        model = make_small(ZeroShotClassifier, encoder).fit(texts, LABELS)
        assert model.encoder_source_.endswith(without)


@pytest.mark.parametrize("cls", [BertEmbedder, EncoderClassifier, ZeroShotClassifier])
def test_an_embedder_gives_a_unit_vector_for_each_text(cls, encoder_folder):
    model = make_small(cls, encoder_folder, max_epochs=1).fit(TEXTS, LABELS)
    vectors = model.embed([*TEXTS, "", "好" * 500])
    assert can(model, Ability.EMBEDS) and (vectors.shape, vectors.dtype) == ((20, 16), np.float32)
    assert_same(np.linalg.norm(vectors, axis=1), np.ones(20))
    assert model.embed([]).shape == (0, 16)


def test_a_given_embedder_is_copied_with_its_own_settings(encoder_folder):
    given = BertEmbedder(encoder_folder, pooling="cls", normalize=False)
    vectors = fit_embedder(given, TEXTS, pooling="mean").embed(TEXTS)
    assert not hasattr(given, "encoder_source_")
    plain = given.fit_transform(TEXTS)
    assert_same(vectors, plain / np.linalg.norm(plain, axis=1, keepdims=True))


@pytest.mark.parametrize("cls", [BertChunkClassifier, EncoderClassifier])
def test_a_loaded_model_is_tuned_again_from_the_pretrained_weights(cls, encoder_folder):
    model = make_small(cls, encoder_folder, max_epochs=1, tune_encoder=True).fit(TEXTS, LABELS)
    again = pickle.loads(pickle.dumps(model)).fit(TEXTS, LABELS)
    assert_same(answers(again, TEXTS), answers(model, TEXTS))


def test_asking_whether_a_model_is_an_embedder_imports_no_torch():
    run_python("import sys, sktext.encoders; assert 'torch' not in sys.modules")
