"""A model, as users load and call it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from os import PathLike
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from advkey.data.depth import white_for
from advkey.data.images import prepare
from advkey.data.pictures import ImageLike
from advkey.defenses import RULES
from advkey.devices import choose_device, exact_float32
from advkey.errors import AdvkeyError
from advkey.manifests.model import ImportedFile, ModelFile, TrainedFile
from advkey.models.classifier import REJECTED, Decision
from advkey.models.detector import build_detector, scorer_with
from advkey.models.ensemble import Ensemble
from advkey.models.member import Member
from advkey.models.rules import Rule
from advkey.models.smoothed import assemble
from advkey.networks.network import NetworkConfig
from advkey.registry import build
from advkey.schema import require
from advkey.store.artifact import StrPath, section
from advkey.store.keyfile import KeyLike
from advkey.store.manifest import vetting
from advkey.transforms.base import build_transform

_FILE_TYPES = (str, PathLike, bytes, Image)


class Model:
    """A model that `advkey.load` has opened. It is a `Classifier`.

    Attributes:
        classes: The name of each class, by its index.
        shape: The channels, height and width of the images that it takes.
        members: The networks that advkey trained. An imported model has none.
    """

    def __init__(self, file: ModelFile, ensemble: Ensemble, members: Sequence[Member] = ()) -> None:
        self.classes, self.shape, self._file = file.data.classes, file.data.shape, file
        self.ensemble, self.members = ensemble, list(members)

    @classmethod
    def open(
        cls, file: ModelFile, subkeys: Sequence[bytes], device: torch.device, guessed: bool = False
    ) -> Model:
        """With as many members as there are `subkeys`, which an attacker may have `guessed`."""
        if isinstance(file, TrainedFile):
            with exact_float32(device):  # per-pixel layers are run once, here
                return cls(file, *_trained(file, subkeys, device, guessed))
        from advkey.models.imported import load_imported

        assert isinstance(file, ImportedFile)
        return cls(file, load_imported(file, device))

    def decide(self, images: Tensor) -> Decision:
        """Each image's class and margin.

        Args:
            images: uint8, N×C×H×W.
        """
        return self.ensemble.decide(images)

    @overload
    def predict(self, images: Tensor) -> Tensor: ...

    @overload
    def predict(self, images: NDArray[np.uint8]) -> NDArray[np.int64]: ...

    def predict(self, images: Tensor | NDArray[np.uint8]) -> Tensor | NDArray[np.int64]:
        """Class indices, or REJECTED, in the same kind of array.

        Args:
            images: uint8, N×C×H×W, in torch or numpy.
        """
        if not isinstance(images, Tensor):
            return self.predict(torch.from_numpy(np.array(images, order="C"))).numpy()
        if images.dtype != torch.uint8 or images.shape[1:] != self.shape:
            raise AdvkeyError(
                f"predict takes uint8 images of shape (N, {str(self.shape)[1:]}, not "
                f"{images.dtype} of shape {tuple(images.shape)}. classify() prepares image files."
            )
        return self.ensemble.predict(images).to(images.device)

    def classify(
        self, files: Iterable[ImageLike] | ImageLike, bit_depth: int | None = None
    ) -> list[str | None]:
        """The name of each image's class, or None where it is rejected.

        Args:
            files: Paths, encoded bytes or PIL images.
            bit_depth: The bits that 16-bit files really use. The default is the training data's.
        """
        batches = self.prepare(files, bit_depth)
        return [self.name_of(index) for batch in batches for index in self.predict(batch).tolist()]

    def prepare(
        self, files: Iterable[ImageLike] | ImageLike, bit_depth: int | None = None
    ) -> Iterator[NDArray[np.uint8]]:
        """Batches of uint8 N×C×H×W images, prepared as the training images were.

        Args:
            files: Paths, encoded bytes or PIL images.
            bit_depth: The bits that 16-bit files really use. The default is the training data's.
        """
        listed, data = [files] if isinstance(files, _FILE_TYPES) else files, self._file.data
        white = white_for(bit_depth) or data.white
        for batch in batched(listed, 256, strict=False):
            if not all(isinstance(file, _FILE_TYPES) for file in batch):
                raise AdvkeyError(
                    "classify takes paths, bytes or PIL images. Give arrays to predict."
                )
            yield np.stack([prepare(file, self.shape, data.crop, white) for file in batch])

    def name_of(self, prediction: int) -> str | None:
        """The class's name, or None if `prediction` is REJECTED."""
        return None if prediction == REJECTED else self.classes[prediction]

    def as_art(self) -> Any:
        """An ART classifier on 0–1 floats, with one more class, the last, for "rejected"."""
        from advkey.models.art_view import art_classifier

        if self._file.access.gives == "labels":
            raise AdvkeyError("as_art() needs scores, and this model gives only labels.")
        return art_classifier(self.ensemble, self.shape, strict=True)


def load(
    path: StrPath,
    key: KeyLike = None,
    *,
    device: str | None = None,
    members: int | None = None,
    trust_code: bool = False,
) -> Model:
    """Open a model that `train` or `import_model` wrote.

    Args:
        path: The model's file.
        key: A key file's path, the key's bytes, or None for the default key.
        device: cpu, cuda or cuda:N. The default is CUDA if there is one.
        members: Use only the first so many members.
        trust_code: Import any `module:name` that the file names.
    """
    file = ModelFile.open_trusted(path, trust_code)
    subkeys, place = file.subkeys(key)[: file.member_count(members)], choose_device(device)
    return Model.open(file, subkeys, place)


def _trained(
    file: TrainedFile, subkeys: Sequence[bytes], device: torch.device, guessed: bool
) -> tuple[Ensemble, list[Member]]:
    tensors, design, shape = file.tensors(), file.design, file.data.shape
    config = NetworkConfig(file.schedule.arch, file.schedule.decoder, file.schedule.clip)
    weights = config.fewest_weights(shape, tensors["codebook.0"].shape[1])
    with vetting(file.path):
        require(weights <= file.path.stat().st_size, "it is too small for its network")
    members, scorers = [], []
    for index, subkey in enumerate(subkeys):
        transform = build_transform(design.transform_of(index), subkey, shape)
        member = Member(transform, config, tensors[f"codebook.{index}"])
        detector = build_detector(design.guard, member) if design.guard else None
        try:
            member.network.load_state_dict(section(tensors, f"network.{index}."))
            if detector:
                detector.load_state_dict(section(tensors, f"guard.{index}."))
        except RuntimeError as error:
            raise AdvkeyError(
                f"The weights in {file.path} do not fit '{config.arch}'. "
                "If its code has changed since training, restore it or train again."
            ) from error
        members.append(member.eval().move_to(device))
        scorers.append(scorer_with(member, detector.to(device) if detector else None))
        canary = None if guessed else tensors.get(f"canary.{index}")
        if canary is not None and not member.gives(canary):
            member.require_repeatable()
            raise AdvkeyError(
                f"The code of {' or '.join(file.code_digests)} no longer does what it did when "
                f"{file.path} was trained. Restore it, or train again."
            )
    count = f".{len(members)}"  # a rule is fitted for each number of members
    rule: Rule = build(RULES, design.rule, torch.stack([member.codebook for member in members]))
    rule.load({n.removesuffix(count): value for n, value in tensors.items() if n.endswith(count)})
    rule.threshold = file.details.thresholds[len(members) - 1]
    return assemble(design, scorers, rule, subkeys[0]), members
