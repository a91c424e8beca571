"""Drawing each member's transform and label codes from the key, which is all that training gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from advkey.console import progress
from advkey.defenses.codes import draw_codebook
from advkey.defenses.design import Design
from advkey.keys import Key, KeyStream
from advkey.manifests.dataset import SPLITS, DatasetFile
from advkey.manifests.records import DataDetails, EncodedSettings
from advkey.store.artifact import Artifact
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result
from advkey.transforms import TRANSFORMS

if TYPE_CHECKING:
    from torch import Tensor

_ALGORITHM = 1
_DENSE_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Encoding:
    dataset: DatasetFile
    settings: EncodedSettings
    key: Key | None
    codes_of: Artifact | None = None  # a model whose label codes the members take

    @property
    def request(self) -> Request:
        design = self.settings.design
        return Request(
            "encoded",
            f"{self.dataset.data.name}-{design.label}",
            _ALGORITHM,
            self.settings,
            [self.dataset, *filter(None, [self.codes_of])],
            key_fingerprint=self.key.fingerprint if self.key else None,
            outside=TRANSFORMS.source_digests(design.transform_names),
        )

    def draw(self) -> Result:
        import torch

        from advkey.transforms.base import build_transform, check_contract

        design, context, data = self.settings.design, self.settings.context, self.dataset.data
        contents: dict[str, Any] = {}
        for index in range(design.members):
            codebook = torch.eye(len(data.classes), len(data.classes) + design.noise_class)
            if self.codes_of:
                codebook = self.codes_of.tensors()[f"codebook.{index}"]
            elif self.key and design.code and design.code.get("drawn", True):
                stream = KeyStream(self.key.subkey(context, "codes", index))
                size = design.code["bits"], design.code["weight"]
                codebook = torch.tensor(draw_codebook(stream, len(data.classes), *size))
            contents[f"codebook.{index}"] = codebook.to(torch.uint8)
        if self.key and design.has_transform:
            for index, subkey in enumerate(design.subkeys(self.key, context, "transform")):
                contents[f"subkey.{index}"] = torch.tensor(list(subkey), dtype=torch.uint8)
                spec = design.transform_of(index)
                if spec["name"] in TRANSFORMS:
                    drawn = build_transform(spec, subkey, data.shape).state_dict()
                    contents |= {f"{name}.{index}": value for name, value in drawn.items()}
                else:
                    check_contract(spec, subkey, data.shape)
        if self.settings.dense:
            tensors = self.dataset.tensors()
            for split in SPLITS:
                images = tensors[f"{split}.images"]
                for index in range(design.members):
                    table = contents[f"table.{index}"]
                    name, shape = f"{split}.encoded.{index}", (*images.shape, table.shape[1])
                    contents[name] = Chunks("uint8", shape, _expanded(name, images, table))
        return Result(contents, DataDetails(data))


def default_context(dataset: DatasetFile, design: Design) -> str:
    return f"{dataset.digest}/{design.defense}"


def _expanded(name: str, images: Tensor, table: Tensor) -> Iterator[Any]:
    """Every chunk is the same buffer, so the writer must be done with one before the next."""
    from advkey import kernels

    buffer = table.new_empty(_DENSE_CHUNK_BYTES // table.shape[1], table.shape[1])
    with progress(f"Expanding {name}", images.numel()) as advance:
        for pixels in images.flatten().split(len(buffer)):
            yield kernels.expand(pixels, table, buffer[: len(pixels)]).numpy()
            advance(len(pixels))
