"""The C encoder beside the best that numpy and plain PyTorch can do."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from advkey import kernels

EXPANSIONS = [  # images, table columns, table type
    ((1, 1, 28, 28), 32, torch.uint8),
    ((64, 1, 28, 28), 32, torch.uint8),
    ((1000, 1, 28, 28), 32, torch.uint8),
    ((1000, 3, 32, 32), 32, torch.uint8),
    ((1000, 3, 32, 32), 64, torch.uint8),
    ((1, 3, 224, 224), 32, torch.uint8),
    ((32, 3, 224, 224), 32, torch.uint8),
    ((128, 1, 28, 28), 32, torch.float32),
    ((128, 3, 32, 32), 32, torch.float32),
    ((128, 3, 32, 32), 64, torch.bfloat16),
    ((128, 3, 32, 32), 1, torch.float32),
    ((128, 3, 32, 32), 2, torch.bfloat16),
    ((128, 3, 32, 32), 3, torch.bfloat16),
    ((128, 3, 32, 32), 4, torch.float32),
]

CONVOLUTIONS = [  # images, output channels, kernel, stride, padding
    ((1, 1, 28, 28), 6, 5, 1, 2),
    ((64, 1, 28, 28), 6, 5, 1, 2),
    ((1000, 1, 28, 28), 6, 5, 1, 2),
    ((500, 1, 28, 28), 32, 3, 1, 1),
    ((256, 3, 32, 32), 24, 2, 1, 0),
    ((1, 3, 32, 32), 64, 3, 1, 1),
    ((128, 3, 32, 32), 64, 3, 1, 1),
    ((1, 3, 224, 224), 64, 7, 2, 3),
    ((4, 3, 224, 224), 32, 3, 2, 1),
]

DIGEST_BYTES = 32


def random_images(shape):
    """Noise is the worst case for a lookup: real images favour a few rows."""
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def times(shape):
    return "×".join(map(str, shape))


def expansion_peers(images, table, out):
    """Each must first widen the bytes to indices, and has a ready buffer for those too."""
    pixels, rows = images.flatten(), out.flatten(0, -2)
    torch_indices, numpy_indices = pixels.int(), pixels.numpy().astype(np.intp)
    pixel_array = pixels.numpy()
    table_bytes, out_bytes = table.view(torch.uint8).numpy(), rows.view(torch.uint8).numpy()

    def take(mode):
        np.copyto(numpy_indices, pixel_array)
        table_bytes.take(numpy_indices, axis=0, out=out_bytes, mode=mode)

    return {
        "numpy.take, clip": partial(take, "clip"),
        "numpy.take, wrap": partial(take, "wrap"),
        "index_select": lambda: torch.index_select(table, 0, torch_indices.copy_(pixels), out=rows),
    }


def test_expand(race):
    """Expansion into a ready buffer."""
    for shape, columns, dtype in EXPANSIONS:
        images, table = random_images(shape), random_images((256, columns)).to(dtype)
        out = kernels.expand(images, table)
        race(
            f"{times(shape)}, {columns} {str(dtype).removeprefix('torch.')}",
            partial(kernels.expand, images, table, out),
            expansion_peers(images, table, out),
            out.nbytes / 1e9,
            "GB",
        )


def test_expand_beside_write_speed(race):
    """Expansion beside filling the same buffer with a constant."""
    images, table = random_images((2000, 3, 32, 32)), random_images((256, DIGEST_BYTES))
    out = kernels.expand(images, table)
    peers = {"torch fill_": partial(out.fill_, 1), "numpy fill": partial(out.numpy().fill, 1)}
    ours = partial(kernels.expand, images, table, out)
    race(times(images.shape), ours, peers, out.nbytes / 1e9, "GB")


def gather_and_convolve(images, rows, weight, *settings):
    """Gathers straight into channels-last, the fastest layout for torch's CPU convolution."""
    gathered = functional.embedding(images.permute(0, 2, 3, 1).int(), rows)
    return functional.conv2d(gathered.flatten(3).permute(0, 3, 1, 2), weight, *settings)


def then_relu(convolve):
    """As in a network, where torch's threads are still spinning when the next batch arrives."""
    return lambda: convolve().relu_()


def race_convolutions(race, cases, wrap):
    for shape, channels, kernel, stride, padding in cases:
        images, rows = random_images(shape), torch.rand(256, DIGEST_BYTES)
        layer = torch.nn.Conv2d(shape[1] * DIGEST_BYTES, channels, kernel, stride, padding)
        layer.requires_grad_(False).to(memory_format=torch.channels_last)
        settings = (layer.bias, layer.stride, layer.padding)
        ours = partial(kernels.folded_conv, images, kernels.fold(rows, layer.weight), *settings)
        peer = partial(gather_and_convolve, images, rows, layer.weight, *settings)
        torch.testing.assert_close(ours(), peer(), atol=1e-4, rtol=0)
        case = f"{times(shape)} to {channels}, {kernel}×{kernel}, stride {stride}"
        race(case, wrap(ours), {"gather, conv2d": wrap(peer)}, shape[0], "images")


def test_folded_conv(race):
    """The first layer over 32-byte digests, in float32."""
    race_convolutions(race, CONVOLUTIONS, wrap=lambda convolve: convolve)


def test_folded_conv_between_torch_operations(race):
    """The same, alternating with torch's ReLU."""
    race_convolutions(race, CONVOLUTIONS, wrap=then_relu)
