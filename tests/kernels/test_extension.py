"""The C module must stay memory-safe on its own, without the checks made in Python."""

import sys

import numpy as np
import pytest

from advkey.kernels.reference import FOLDED_ROWS

extension = pytest.importorskip("advkey.kernels._native")


def uint8s(*shape):
    return np.zeros(shape, np.uint8)


def floats(*shape):
    return np.zeros(shape, np.float32)


SHARED = uint8s(256, 4)

VALID = {
    "expand": {
        "pixels": uint8s(5),
        "table": SHARED,
        "out": uint8s(5, 4),
        "resources": (0, 1, False),
    },
    "folded_conv": {
        "images": uint8s(2, 3, 5, 6),
        "folded": floats(FOLDED_ROWS, 3, 3, 3, 7),
        "bias": floats(7),
        "stride": (1, 1),
        "padding": (0, 0),
        "out": floats(2, 3, 4, 7),
        "resources": (0, 1, False),
    },
    "pooled_conv": {
        "images": uint8s(2, 3, 5, 6),
        "tables": floats(1, 256, 3, 3, 2, 4),
        "fields": floats(2, 3, 5, 4),
        "padding": (0, 0),
        "pooled": floats(2, 1, 2, 4),
        "winners": floats(2, 1, 2, 4),
        "is_backward": False,
        "resources": (0, 1, False),
    },
}


def call(kernel, **changes):
    getattr(extension, kernel)(*(VALID[kernel] | changes).values())


@pytest.mark.parametrize(
    ("kernel", "name", "value", "message"),
    [
        ("expand", "pixels", np.zeros(5, np.int8), "pixels must hold uint8"),
        ("expand", "pixels", uint8s(5, 1), "pixels must have the right number"),
        ("expand", "pixels", uint8s(10)[::2], "pixels must be contiguous"),
        ("expand", "pixels", uint8s(5)[::-1], "pixels must be contiguous"),
        ("expand", "table", uint8s(255, 4), "table must have 256 rows"),
        ("expand", "table", uint8s(4, 256).T, "table must be contiguous"),
        ("expand", "out", uint8s(4, 4), "out must have a table row"),
        ("expand", "out", uint8s(5, 3), "out must have a table row"),
        ("expand", "out", np.frombuffer(bytes(20), np.uint8).reshape(5, 4), "out must be writable"),
        ("expand", "out", SHARED[-5:], "table must not overlap"),
        ("expand", "resources", (-1, 1, False), "level must"),
        ("expand", "resources", (len(extension.levels()), 1, False), "level must"),
        ("expand", "resources", (0, 0, False), "threads must"),
        ("expand", "resources", None, "resources must"),
        ("folded_conv", "images", uint8s(2, 4, 5, 6), "as many planes"),
        ("folded_conv", "images", uint8s(2, 3, 2, 6), "kernel must fit"),
        ("folded_conv", "folded", floats(FOLDED_ROWS - 1, 3, 3, 3, 7), "come from fold"),
        ("folded_conv", "folded", floats(FOLDED_ROWS, 3, 0, 3, 7), "come from fold"),
        ("folded_conv", "bias", floats(6), "bias must have a value a channel"),
        ("folded_conv", "bias", np.zeros(7, np.int32), "bias must hold aligned float32"),
        ("folded_conv", "bias", memoryview(bytes(29))[1:].cast("f"), "bias must hold aligned"),
        ("folded_conv", "stride", (1, 0), "stride must be positive"),
        ("folded_conv", "padding", (-1, 0), "padding must not be negative"),
        ("folded_conv", "padding", (0, sys.maxsize), "padding must not overflow"),
        ("folded_conv", "out", floats(1, 3, 4, 7), "convolution's shape"),
        ("folded_conv", "out", floats(2, 2, 4, 7), "convolution's shape"),
        ("folded_conv", "out", floats(2, 3, 3, 7), "convolution's shape"),
        ("folded_conv", "out", floats(2, 3, 4, 6), "convolution's shape"),
        ("pooled_conv", "images", uint8s(2, 4, 5, 6), "each plane and byte value"),
        ("pooled_conv", "images", uint8s(3, 3, 5, 6), "half the convolution"),
        ("pooled_conv", "images", uint8s(2, 3, 2, 6), "kernel must fit"),
        ("pooled_conv", "tables", floats(1, 255, 3, 3, 2, 4), "each plane and byte value"),
        ("pooled_conv", "tables", floats(1, 256, 3, 0, 2, 4), "each plane and byte value"),
        ("pooled_conv", "is_backward", True, "each plane and byte value"),
        ("pooled_conv", "fields", floats(0, 3, 5, 4), "convolution's shape"),
        ("pooled_conv", "fields", floats(2, 3, 4, 4), "convolution's shape"),
        ("pooled_conv", "fields", floats(2, 3, 5, 3), "convolution's shape"),
        ("pooled_conv", "padding", (1, 0), "convolution's shape"),
        ("pooled_conv", "pooled", floats(2, 1, 1, 4), "half the convolution"),
        ("pooled_conv", "winners", floats(2, 1, 1, 4), "half the convolution"),
    ],
)
def test_refuses_bad_arguments(kernel, name, value, message):
    with pytest.raises(ValueError, match=message):
        call(kernel, **{name: value})


def test_refuses_padding_whose_scratch_size_would_overflow():
    with pytest.raises(MemoryError):
        call(
            "folded_conv",
            stride=(1, sys.maxsize),
            padding=(0, sys.maxsize // 4),
            out=floats(2, 3, 1, 7),
        )


def test_releases_buffers_after_success_and_failure():
    pixels = bytearray(5)
    call("expand", pixels=pixels)
    with pytest.raises(TypeError):
        call("expand", pixels=pixels, table=None)
    pixels.clear()  # raises BufferError while a view is held
