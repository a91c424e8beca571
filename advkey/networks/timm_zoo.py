"""timm's classifiers, by their names there."""

from typing import Any

from torch import nn

from advkey.errors import AdvkeyError, require_known
from advkey.registry import TIMM_PREFIX, import_extra
from advkey.shape import Shape


def timm_network(name: str, **options: object) -> Any:
    try:
        return _timm(name).create_model(name, **options)
    except (RuntimeError, OSError) as error:
        raise AdvkeyError(f"timm cannot load {name}: {error}") from error


def for_images(arch: str, shape: Shape, outputs: int, pretrained: bool = False) -> nn.Module:
    """With `pretrained`, timm downloads its weights and adapts them to this input."""
    size = {"img_size": shape[1:]} if _config(arch).fixed_input_size else {}
    options = {"pretrained": pretrained, "in_chans": shape[0], "num_classes": outputs, **size}
    network: nn.Module = timm_network(arch.removeprefix(TIMM_PREFIX), **options)
    return network


def normalisation(arch: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation of each colour that it was trained with."""
    return _config(arch).mean, _config(arch).std


def _config(arch: str) -> Any:
    name = arch.removeprefix(TIMM_PREFIX)
    try:
        return _timm(name).get_pretrained_cfg(name) or _timm(name).models.PretrainedCfg()
    except RuntimeError as error:
        raise AdvkeyError(f"timm cannot load {name}: {error}") from error


def _timm(name: str) -> Any:
    """Only for a name in its list, since any other could be a repository for it to fetch."""
    timm = import_extra("timm", "timm", TIMM_PREFIX + name)
    require_known("timm model", name.partition(".")[0], timm.list_models())
    if ":" in name:
        raise AdvkeyError(f"'{name}' is not the name of a timm model.")
    return timm
