"""Weights that the user already has, in the files and wrappers that people save them in."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from advkey.errors import AdvkeyError

_PICKLES = (".pt", ".pth", ".ckpt", ".bin", ".tar")
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net")
_PREFIXES = ("module.", "model.")
_SIDE_HEADS = ("aux1.", "aux2.", "AuxLogits.")  # GoogLeNet's and Inception's, used only to train


def read_weights(path: Path) -> dict[str, Tensor]:
    """A state dict. A pickle is read with `weights_only`, so that it runs no code."""
    if not path.is_file():
        raise AdvkeyError(f"There is no file of weights at '{path}'.")
    if path.suffix.lower() not in _PICKLES:
        try:
            return load_file(path)
        except SafetensorError as error:
            raise AdvkeyError(
                f"{path} is not a safetensors file ({error}), nor named .pt, .pth or .ckpt."
            ) from error
    try:
        saved = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # an unpickler has no one type for a file that it cannot read
        raise AdvkeyError(
            f"{path} is damaged, is in the format of PyTorch before 1.6, or holds more than "
            "tensors, and loading that could run code. "
            "If you trust it, load it yourself and save its `state_dict()` alone."
        ) from error
    while isinstance(saved, dict) and (
        inner := [saved[name] for name in _WRAPPERS if isinstance(saved.get(name), dict)]
    ):
        saved = inner[0]
    if not (isinstance(saved, dict) and saved and all(map(torch.is_tensor, saved.values()))):
        raise AdvkeyError(f"{path} holds no state dict, by itself or under {', '.join(_WRAPPERS)}.")
    return {str(name): value for name, value in saved.items()}


def load_weights(network: nn.Module, path: Path, fine_tuning: bool = False) -> None:
    """Give `network` every tensor in the file, and fail if one is missing or left over.

    For `fine_tuning`, the first layer is adapted to our channels, and a last one that differs
    stays as it is.
    """
    state = network.state_dict()
    saved = {_unwrapped(name, state): value for name, value in read_weights(path).items()}
    if fine_tuning:
        weights = [name for name, value in state.items() if value.ndim > 1]
        first, head = weights[0], weights[-1].removesuffix("weight")
        if first in saved and saved[first].ndim == state[first].ndim == 4:
            saved[first] = _with_channels(saved[first].float(), state[first].shape[1])
        own_head = {name: value for name, value in state.items() if name.startswith(head)}
        fits = all(n in saved and saved[n].shape == own.shape for n, own in own_head.items())
        dropped = _SIDE_HEADS if fits else (*_SIDE_HEADS, head)
        saved = own_head | {
            n: v
            for n, v in saved.items()
            if n in state.keys() - own_head or not n.startswith(dropped)
        }
    if problem := next(_misfits(state, saved), None):
        raise AdvkeyError(
            f"{path} does not fit this network: {problem}. Name the network that it was saved from."
        )
    network.load_state_dict(saved, strict=False)


def _unwrapped(name: str, state: Mapping[str, Tensor]) -> str:
    """Without what DataParallel, Lightning and torch.compile add, unless the network has it."""
    bare = name if name in state else name.replace("_orig_mod.", "")
    while bare not in state and bare.startswith(_PREFIXES):
        bare = bare.partition(".")[2]
    return bare


def _misfits(state: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> Iterator[str]:
    # Tied weights are saved once, and old files have no count of batches.
    filled = {state[name].data_ptr() for name in saved if name in state}
    for name, own in state.items():
        if name in saved and saved[name].shape != own.shape:
            yield f"'{name}' has shape {tuple(saved[name].shape)}, and not {tuple(own.shape)}"
        elif own.data_ptr() not in filled and not name.endswith("num_batches_tracked"):
            yield f"'{name}' is missing"
    yield from (f"it has no use for '{name}'" for name in saved if name not in state)


def _with_channels(filters: Tensor, channels: int) -> Tensor:
    """Spread the filters over `channels` so that a grey image gets the response it got before."""
    if channels % filters.shape[1]:
        filters = filters.sum(1, keepdim=True)
    copies = channels // filters.shape[1]
    return filters.repeat_interleave(copies, 1) / copies
