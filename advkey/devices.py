"""Choosing the device, the arithmetic that suits it, and its random numbers."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from advkey.errors import AdvkeyError

_GPU_LEAD = 128  # how much more a GPU must be given at once than suits a CPU's cache
_CUDA_PRECISION = threading.RLock()  # the setting is the whole process's


def choose_device(name: str | torch.device | None) -> torch.device:
    if isinstance(name, str):  # of a list, work that is not split takes the first
        name = name.partition(",")[0].strip()
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise AdvkeyError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.") from error
    # A card is counted even if its driver is too old to use.
    is_card = device.type == "cuda" and torch.cuda.is_available()
    if device.type != "cpu" and not (is_card and (device.index or 0) < torch.cuda.device_count()):
        raise AdvkeyError(f"There is no usable device '{name}' here. Use --device cpu.")
    return device


def work_on(name: str | None) -> torch.device:
    """A stage's device. It becomes the current one, which seeds and users' code follow."""
    if (device := choose_device(name)).type == "cuda":
        torch.cuda.set_device(torch.cuda.current_device() if device.index is None else device)
        torch.cuda.init()
    return device


def at_once(on_cpu: int, device: torch.device) -> int:
    """The size of a piece of work on `device`, given the one that suits a CPU."""
    return on_cpu if device.type == "cpu" else on_cpu * _GPU_LEAD


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """For the judge, whose decisions a shorter mantissa would change. The host may have set one."""
    with torch.autocast(device.type, enabled=False), _float32_as("ieee", device):
        yield


@contextmanager
def fast_float32(device: torch.device) -> Iterator[None]:
    """Let float32 use a GPU's tensor cores."""
    with _float32_as("tf32", device) if device.type == "cuda" else nullcontext():
        yield


@contextmanager
def _float32_as(precision: str, device: torch.device) -> Iterator[None]:
    backends: Any = torch.backends
    is_cuda = device.type == "cuda"
    kinds = (
        (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
        if is_cuda
        else (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
    )
    alike = (precision, "none") if precision == "ieee" else (precision,)
    with _CUDA_PRECISION if is_cuda else nullcontext():
        before = [(kind, was) for kind in kinds if (was := kind.fp32_precision) not in alike]
        try:
            for kind, _ in before:
                kind.fp32_precision = precision
            yield
        finally:
            for kind, was in before:
                kind.fp32_precision = was


@contextmanager
def seeded(*labels: str | int) -> Iterator[None]:
    """Make torch's draws in the block follow from `labels`, and leave the caller's untouched."""
    seed = int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:7])
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(cards, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed(seed)
        yield


def seed_other_generators() -> None:
    """From torch's: ART and users' code draw from these two as well."""
    seed = int(torch.randint(2**31, ()))
    random.seed(seed)
    np.random.seed(seed)
