"""Choosing the device, the arithmetic that suits it, and its random numbers."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from advkey.errors import AdvkeyError


def choose_device(name: str | torch.device | None) -> torch.device:
    if isinstance(name, str):  # of a list, work that is not split takes the first
        name = name.partition(",")[0].strip()
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise AdvkeyError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.") from error
    if device.type == "cuda" and (device.index or 0) < torch.cuda.device_count():
        # Convolutions default to TF32, whose 10-bit mantissa would change the judge's decisions.
        torch.backends.cudnn.allow_tf32 = False
    elif device.type != "cpu":
        raise AdvkeyError(f"There is no usable device '{name}' here. Use --device cpu.")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


@contextmanager
def seeded(*labels: str | int) -> Iterator[None]:
    """Make torch's draws in the block follow from `labels`, and leave the caller's untouched."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:7]))
        yield


def seed_other_generators() -> None:
    """From torch's: ART and users' code draw from these two as well."""
    seed = int(torch.randint(2**31, ()))
    random.seed(seed)
    np.random.seed(seed)
