"""Choosing a device at the moment of use, so that a model moves between machines."""

import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch

from sktext.system.warning import warn


def resolve_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return the device to run on, as its tensors name it. "auto" is CUDA, MPS or else the CPU.

    A device that this machine lacks is an error, or with `fall_back` a warning and the CPU.
    """
    if device == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda", _share_of_gpus())
        return torch.device("mps:0" if torch.backends.mps.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'; got {device!r}."
        ) from None
    if _is_present(resolved):
        return _as_tensors_name_it(resolved)
    problem = f"device={device!r} is not available on this machine"
    if not fall_back:
        raise ValueError(f"{problem}. Use device='auto' to take the best one that is.")
    warn(f"{problem}, so the CPU is used. Set device='auto'.")
    return torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # torch 2.10
        return torch.cpu._is_avx512_bf16_supported()
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_room_for(n_bytes: int, device: torch.device) -> bool:
    """Whether data of this size can stay on the device, and leave most of it to the model."""
    return device.type != "cuda" or n_bytes < torch.cuda.mem_get_info(device)[0] / 4


class _WithoutTF32:
    """cuDNN rounds float32 to TF32 unless told not to, and can only be told for the process.

    So the first thread to come in turns it off, and the last to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0
        self._usual: list[str] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._usual = self._exchange(["ieee", "ieee"])
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._exchange(self._usual)

    def _exchange(self, precisions: list[str]) -> list[str]:
        cudnn: Any = torch.backends.cudnn
        before = [cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision]
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = precisions
        return before


_WITHOUT_TF32 = _WithoutTF32()


def full_float32(device: torch.device) -> AbstractContextManager[None]:
    """A context in which this device's float32 is as exact as a CPU's."""
    return _WITHOUT_TF32 if device.type == "cuda" else nullcontext()


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            "The GPU ran out of memory. Lower batch_size or max_length, use a smaller model, run "
            "fewer fits at once (n_jobs), or set device='cpu'."
        ) from error


def _share_of_gpus() -> int:
    """The current GPU, except that the workers of a parallel search take the GPUs in turn."""
    process = multiprocessing.current_process().name
    if process == "MainProcess" or torch.cuda.current_device():
        return torch.cuda.current_device()
    if "distributed" in sys.modules:
        with suppress(ValueError):
            process = str(sys.modules["distributed"].get_worker().name)
    number = re.search(r"\d+$", process)
    return (int(number[0]) if number else os.getpid()) % torch.cuda.device_count()


def _as_tensors_name_it(device: torch.device) -> torch.device:
    if device.type == "cpu":
        return torch.device("cpu")
    if device.index is not None:
        return device
    return torch.device(device.type, torch.cuda.current_device() if device.type == "cuda" else 0)


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available())
