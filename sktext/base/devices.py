"""Choosing a device at the moment of use, so that a model moves between machines."""

import warnings

import torch


def resolve_device(device: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Return the device to run on. "auto" is CUDA, then MPS, then the CPU.

    A device that this machine lacks is an error, or with `fall_back` a warning and the CPU.
    """
    if device == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'; got {device!r}."
        ) from None
    if _is_present(resolved):
        return resolved
    problem = f"device={device!r} is not available on this machine"
    if not fall_back:
        raise ValueError(f"{problem}. Use device='auto' to take the best one that is.")
    warnings.warn(f"{problem}, so the CPU is used. Set device='auto'.", stacklevel=2)
    return torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available())
