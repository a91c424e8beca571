import random

import pytest
import torch
import torch.nn.functional as F

native = pytest.importorskip("advkey.kernels.native", exc_type=ImportError)


def in_torch(images, table, fields, padding):
    one_hot = F.one_hot(images.long(), 256).float()
    one_hot[..., 0] = 0
    weight = table.flip(2, 3).permute(4, 1, 0, 2, 3).flatten(1, 2)
    sums = F.conv2d(one_hot.movedim(-1, 2).flatten(1, 2), weight, padding=padding)
    starts = fields[torch.arange(len(images)) % len(fields)].movedim(-1, 1)
    return F.max_pool2d(sums + starts, 2).movedim(1, -1)


@pytest.mark.usefixtures("each_c_setting")
def test_values_and_gradients_at_odd_shapes(random_bytes):
    draw = random.Random(0).randint
    for _ in range(25):
        planes, channels, padding = draw(1, 3), draw(1, 21), (draw(0, 5), draw(0, 2))
        kernel = draw(1, 4), draw(1, 5)
        sides = [draw(max(1, k + 1 - 2 * p), 9) for k, p in zip(kernel, padding, strict=True)]
        images = random_bytes(draw(1, 5), planes, *sides)
        images *= images > 100  # black pixels take another path
        outputs = [s + 2 * p - k + 1 for s, p, k in zip(sides, padding, kernel, strict=True)]
        table = torch.randn(256, planes, *kernel, channels, requires_grad=True)
        fields = torch.randn(draw(1, 3), *outputs, channels, requires_grad=True)
        results = [
            (pooled, torch.autograd.grad(pooled.square().sum(), [table, fields]))
            for kernel in (native.PooledConv.apply, in_torch)
            for pooled in [kernel(images, table, fields, padding)]
        ]
        torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
