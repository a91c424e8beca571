import hashlib
import hmac

import numpy as np
import pytest
import torch
from scipy.fft import dctn

from advkey.defenses.codes import draw_codebook
from advkey.keys import KeyStream
from advkey.transforms.base import build_transform

SHAPES = [(1, 28, 28), (3, 7, 10), (3, 9, 5)]


def subspace(name, shape, subkey=b"key"):
    spec = dict(zip(("basis", "operator", "region"), name.split("/"), strict=True))
    return build_transform({"name": "subspace", **spec}, subkey, shape)


def images(shape):
    return torch.rand(4, *shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("name", "key_bytes", "digest"),
    [
        ("hmac-sha256", 32, lambda key, byte: hmac.digest(key, byte, "sha256")),
        ("hmac-sha512", 32, lambda key, byte: hmac.digest(key, byte, "sha512")),
        ("sha256", 16, lambda key, byte: hashlib.sha256(key + byte).digest()),
        ("sha512", 32, lambda key, byte: hashlib.sha512(key + byte).digest()),
    ],
)
def test_the_injection_is_the_digest_of_each_byte(name, key_bytes, digest):
    pixels = (images((3, 2, 2)) * 255).to(torch.uint8)
    encoded = build_transform({"name": "injection", "hash": name}, b"key", (3, 2, 2))(pixels / 255)
    key = KeyStream(b"key").bytes(key_bytes)
    for (image, plane, row, column), value in np.ndenumerate(pixels.numpy()):
        found = encoded[image, :, row, column].view(3, -1)[plane] * 255
        assert bytes(found.round().int().tolist()) == digest(key, bytes([value]))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_dct_is_scipys(shape):
    batch = images(shape)
    expected = dctn(batch.numpy(), axes=(2, 3), norm="ortho")
    assert np.allclose(subspace("dct/flip/v", shape).analyse(batch), expected, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("basis", ["pixel", "dct", "projection"])
@pytest.mark.parametrize("operator", ["flip", "permute", "shuffle"])
@pytest.mark.parametrize("region", ["all", "d", "keyed"])
def test_lossless_operators_invert_under_their_key(shape, basis, operator, region):
    transform, batch = subspace(f"{basis}/{operator}/{region}", shape), images(shape)
    coefficients = transform.analyse(batch)
    assert not torch.equal(transform.operate(coefficients), coefficients)
    assert torch.equal(transform.undo(transform.operate(coefficients)), coefficients)
    restored = transform.synthesise(transform.undo(transform.analyse(transform(batch))))
    assert torch.allclose(restored, batch, atol=1e-5)


def test_the_bands_are_the_three_high_quadrants():
    masks = [subspace(f"dct/zero/{band}", (1, 3, 5)).mask for band in "vhd"]
    bands = sum((number + 1) * (1 - mask) for number, mask in enumerate(masks))
    assert bands.tolist() == [[0, 0, 0, 1, 1], [0, 0, 0, 1, 1], [2, 2, 2, 3, 3]]


def test_only_shuffle_treats_the_colour_planes_differently():
    grey = images((1, 6, 6)).expand(-1, 3, -1, -1)
    for operator, alike in (("permute", True), ("flip", True), ("shuffle", False)):
        result = subspace(f"pixel/{operator}/all", (3, 6, 6))(grey)
        assert torch.equal(result[:, 0], result[:, 1]) == alike


def test_sampling_keeps_half():
    assert subspace("pixel/sample/all", (1, 6, 6)).mask.sum() == 18


@pytest.mark.parametrize(
    ("name", "part", "expected"),
    [
        ("dct/flip/all", "mask", [1, 1, -1, 1, 1, -1]),
        ("pixel/sample/all", "mask", [1, 0, 1, 0, 0, 1]),
        ("dct/zero/keyed", "mask", [1, 1, 0, 1, 1, 1]),
        ("pixel/permute/all", "order", [4, 3, 1, 0, 2, 5]),
        ("pixel/shuffle/all", "order", [4, 3, 1, 0, 2, 5, 5, 2, 4, 0, 1, 3]),
        ("projection/flip/all", "down", [-0.292855, 0.956157, -0.956157, -0.292855]),
    ],
)
def test_known_operators(name, part, expected):
    drawn = getattr(subspace(name, (2, 2, 3)), part)
    assert drawn.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_known_codebooks():
    assert draw_codebook(KeyStream(b"key"), 3, 5, 2) == [
        (0, 0, 1, 1, 0),
        (1, 0, 0, 0, 1),
        (0, 0, 1, 0, 1),
    ]
    assert draw_codebook(KeyStream(b"key"), 3, 4, 0) == [(1, 1, 0, 1), (0, 0, 0, 0), (0, 1, 1, 1)]
