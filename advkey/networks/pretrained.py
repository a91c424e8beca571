"""Starting from weights that the user already has."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from advkey.errors import AdvkeyError


def load_pretrained(network: nn.Module, path: Path) -> None:
    """Load every layer. The first is adapted to our channels; a last that differs stays fresh."""
    try:
        # DataParallel and torch.compile put these before every name.
        saved = {
            name.removeprefix("module.").removeprefix("_orig_mod."): value
            for name, value in load_file(path).items()
        }
    except SafetensorError as error:
        raise AdvkeyError(f"{path} is not a safetensors file ({error}).") from error
    state = network.state_dict()
    weights = [name for name, value in state.items() if value.ndim > 1]
    first, last_layer = weights[0], weights[-1].rpartition(".")[0]
    for name, fresh in state.items():
        value = saved.get(name)
        if name == first and value is not None and value.ndim == fresh.ndim == 4:
            value = _with_channels(value.float(), fresh.shape[1])
        if value is not None and value.shape == fresh.shape:
            state[name] = value
        elif name.rpartition(".")[0] != last_layer and not name.endswith("num_batches_tracked"):
            problem = "is missing" if value is None else f"has shape {tuple(value.shape)}"
            raise AdvkeyError(
                f"{path} does not fit this network: '{name}' {problem}, where "
                f"{tuple(fresh.shape)} is needed. Name the weights' network with --arch."
            )
    network.load_state_dict(state)


def _with_channels(filters: Tensor, channels: int) -> Tensor:
    """Spread the filters over `channels` so that a grey image gets the response it got before."""
    if channels % filters.shape[1]:
        filters = filters.sum(1, keepdim=True)
    copies = channels // filters.shape[1]
    return filters.repeat_interleave(copies, 1) / copies
