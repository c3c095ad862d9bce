"""The device that the network runs on, and its precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import torch

from tcw_plugin.base.errors import OutOfMemoryError, TcwError, listing
from tcw_plugin.base.progress import log

Precision = Literal["bf16", "float32"]

CPU = torch.device("cpu")


def gpu_count() -> int:
    """Of those that can be used. Torch also counts cards whose driver is too old for it, and warns of that."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(asked: str | torch.device | None = None) -> torch.device:
    """By default a GPU if there is one."""
    gpus = [f"cuda:{number}" for number in range(gpu_count())]
    devices = ["cuda", *gpus, "cpu"] if gpus else ["cpu"]
    name = None if asked is None else str(asked).strip().lower()
    # Scores need float64, which MPS lacks.
    if name in ("mps", "mps:0") or (name is None and torch.backends.mps.is_available()):
        log.warning("tcw does not run on Apple's GPU (MPS), so it uses the CPU.")
        return CPU
    if name is not None and name not in devices:
        raise TcwError(f"There is no device '{asked}' that tcw can use here. Choose from: {listing(devices)}.")
    return torch.device(name or devices[0])


def has_bf16(device: torch.device) -> bool:
    """Whether it has instructions for bf16. Elsewhere torch emulates it, more slowly than it runs float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8  # Ampere
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def choose_precision(device: torch.device, asked: str | None = None) -> Precision:
    """By default bf16 on a GPU that has it."""
    if asked not in (None, *get_args(Precision)):
        raise TcwError(f"There is no precision '{asked}'. Choose from: {listing(get_args(Precision))}.")
    by_default = device.type == "cuda" and has_bf16(device)
    return "bf16" if asked == "bf16" or (asked is None and by_default) else "float32"


def is_out_of_memory(error: Exception) -> bool:
    """Of torch's failures to allocate, only those on the GPU itself have a class of their own."""
    signs = "out of memory", "DefaultCPUAllocator"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def out_of_memory_advice(advice: str) -> Iterator[None]:
    """Turn an allocation that fails in this block, on any device, into an error that says what to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        where = " on the GPU" * isinstance(error, torch.OutOfMemoryError)
        raise OutOfMemoryError(f"Out of memory{where}. {advice}") from None
