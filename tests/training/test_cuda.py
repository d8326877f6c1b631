"""Training on a CUDA device. Whatever can is also run on the CPU, with a stand-in for graphs."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from skorch import callbacks
from torch import nn
from torch.nn import functional as F

import sktext
from sktext.classifiers import han
from sktext.nn.poolers import MeanPooler
from sktext.system.devices import full_float32, resolve_device
from sktext.training import accelerators
from sktext.training.batching import Parts
from sktext.training.trainer import Trainer
from tests.support import inputs_for, make_multilabel_corpus, make_small, run_python
from tests.test_contract import LEARNERS
from tests.training.stand_ins import Recorder
from tests.training.test_accelerators import (
    LABELS,
    LONG_NETWORKS,
    NETWORKS,
    TEXTS,
    schedule,
    train,
    without_dropout,
)

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def own_settings(cls, encoder_folder):
    return {"encoder": encoder_folder} if "encoder" in cls().get_params() else {}


def accuracy(probabilities):
    return (np.unique(LABELS)[probabilities.argmax(axis=1)] == LABELS).mean()


def enter(place, request):
    """Return the device of this place. From here on, the stand-in makes the CPU act as a GPU."""
    if place != "stand_in":
        return place
    request.getfixturevalue("blocks")
    request.getfixturevalue("recorder")
    # Fits in threads need one each.
    patch = request.getfixturevalue("monkeypatch")
    patch.setattr(accelerators, "find_recorder", lambda *given: Recorder().find(*given))
    return "cpu"


@pytest.fixture(params=["stand_in", pytest.param("cuda", marks=needs_cuda)])
def place(request):
    return request.param


@pytest.fixture
def device(place, request):
    return enter(place, request)


def count_replays(monkeypatch):
    calls, replay = [], accelerators.GraphedSteps._replay
    monkeypatch.setattr(
        accelerators.GraphedSteps, "_replay", lambda *a: calls.append(1) or replay(*a)
    )
    return calls


@pytest.fixture
def replays(monkeypatch):
    return count_replays(monkeypatch)


@needs_cuda
def test_the_gpu_passes_its_trial():
    assert resolve_device("auto").type == "cuda"


@pytest.mark.parametrize("cls", [*NETWORKS, *LONG_NETWORKS])
def test_graphs_train_as_eager_steps_do(cls, device, replays, encoder_folder):
    settings = {"device": device, "callbacks": schedule(), "max_grad_norm": 0.5, "lr": 0.002}
    settings |= own_settings(cls, encoder_folder)
    expected = train(cls, **settings, cuda_graphs=False)
    assert not replays
    tolerance = 1e-3 if device == "cuda" else 1e-5
    np.testing.assert_allclose(train(cls, **settings), expected, atol=tolerance)
    assert len(replays) > 20


CHANGES = {
    "setting": lambda net: setattr(net.module_.embedding.dropout, "rate", 0.7),
    "mode": lambda net: net.module_.head.eval(),
    "buffer": lambda net: setattr(net.criterion_, "weight", net.criterion_.weight.flip(0)),
    "layer": lambda net: net.module_.head.insert(0, nn.Tanh()),
    "betas": lambda net: net.set_params(optimizer__betas=(0.5, 0.9)),
    "moments": lambda net: net.optimizer_.load_state_dict(
        copy.deepcopy(net.optimizer_.state_dict())
    ),
    "optimizer": lambda net: net.initialize_optimizer(),
    "freezing": lambda net: net.module_.pooler.requires_grad_(False),
}


@pytest.mark.parametrize(
    ("change", "event"),
    [*((name, "on_batch_end") for name in CHANGES), ("buffer", "on_epoch_end")],
)
def test_steps_are_recorded_again_when_a_callback_changes_them(change, event, device, replays):
    def notified(self, net, **_):
        is_due = event == "on_epoch_end" or len(net.history[-1]["batches"]) == 12
        if is_due and len(net.history) == 1:
            CHANGES[change](net)
            replays.append("changed")

    settings = {
        "callbacks": [type("Changes", (callbacks.Callback,), {event: notified})],
        "criterion": nn.CrossEntropyLoss(torch.tensor([1.0, 1.0, 9.0])),
    }
    settings |= {"device": device, "early_stopping": False, "lr": 0.002}
    found = train(**settings)
    assert 0 < replays.index("changed") < len(replays) - 10
    np.testing.assert_allclose(found, train(**settings, cuda_graphs=False), atol=1e-3)


@pytest.mark.parametrize("batch_size", [8, 64])
def test_unfrozen_weights_get_their_moments_before_a_capture(batch_size, device, replays):
    """With large batches, they are unfrozen before the first capture."""
    given = [callbacks.Freezer("embedding.*"), callbacks.Unfreezer("embedding.*", at=2)]
    settings = {"callbacks": given, "device": device, "precision": "float32", "lr": 0.002}
    settings |= {"batch_size": batch_size, "max_epochs": 4, "early_stopping": False}
    nets = [
        make_small(sktext.TextCNNClassifier, cuda_graphs=is_on, **settings).fit(TEXTS, LABELS)
        for is_on in (True, False)
    ]
    assert len(replays) > 3
    steps = nets[0].optimizer_.state[nets[0].module_.embedding.table]["step"]
    assert steps == sum(nets[0].history[1:, "train_batch_count"])
    np.testing.assert_allclose(*(net.predict_proba(TEXTS) for net in nets), atol=1e-3)


def test_a_callback_sees_the_gradients_of_its_own_batch(device, replays):
    norms = []

    class Watches(callbacks.Callback):
        def on_batch_end(self, net, training, **_):
            if training:
                norms.append(net.module_.head[-1].weight.grad.norm().item())

    for is_on in (True, False):
        train(device=device, callbacks=[Watches], lr=0.002, cuda_graphs=is_on)
    assert len(replays) > 20
    np.testing.assert_allclose(*np.reshape(norms, (2, -1)), rtol=0.01)


@pytest.mark.parametrize("fits", [True, False])
def test_it_learns_with_dropout_and_bfloat16_resident_or_streamed(fits, device, monkeypatch):
    monkeypatch.setattr("sktext.training.batching.has_room_for", lambda *_: fits)
    found = train(sktext.BiLSTMCNNClassifier, device=device, precision="auto", max_epochs=6)
    assert accuracy(found) > 0.9


@pytest.mark.parametrize("cls", [*NETWORKS, sktext.HANClassifier])
@pytest.mark.parametrize(("precision", "agreement"), [("float32", 0.9999), ("auto", 0.99)])
def test_even_tiny_gradients_are_the_cpus(cls, precision, agreement, place, request):
    """A weight of 1e-6 stands for one token of a long document, which float16 would round to 0."""
    net = make_small(cls, max_epochs=1, precision="float32", **without_dropout(cls))
    X, gradients = inputs_for(net, TEXTS), []
    net.fit(X, LABELS)
    for each in ("cpu", place):
        device = enter(each, request)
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


def fail_a_capture(device):
    patch, pool = pytest.MonkeyPatch(), MeanPooler.forward
    if device == "cpu":
        patch.setattr(accelerators, "find_recorder", Recorder().find)
        patch.setattr(torch.Tensor, "is_cpu", False)
    patch.setattr(MeanPooler, "forward", lambda *a: a[2].sum().item() and pool(*a))
    replays = count_replays(patch)
    with pytest.warns(UserWarning, match="could not be captured"):
        assert accuracy(train(sktext.BPNNClassifier, device=device, max_epochs=4)) > 0.9
    assert not replays
    assert nn.Dropout()(torch.ones(99, device=device)).any()
    assert accuracy(train(device=device, max_epochs=4)) > 0.9
    assert len(replays) > 20


@pytest.mark.slow
def test_a_failed_capture_trains_eagerly_and_leaves_the_device_usable(device, request):
    """In a process of its own, since it may spoil CUDA's allocator for other tests."""
    code = f"import {__name__} as tests; tests.fail_a_capture({device!r})"
    run_python(code, PYTHONPATH=str(request.config.rootpath))


@needs_cuda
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
def test_prediction_is_as_exact_as_the_cpus(cls, place, request):
    net = make_small(cls, embedding_dim=256, hidden_size=64, n_filters=64)
    X = inputs_for(net, TEXTS)
    expected = net.fit(X, LABELS).forward(X)
    found = net.set_params(device=enter(place, request)).forward(X)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=5e-5)


def test_hans_activations_do_not_follow_the_length_of_a_document(place, monkeypatch):
    device = "cuda" if place == "cuda" else "cpu"
    # A GPU's groups are eight times as large.
    monkeypatch.setattr(Parts, "tokens_per_group", 64 if device == "cuda" else 512)
    monkeypatch.setattr(han, "_LARGEST_BLOCK", 1_000)
    sentence, kept = " ".join(TEXTS[:8]).replace("。", "") + "。", []

    def keep(tensor):
        kept[-1] += tensor.nbytes
        return tensor.detach()

    for copies in (100, 400):
        net = make_small(sktext.HANClassifier, max_epochs=1, early_stopping=False, device=device)
        kept.append(0)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            net.fit([sentence * copies, *TEXTS[:2]], LABELS[:3])
    assert kept[0] < kept[1] < 2 * kept[0]


def test_adam_survives_partial_fits_and_a_change_of_device(device):
    net = make_small(sktext.TextCNNClassifier)
    for each in (device, device, "cpu", device):
        net.set_params(device=each).partial_fit(TEXTS, LABELS).predict(TEXTS)
    steps = {int(state["step"]) for state in net.optimizer_.state.values()}
    assert steps == {sum(net.history[:, "train_batch_count"])}


@pytest.mark.parametrize("moves", [False, True])
def test_a_fit_that_a_gpu_began_is_resumed(moves, device, tmp_path):
    net = make_small(sktext.TextCNNClassifier, device=device, checkpoint=tmp_path, max_epochs=6)
    net.set_params(time_limit=1e-9).fit(TEXTS, LABELS)
    net.set_params(time_limit=None, device="cpu" if moves else device).fit(TEXTS, LABELS)
    assert net.resumed_from_step_ == 1 and net.score(TEXTS, LABELS) > 0.9


def test_fits_leave_the_global_generator_and_the_memory_as_they_were(device):
    def memory():
        gc.collect()
        if device == "cuda":
            return torch.cuda.memory_allocated()
        return sum(type(each) in (torch.Tensor, nn.Parameter) for each in gc.get_objects())

    draws = torch.cuda.get_rng_state if device == "cuda" else torch.get_rng_state
    state, used = draws(), []
    for _ in range(3):
        train(sktext.BiLSTMCNNClassifier, device=device)
        used.append(memory())
    assert torch.equal(draws(), state)
    assert used[-1] == used[0]


@pytest.mark.slow
def test_fits_in_threads_share_a_device(device):
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda cls: train(cls, device=device, max_epochs=6), NETWORKS)
    assert min(map(accuracy, found)) > 0.8


def test_several_labels_and_a_stream(device):
    texts, labels = make_multilabel_corpus(300)
    net = make_small(sktext.TextCNNClassifier, device=device, n_filters=32, dropout=0.0)
    for _ in range(5):
        net.partial_fit(texts, labels)
    assert net.score(texts, labels) > 0.9


def test_an_encoder_is_tuned(device, encoder_folder):
    settings = {"encoder": encoder_folder, "tune_encoder": True, "encoder_lr": 1e-4, "lr": 0.01}
    found = train(
        sktext.BertChunkClassifier, device=device, precision="auto", max_epochs=6, **settings
    )
    assert accuracy(found) > 0.9


@pytest.mark.slow
def test_searches_reload_on_a_machine_with_no_gpu(place, encoder_folder, tmp_path):
    saved, device = [], "cuda" if place == "cuda" else "cpu"
    for cls in LEARNERS:
        if any("device" in key for key in make_small(cls).get_params()):
            model = make_small(cls, encoder_folder, device="auto" if device == "cuda" else device)
            search = GridSearchCV(model, {}, cv=2, error_score="raise")
            X = inputs_for(model, TEXTS[:60])
            saved.append((search.fit(X, LABELS[:60]).best_estimator_, X, search.predict_proba(X)))
    places = {model.device_.type for model, _, _ in saved if hasattr(model, "module_")}
    assert places == {device}
    joblib.dump(saved, tmp_path / "models")
    code = """if True:
        import sys, joblib, numpy, torch
        assert not torch.cuda.is_available()
        for model, X, expected in joblib.load(sys.argv[1]):
            found = model.predict_proba(X)
            numpy.testing.assert_allclose(found, expected, atol=2e-3, err_msg=repr(model))"""
    run_python(code, tmp_path / "models", CUDA_VISIBLE_DEVICES="")


@needs_cuda
def test_really_running_out_of_memory_names_the_remedy():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(MemoryError, match="Lower batch_size"):
            train(device="cuda", embedding_dim=2_000, n_filters=2_000)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
