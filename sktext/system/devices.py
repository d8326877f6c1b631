"""Choosing a device at the moment of use, so that a model moves between machines."""

import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.system.messages import warn

# Of a result's norm. A GPU may round to TF32 or bfloat16, and add up in any order.
_TOLERANCE = 0.02
_TRYING = threading.Lock()


def resolve_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return the device to run on, as its tensors name it.

    "auto" is CUDA or MPS if it passes a trial, or else the CPU. A device that this machine lacks
    is an error, or with `fall_back` a warning and the CPU.
    """
    if device == "auto":
        if torch.cuda.is_available():
            found = torch.device("cuda", _share_of_gpus())
        else:
            found = torch.device("mps:0" if torch.backends.mps.is_available() else "cpu")
        with _TRYING:
            return found if found.type == "cpu" or _passes_trial(found) else torch.device("cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'; got {device!r}."
        ) from None
    if resolved.type == "cpu":
        return torch.device("cpu")
    if resolved.type == "mps" and torch.backends.mps.is_available():
        return torch.device("mps", resolved.index or 0)
    if resolved.type == "cuda" and (resolved.index or 0) < torch.cuda.device_count():
        is_numbered = resolved.index is not None
        return resolved if is_numbered else torch.device("cuda", torch.cuda.current_device())
    problem = f"device={device!r} is not available on this machine"
    if not fall_back:
        raise ValueError(f"{problem}. Use device='auto' to take the best one that is.")
    warn(f"{problem}, so the CPU is used. Set device='auto'.")
    return torch.device("cpu")


def agrees(found: Iterable[Tensor], expected: Iterable[Tensor]) -> bool:
    """Whether two ways of computing some tensors differ, over all of them, by rounding alone."""
    pairs = zip(found, expected, strict=True)
    norms = [torch.stack([(a.float() - b).norm(), b.float().norm()]) for a, b in pairs]
    error, size = torch.stack(norms).norm(dim=0).tolist()
    return error <= _TOLERANCE * size


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # torch 2.10
        return torch.cpu._is_avx512_bf16_supported()
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def has_onednn() -> bool:
    """Whether torch has oneDNN's fused layers, and this processor the vectors that they gain by."""
    is_wide = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_wide and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_room_for(n_bytes: int, device: torch.device) -> bool:
    """Whether data of this size can stay on the device, and leave most of it to the model."""
    return device.type != "cuda" or n_bytes < torch.cuda.mem_get_info(device)[0] / 4


class _WithoutTF32:
    """cuDNN rounds float32 to TF32 unless told not to, and can only be told for the process.

    So the first thread to come in turns it off, and the last to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0
        self._usual = True, "tf32", "tf32"

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._usual = self._exchange(False, "ieee", "ieee")
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._exchange(*self._usual)

    def _exchange(self, allow_tf32: bool, conv: str, rnn: str) -> tuple[bool, str, str]:
        """Set torch's older switch too. Reading it raises while the newer two contradict it."""
        cudnn: Any = torch.backends.cudnn
        before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
        try:
            was_allowed = cudnn.allow_tf32
        except RuntimeError:
            was_allowed = True
        cudnn.allow_tf32 = allow_tf32
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = conv, rnn
        return was_allowed, *before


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


@cache
def _passes_trial(device: torch.device) -> bool:
    """torch calls a device available even if it has no kernels for it, or wrong ones."""
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast(device.type, enabled=False),
        ):
            expected, found = _run_trial(torch.device("cpu")), _run_trial(device)
        wrong = [name for name in expected if not agrees([found[name]], [expected[name]])]
        if not wrong:
            return True
        problem = f"its {wrong[0]} differed from the CPU's"
    except Exception as error:
        problem = f"{type(error).__name__}: {error}".splitlines()[0]
    warn(
        f"{device} failed a trial of sktext's operations ({problem}), so the CPU is used. "
        "Another build of torch may support it. device='cpu' skips the trial."
    )
    return False


def _run_trial(device: torch.device) -> dict[str, Tensor]:
    """One training step through the kinds of operation that the networks and encoders use."""
    generator = torch.Generator().manual_seed(0)
    # Made without values, since initialising them would draw on torch's global generator.
    blank: Any = {"device": "meta", "dtype": torch.float32}
    table, linear = nn.Embedding(20, 8, **blank), nn.Linear(8, 8, **blank)
    convolution = nn.Conv2d(8, 8, (1, 3), padding=(0, 1), **blank)
    lstm, gru = (cell(8, 8, batch_first=True, **blank) for cell in (nn.LSTM, nn.GRU))
    layers = nn.ModuleList([table, linear, convolution, lstm, gru]).to_empty(device="cpu")
    for weight in layers.parameters():
        nn.init.uniform_(weight, -0.5, 0.5, generator=generator)
    layers.to(device)
    words = torch.randint(20, (4, 6), generator=generator, dtype=torch.int32).to(device)
    rows = torch.arange(4, device=device)
    mask = torch.arange(6, device=device) < rows[:, None] + 3
    listed = words.flatten().sort().values
    x = F.embedding(torch.searchsorted(listed, words), table(listed.long()))
    image, heads = x[:, None].permute(0, 3, 1, 2), x[:, None]
    peaks = F.max_pool2d(image, (1, 6), return_indices=True)[1].view(4, 1, 8)
    draws = torch.rand(x.shape, generator=torch.Generator(device).manual_seed(0), device=device)
    rounded = x.bfloat16() if device.type == "cuda" and has_fast_bfloat16(device) else x
    results = {
        "indexing": x[rows, mask.sum(1) - 1] + x.index_select(0, rows.flip(0))[:, 0],
        "dropout": x * ((draws >= 0) & (draws < 1)),
        "pooling": x.gather(1, peaks)[:, 0] + x.masked_fill(~mask[..., None], -torch.inf).amax(1),
        "convolution": convolution(image),
        "LSTM": lstm(x)[0],
        "GRU": gru(x)[0],
        "attention": F.scaled_dot_product_attention(heads, heads, heads, mask[:, None, None]),
        "dense layer": F.gelu(F.layer_norm(linear(x), (8,))).softmax(2),
        "matrix product": rounded @ rounded.mT,
        "loss": F.cross_entropy(x.mean(1), rows),
    }
    torch.stack([result.float().square().mean() for result in results.values()]).sum().backward()
    weights: Any = list(layers.parameters())
    before = nn.utils.parameters_to_vector(weights)
    results |= {f"gradient {number}": weight.grad for number, weight in enumerate(weights, 1)}
    # With its usual eps, Adam would magnify the rounding of a gradient near 0.
    torch.optim.AdamW(weights, lr=1.0, eps=1.0, fused=True).step()
    results["update"] = nn.utils.parameters_to_vector(weights) - before
    return {name: result.detach().cpu() for name, result in results.items()}


def _share_of_gpus() -> int:
    """The current GPU, except that the workers of a parallel search take the GPUs in turn."""
    process = multiprocessing.current_process().name
    # Starting CUDA can fail, so that is left to the trial.
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    if process == "MainProcess" or current:
        return current
    if "distributed" in sys.modules:
        with suppress(ValueError):
            process = str(sys.modules["distributed"].get_worker().name)
    number = re.search(r"\d+$", process)
    return (int(number[0]) if number else os.getpid()) % torch.cuda.device_count()
