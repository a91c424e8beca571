"""Adversarial images to and from other tools, as PNG files or NumPy arrays."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.constraints import Constraint, per_image
from advkey.data.depth import choose_white
from advkey.data.images import find_images, prepare, to_picture
from advkey.data.pictures import native_shape
from advkey.data.stored_arrays import StoredArray, array_names, as_images, unit_floats
from advkey.errors import AdvkeyError
from advkey.manifests.results import AttackFile
from advkey.shape import Preparation, Shape
from advkey.store.atomic import atomic_file

_Found = tuple[Iterable[NDArray[Any]], int, list[int]]  # blocks of images, their count, and samples


def export_pictures(attack: AttackFile, folder: Path) -> None:
    """Write SAMPLE_ATTACK_LEVEL_ROW.png for each row. They are working exploits, so 0600."""
    if folder.exists() and any(folder.iterdir()):
        raise AdvkeyError(f"{folder} is not empty. Choose a new folder.")
    columns = attack.tensors()
    names = [re.sub(r"\W", "-", f"{run.attack}_{run.knows}") for run in attack.details.runs]
    for row, image in enumerate(columns["images"]):
        name = f"{int(columns['sample'][row]):05}_{names[columns['run'][row]]}_{row}.png"
        with atomic_file(folder / name, secret=True) as file:
            to_picture(image.numpy()).save(file, "PNG")


def read_foreign(path: Path, originals: Tensor, ball: Constraint) -> tuple[Tensor, Tensor]:
    """Byte images, and for each the index in `originals` of the image that it was made from.

    Floats that are within the budget are rounded to bytes that are within it too.
    """
    _, channels, height, width = originals.shape
    read = _read_folder if path.is_dir() else _read_arrays
    blocks, count, numbers = read(path, (channels, height, width))
    if len(numbers) != count or not 0 <= min(numbers) <= max(numbers) < len(originals):
        raise AdvkeyError(f"{path} needs a sample number from 0 to {len(originals) - 1} an image.")
    samples, start = torch.tensor(numbers), 0
    images = torch.empty(count, channels, height, width, dtype=torch.uint8)
    for block in map(torch.tensor, blocks):
        at = slice(start, start := start + len(block))
        is_bytes = block.dtype == torch.uint8
        images[at] = block if is_bytes else _rounded(block * 255, originals[samples[at]], ball)
    return images, samples


def _rounded(points: Tensor, clean: Tensor, ball: Constraint) -> Tensor:
    nearest = points.round().clamp(0, 255).to(torch.uint8)
    if ball.threat.norm == "l0":  # where a change of under half a level is no change
        return nearest
    fits = ball.distance(points, clean) <= ball.threat.float_eps
    return torch.where(per_image(fits), ball.to_bytes(points, clean), nearest)


def _read_folder(folder: Path, shape: Shape) -> _Found:
    files, samples = find_images([folder]), []
    for file in files:
        if not (number := re.match(r"\d+", file.name)):
            raise AdvkeyError(f"{file}: begin its name with the index of its test image.")
        _require_size(file, native_shape(file), shape)
        samples.append(int(number[0]))
    return (prepare(file, shape)[None] for file in files), len(files), samples


def _read_arrays(path: Path, shape: Shape) -> _Found:
    names = array_names(path)
    if "images" not in names and len(names) != 1:
        raise AdvkeyError(f"{path} needs an array 'images', and 'sample' for their test indices.")
    stored = StoredArray(path, "images" if "images" in names else names[0])
    array, count = as_images(stored), stored.shape[0]
    _require_size(path, array.shape, shape)
    samples = np.arange(count)
    if "sample" in names:
        samples = np.concatenate(list(StoredArray(path, "sample").blocks()))
    if samples.dtype.kind not in "iu":
        raise AdvkeyError(f"'sample' in {path} must hold integers.")
    floats = unit_floats(stored) if array.shape == shape else None
    how = Preparation(shape, white=choose_white(array.peaks()))
    return floats or array.chunks(range(count), how), count, samples.ravel().tolist()


def _require_size(path: Path, found: Shape, wanted: Shape) -> None:
    if found[1:] != wanted[1:]:
        raise AdvkeyError(
            f"{path} is {found[1]}×{found[2]}, and the model takes {wanted[1]}×{wanted[2]}. "
            "Resizing would change the perturbation, so make it at the model's size."
        )
