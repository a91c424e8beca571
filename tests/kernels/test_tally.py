import random

import pytest
import torch

from advkey import kernels
from advkey.kernels import twins


@pytest.mark.usefixtures("each_c_setting")
def test_odd_shapes(random_bytes):
    draw = random.Random(0).randint
    for _ in range(30):
        count, height, width = draw(0, 3), draw(1, 9), draw(1, 9)
        images = random_bytes(count, draw(1, 3), height, width)
        field = torch.randn(count, height + draw(0, 4), width + draw(0, 4), draw(1, 9))
        expected = twins.tally_windows(images, field)
        torch.testing.assert_close(kernels.tally_windows(images, field), expected)


def test_each_window_goes_to_its_values_row(device):
    images = torch.tensor([[[[7, 9, 7]]]], dtype=torch.uint8, device=device)
    field = torch.tensor([1.0, 10, 100, 1000], device=device).view(1, 1, 4, 1)
    sums = kernels.tally_windows(images, field)[0, 0, :, :, 0]
    assert (sums[7].tolist(), sums[9].tolist(), sums.sum()) == ([101, 1010], [10, 100], 1221)
