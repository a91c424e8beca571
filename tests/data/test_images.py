import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from advkey.data.images import find_images, prepare
from advkey.data.pictures import native_shape
from advkey.errors import AdvkeyError

SHAPE = (3, 7, 9)


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def picture(images):
    return Image.fromarray(images[0].transpose(1, 2, 0))


def test_paths_bytes_and_pictures_agree(tmp_path, save, images, picture):
    file = save(tmp_path / "a.png", images[0])
    for given in (file, str(file), file.read_bytes(), picture):
        assert np.array_equal(prepare(given, SHAPE), images[0])


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGBA", "PNG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("RGB", "BMP"), ("RGB", "PPM")],
)
def test_colour_modes(images, picture, mode, kind):
    exact = Image.Quantize.MEDIANCUT  # for so few colours
    data = encoded(picture.quantize(method=exact) if mode == "P" else picture.convert(mode), kind)
    assert native_shape(data) == SHAPE
    assert np.array_equal(prepare(data, SHAPE), images[0])


@pytest.mark.parametrize(
    "write",
    [
        lambda grey: encoded(Image.fromarray(grey).convert("LA")),
        lambda grey: encoded(Image.fromarray(grey).convert("P")),
        lambda grey: encoded(Image.fromarray(grey.astype(np.uint16) * 257)),
        lambda grey: encoded(Image.fromarray(grey.astype(">u2") << 8), "TIFF"),
        lambda grey: b"P5 9 7 65535\n" + (grey.astype(np.uint16) * 257).tobytes(),
        lambda grey: encoded(Image.fromarray(grey.astype(np.float32) / 255), "TIFF"),
    ],
)
def test_grey_modes(images, write):
    grey = images[0, 0]
    assert native_shape(write(grey)) == (1, 7, 9)
    assert np.array_equal(prepare(write(grey), SHAPE), [grey] * 3)


def test_transparency_shows_white():
    clear = Image.new("RGBA", (2, 2), (9, 9, 9, 0))
    keyed = encoded(Image.new("P", (2, 2)), transparency=0)
    assert prepare(clear, (3, 2, 2)).min() == prepare(keyed, (1, 2, 2)).min() == 255


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(images, picture, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(picture.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, lossless=True)
    assert native_shape(data) == SHAPE
    opened = Image.open(io.BytesIO(data))
    for given in (data, opened, opened):
        assert np.array_equal(prepare(given, SHAPE), images[0])


def test_resizing_is_bilinear_without_cropping(picture):
    expected = np.asarray(picture.convert("L").resize((4, 5), Image.Resampling.BILINEAR))
    assert np.array_equal(prepare(picture, (1, 5, 4))[0], expected)


def test_threads_may_share_an_unloaded_picture():
    noise = np.random.default_rng(0).integers(0, 256, (600, 600), np.uint8)
    shared = Image.open(io.BytesIO(encoded(Image.fromarray(noise))))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: prepare(shared, (1, 600, 600)), range(8)))
    assert all(np.array_equal(result[0], noise) for result in results)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda png: b"", "not a valid"),
        (lambda png: b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 7\n", "not a valid"),
        (lambda png: png[:100], "truncated"),
        (lambda png: b"P5 9000 9000 255\n", "9000x9000"),
        (lambda png: b"P5 90000 90000 255\n", "exceeds limit"),
        (lambda png: encoded(Image.new("F", (2, 2), 7.0), "TIFF"), "up to 7"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, picture, spoil, cause):
    (tmp_path / "bad.png").write_bytes(spoil(encoded(picture)))
    with pytest.raises(AdvkeyError, match=rf"bad\.png.*{cause}"):
        prepare(tmp_path / "bad.png", SHAPE)


def test_find_images(tmp_path, capsys):
    for name in ("b.PNG", "a/z.jpg", "a/.hidden.png", ".git/x.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_images([tmp_path / "notes.txt", tmp_path])
    assert found == [tmp_path / name for name in ("notes.txt", "a/z.jpg", "b.PNG")]
    assert "notes.txt" in capsys.readouterr().err


def test_find_images_refuses_a_path_that_gives_nothing(tmp_path):
    with pytest.raises(AdvkeyError, match="holds no images"):
        find_images([tmp_path])
    with pytest.raises(AdvkeyError, match="does not exist"):
        find_images([tmp_path / "absent"])
