"""A trained model, as users load and call it."""

from collections.abc import Iterable, Sequence
from itertools import islice
from os import PathLike
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from advkey.data.images import prepare
from advkey.data.pictures import ImageLike
from advkey.defenses.card import ModelCard
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.guards import build_guard, guarded_scorer
from advkey.defenses.member import Member
from advkey.defenses.rules import REJECTED, SumRule, build_rule
from advkey.devices import choose_device
from advkey.errors import AdvkeyError
from advkey.networks.network import Blueprint
from advkey.schema import require
from advkey.store.artifact import StrPath, section
from advkey.store.keyfile import KeyLike
from advkey.store.manifest import vetting
from advkey.transforms.base import build_transform

_FILE_TYPES = (str, PathLike, bytes, Image)


class Model:
    def __init__(
        self, card: ModelCard, subkeys: Sequence[bytes], device: torch.device, guessed: bool = False
    ) -> None:
        """Load as many members as there are `subkeys`, which an attacker may have `guessed`."""
        self.classes, self.shape = card.data.classes, card.data.shape
        tensors = card.artifact.tensors()
        schedule = card.schedule
        blueprint = Blueprint(schedule["arch"], schedule["decoder"], schedule.get("clip", 0.0))
        weights = blueprint.fewest_weights(self.shape, tensors["codebook.0"].shape[1])
        with vetting(card.artifact.path):
            require(weights <= card.artifact.path.stat().st_size, "it is too small for its network")
        self.members: list[Member] = []
        guards = []
        for index, subkey in enumerate(subkeys):
            transform = build_transform(card.design.transform_of(index), subkey, self.shape)
            member = Member(transform, blueprint, tensors[f"codebook.{index}"])
            guard = build_guard(card.design.guard, member) if card.design.guard else None
            try:
                member.network.load_state_dict(section(tensors, f"network.{index}."))
                if guard:
                    guard.load_state_dict(section(tensors, f"guard.{index}."))
            except RuntimeError as error:
                raise AdvkeyError(
                    f"The weights in {card.artifact.path} do not fit '{blueprint.arch}'. "
                    "If its code has changed since training, restore it or train again."
                ) from error
            self.members.append(member.eval().to(device))
            guards.append(guard.to(device) if guard else None)
            canary = None if guessed else tensors.get(f"canary.{index}")
            if canary is not None and not member.gives(canary):
                member.require_repeatable()
                raise AdvkeyError(
                    f"The code of {' or '.join(card.code_digests)} no longer does what it did when "
                    f"{card.artifact.path} was trained. Restore it, or train again."
                )

        count = len(self.members)
        codebooks = torch.stack([member.codebook for member in self.members])
        rule = build_rule(card.design.rule, codebooks)
        if isinstance(rule, SumRule):
            rule.log_weights = tensors.get(f"log_weights.{count}", rule.log_weights).to(device)
        rule.threshold = card.artifact.details["thresholds"][count - 1]
        self.ensemble = Ensemble(list(map(guarded_scorer, self.members, guards)), rule)

    @overload
    def predict(self, images: Tensor) -> Tensor: ...

    @overload
    def predict(self, images: NDArray[np.uint8]) -> NDArray[np.int64]: ...

    def predict(self, images: Tensor | NDArray[np.uint8]) -> Tensor | NDArray[np.int64]:
        """Class indices, or REJECTED, for uint8 N×C×H×W images, in the same kind of array."""
        if not isinstance(images, Tensor):
            return self.predict(torch.from_numpy(np.array(images, order="C"))).numpy()
        if images.dtype != torch.uint8 or images.shape[1:] != self.shape:
            raise AdvkeyError(
                f"predict takes uint8 images of shape (N, {str(self.shape)[1:]}, not "
                f"{images.dtype} of shape {tuple(images.shape)}. classify() prepares image files."
            )
        return self.ensemble.predict(images).to(images.device)

    def classify(self, files: Iterable[ImageLike] | ImageLike) -> list[str | None]:
        """Class names, None where rejected, for paths, encoded bytes or PIL images."""
        pending = iter([files] if isinstance(files, _FILE_TYPES) else files)
        predictions: list[int] = []
        while batch := list(islice(pending, 256)):
            if not all(isinstance(file, _FILE_TYPES) for file in batch):
                raise AdvkeyError(
                    "classify takes paths, bytes or PIL images. Give arrays to predict."
                )
            predictions += self.predict(
                np.stack([prepare(file, self.shape) for file in batch])
            ).tolist()
        return [None if index == REJECTED else self.classes[index] for index in predictions]

    def as_art(self) -> Any:
        """An ART classifier on 0–1 floats, with one more class, the last, for "rejected"."""
        from advkey.defenses.art_view import art_classifier

        return art_classifier(self.ensemble, self.shape, strict=True)


def load(
    path: StrPath,
    key: KeyLike = None,
    *,
    device: str | None = None,
    members: int | None = None,
    trust_code: bool = False,
) -> Model:
    """Open a model. `key` is a key file's path, the key's bytes, or None for the default key."""
    card = ModelCard.open(path, trust_code)
    return Model(card, card.subkeys(key)[: card.member_count(members)], choose_device(device))
