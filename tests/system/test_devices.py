"""A device is tried before "auto" trusts it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import sktext
from sktext.system import devices
from sktext.system.devices import full_float32, resolve_device
from tests.support import answers, assert_same, make_corpus, make_small
from tests.training.stand_ins import tensors_in

CPU = torch.device("cpu")
TEXTS, LABELS = make_corpus(30)


class Accelerator(TorchDispatchMode):
    """A CPU on which the operations that start with `name` have their results spoilt."""

    name, n_trials = "nothing", 0

    def spoil(self, result):
        raise RuntimeError("no kernel image is available\nCompile with TORCH_USE_CUDA_DSA.")

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation.__name__.startswith(self.name):
            for tensor in tensors_in(args[0] if result is None else result):
                self.spoil(tensor)
        return result


@pytest.fixture
def accelerator(monkeypatch):
    stand_in, run_trial = Accelerator(), devices._run_trial

    def run(device):
        stand_in.n_trials += device != CPU
        with nullcontext() if device == CPU else stand_in:
            return run_trial(CPU)

    monkeypatch.setattr(devices, "_run_trial", run)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    devices._passes_trial.cache_clear()
    yield stand_in
    devices._passes_trial.cache_clear()


def test_a_sound_device_is_tried_once_and_no_generator_moves(accelerator):
    state = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(resolve_device, ["auto"] * 8)) == {torch.device("mps:0")}
    assert accelerator.n_trials == 1
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_does_not_fail_a_device(context, accelerator):
    with context():
        assert resolve_device("auto").type == "mps"


def test_nor_does_rounding(accelerator):
    accelerator.name = ("addmm", "mm", "bmm", "convolution")
    accelerator.spoil = lambda result: result.copy_(result.bfloat16())
    assert resolve_device("auto").type == "mps"


@pytest.mark.parametrize("name", ["sort", "searchsorted", "rand.", "gather", "_fused_adamw_"])
def test_a_device_that_raises_is_passed_over_with_one_warning(name, accelerator):
    accelerator.name = name
    with pytest.warns(sktext.SktextWarning, match=r"mps:0.*is available\), so the CPU") as caught:
        assert resolve_device("auto") == resolve_device("auto") == CPU
    assert len(caught) == accelerator.n_trials == 1


@pytest.mark.parametrize("factor", [0.8, torch.nan])
@pytest.mark.parametrize(
    "name",
    [
        *("embedding.", "embedding_dense_backward", "convolution.", "convolution_backward"),
        *("tanh_backward", "_scaled_dot_product", "native_layer_norm.", "bmm", "_fused_adamw_"),
    ],
)
def test_so_is_one_that_gives_wrong_numbers(name, factor, accelerator):
    accelerator.name, accelerator.spoil = name, lambda result: result.mul_(factor)
    with pytest.warns(sktext.SktextWarning, match="differed from the CPU's"):
        assert resolve_device("auto") == CPU


@pytest.mark.parametrize(
    "cls", [sktext.TextCNNClassifier, sktext.EncoderClassifier, sktext.BertEmbedder]
)
def test_fitting_and_a_loaded_model_both_go_on_without_it(cls, accelerator, encoder_folder):
    accelerator.name = "convolution"
    model = make_small(cls, encoder_folder, device="auto", max_epochs=1)
    with pytest.warns(sktext.SktextWarning, match="failed a trial"):
        expected = answers(model.fit(TEXTS, LABELS), TEXTS)
    devices._passes_trial.cache_clear()
    with pytest.warns(sktext.SktextWarning, match="failed a trial"):
        assert_same(answers(pickle.loads(pickle.dumps(model)), TEXTS), expected)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA cannot start")
def test_a_gpu_that_is_counted_but_cannot_start_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_passes_trial", devices._passes_trial.__wrapped__)
    monkeypatch.setattr(devices.multiprocessing.current_process(), "name", "MainProcess")
    with pytest.warns(sktext.SktextWarning, match="cuda:0 failed a trial"):
        assert resolve_device("auto") == CPU


def test_cuda_comes_first_and_workers_take_the_gpus_in_turn(monkeypatch):
    for name, value in [("is_available", True), ("current_device", 0), ("device_count", 2)]:
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_passes_trial", lambda _: True)
    chosen = []
    for name in ["MainProcess", "LokyProcess-1", "LokyProcess-2", "LokyProcess-3"]:
        monkeypatch.setattr(devices.multiprocessing.current_process(), "name", name)
        chosen.append(str(resolve_device("auto")))
    assert chosen == ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]


@pytest.mark.parametrize("allowed", [True, False])
def test_tf32_is_turned_off_and_put_back_and_callbacks_can_use_its_switches(allowed, monkeypatch):
    cudnn, context = torch.backends.cudnn, full_float32(torch.device("cuda"))
    monkeypatch.setattr(cudnn, "allow_tf32", allowed)

    def settings():
        return cudnn.allow_tf32, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    before = settings()
    with context:
        with context:
            pass
        assert settings() == (False, "ieee", "ieee")
        with cudnn.flags(enabled=True):
            assert cudnn.allow_tf32
        assert not cudnn.allow_tf32
    assert settings() == before


def test_a_users_own_mix_of_precisions_is_put_back(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "allow_tf32", True)
    cudnn.conv.fp32_precision = "ieee"
    with full_float32(torch.device("cuda")):
        assert cudnn.rnn.fp32_precision == "ieee"
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("ieee", "tf32")
