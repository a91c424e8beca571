import hmac

import pytest
import torch

from advkey import kernels
from advkey.kernels import reference

STREAMED_BYTES = 32 << 20  # outputs this large take the non-temporal path


def assert_matches_twin(images, table, offset):
    """Expand to `offset` bytes past a cache line's start, and check the bytes around it too."""
    shape = (*images.shape, table.shape[1])
    size = images.numel() * table.shape[1]
    actual, expected = torch.full((2, (size // 64 + 4) * 64), 0xA5, dtype=torch.uint8)
    window = slice(64 + offset, 64 + offset + size)
    kernels.expand(images, table, actual[window].view(shape))
    reference.expand(images, table, expected[window].view(shape))
    assert torch.equal(actual.view(torch.int64), expected.view(torch.int64))


@pytest.mark.parametrize("digest", ["sha256", "sha512"])
def test_equals_hmac_called_per_byte(device, random_bytes, digest):
    def encode(values):
        return b"".join(hmac.digest(b"key", bytes([value]), digest) for value in values)

    images = random_bytes(2, 3, 28, 28)
    table = torch.frombuffer(bytearray(encode(range(256))), dtype=torch.uint8).view(256, -1)
    encoded = kernels.expand(images.to(device), table.to(device))
    assert encoded.cpu().numpy().tobytes() == encode(images.flatten().tolist())


@pytest.mark.usefixtures("each_c_setting")
def test_every_row_size_and_alignment(random_bytes):
    for row_bytes in (*range(1, 18), 24, 32, 48, 64, 96, 128, 256):
        count, offset = int(torch.randint(1, 10_000, ())), int(torch.randint(64, ()))
        assert_matches_twin(random_bytes(count), random_bytes(256, row_bytes), offset)


@pytest.mark.usefixtures("each_c_setting")
@pytest.mark.parametrize(("row_bytes", "offset"), [(32, 0), (128, 0), (128, 16), (64, 1)])
def test_large_outputs(random_bytes, row_bytes, offset):
    images = random_bytes(STREAMED_BYTES // row_bytes + 3)
    assert_matches_twin(images, random_bytes(256, row_bytes), offset)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_any_shape_and_layout(device, random_bytes, dtype):
    batch = random_bytes(3, 2, 5, 7).to(device)
    views = [batch, batch[:0], batch[1, 1, 1, 1], batch.permute(3, 1, 0, 2), batch[0, 0, 0, ::2]]
    views.append(batch[0, 0, 0, :1].expand(9))
    for columns in (0, 1, 3, 32):
        table = random_bytes(columns, 256).to(device, dtype).T
        for images in views:
            torch.testing.assert_close(
                kernels.expand(images, table), table[images.long()], rtol=0, atol=0
            )


def test_fills_a_strided_output(device, random_bytes):
    images, table = random_bytes(5, 7).to(device), torch.rand(256, 3, device=device)
    out = torch.zeros(3, 5, 7, device=device).permute(1, 2, 0)
    assert kernels.expand(images, table, out) is out
    assert torch.equal(out, table[images.long()])


def test_takes_a_table_that_is_being_trained(device, random_bytes):
    table = torch.rand(256, 2, device=device, requires_grad=True)
    assert not kernels.expand(random_bytes(4).to(device), table).requires_grad


def test_autograd_notices_a_reused_buffer(device, random_bytes):
    images, table = random_bytes(4).to(device), torch.rand(256, 2, device=device)
    out = kernels.expand(images, table)
    loss = (out * torch.ones_like(out, requires_grad=True)).sum()
    kernels.expand(images, table, out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("images", torch.zeros(4, dtype=torch.int8)),
        ("table", torch.zeros(255, 2)),
        ("table", torch.zeros(256)),
        ("out", torch.zeros(2, 4)),
        ("out", torch.zeros(4, 2, dtype=torch.int32)),
    ],
)
def test_refuses_bad_arguments(name, value):
    arguments = {"images": torch.zeros(4, dtype=torch.uint8), "table": torch.zeros(256, 2)}
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.expand(**arguments | {name: value})
