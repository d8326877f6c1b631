"""What only a real CUDA device can show."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import sktext
from sktext.nn.poolers import MeanPooler
from sktext.system.devices import full_float32
from sktext.training import sequences
from sktext.training.trainer import Trainer
from tests.support import inputs_for, make_multilabel_corpus, make_small
from tests.training.test_accelerators import (
    LABELS,
    LONG_NETWORKS,
    NETWORKS,
    TEXTS,
    long_texts,
    schedule,
    train,
    without_dropout,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def own_settings(cls, encoder_folder):
    return {"encoder": encoder_folder} if "encoder" in cls().get_params() else {}


def accuracy(probabilities):
    return (np.unique(LABELS)[probabilities.argmax(axis=1)] == LABELS).mean()


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: calls.append(1) or replay(g))
    return calls


@pytest.mark.parametrize("cls", [*NETWORKS, *LONG_NETWORKS])
def test_graphs_train_as_eager_steps_do(cls, replays, encoder_folder):
    settings = {"device": "cuda", "callbacks": schedule(), "max_grad_norm": 0.5, "lr": 0.002}
    settings |= own_settings(cls, encoder_folder)
    expected = train(cls, **settings, **without_dropout(cls), cuda_graphs=False)
    assert not replays
    np.testing.assert_allclose(train(cls, **settings, **without_dropout(cls)), expected, atol=1e-3)
    assert len(replays) > 20


@pytest.mark.parametrize("fits", [True, False])
def test_it_learns_with_dropout_and_bfloat16_resident_or_streamed(fits, monkeypatch):
    monkeypatch.setattr(sequences, "has_room_for", lambda *_: fits)
    found = train(sktext.BiLSTMCNNClassifier, device="cuda", precision="auto", max_epochs=6)
    assert accuracy(found) > 0.9


@pytest.mark.parametrize("cls", [*NETWORKS, sktext.HANClassifier])
@pytest.mark.parametrize(("precision", "agreement"), [("float32", 0.9999), ("auto", 0.99)])
def test_even_tiny_gradients_are_the_cpus(cls, precision, agreement):
    """A weight of 1e-6 stands for one token of a long document, which float16 would round to 0."""
    net = make_small(cls, max_epochs=1, precision="float32", **without_dropout(cls))
    X, gradients = inputs_for(net, TEXTS), []
    net.fit(X, LABELS)
    for device in ("cpu", "cuda"):
        dataset = net.set_params(device=device, batch_size=64).get_dataset(X, LABELS)
        inputs, targets = next(net.get_iterator(dataset))
        net.module_.zero_grad()
        inputs["sample_weight"] = torch.full((64,), 1e-6, device=device)
        with full_float32(torch.device(device)):
            net.train_step_single((inputs, targets))
        gradients.append([1e6 * p.grad.flatten().cpu() for p in net.module_.parameters()])
        net.set_params(precision=precision)
    assert F.cosine_similarity(*map(torch.cat, gradients), dim=0) > agreement
    assert all(found.any() for expected, found in zip(*gradients, strict=True) if expected.any())


class _WaitingPooler(MeanPooler):
    def forward(self, x, mask):
        assert mask.sum().item()
        return super().forward(x, mask)


class _Uncapturable(sktext.BPNNClassifier):
    def build_layers(self, input_size):
        return [_WaitingPooler(input_size)]


def test_a_failed_capture_trains_eagerly_and_leaves_cuda_usable(replays):
    with pytest.warns(UserWarning, match="could not be captured"):
        assert accuracy(train(_Uncapturable, device="cuda", max_epochs=4)) > 0.9
    assert not replays
    assert nn.Dropout()(torch.ones(99, device="cuda")).any()
    assert accuracy(train(device="cuda", max_epochs=4)) > 0.9
    assert replays


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("cls", [*NETWORKS, *LONG_NETWORKS])
def test_no_step_waits_for_the_device(cls, encoder_folder, monkeypatch):
    step = Trainer._step

    def watched(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_step", watched)
    settings = {"device": "cuda", "precision": "auto", **own_settings(cls, encoder_folder)}
    assert np.isfinite(train(cls, **settings, cuda_graphs=False)).all()


@pytest.mark.parametrize("cls", NETWORKS)
def test_prediction_is_as_exact_as_the_cpus(cls):
    net = make_small(cls, embedding_dim=256, hidden_size=64, n_filters=64)
    X = inputs_for(net, TEXTS)
    expected = net.fit(X, LABELS).forward(X)
    found = net.set_params(device="cuda").forward(X)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=5e-5)


def test_hans_memory_does_not_follow_the_length_of_a_document():
    peaks = []
    for copies in (200, 800):
        net = sktext.HANClassifier(max_epochs=1, early_stopping=False, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        net.fit(["".join(TEXTS * copies), *long_texts(8)], LABELS[:9])
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] < 2 * peaks[0]


def test_adam_survives_partial_fits_and_a_change_of_device():
    net = make_small(sktext.TextCNNClassifier)
    for device in ("cuda", "cuda", "cpu", "cuda"):
        net.set_params(device=device).partial_fit(TEXTS, LABELS).predict(TEXTS)
    steps = {int(state["step"]) for state in net.optimizer_.state.values()}
    assert steps == {sum(net.history[:, "train_batch_count"])}


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_fit_that_a_gpu_began_is_resumed(device, tmp_path):
    net = make_small(sktext.TextCNNClassifier, device="cuda", checkpoint=tmp_path, max_epochs=6)
    net.set_params(time_limit=1e-9).fit(TEXTS, LABELS)
    net.set_params(time_limit=None, device=device).fit(TEXTS, LABELS)
    assert net.resumed_from_step_ == 1 and net.score(TEXTS, LABELS) > 0.9


def test_fits_leave_the_global_generator_and_the_memory_as_they_were():
    state, used = torch.cuda.get_rng_state(), []
    for _ in range(4):
        train(sktext.BiLSTMCNNClassifier, device="cuda")
        gc.collect()
        used.append(torch.cuda.memory_allocated())
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert used[-1] == used[0]


def test_fits_in_threads_share_a_device():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda cls: train(cls, device="cuda", max_epochs=6), NETWORKS)
    assert min(map(accuracy, found)) > 0.8


def test_several_labels_and_a_stream():
    texts, labels = make_multilabel_corpus(300)
    net = make_small(sktext.TextCNNClassifier, device="cuda", n_filters=32, dropout=0.0)
    for _ in range(5):
        net.partial_fit(texts, labels)
    assert net.score(texts, labels) > 0.9


def test_an_encoder_is_tuned(encoder_folder):
    settings = {"encoder": encoder_folder, "tune_encoder": True, "encoder_lr": 0.003, "lr": 0.01}
    found = train(
        sktext.BertChunkClassifier, device="cuda", precision="auto", max_epochs=6, **settings
    )
    assert accuracy(found) > 0.9


def test_really_running_out_of_memory_names_the_remedy():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(MemoryError, match="Lower batch_size"):
            train(device="cuda", embedding_dim=2_000, n_filters=2_000)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
