import copy
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sktext import (
    BertChunkClassifier,
    BertEmbedder,
    EncoderClassifier,
    TextChunker,
    compare,
    make_recipe,
)
from sktext.encoders import cache
from sktext.encoders.encoder import Encoder
from sktext.encoders.loading import load_encoder
from tests.support import (
    answers,
    assert_same,
    build_encoder,
    make_corpus,
    make_small,
    run_python,
    shrink,
)

TEXTS, LABELS = make_corpus()
BOTH = pytest.mark.parametrize("cls", [BertChunkClassifier, BertEmbedder])


@pytest.fixture
def encoded(monkeypatch):
    """Every window that the encoder is run on, in a process that has cached nothing yet."""
    for name in ("STATES", "VECTORS"):
        monkeypatch.setattr(cache, name, cache.Store())
    seen, run = [], Encoder.run

    def spy(self, windows, **args):
        seen.extend(window.tobytes() for window in windows)
        return run(self, windows, **args)

    monkeypatch.setattr(Encoder, "run", spy)
    return seen


def states_of(encoder_folder, text):
    encoder = load_encoder(encoder_folder)
    return encoder.model.cpu()(**encoder.tokenizer(text, return_tensors="pt")).last_hidden_state[0]


def test_each_chunk_is_encoded_once_for_all_epochs_heads_and_estimators(
    encoder_folder, encoded, tmp_path
):
    model = make_small(BertChunkClassifier, encoder_folder, cache_dir=tmp_path).fit(TEXTS, LABELS)
    assert len(encoded) == len(set(encoded)) == len(set(TEXTS))
    clone(model).set_params(kernel_sizes=(2,), hidden_size=3).fit(TEXTS, LABELS).predict(TEXTS)
    BertEmbedder(encoder_folder, cache_dir=tmp_path, device="cpu").fit_transform(TEXTS)
    assert len(encoded) == len(set(TEXTS))
    assert {np.load(file).dtype for file in tmp_path.glob("*/*")} == {np.dtype("float16")}


def test_no_state_is_left_in_the_home_or_temporary_folder(encoder_folder, tmp_path):
    code = """if True:
        import joblib, sktext, sys
        folder, texts = sys.argv[1], ["面条 my pin is 4821", "股票基金", "足球"]
        sktext.ZeroShotClassifier(["food", "money"], encoder=folder).fit(texts).predict(texts)
        sktext.suggest_rows(None, texts, 1, encoder=folder)
        sktext.BertChunkClassifier(encoder=folder, max_epochs=1).fit(texts, [0, 1, 0])
        for file in sys.argv[2:]:
            model = joblib.load(file)
            (getattr(model, "predict", None) or model.transform)(texts)"""
    saved = Path(__file__).parents[1] / "saved_models"
    old = [*saved.glob("format-[12]/Bert*.joblib"), *saved.glob("format-2/ZeroShot*.joblib")]
    places = dict.fromkeys(["HOME", "USERPROFILE", "XDG_CACHE_HOME", "TMPDIR"], str(tmp_path))
    run_python(code, encoder_folder, *old, **places)
    assert len(old) == 5 and not [file for file in tmp_path.rglob("*") if file.is_file()]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
@pytest.mark.parametrize("way", ["parameter", "variable", "earlier folder"])
def test_a_named_cache_is_private(way, encoder_folder, tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    if way == "variable":
        monkeypatch.setenv("SKTEXT_CACHE", str(folder))
    elif way == "earlier folder":
        folder.mkdir(0o700)
        (folder / "encoder-states").mkdir(0o755)
    BertEmbedder(encoder_folder, cache_dir=None if way == "variable" else folder).fit_transform(
        TEXTS
    )
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_searches_encode_each_text_once_and_no_state_is_pickled(encoder_folder, encoded):
    logistic, chunked = (
        shrink(make_recipe(name), encoder_folder, max_epochs=1)
        for name in ("bert-logistic", "bert-chunk")
    )
    grid = {"bert__pooling": ["mean", "cls"], "clf__C": [1, 10]}
    best = GridSearchCV(logistic, grid, cv=2).fit(TEXTS, LABELS).best_estimator_
    compare(TEXTS, LABELS, {"logistic": logistic, "chunked": chunked}, cv=2)
    assert len(encoded) == len(set(TEXTS))
    saved = pickle.dumps(best)
    best.predict(make_corpus(seed=1)[0])
    assert pickle.dumps(best) == saved


def test_vectors_are_kept_where_their_states_do_not_fit(encoder_folder, encoded):
    cache.STATES.limit = 5_000
    embedder = BertEmbedder(encoder_folder).fit(TEXTS)
    np.testing.assert_array_equal(embedder.transform(TEXTS), embedder.transform(TEXTS))
    assert len(encoded) == len(set(TEXTS))
    cache.VECTORS.limit = cache.VECTORS.size
    embedder.transform(["好" * 9])
    for memory in (cache.STATES, cache.VECTORS):
        assert (
            0 < sum(array.nbytes for array in memory.arrays.values()) < memory.size <= memory.limit
        )
    embedder.transform(["好" * 9])
    assert len(encoded) == len(set(TEXTS)) + 1


def test_a_corpus_too_large_for_memory_is_encoded_again_in_part(encoder_folder, encoded):
    model = make_small(BertChunkClassifier, encoder_folder, max_epochs=2, cache_size=2e-5)
    with pytest.warns(UserWarning, match="does not fit the cache.* cache_dir"):
        found = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    counts = [encoded.count(window) for window in set(encoded)]
    assert min(counts) == 1 and max(counts) > 2 and cache.STATES.size <= 20_000
    expected = model.set_params(cache_size=1).fit(TEXTS, LABELS).predict_proba(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_corpus_too_large_for_the_cache_warns_and_gives_the_same_model(encoder_folder, tmp_path):
    model = make_small(BertChunkClassifier, encoder_folder, max_epochs=1, precision="float32")
    expected = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    with pytest.warns(UserWarning, match="does not fit the cache"):
        model.set_params(cache_dir=tmp_path, cache_size=5e-6).fit(TEXTS, LABELS)
        np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-3)
    assert 0 < sum(file.stat().st_size for file in tmp_path.glob("*/*")) <= 5_000


def test_the_folder_drops_what_is_old_and_survives_damage_and_other_writers(
    encoder_folder, tmp_path
):
    embedder = BertEmbedder(encoder_folder, cache_dir=tmp_path).fit(TEXTS)
    with ThreadPoolExecutor(4) as pool:
        expected, *others = pool.map(embedder.transform, [TEXTS] * 4)
    old = list(tmp_path.glob("*/*"))
    assert len(old) == len(set(TEXTS))
    old[0].write_bytes(b"\x93NUMPY cut short")
    for found in [*others, embedder.transform(TEXTS)]:
        np.testing.assert_allclose(found, expected, atol=1e-3)
    embedder.set_params(cache_size=1.3e-6).transform(["好", "好好"])
    assert len(new := set(tmp_path.glob("*/*"))) == 2 and new.isdisjoint(old)


def test_an_interrupted_write_leaves_nothing(encoder_folder, tmp_path, monkeypatch):
    def interrupt(file, array):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        BertEmbedder(encoder_folder, cache_dir=tmp_path).fit_transform(TEXTS)
    assert not list(tmp_path.glob("*/*"))


def test_a_folder_that_cannot_be_written_costs_only_time(encoder_folder, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be cached.*cache_dir") as caught:
        found = BertEmbedder(encoder_folder, cache_dir=tmp_path / "file").fit_transform(TEXTS)
    np.testing.assert_allclose(found, BertEmbedder(encoder_folder).fit_transform(TEXTS), atol=1e-3)
    assert len(caught) == 1


def test_a_chunk_is_its_cls_state_its_mean_state_and_a_textcnn(encoder_folder):
    chunker = TextChunker(4, 1)
    model = make_small(BertChunkClassifier, encoder_folder, chunker=chunker).fit(TEXTS, LABELS)
    module, vectors = model.module_, []
    with torch.no_grad():
        for chunk in ["足球比赛", "冠军"]:
            states = module.scale_states(states_of(encoder_folder, chunk)[None])
            features = module.convolutions(states, torch.ones(states.shape[:2], dtype=torch.bool))
            features = (features[0] - features.mean()) / features.std(correction=0)
            vectors.append(
                module.scale_chunks(torch.cat([states[0, 0], states[0].mean(0), features]))
            )
        document = module.document_level(
            torch.stack(vectors)[None], torch.ones(1, 2, dtype=torch.bool)
        )
        expected = module.head(document).softmax(1)
    np.testing.assert_allclose(model.predict_proba(["足球比赛冠军"]), expected, atol=1e-3)
    assert model.set_params(conv_features=False).fit(TEXTS, LABELS).module_.convolutions is None


@pytest.mark.parametrize("tune", [False, True])
def test_features_are_centred_and_scaled_by_the_training_rows_alone(tune, encoder_folder):
    settings = {"tune_encoder": tune, "pooling": "mean", "lr": 1e-9, "encoder_lr": 1e-9}
    model = make_small(BertChunkClassifier, encoder_folder, max_epochs=1, **settings)
    module = model.fit(TEXTS, LABELS, X_val=["好" * 50] * 3, y_val=LABELS[:3]).module_
    states = torch.cat([states_of(encoder_folder, text) for text in TEXTS])
    torch.testing.assert_close(module.scale_states.mean, states.mean(0), atol=1e-3, rtol=0)
    torch.testing.assert_close(module.scale_states.scale, 1 / states.std(0), atol=0, rtol=0.01)
    seen = []
    module.scale_chunks.register_forward_hook(lambda _, inputs, output: seen.append(output))
    model.predict(TEXTS)
    assert torch.cat(seen).mean(0).abs().max() < 1e-2
    assert 0.6 < torch.cat(seen).std(0).min() <= torch.cat(seen).std(0).max() < 1.05

    means = module.scale_chunks.mean.clone()
    assert model.partial_fit(["好吃"], LABELS[:1]).module_.scale_chunks.mean.equal(means)
    plain = model.set_params(standardize=False).fit(TEXTS, LABELS).module_
    assert plain.scale_states(states).equal(states) and plain.scale_chunks(means).equal(means)


def test_the_textcnn_cannot_outgrow_the_other_features(encoder_folder):
    model = make_small(BertChunkClassifier, encoder_folder).fit(TEXTS, LABELS)
    before = model.predict_proba(TEXTS)
    for weights in model.module_.convolutions.parameters():
        weights.data *= 10
    np.testing.assert_allclose(model.predict_proba(TEXTS), before, atol=1e-3)


def test_one_row_is_enough_to_start_from(encoder_folder):
    model = make_small(BertChunkClassifier, encoder_folder)
    model.partial_fit([""], LABELS[:1], classes=LABELS[:3])
    assert model.module_.scale_chunks.scale.max() < 2
    assert np.isfinite(model.predict_proba(TEXTS)).all()


def test_the_embedder_averages_all_chunks(encoder_folder):
    states = [states_of(encoder_folder, chunk) for chunk in ["足球比赛", "冠军"]]
    expected = {"mean": torch.cat(states).mean(0), "cls": 0.6 * states[0][0] + 0.4 * states[1][0]}
    for pooling, vector in expected.items():
        embedder = BertEmbedder(encoder_folder, chunker=TextChunker(4, 1), pooling=pooling)
        np.testing.assert_allclose(embedder.fit_transform(["足球比赛冠军"])[0], vector, atol=2e-3)


def test_windows_fit_the_encoder_and_lose_no_token(encoder_folder):
    encoder = load_encoder(encoder_folder)
    windows = encoder.windows("足" * 150)
    assert [len(window) for window in windows] == [52, 52, 52]
    assert {(window[0], window[-1]) for window in windows} == {(2, 3)}


@BOTH
def test_a_saved_model_finds_its_encoder_again_and_refuses_another(cls, tmp_path):
    folder = build_encoder(tmp_path / "first")
    model = make_small(cls, folder).fit(TEXTS, LABELS)
    expected, saved = answers(model, TEXTS), pickle.dumps(model)
    embedded = pickle.dumps(clone(model).set_params(embed_encoder=True).fit(TEXTS, LABELS))
    assert model.encoder_source_ == str(folder.resolve())

    shutil.move(folder, tmp_path / "moved")
    assert_same(answers(pickle.loads(embedded), TEXTS), expected)
    with pytest.raises(OSError, match="Set encoder="):
        answers(pickle.loads(saved), TEXTS)
    assert_same(
        answers(pickle.loads(saved).set_params(encoder=tmp_path / "moved"), TEXTS), expected
    )
    build_encoder(folder, seed=1)
    with pytest.raises(ValueError, match="other weights"):
        answers(pickle.loads(saved), TEXTS)


def test_tuning_trains_a_copy_which_is_saved(tmp_path):
    folder = build_encoder(tmp_path / "encoder")
    model = make_small(BertChunkClassifier, folder, tune_encoder=True, max_epochs=1)
    before, generator = states_of(str(folder), "足球"), torch.get_rng_state()
    expected = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    tuned = model.module_.encoder.embeddings.word_embeddings.weight
    original = load_encoder(str(folder)).model.embeddings.word_embeddings.weight
    assert 0 < (tuned - original).abs().max() < 1e-3
    assert states_of(str(folder), "足球").equal(before)
    shutil.rmtree(folder)
    assert_same(pickle.loads(pickle.dumps(model)).predict_proba(TEXTS), expected)
    assert torch.get_rng_state().equal(generator)


@pytest.mark.filterwarnings("ignore")
def test_an_encoder_from_the_hub():
    from huggingface_hub import errors, hf_hub_download

    name = "google/bert_uncased_L-2_H-128_A-2"
    try:
        hf_hub_download(name, "config.json")
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        pytest.skip("the model hub cannot be reached, or does not serve this model")
    embedder = BertEmbedder(name).fit(["text"])
    dog, puppy, tax = embedder.transform(["a small dog", "a little puppy", "corporate tax law"])
    assert np.linalg.norm(dog - puppy) < np.linalg.norm(dog - tax)


def test_an_encoder_can_be_embedded_after_the_fit(tmp_path):
    folder = build_encoder(tmp_path / "encoder")
    model = BertEmbedder(encoder=folder).fit(TEXTS)
    saved, expected = pickle.dumps(model.set_params(embed_encoder=True)), model.transform(TEXTS)
    shutil.rmtree(folder)
    assert_same(pickle.loads(saved).transform(TEXTS), expected)


@pytest.mark.parametrize("fault", ["weights", "tokenizer", "truncated"])
def test_a_broken_encoder_is_refused(fault, tmp_path):
    from safetensors.torch import load_file, save_file

    weights = build_encoder(tmp_path) / "model.safetensors"
    if fault == "weights":
        kept = {k: v.clone() for k, v in load_file(weights).items() if "attention" not in k}
        save_file(kept, weights, {"format": "pt"})
    elif fault == "truncated":
        weights.write_bytes(weights.read_bytes()[:500])
    else:
        for file in [*tmp_path.glob("tok*"), *tmp_path.glob("vocab*")]:
            file.unlink()
    with pytest.raises(OSError, match="could not be loaded"):
        BertEmbedder(encoder=tmp_path).fit(TEXTS)


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "tokenizer.json"])
@pytest.mark.parametrize("content", [LFS_POINTER, b"", b"<html>", b"{}", b"PK\x03\x04 cut short"])
def test_a_file_that_did_not_download_is_refused_with_a_remedy(name, content, tmp_path):
    build_encoder(tmp_path)
    if name == "pytorch_model.bin":
        (tmp_path / "model.safetensors").unlink()
    (tmp_path / name).write_bytes(content)
    remedy = f"{name} is only a Git LFS.*git lfs pull" if content == LFS_POINTER else "file again"
    with pytest.raises(OSError, match=remedy) as caught:
        BertEmbedder(encoder=tmp_path).fit(TEXTS)
    assert "weights_only" not in str(caught.value)


@pytest.mark.parametrize("cls", [BertChunkClassifier, BertEmbedder, EncoderClassifier])
def test_a_tokenizer_with_more_tokens_than_embeddings_is_refused(cls, tmp_path):
    encoder = load_encoder(str(build_encoder(tmp_path)))
    model, tokenizer = copy.deepcopy((encoder.model, encoder.tokenizer))
    tokenizer.add_tokens(["refund"])
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(OSError, match=r"embeddings for only .*resize_token_embeddings"):
        make_small(cls, tmp_path).fit(TEXTS, LABELS)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path)
    assert np.isfinite(answers(make_small(cls, tmp_path).fit(TEXTS, LABELS), ["refund"])).all()


def test_default_chunks_do_not_depend_on_the_corpus(encoder_folder):
    first, second = (BertEmbedder(encoder=encoder_folder).fit(X) for X in (TEXTS, ["好。"]))
    assert first._find_chunks("好" * 200) == second._find_chunks("好" * 200)
