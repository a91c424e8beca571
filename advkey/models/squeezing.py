"""Feature squeezing (Xu, Evans and Qi, 2018): reject when a coarser copy gets another answer."""

import math
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.models.detector import Detector, DetectorRule, Scores
from advkey.models.member import Member
from advkey.models.rules import lead
from advkey.transforms.injection import to_bytes

_STEEPNESS = 5.0  # of the smooth step whose gradient stands in for rounding's


class Squeezers(Detector):
    """A row is the classifier's logits on the image, then on each squeezed copy."""

    def __init__(self, member: Member) -> None:
        super().__init__(member)
        self._squeezers: list[Scores] = [partial(reduce_depth, bits=1), median]
        if member.transform.shape[0] == 3:
            self._squeezers = [partial(reduce_depth, bits=5), median, non_local_means]

    def widened(self, classifier: Scores) -> Scores:
        def scores(images: Tensor) -> Tensor:
            copies = [images, *(squeeze(images) for squeeze in self._squeezers)]
            return torch.cat([classifier(copy) for copy in copies], 1)

        return scores


class SqueezingRule(DetectorRule):
    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        """Minus the logarithm of the largest L1 distance between softmaxes."""
        softmaxes = logits.unflatten(2, (-1, self.classes)).softmax(3)
        distances = (softmaxes[:, :, 1:] - softmaxes[:, :, :1]).abs().sum(3)
        return -torch.log(distances.amax(2) + 1e-7)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        copies = logits.unflatten(2, (-1, self.classes)).movedim(2, 0).flatten(0, 1)
        return self._in_turn(lead(copies, targets), logits, targets)


def reduce_depth(images: Tensor, bits: int) -> Tensor:
    steps = (1 << bits) - 1
    levels = images * steps
    if not images.requires_grad:
        return levels.round() / steps
    offset = levels - levels.detach().floor().clamp(max=steps - 1) - 0.5
    smooth = torch.tanh(_STEEPNESS * offset) / (2 * math.tanh(_STEEPNESS / 2))
    return _with_gradient_of(smooth, levels.round()) / steps


def median(images: Tensor) -> Tensor:
    """Of each pixel and its three neighbours above and to the left: the upper middle value."""
    padded = F.pad(images, (1, 0, 1, 0), "replicate")
    left, right = padded[..., :-1], padded[..., 1:]
    low, high = torch.minimum(left, right), torch.maximum(left, right)
    lower_of_highs = torch.minimum(high[:, :, :-1], high[:, :, 1:])
    return torch.maximum(lower_of_highs, torch.maximum(low[:, :, :-1], low[:, :, 1:]))


def non_local_means(images: Tensor) -> Tensor:
    """A 13×13 search window, 3×3 patches and a strength of 2 levels."""
    from skimage.restoration import denoise_nl_means

    pictures = to_bytes(images).movedim(1, -1).cpu().numpy() / np.float32(255)
    for picture in pictures:
        denoised = denoise_nl_means(picture, 3, 6, 2 / 255, channel_axis=-1)
        picture[:] = denoised.reshape(picture.shape)
    return _with_gradient_of(images, torch.from_numpy(pictures).movedim(-1, 1).to(images))


def _with_gradient_of(smooth: Tensor, exact: Tensor) -> Tensor:
    return exact.detach() + (smooth - smooth.detach())
