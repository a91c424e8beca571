import io
import random
import zlib

import numpy as np
import pytest
from PIL import Image

from advkey.data import pictures
from advkey.data.plain_png import plain_png
from advkey.errors import AdvkeyError


def png_of(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (9, 7, 3), (100, 130, 3)])
def test_plain_files_take_the_short_cut(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 9, shape).cumsum(axis=1).astype(np.uint8)
    (tmp_path / "a.png").write_bytes(png_of(pixels, dpi=(72, 72)))
    assert np.array_equal(plain_png(str(tmp_path / "a.png")).decode(), pixels)


def test_a_transparent_colour_does_not():
    data = png_of(np.zeros((2, 2), np.uint8), transparency=0)
    assert pictures.raster(data, (1, 2, 2)) == b"\xff" * 4


def test_damaged_files_end_as_they_would_without_it(images, monkeypatch):
    def outcome(data):
        try:
            return pictures.native_shape(data), pictures.raster(data, (3, 7, 9))
        except AdvkeyError as error:
            return str(error)

    rng = random.Random(0)
    damaged = []
    for _ in range(300):
        data = bytearray(png_of(images[0].transpose(1, 2, 0)))
        data[rng.randrange(rng.choice([45, len(data)]))] ^= 1 << rng.randrange(8)
        if rng.random() < 0.7:  # Mending the checksums lets the damage reach the decoder.
            data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
            data[-16:-12] = zlib.crc32(data[37:-16]).to_bytes(4)
        damaged.append(bytes(data))
    assert any(map(plain_png, damaged))
    outcomes = list(map(outcome, damaged))
    monkeypatch.setattr(pictures, "plain_png", lambda image: None)
    assert outcomes == list(map(outcome, damaged))
