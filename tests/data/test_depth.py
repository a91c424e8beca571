"""Images of more than 8 bits: one depth for the data set, and the same at prediction."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import advkey
from advkey.data.images import prepare
from advkey.errors import AdvkeyError

BYTES = np.random.default_rng(2).integers(0, 256, (20, 1, 16, 16), np.uint8)
BYTES[3] //= 20  # a dark one, which by itself would pass for fewer bits
LABELS = "ab" * 10


def deep(bits, images=BYTES):
    return np.rint(images * ((2**bits - 1) / 255)).astype(np.uint16)


def pixels(data):
    return sorted(image for split in ("train", "val", "test") for _, image in data[split])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_files_and_arrays_come_out_as_their_bytes(load, write_folders, tmp_path, bits):
    images = deep(bits)
    np.savez(
        tmp_path / "a.npz", x_train=images[4:], y_train=[0, 1] * 8, x_test=images[3:4], y_test=[0]
    )
    assert pixels(load(tmp_path / "a.npz")) == sorted(map(np.ndarray.tobytes, BYTES[3:]))
    folder = write_folders(tmp_path / "files", images, LABELS)
    assert pixels(load(folder)) == sorted(map(np.ndarray.tobytes, BYTES))


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda image: image.astype(np.uint16), {}),
        (lambda image: image.astype(np.float32), {}),
        (lambda image: ~deep(16, image), {"tiffinfo": {262: 0}}),
    ],
)
def test_tiff_files(load, tmp_path, change, options):
    for number, image in enumerate(BYTES[4:]):
        (folder := tmp_path / LABELS[number]).mkdir(exist_ok=True)
        Image.fromarray(change(image[0])).save(folder / f"{number}.tif", **options)
    assert pixels(load(tmp_path)) == sorted(map(np.ndarray.tobytes, BYTES[4:]))


def test_mixed_depths_are_refused_until_one_is_named(cli, write_folders, save, tmp_path):
    folder = write_folders(tmp_path, deep(12), LABELS)
    save(folder / "a/hot.png", deep(16)[0])
    cli("encode-dataset", folder).assert_refused("hot.png up to 65")
    cli("encode-dataset", folder, "--bit-depth", 12).assert_refused("not between 0 and 4095")
    assert cli("encode-dataset", folder, "--bit-depth", 16).status == 0


def test_prediction_takes_the_depth_of_the_training_data(cli, write_folders, tmp_path):
    def trained(name, images):
        folder = write_folders(tmp_path / name, images, LABELS)
        return advkey.train(advkey.encode_dataset(folder, defense="plain"), steps=1)

    on_deep, on_bytes = trained("deep", deep(12)), trained("bytes", BYTES)
    dark = tmp_path / "deep/b/03.png"
    assert np.array_equal(next(advkey.load(on_deep).prepare(dark))[0], BYTES[3])
    assert np.array_equal(next(advkey.load(on_bytes).prepare(dark, bit_depth=12))[0], BYTES[3])
    cli("predict", on_bytes, dark).assert_refused("--bit-depth")
    assert cli("predict", on_bytes, dark, "--bit-depth", 12).status == 0


def colour_png(values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values.transpose(1, 2, 0))
    header = struct.pack(">IIBBBBB", values.shape[2], values.shape[1], 16, 2, 0, 0, 0)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def test_deep_colour_is_right_or_refused():
    image = BYTES[:3, 0]
    assert np.array_equal(prepare(colour_png(deep(16, image)), image.shape), image)
    for white in (None, 4095):
        with pytest.raises(AdvkeyError, match="16-bit"):
            prepare(colour_png(deep(12, image)), image.shape, white=white)


def test_floats_up_to_one_keep_their_scale_among_deep_images(tmp_path):
    Image.fromarray((BYTES[0, 0] / 255).astype(np.float32)).save(tmp_path / "a.tif")
    assert (prepare(tmp_path / "a.tif", (1, 16, 16), None, 4095) == BYTES[0]).all()
