import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

from advkey import kernels
from advkey.kernels import reference


def random_folded(planes, kernel, channels):
    return kernels.fold(torch.rand(256, 2), torch.randn(channels, planes * 2, *kernel) / 4)


def assert_matches_twin(*arguments):
    expected = reference.folded_conv(*arguments).permute(0, 3, 1, 2)
    torch.testing.assert_close(kernels.folded_conv(*arguments), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "stride", "padding"),
    [
        ((3, 1, 28, 28), 6, (5, 5), (1, 1), (2, 2)),
        ((2, 3, 32, 32), 24, (2, 2), (1, 1), (0, 0)),
        ((1, 3, 37, 30), 64, (7, 7), (2, 2), (3, 3)),
        ((2, 2, 9, 11), 5, (3, 2), (2, 3), (0, 4)),
        ((0, 3, 8, 8), 32, (3, 3), (1, 1), (1, 1)),
    ],
)
def test_equals_gather_and_convolve(device, random_bytes, shape, channels, kernel, stride, padding):
    images, rows = random_bytes(*shape), torch.rand(256, 32)
    layer = torch.nn.Conv2d(shape[1] * 32, channels, kernel, stride, padding)
    expected = layer(rows[images.long()].permute(0, 1, 4, 2, 3).flatten(1, 2))

    layer.to(device)
    with torch.autocast(device, torch.bfloat16):  # must not cost precision
        folded = kernels.fold(rows.to(device), layer.weight)
        actual = kernels.folded_conv(images.to(device), folded, layer.bias, stride, padding)
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)
    assert actual.is_contiguous(memory_format=torch.channels_last)
    assert not actual.requires_grad


@pytest.mark.usefixtures("each_c_setting")
def test_odd_shapes(random_bytes):
    draw = random.Random(0).randint
    for channels in (*range(1, 35), 47, 64, 65):
        planes, kernel = draw(1, 4), (draw(1, 7), draw(1, 7))
        stride, padding = (draw(1, 3), draw(1, 3)), (draw(0, 4), draw(0, 4))
        size = [max(1, k - 2 * p) + draw(0, 12) for k, p in zip(kernel, padding, strict=True)]
        images = random_bytes(draw(1, 3), planes, *size)
        bias = torch.randn(channels) if draw(0, 1) else None
        assert_matches_twin(images, random_folded(planes, kernel, channels), bias, stride, padding)


@pytest.mark.usefixtures("each_c_setting")
@pytest.mark.parametrize("shape", [(2, 3, 151, 83), (1, 3, 5, 1100), (37, 3, 28, 28)])
def test_work_split_into_bands(random_bytes, shape):
    folded = random_folded(3, (3, 3), 20)
    assert_matches_twin(random_bytes(*shape), folded, torch.randn(20), (2, 1), (1, 1))


def test_strided_arguments(device, random_bytes):
    images = random_bytes(4, 9, 9, 3).to(device).permute(0, 3, 1, 2)[::2]
    rows, weight, bias = torch.rand(256, 1), torch.randn(12, 3, 3, 3), torch.randn(12)
    expected = functional.conv2d(rows[images.cpu().long(), 0], weight[::2], bias[::2])
    folded = kernels.fold(rows, weight).to(device)[..., ::2]
    actual = kernels.folded_conv(images, folded, bias.to(device)[::2], (1, 1), (0, 0))
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.usefixtures("each_c_setting")
def test_calls_from_several_python_threads(random_bytes):
    folded, batches = random_folded(1, (5, 5), 6), random_bytes(12, 8, 1, 28, 28)

    def convolve(images):
        return kernels.folded_conv(images, folded, None, (1, 1), (2, 2))

    with ThreadPoolExecutor(4) as pool:
        together = torch.cat(list(pool.map(convolve, batches)))
    assert torch.equal(together, convolve(batches.flatten(0, 1)))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("images", torch.zeros(1, 1, 4, 4), "images must be uint8"),
        ("images", torch.zeros(1, 2, 4, 4, dtype=torch.uint8), "images must be uint8"),
        ("images", torch.zeros(1, 1, 4, 2, dtype=torch.uint8), "3×3 kernel must fit"),
        ("folded", torch.zeros(256, 1, 3, 3, 6), "must come from fold, not"),
        ("bias", torch.zeros(1), "bias must be float32"),
        ("stride", (1, 0), "must be positive"),
        ("padding", (-1, 0), "not negative"),
    ],
)
def test_refuses_bad_arguments(name, value, message):
    arguments = {
        "images": torch.zeros(1, 1, 4, 4, dtype=torch.uint8),
        "folded": random_folded(1, (3, 3), 6),
        "bias": None,
        "stride": (1, 1),
        "padding": (0, 0),
    }
    with pytest.raises(ValueError, match=message):
        kernels.folded_conv(**arguments | {name: value})


def test_fold_refuses_mismatched_shapes():
    with pytest.raises(ValueError, match="rows must"):
        kernels.fold(torch.zeros(255, 2), torch.zeros(6, 2, 3, 3))
    with pytest.raises(ValueError, match="weight must"):
        kernels.fold(torch.zeros(256, 2), torch.zeros(6, 3, 3, 3))
