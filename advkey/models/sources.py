"""Where a model that was trained elsewhere comes from, and what it says of its own input."""

import inspect
import math
import re
from annotationlib import Format
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from advkey.data.model_input import ModelInput
from advkey.errors import AdvkeyError, require_known
from advkey.models.classifier import Classifier
from advkey.models.onnx_network import OnnxNetwork, read_onnx
from advkey.networks.timm_zoo import timm_network
from advkey.networks.weights import load_weights, read_weights
from advkey.registry import TIMM_PREFIX, import_extra, import_foreign, is_timm, is_user_code
from advkey.shape import Crop

_IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class ModelSource:
    kind: Literal["code", "torchvision", "timm", "onnx"]
    spec: str
    model: nn.Module | Classifier
    input: ModelInput = field(default_factory=ModelInput)
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)


def find_model(spec: str, weights: Path | None) -> ModelSource:
    """The model that a SPEC names, with these weights, or else with its own."""
    if spec.lower().endswith(".onnx"):
        if weights:
            raise AdvkeyError("An ONNX file holds its own weights, so --weights does not apply.")
        network = OnnxNetwork(read_onnx(Path(spec)))
        channels, height, width = network.shape
        size = (height, width) if height and width else None
        return ModelSource("onnx", Path(spec).name, network, ModelInput(channels, size))
    if is_timm(spec):
        found = _from_timm(spec.removeprefix(TIMM_PREFIX), weights)
    elif is_user_code(spec):
        found = ModelSource("code", spec, _from_code(spec))
    elif Path(spec).suffix:
        raise AdvkeyError(
            f"'{spec}' names no network. Give module:function, a torchvision name or timm:NAME, "
            "and pass a file of weights with --weights."
        )
    else:
        found = _from_torchvision(spec, weights)
    if weights:
        if not isinstance(found.model, nn.Module):
            raise AdvkeyError(f"'{spec}' returns no torch.nn.Module, so it cannot take --weights.")
        load_weights(found.model, weights)
    return found


def rebuild(kind: str, spec: str, classes: int, state: Mapping[str, Tensor]) -> Any:
    """The same model again, still without its weights. Nothing is downloaded."""
    if kind == "onnx":
        return OnnxNetwork(state.get("graph", torch.empty(0)))
    if kind == "code":
        return _from_code(spec)
    if kind == "timm":
        return timm_network(spec, pretrained=False, num_classes=classes)
    return _torchvision_network(spec, classes, state)


def _from_code(spec: str) -> nn.Module | Classifier:
    function = import_foreign("model", spec)
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind()
        is_builder = not isinstance(function, nn.Module)
    except TypeError, ValueError:
        is_builder = False
    if not (is_builder and isinstance(model := function(), nn.Module | Classifier)):
        raise AdvkeyError(
            f"'{spec}' must be a function of no arguments that returns a torch.nn.Module, or an "
            "advkey.Classifier: an object with a method `decide`."
        )
    return model


def _from_timm(name: str, weights: Path | None) -> ModelSource:
    options = {"num_classes": _outputs_in(read_weights(weights))} if weights else {}
    network = timm_network(name, pretrained=weights is None, **options)
    data = import_extra("timm.data", "timm", TIMM_PREFIX + name)
    config = data.resolve_model_data_config(network)
    channels, height, width = config["input_size"]
    if height != width or config["crop_mode"] not in ("center", "squash"):
        raise AdvkeyError(f"timm prepares images for {name} in a way that advkey cannot repeat.")
    resize, squash = math.floor(height / config["crop_pct"]), config["crop_mode"] == "squash"
    needs = ModelInput(channels, (height, width), Crop(resize, config["interpolation"], squash))
    needs = _with_imagenet_classes(needs, network.num_classes)
    return ModelSource("timm", name, network, needs, config["mean"], config["std"])


def _from_torchvision(name: str, weights: Path | None) -> ModelSource:
    from torchvision import models

    default = models.get_model_weights(_torchvision_name(name)).DEFAULT
    try:
        state = read_weights(weights) if weights else default.get_state_dict(weights_only=True)
    except OSError as error:
        raise AdvkeyError(f"Cannot download {name}'s weights ({error}). Give --weights.") from error
    outputs, preset = _outputs_in(state), default.transforms()
    network = _torchvision_network(name, outputs, state)
    if not weights:
        network = models.get_model(name, weights=default)  # which may set more than the tensors
    crop, side = Crop(preset.resize_size[0], preset.interpolation.value), preset.crop_size[0]
    needs = _with_imagenet_classes(ModelInput(3, (side, side), crop), outputs)
    return ModelSource("torchvision", name, network, needs, preset.mean, preset.std)


def _torchvision_network(name: str, outputs: int, state: Mapping[str, Tensor]) -> Any:
    from torchvision import models

    options = {}
    if name in ("googlenet", "inception_v3"):  # as torchvision sets them up for its own weights
        has_side_heads = any("aux" in key.lower() for key in state)
        options = {"aux_logits": has_side_heads, "transform_input": True, "init_weights": False}
    return models.get_model(_torchvision_name(name), num_classes=outputs, **options)


def _torchvision_name(name: str) -> str:
    from torchvision import models

    return require_known("torchvision model", name, models.list_models(models))


def _outputs_in(state: Mapping[str, Tensor]) -> int:
    """The size of the classifier's head. A safetensors file does not keep its layers in order."""
    heads = [name for name in state if re.search(r"\b(fc|classifier|heads?)\b.*weight$", name)]
    heads = [name for name in heads if state[name].ndim > 1 and "aux" not in name.lower()]
    last = min(heads, key=lambda name: (name.count("."), [-ord(c) for c in name]), default=None)
    return _IMAGENET_CLASSES if last is None else len(state[last])


def _with_imagenet_classes(needs: ModelInput, outputs: int) -> ModelInput:
    """timm has WordNet's ids, which ImageNet's folders are named by, and torchvision has not."""
    if outputs != _IMAGENET_CLASSES:
        return needs
    try:
        from timm.data.imagenet_info import ImageNetInfo
    except ImportError:
        from torchvision.models import ResNet18_Weights

        names = ResNet18_Weights.DEFAULT.meta["categories"]
    else:
        info = ImageNetInfo()
        names = [f"{id} {info.label_name_to_description(id)}" for id in info.label_names()]
    return replace(needs, classes=names, are_defaults=True)
