import pytest
import torch

from sktext.classifiers import han
from sktext.training import accelerators, batching
from tests.training.stand_ins import Recorder


@pytest.fixture
def recorder(monkeypatch):
    """Replay steps on the CPU. Its tensors take a GPU's paths, on which shapes are fixed."""
    recorder = Recorder()
    monkeypatch.setattr(accelerators, "find_recorder", recorder.find)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    return recorder


@pytest.fixture
def blocks(monkeypatch):
    """Batch sentences and chunks as a GPU does."""
    for module in (han, batching):
        monkeypatch.setattr(module, "prefers_blocks", lambda _: True)
