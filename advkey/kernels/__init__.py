"""The batched encoder: table lookups in C on the CPU, and in torch everywhere else."""

from advkey.kernels.dispatch import add_noise, backend, expand, folded_conv
from advkey.kernels.reference import fold

__all__ = ["add_noise", "backend", "expand", "fold", "folded_conv"]
