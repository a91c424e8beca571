import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from advkey.data.importer import read
from advkey.data.sources import locate


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr("socket.getaddrinfo", refuse)


@pytest.fixture
def images():
    """Twenty colour images, N×C×H×W, of an odd and non-square size."""
    return np.random.default_rng(0).integers(0, 256, (20, 3, 7, 9), np.uint8)


@pytest.fixture
def labels():
    return ["cat"] * 10 + ["dog"] * 10


@pytest.fixture
def load():
    """Imports a source whole: its classes, its shape, and each split's labels and pixels."""

    def load(source, size=None, data_dir=None):
        imported = read(locate(str(source), data_dir), size)
        result = {"classes": imported.classes, "shape": imported.shape, "set": imported.profile}
        for name, split in imported.splits.items():
            pixels = np.concatenate(list(split.chunks()))
            assert pixels.dtype == np.uint8
            assert pixels.shape == (len(split.labels), *imported.shape)
            names = [imported.classes[label] for label in split.labels]
            result[name] = list(zip(names, map(np.ndarray.tobytes, pixels), strict=True))
        return result

    return load


@pytest.fixture
def save():
    """Writes a C×H×W array as an image file."""

    def save(file: Path, image):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)).save(file)
        return file

    return save


@pytest.fixture
def write_folders(save):
    def write(folder: Path, images, labels):
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            save(folder / label / f"{number:02}.png", image)
        return folder

    return write


@pytest.fixture
def folder(tmp_path, write_folders, images, labels):
    return write_folders(tmp_path / "pets", images, labels)


@pytest.fixture
def write_idx():
    def write(folder: Path, prefix, images, labels, suffix=""):
        folder.mkdir(parents=True, exist_ok=True)
        for role, array in (("images", images), ("labels", np.array(labels, np.uint8))):
            data = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            data += array.tobytes()
            file = folder / f"{prefix}-{role}-idx{array.ndim}-ubyte{suffix}"
            file.write_bytes(gzip.compress(data, 1, mtime=0) if suffix else data)
        return folder

    return write
