import pytest
import torch

from advkey.training.augmentation import AUGMENTATIONS


@pytest.mark.parametrize(("name", "flipped"), [("crop", 0), ("mirror-and-crop", 0.5)])
def test_a_crop_keeps_over_half_of_each_side_and_its_handedness(name, flipped):
    ramp = torch.arange(0, 256, 4, dtype=torch.uint8).expand(400, 3, 48, 64)
    torch.manual_seed(0)
    rows = AUGMENTATIONS[name](ramp)[:, 0, 0].float()
    spans = (rows[:, -1] - rows[:, 0]) / 252
    assert 0.5 < spans.abs().min() < 0.6 and spans.abs().max() > 0.95
    assert (spans < 0).float().mean() == pytest.approx(flipped, abs=flipped / 5)
