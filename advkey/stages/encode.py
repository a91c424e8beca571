"""encode-dataset: import images, and draw each member's transform and label codes from the key."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from advkey.console import progress
from advkey.defenses import DEFENSES
from advkey.defenses.card import DataCard
from advkey.defenses.codes import draw_codebook
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known
from advkey.keys import Key, KeyStream
from advkey.plugins import is_user_code, resolve, source_digests
from advkey.stages.dataset import Size, import_dataset
from advkey.store.artifact import Artifact, StrPath
from advkey.store.keyfile import KeyLike, find_key
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result, Workspace

if TYPE_CHECKING:
    from torch import Tensor

_ALGORITHM = 1
_MOST_MEMBERS = 100
_DENSE_CHUNK_BYTES = 32 << 20


def encode_dataset(
    source: StrPath,
    *,
    defense: str = "pseudorandom",
    members: int | None = None,
    transform: str | None = None,
    hash: str | None = None,
    code_bits: int | None = None,
    code_weight: int | None = None,
    size: Size = None,
    group_column: str | None = None,
    dense: bool = False,
    unkeyed: bool = False,
    context: str | None = None,
    key: KeyLike = None,
    data: StrPath | None = None,
    output: StrPath | None = None,
    artifacts: StrPath | Workspace | None = None,
    force: bool = False,
) -> Path:
    """Prepare `source` for training under a defense, and return the encoded data's path."""
    designer = resolve("defense", require_known("defense", defense, DEFENSES), DEFENSES)
    given = {"members": members, "transform": transform, "hash": hash}
    given |= {"code_bits": code_bits, "code_weight": code_weight}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - inspect.signature(designer).parameters.keys():
        raise AdvkeyError(f"--{name.replace('_', '-')} does not apply to --defense {defense}.")
    if members is not None and not 1 <= members <= _MOST_MEMBERS:
        raise AdvkeyError(f"--members must be from 1 to {_MOST_MEMBERS}.")

    workspace = Workspace.at(artifacts)
    dataset = import_dataset(source, size, data, workspace, force, group_column)
    card = DataCard.of(dataset)
    design: Design = designer(card.profile, len(card.classes), **options)
    if unkeyed:
        design = design.twin()
    if dense and design.transform_names != ["injection"]:
        raise AdvkeyError("--dense expands the injection, which this defense does not use.")
    master = find_key(key) if design.needs_key else None
    return encode(dataset, design, master, workspace, context, dense, output, force).path


def encode(
    dataset: Artifact,
    design: Design,
    key: Key | None,
    workspace: Workspace,
    context: str | None = None,
    dense: bool = False,
    output: StrPath | None = None,
    force: bool = False,
    codes_of: Artifact | None = None,
) -> Artifact:
    """With `codes_of`, members take that model's label codes and draw none of their own."""
    key = key if design.needs_key else None
    context = context or f"{dataset.digest}/{design.defense}"
    request = Request(
        "encoded",
        f"{DataCard.of(dataset).name}-{design.label}",
        _ALGORITHM,
        {"design": asdict(design), "context": context, "dense": dense},
        [dataset, codes_of] if codes_of else [dataset],
        key_fingerprint=key.fingerprint if key else None,
        outside=source_digests(design.transform_names),
    )
    return workspace.produce(
        request, lambda: _draw(dataset, design, key, context, dense, codes_of), output, force
    )


def _draw(
    dataset: Artifact,
    design: Design,
    key: Key | None,
    context: str,
    dense: bool,
    codes_of: Artifact | None,
) -> Result:
    import torch

    from advkey.transforms.base import build_transform, check_contract

    card = DataCard.of(dataset)
    contents: dict[str, Any] = {}
    for index in range(design.members):
        codebook = torch.eye(len(card.classes), len(card.classes) + design.noise_class)
        if codes_of:
            codebook = codes_of.tensors()[f"codebook.{index}"]
        elif key and design.code:
            stream = KeyStream(key.subkey(context, "codes", index))
            codebook = torch.tensor(draw_codebook(stream, len(card.classes), **design.code))
        contents[f"codebook.{index}"] = codebook.to(torch.uint8)
    if key and design.has_transform:
        for index, subkey in enumerate(design.subkeys(key, context, "transform")):
            contents[f"subkey.{index}"] = torch.tensor(list(subkey), dtype=torch.uint8)
            spec = design.transform_of(index)
            if is_user_code(spec["name"]):
                check_contract(spec, subkey, card.shape)
            else:
                drawn = build_transform(spec, subkey, card.shape).state_dict()
                contents |= {f"{name}.{index}": value for name, value in drawn.items()}
    if dense:
        tensors = dataset.tensors()
        for split in ("train", "val", "test"):
            images = tensors[f"{split}.images"]
            for index in range(design.members):
                table = contents[f"table.{index}"]
                name, shape = f"{split}.encoded.{index}", (*images.shape, table.shape[1])
                contents[name] = Chunks("uint8", shape, _expanded(name, images, table))
    return Result(contents, {"data": dataset.details["data"]})


def _expanded(name: str, images: Tensor, table: Tensor) -> Iterator[Any]:
    """Every chunk is the same buffer, so the writer must be done with one before the next."""
    from advkey import kernels

    buffer = table.new_empty(_DENSE_CHUNK_BYTES // table.shape[1], table.shape[1])
    with progress(f"Expanding {name}", images.numel()) as advance:
        for pixels in images.flatten().split(len(buffer)):
            yield kernels.expand(pixels, table, buffer[: len(pixels)]).numpy()
            advance(len(pixels))
