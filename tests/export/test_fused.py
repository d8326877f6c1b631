"""BERT's fused and 8-bit graphs, against the traced one; and students of a few layers."""

import pickle

import joblib
import numpy as np
import pytest
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sktext import (
    DistilledClassifier,
    EncoderClassifier,
    FastClassifier,
    SktextWarning,
    distill_model,
    export_model,
    load_exported,
)
from sktext.cli import main
from tests.encoders.test_loading import SMALL, add_modules, build, byte_tokenizer
from tests.support import make_corpus, make_multilabel_corpus

onnx = pytest.importorskip("onnx")
TEXTS, LABELS = make_corpus(40)
ODD = ["", "好", "!" * 50, " ".join(TEXTS[:5])]


def tune(folder, kind="bert", n_layers=2):
    sizes = SMALL | {
        "num_hidden_layers": n_layers,
        "intermediate_size": 32,
        "initializer_range": 0.2,
    }
    build(folder, kind, byte_tokenizer("[CLS] $A [SEP]"), **sizes)
    return EncoderClassifier(encoder=folder, max_epochs=1, random_state=0).fit(TEXTS, LABELS)


def operators(folder):
    return {node.op_type for node in onnx.load(folder / "model.onnx").graph.node}


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_each_form_gives_the_plain_answers_in_any_batch(kind, tmp_path):
    model, texts = tune(tmp_path, kind), TEXTS + ODD
    fused, small = (export_model(model, tmp_path / str(n), int8=bool(n)) for n in range(2))
    plain = export_model(model.set_params(accelerate=False), tmp_path / "plain")
    assert "Attention" in operators(fused) - operators(plain)
    assert {"QAttention", "MatMulIntegerToFloat"} <= operators(small)
    expected = load_exported(plain).predict_proba(texts)
    np.testing.assert_allclose(load_exported(fused).predict_proba(texts), expected, atol=1e-4)
    rough = (exported := load_exported(small)).predict_proba(texts)
    assert abs(rough - expected).mean() < 0.05
    alone = np.vstack([exported.predict_proba([text]) for text in texts])
    # A last bit can tip one rounding, which is far less than rounding itself does.
    assert abs(alone - rough).mean() < abs(rough - expected).mean() / 20


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("accelerate", [True, False])
def test_every_pooling_is_exported(accelerate, include_prompt, tmp_path):
    tune(tmp_path)
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
    add_modules(tmp_path, {"pooling_mode": modes, "include_prompt": include_prompt}, prompt="a ")
    model = EncoderClassifier(encoder=tmp_path, max_epochs=1, accelerate=accelerate)
    assert model.fit(TEXTS, LABELS).embed(ODD).shape[1] == len(modes) * SMALL["hidden_size"]
    exported = load_exported(export_model(model, tmp_path / "exported"))
    for texts in (ODD, TEXTS[:1]):
        expected = model.predict_proba(texts)
        np.testing.assert_allclose(exported.predict_proba(texts), expected, atol=1e-4)


def test_a_model_is_loaded_and_used_in_inference_mode(tmp_path):
    joblib.dump(model := tune(tmp_path), tmp_path / "model")
    with torch.inference_mode():
        answers = joblib.load(tmp_path / "model").predict_proba(TEXTS)
    np.testing.assert_allclose(answers, model.predict_proba(TEXTS), atol=1e-5)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return tune(tmp_path_factory.mktemp("encoder"), n_layers=4)


def test_a_middle_student_starts_from_the_teachers_lowest_layers(teacher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(teacher, "teacher")
    (tmp_path / "pool.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    command = (
        "distill teacher pool.txt --student middle --variations 0 --set clf__lr=1e-9 -o student"
    )
    assert main(command.split()) == 0
    model = joblib.load("student")
    [layer] = model.student_.module_.encoder.model.encoder.layer
    first = teacher.module_.encoder.model.encoder.layer[0]
    np.testing.assert_allclose(
        *(part.output.dense.weight.detach() for part in (layer, first)), atol=1e-6
    )
    assert model.record_["recipe"] == "middle" and model.student_.encoder == teacher.encoder_source_
    exported = load_exported(export_model(model, "exported"))
    assert exported.predict(TEXTS).tolist() == model.predict(TEXTS).tolist()


def test_the_student_that_agrees_most_is_kept_if_it_is_quick_enough(teacher):
    pool, how = make_corpus(150, seed=2)[0], {"variations": 0, "words": 0}
    # It cannot learn from one character of each text.
    weak = {"clf__max_length": 1}
    model = distill_model(teacher, pool, max_latency=60, settings=weak, **how)
    assert len(model.student_.module_.encoder.model.encoder.layer) == 2
    with pytest.warns(SktextWarning, match="over `max_latency=`"):
        assert distill_model(teacher, pool, max_latency=1e-9, **how).record_["recipe"] == "fast"
    with pytest.raises(ValueError, match="No layer"):
        distill_model(teacher, pool, "middle", max_latency=1e-9)
    with pytest.raises(ValueError, match="tuned encoder"):
        distill_model(distill_model(teacher, pool, **how), pool, "middle")


@pytest.mark.parametrize("make", [make_corpus, make_multilabel_corpus])
def test_a_teacher_reads_the_unlabelled_texts_once(make, encoder_folder, monkeypatch):
    read, taught, real = [], [], EncoderClassifier._encode

    def encode(self, documents, device):
        read.extend(documents)
        return real(self, documents, device)

    class Student(FastClassifier):
        def fit(self, X, y, soft_targets=None):
            taught.append(soft_targets.to_numpy())
            return super().fit(X, y, soft_targets=soft_targets)

    monkeypatch.setattr(EncoderClassifier, "_encode", encode)
    monkeypatch.setattr("sktext.meta.distillation.saved_megabytes", lambda _: 0)
    rows, pool = make(30), [f"{text} {n}" for n, text in enumerate(make(200, seed=3)[0])]
    pool[0] += "\ud800"
    teacher = EncoderClassifier(encoder=encoder_folder, precision="float32", random_state=0)
    model = DistilledClassifier(teacher, Student(), n_variations=0, words=0, random_state=0)
    model.fit(*rows, unlabelled=pool + pool[:3])
    # Some are timed, and so read again.
    assert np.median([read.count(text) for text in pool]) == 1
    frozen = FrozenEstimator(teacher.fit(*rows, unlabelled=pool + pool[:3]))
    model.set_params(teacher=frozen).fit(*rows, unlabelled=pool + pool[:3])
    np.testing.assert_allclose(*taught, atol=1e-4)
    assert pool[7].encode() not in pickle.dumps(teacher)
    # What it answered in its fit says nothing of a teacher that has changed since.
    teacher.module_.head.weight.data *= -1
    for wrapped in (frozen, make_pipeline(frozen)):
        model.set_params(teacher=wrapped).fit(*rows, unlabelled=pool + pool[:3])
    np.testing.assert_allclose(*taught[2:], atol=1e-4)


def test_a_middle_student_reads_in_its_teachers_windows(tmp_path):
    tune(tmp_path)
    add_modules(tmp_path, {"pooling_mode": "mean"}, text={"max_seq_length": 13})
    teacher = EncoderClassifier(encoder=tmp_path, max_epochs=1)
    model = distill_model(teacher.fit(TEXTS, LABELS), TEXTS, "middle", variations=0)
    assert model.student_.reader_.width == teacher.reader_.width == 13
