"""Adversarial images to and from other tools, as PNG files or an .npz."""

import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from advkey.data.images import find_images, prepare, to_picture
from advkey.data.pictures import native_shape
from advkey.data.stored_arrays import StoredArray, array_names, as_images
from advkey.errors import AdvkeyError
from advkey.shape import Shape
from advkey.store.artifact import Artifact
from advkey.store.atomic import atomic_file


def export_pictures(attack: Artifact, folder: Path) -> None:
    """Write SAMPLE_ATTACK_LEVEL_ROW.png for each row. They are working exploits, so 0600."""
    if folder.exists() and any(folder.iterdir()):
        raise AdvkeyError(f"{folder} is not empty. Choose a new folder.")
    columns = attack.tensors()
    names = [re.sub(r"\W", "-", f"{r['attack']}_{r['knows']}") for r in attack.details["runs"]]
    for row, image in enumerate(columns["images"]):
        name = f"{int(columns['sample'][row]):05}_{names[columns['run'][row]]}_{row}.png"
        with atomic_file(folder / name, secret=True) as file:
            to_picture(image.numpy()).save(file, "PNG")


def read_foreign(path: Path, shape: Shape, test_images: int) -> tuple[Tensor, Tensor]:
    """The images, and for each the index in the test split of the image it was made from."""
    images, samples = _read_folder(path, shape) if path.is_dir() else _read_npz(path, shape)
    if len(samples) != len(images) or not 0 <= min(samples) <= max(samples) < test_images:
        raise AdvkeyError(f"{path} needs a sample number from 0 to {test_images - 1} an image.")
    return images, torch.tensor(samples)


def _read_folder(folder: Path, shape: Shape) -> tuple[Tensor, list[int]]:
    files, samples = find_images([folder]), []
    for file in files:
        if not (number := re.match(r"\d+", file.name)):
            raise AdvkeyError(f"{file}: begin its name with the index of its test image.")
        _require_size(file, native_shape(file), shape)
        samples.append(int(number[0]))
    return torch.from_numpy(np.stack([prepare(file, shape) for file in files])), samples


def _read_npz(path: Path, shape: Shape) -> tuple[Tensor, list[int]]:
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
    images = np.concatenate(list(array.chunks(range(count), shape)))
    return torch.from_numpy(images), samples.ravel().tolist()


def _require_size(path: Path, found: Shape, wanted: Shape) -> None:
    if found[1:] != wanted[1:]:
        raise AdvkeyError(
            f"{path} is {found[1]}×{found[2]}, and the model takes {wanted[1]}×{wanted[2]}. "
            "Resizing would change the perturbation, so make it at the model's size."
        )
