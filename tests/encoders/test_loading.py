"""Each encoder is used as it expects: its case, window, architecture, pooling and revision."""

import json
import pickle
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants, errors
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from sktext import (
    BertChunkClassifier,
    BertEmbedder,
    EncoderClassifier,
    TextChunker,
    export_model,
    list_candidates,
    make_recipe,
)
from sktext.encoders.loading import latest_revision, load_encoder
from sktext.preprocessing.sentences import join_spans
from tests.support import answers, assert_same, build_encoder, make_corpus, make_small

TEXTS, LABELS = make_corpus(18)
BOTH = pytest.mark.parametrize("cls", [BertChunkClassifier, BertEmbedder])
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = ["nba", "gdp", "iphone", "cafe", "match", "##es", "today", "好", "<S>"]
SMALL = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def keep_case(folder, words=WORDS):
    """An encoder whose tokenizer doesn't lower the case, whatever its vocabulary."""
    vocabulary = {piece: n for n, piece in enumerate([*SPECIAL, *words])}
    build_encoder(folder)
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder


def byte_tokenizer(template):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(["the match today"], trainer)
    markers = [("[CLS]", 2), ("[SEP]", 3)]
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=markers)
    named = {"cls_token": "[CLS]"} if "[CLS]" in template else {}
    return transformers.TokenizersBackend(
        tokenizer_object=tokenizer, sep_token="[SEP]", model_max_length=32, **named
    )


def build(folder, kind, tokenizer, **sizes):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval()


def write_json(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content), encoding="utf-8")


def add_modules(folder, pooling, *after, text=None, prompt=None):
    """Make an encoder a sentence-transformers model."""
    kinds = enumerate(["Transformer", "Pooling", *after])
    modules = [
        {"path": f"{n}_{kind}" * bool(n), "type": f"sentence_transformers.models.{kind}"}
        for n, kind in kinds
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling" / "config.json", pooling)
    write_json(folder / "sentence_bert_config.json", text or {})
    prompts = {"prompts": {"a": "bank ", "b": prompt}, "default_prompt_name": prompt and "b"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    return folder


def states_of(folder, text):
    encoder = load_encoder(str(folder))
    return encoder.model(**encoder.tokenizer(text, return_tensors="pt")).last_hidden_state[0]


def tokens_read(model, text):
    tokenizer = model._get_encoder().tokenizer
    return [tokenizer.convert_ids_to_tokens(w.tolist()) for w in model._read_windows([text])[0]]


def chunks_of(model, text):
    return [join_spans(text, spans) for spans in model._find_chunks(text)]


def fit(cls, folder, **params):
    return make_small(cls, folder, max_epochs=1, **params).fit(TEXTS, LABELS)


@BOTH
@pytest.mark.parametrize("embed", [False, True])
def test_a_vocabulary_without_capitals_still_reads_them(cls, embed, tmp_path):
    model = pickle.loads(pickle.dumps(fit(cls, keep_case(tmp_path), embed_encoder=embed)))
    expected = ["[CLS]", "nba", "好", "gdp", "[SEP]", "iphone", "cafe", "[SEP]"]
    assert tokens_read(model, "NBA好GDP [SEP] iPhone CAFÉ") == [expected]


@pytest.mark.parametrize(
    ("more", "params", "expected"),
    [
        (["NBA", "Café"], {}, ["NBA", "Café"]),
        (["café"], {}, ["nba", "café"]),
        ([], {"lowercase": False}, ["[UNK]", "[UNK]"]),
        (["NBA", "café"], {"lowercase": True}, ["nba", "café"]),
    ],
)
def test_case_and_accents_stay_if_the_vocabulary_has_them(more, params, expected, tmp_path):
    model = fit(BertEmbedder, keep_case(tmp_path, WORDS + more), **params)
    assert tokens_read(model, "NBA Café") == [["[CLS]", *expected, "[SEP]"]]


@BOTH
@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("today " * 62, [64]),
        ("today " * 130, [64, 64, 8]),
        ("好" * 130, [64, 64, 8]),
        ("today " + "matches " * 40, [63, 22]),
        ("İ\u200b\ud800" + " TO\xadDAY" * 129, [64, 64, 8]),
        (" " * 2_000 + "today\n" * 63, [64, 3]),
    ],
    ids=["one", "English", "Chinese", "whole words", "unprintable", "spaces"],
)
def test_default_chunks_fill_the_window_with_tokens(cls, text, lengths, tmp_path):
    model = fit(cls, keep_case(tmp_path))
    assert [len(window) for window in tokens_read(model, text)] == lengths
    assert "".join(chunks_of(model, text)) == text


@pytest.mark.parametrize(
    "make", [lambda: byte_tokenizer("[CLS] $A [SEP]"), lambda: transformers.ByT5Tokenizer()]
)
def test_tokenizers_of_bytes_or_without_offsets_fill_it_too(make, tmp_path):
    sizes = SMALL | {"vocab_size": 400, "intermediate_size": 16, "max_position_embeddings": 32}
    build(tmp_path, "bert", make(), **sizes)
    model, text = fit(BertEmbedder, tmp_path), "the match today " * 30 + "好吃😀" * 20
    chunks, windows = chunks_of(model, text), tokens_read(model, text)
    assert "".join(chunks) == text and len(chunks) == len(windows)
    assert all(26 <= len(window) <= 32 for window in windows[:-1])


def test_attention_points_into_the_original_text(tmp_path):
    text = "TO\u200bDAY İ " * 31 + "NBA Café"
    first, second = fit(BertChunkClassifier, keep_case(tmp_path)).attention([text])[0]
    assert (first.start, first.end, second.end) == (0, second.start, len(text))
    assert (first.text + second.text, second.text) == (text, " NBA Café")
    assert first.weight + second.weight == pytest.approx(1)


def test_a_given_chunker_counts_characters_whatever_the_models_own_length(tmp_path):
    folder = add_modules(build_encoder(tmp_path), {}, text={"max_seq_length": 16})
    model = fit(BertEmbedder, folder, chunker=TextChunker(30, 1))
    assert chunks_of(model, "today " * 10) == ["today " * 5] * 2
    assert [len(window) for window in tokens_read(model, "好" * 30)] == [12, 12, 12]


@pytest.mark.parametrize(
    ("kind", "template", "sizes", "summary"),
    [
        ("t5", "$A [SEP]", {"d_ff": 16, "d_kv": 8, "num_decoder_layers": 1}, lambda s: s.mean(0)),
        (
            "xlnet",
            "$A [SEP] [CLS]",
            {"d_inner": 16, "d_head": 8, "d_model": 16},
            lambda s: torch.cat([s[-1], s.mean(0)]),
        ),
        ("gpt2", "$A", {"eos_token_id": 3, "bos_token_id": 3}, lambda s: s.mean(0)),
    ],
)
def test_other_architectures(kind, template, sizes, summary, tmp_path):
    tokenizer, text = byte_tokenizer(template), "the match today"
    whole = build(tmp_path, kind, tokenizer, **SMALL, **sizes)
    with torch.no_grad():
        ids = tokenizer(text, return_tensors="pt").input_ids
        states = (whole.encoder if kind == "t5" else whole)(ids).last_hidden_state
    vectors = fit(BertEmbedder, tmp_path).transform([text, "", text * 40])
    np.testing.assert_allclose(vectors[0], states[0].mean(0), atol=2e-3)
    assert np.isfinite(vectors).all()
    for tune in (False, True):
        model = fit(BertChunkClassifier, tmp_path, tune_encoder=tune, embed_encoder=True)
        found = model.module_.summarize(states, torch.ones_like(ids, dtype=torch.bool))
        assert_same(found[0], summary(states[0]))
        assert_same(answers(pickle.loads(pickle.dumps(model)), TEXTS), answers(model, TEXTS))


def test_a_model_that_is_no_text_encoder_is_refused_by_its_cause(tmp_path):
    build(tmp_path, "vit", byte_tokenizer("$A"), **SMALL, intermediate_size=16, image_size=16)
    with pytest.raises(OSError, match="ViTModel is no text encoder"):
        fit(BertEmbedder, tmp_path)


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_cls_token": True}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda s: s.sum(0) / 6**0.5),
        ({"pooling_mode": "weightedmean"}, lambda s: torch.arange(1.0, 7) @ s / 21),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda s: s[3:].mean(0)),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: torch.cat([s.amax(0), s.mean(0)]),
        ),
    ],
)
def test_a_sentence_models_pooling_and_prompt_are_followed(pooling, expected, tmp_path):
    folder = add_modules(build_encoder(tmp_path), pooling, prompt="about the ")
    states = states_of(folder, "about the 足球")
    embedder = fit(BertEmbedder, folder)
    np.testing.assert_allclose(embedder.transform(["足球"])[0], expected(states), atol=3e-3)
    assert len(embedder.get_feature_names_out()) == len(expected(states))
    padded, mask = torch.cat([states, 9 + states])[None], torch.arange(12)[None] < 6
    module = pickle.loads(pickle.dumps(fit(BertChunkClassifier, folder))).module_
    assert_same(module.summarize(padded, mask)[0], expected(states))


def test_so_are_its_length_case_and_layers_which_are_saved_with_the_model(tmp_path):
    folder = keep_case(tmp_path / "encoder", [*WORDS, "NBA"])
    text = {"max_seq_length": 8, "do_lower_case": True}
    add_modules(folder, {}, "Dense", "Normalize", text=text, prompt="gdp ")
    weight, bias = torch.linspace(-1, 1, 48).view(3, 16), torch.tensor([0.1, 0.2, 0.3])
    activation = {"activation_function": "torch.nn.modules.activation.Tanh"}
    write_json(folder / "2_Dense" / "config.json", activation)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense/model.safetensors")
    states = torch.cat([states_of(folder, "gdp" + " nba" * n) for n in (5, 2)])
    expected = (weight @ states.mean(0) + bias).tanh()
    plain = fit(BertEmbedder, folder, pooling="mean", prompt="").transform(["NBA"])
    np.testing.assert_allclose(plain[0], states_of(folder, "nba").mean(0), atol=2e-3)

    saved = pickle.dumps(fit(BertEmbedder, folder, embed_encoder=True, normalize="auto"))
    shutil.rmtree(folder)
    embedder = pickle.loads(saved)
    found = embedder.transform(["NBA " * 7])[0]
    np.testing.assert_allclose(found, expected / expected.norm(), atol=2e-3)
    assert embedder.get_feature_names_out().tolist() == ["bert0", "bert1", "bert2"]


def frozen_embedder(encoder):
    return list_candidates(TEXTS * 2_001, encoder=encoder)["encoder logistic"]["bertembedder"]


def test_our_logistic_models_get_vectors_of_their_natural_length(tmp_path):
    folder = add_modules(build_encoder(tmp_path), {}, "Normalize")
    mean = states_of(folder, "足球").mean(0)
    for embedder, expected in [
        (BertEmbedder(folder), mean),
        (BertEmbedder(folder, normalize="auto"), mean / mean.norm()),
        (BertEmbedder(folder, pooling="mean", normalize=True), mean / mean.norm()),
        (make_recipe("bert-logistic", bert__encoder=folder)["bert"], mean),
        (frozen_embedder(folder), mean),
        (frozen_embedder(BertEmbedder(folder)), mean),
    ]:
        np.testing.assert_allclose(embedder.fit_transform(["足球"])[0], expected, atol=2e-3)


def test_what_cannot_be_followed_is_reported(tmp_path):
    folder = add_modules(build_encoder(tmp_path), {}, "LSTM")
    with pytest.warns(UserWarning, match="cannot run, sentence_transformers.models.LSTM"):
        fit(BertEmbedder, folder)
    with pytest.raises(ValueError, match="prompt must be short enough"):
        fit(BertEmbedder, add_modules(folder, {}), prompt="today " * 62)
    shutil.rmtree(folder / "1_Pooling")
    with pytest.raises(OSError, match="lacks 1_Pooling/config"):
        fit(BertEmbedder, folder)


@BOTH
def test_a_saved_model_outlives_a_change_on_the_hub(cls, tmp_path, monkeypatch):
    """The hub is its cache on disk, read offline."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    name, repository = f"tests/{cls.__name__}", tmp_path / f"models--tests--{cls.__name__}"
    (repository / "refs").mkdir(parents=True)

    def publish(commit, seed):
        add_modules(build_encoder(repository / "snapshots" / commit, seed), {"pooling_mode": "max"})
        (repository / "refs" / "main").write_text(commit)
        latest_revision.cache_clear()

    publish("a" * 40, seed=0)
    model = fit(cls, name)
    expected, saved = answers(model, TEXTS), pickle.dumps(model)
    assert (model.encoder_revision_, model.encoder_settings_["pooling"]) == ("a" * 40, ("max",))
    publish("b" * 40, seed=1)
    assert fit(cls, name).encoder_revision_ == "b" * 40
    shutil.rmtree(repository / "snapshots" / ("b" * 40))
    publish("c" * 40, seed=2)
    assert not np.allclose(answers(fit(cls, name), TEXTS), expected)
    assert_same(answers(pickle.loads(saved), TEXTS), expected)

    # The history is squashed: the commit is gone, and the newest has the same weights.
    shutil.rmtree(repository / "snapshots")
    for commit, seed in [("d", 1), ("e", 0)]:
        publish(commit * 40, seed)
        fit(cls, name)
    assert_same(answers(pickle.loads(saved), TEXTS), expected)


@pytest.fixture
def cached_model(tmp_path, monkeypatch):
    """A model's name, and its folder in a cache that holds only what transformers asks for."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / f"models--tests--{tmp_path.name}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text("a" * 40)
    return f"tests/{tmp_path.name}", build_encoder(repository / "snapshots" / ("a" * 40))


def test_a_hub_that_cannot_be_asked_is_an_error(cached_model):
    name, folder = cached_model
    with pytest.raises(OSError, match=r"not wholly on this machine.*HF_ENDPOINT"):
        fit(BertEmbedder, name)
    add_modules(folder, {"pooling_mode": "max"}, text={"max_seq_length": 9})
    assert fit(BertEmbedder, name).encoder_settings_["max_length"] == 9
    (folder / "sentence_bert_config.json").unlink()
    with pytest.raises(OSError, match="not wholly on this machine"):
        fit(BertEmbedder, name)


@pytest.mark.parametrize("before", ["downloaded whole", "asked the hub", "asked a mirror"])
def test_a_model_that_has_no_more_files_works_offline(before, cached_model, monkeypatch):
    name, folder = cached_model

    def answer_404(*args, **kwargs):
        if before == "asked the hub":
            raise errors.EntryNotFoundError("no such file")
        cause = OSError()
        cause.response = SimpleNamespace(status_code=404)
        raise errors.LocalEntryNotFoundError("no such file") from cause

    if before == "downloaded whole":
        (folder / ".gitattributes").touch()
    else:
        with monkeypatch.context() as online:
            online.setattr("huggingface_hub.hf_hub_download", answer_404)
            fit(BertEmbedder, name)
    assert_same(answers(fit(BertEmbedder, name), TEXTS), answers(fit(BertEmbedder, folder), TEXTS))


@pytest.mark.parametrize(("kind", "sizes"), [("longformer", {"attention_window": 4}), ("fnet", {})])
def test_an_encoder_that_cannot_be_traced_is_not_exported(kind, sizes, tmp_path):
    folder, tokenizer = tmp_path / "encoder", byte_tokenizer("[CLS] $A [SEP]")
    build(folder, kind, tokenizer, **SMALL, **sizes, intermediate_size=16)
    with pytest.raises(ValueError, match=r"Model, cannot be written as ONNX.*sktext distill"):
        export_model(fit(EncoderClassifier, folder), tmp_path / "export")
    assert list(tmp_path.iterdir()) == [folder]


OWN_CODE = """
from transformers import BertConfig, BertModel

class OwnConfig(BertConfig):
    model_type = "own"

class OwnModel(BertModel):
    config_class = OwnConfig
"""


def test_an_encoders_own_code_runs_only_when_trusted(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda _: pytest.fail("it asked"))
    monkeypatch.setattr("sys.path", sys.path[:])
    modules = tmp_path / "modules"
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(modules))
    folder = build_encoder(tmp_path / "encoder")
    expected = fit(BertEmbedder, folder).transform(TEXTS)
    (folder / "own.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"model_type": "own", "auto_map": classes})
    with pytest.raises(OSError, match="set trust_remote_code=True"):
        fit(BertEmbedder, folder)
    assert not modules.exists() and not capsys.readouterr().out

    trusting = fit(BertEmbedder, folder, trust_remote_code=True, embed_encoder=True)
    tuned = fit(BertChunkClassifier, folder, trust_remote_code=True, tune_encoder=True)
    assert frozen_embedder(trusting).fit(TEXTS).encoder_width_ == 16
    shutil.rmtree(folder)
    assert_same(pickle.loads(pickle.dumps(trusting)).transform(TEXTS), expected)
    assert_same(answers(pickle.loads(pickle.dumps(tuned)), TEXTS), answers(tuned, TEXTS))


@pytest.mark.parametrize("name", ["embedder", "frozen", "tuned"])
def test_a_model_of_format_1_still_loses_capitals_and_counts_characters(name):
    """The release of that format wrote the file, with its answers."""
    saved = joblib.load(Path(__file__).parents[1] / "saved_models" / "format-1-encoders.joblib")
    model, expected = saved[name]
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(answers(each, saved["texts"]), expected, atol=1e-3)
    assert tokens_read(model, "NBA nba") == [["[CLS]", "[UNK]", "nba", "[SEP]"]]
    assert [len(window) for window in tokens_read(model, "today " * 20)] == [12, 12]
