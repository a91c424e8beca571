"""Neural network invariant checking (Ma et al., 2019): reject unusual activations.

scikit-learn fits every model. They then run in torch, so that an attacker has their gradients.
"""

import math
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.models.detector import Detector, DetectorRule, Scores, Trainer
from advkey.models.member import Member
from advkey.models.rules import lead
from advkey.models.scorer import Scorer

_ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Hardswish, nn.Tanh)
_MOST_LAYERS = 8
_POOLED_SIDE = 4
_IMAGES = 6000  # a kernel machine's cost grows with the square of this
_OUTLIER_SHARE = 0.05
_MOST_SUPPORTS = 500  # about twice what that share needs
_BATCH = 100
_FEWEST_TO_SPLIT = 30


class Invariants(Detector):
    """A row is the classifier's logits, then the last machine's score."""

    def __init__(self, member: Member) -> None:
        super().__init__(member)
        blank = torch.zeros(1, *member.transform.shape, device=member.codebook.device)
        widths = [layer.shape[1] for layer in _layers(Scorer.of(member).trunk, blank)]
        classes = len(member.codebook)
        self._heads = [_Head(width, classes) for width in widths]
        self._machines = [_OneClass(n) for n in widths + [2 * classes] * (len(widths) - 1)]
        self.heads, self.machines = nn.ModuleList(self._heads), nn.ModuleList(self._machines)
        self.joint = _OneClass(len(self.machines))

    def fit(self, member: Member, images: Tensor, labels: Tensor, train: Trainer) -> None:
        classifier, device = Scorer.of(member).trunk, member.codebook.device
        chosen = torch.randperm(len(images))[:_IMAGES]
        batches = [_layers(classifier, images[at].to(device) / 255) for at in chosen.split(_BATCH)]
        layers = [torch.cat(parts) for parts in zip(*batches, strict=True)]
        # The last machine learns from images that the others have not seen, if there are enough.
        seen = 2 * len(chosen) // 3 if len(chosen) >= _FEWEST_TO_SPLIT else len(chosen)
        unseen = seen % len(chosen)
        for head, layer in zip(self._heads, layers, strict=True):
            head.fit(layer[:seen], labels[chosen[:seen]])
        for machine, view in zip(self._machines, self._views(layers), strict=True):
            machine.fit(view[:seen])
        self.joint.fit(self._scores([layer[unseen:] for layer in layers]), each_its_scale=True)

    def widened(self, classifier: Scores) -> Scores:
        def scores(images: Tensor) -> Tensor:
            layers = _layers(classifier, images)
            return torch.cat([layers[-1], self.joint(self._scores(layers))[:, None]], 1)

        return scores

    def _views(self, layers: list[Tensor]) -> list[Tensor]:
        """Values, which are the layers, and provenance: neighbouring heads' answers."""
        answers = [head(layer) for head, layer in zip(self._heads, layers, strict=True)]
        return layers + [torch.cat(pair, 1) for pair in pairwise(answers)]

    def _scores(self, layers: list[Tensor]) -> Tensor:
        views = zip(self._machines, self._views(layers), strict=True)
        return torch.stack([machine(view) for machine, view in views], 1)


class InvariantRule(DetectorRule):
    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        return logits[..., -1]

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self._in_turn(lead(self._class_logits(logits), targets), logits, targets)


def _layers(classifier: Any, images: Tensor) -> list[Tensor]:
    """A row an image for up to eight activations, evenly spaced, and lastly the logits."""
    found: list[Tensor] = []

    def keep(_: nn.Module, __: object, output: Tensor) -> None:
        if output.ndim == 4:
            output = F.adaptive_avg_pool2d(output, min(_POOLED_SIDE, *output.shape[2:]))
        found.append(output.flatten(1))

    watched = [layer for layer in classifier.modules() if isinstance(layer, _ACTIVATIONS)]
    with ExitStack() as hooks:
        for layer in watched:
            hooks.enter_context(layer.register_forward_hook(keep))
        logits = classifier(images)
    return [*found[:: math.ceil(len(found) / _MOST_LAYERS) or 1], logits]


class _Head(nn.Module):
    """A linear softmax classifier on one layer."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.zeros(classes, width))
        self.bias = nn.Buffer(torch.zeros(classes))

    def fit(self, layer: Tensor, labels: Tensor) -> None:
        from sklearn.linear_model import LogisticRegression

        self.bias[~torch.isin(torch.arange(len(self.bias)), labels)] = -1e4
        if len(labels.unique()) < 2:
            return
        centre, scale = layer.mean(0), layer.std(0).mean() + 1e-6
        model = LogisticRegression(alpha=10, tol=1e-3, max_iter=1000)
        model.fit(((layer - centre) / scale).cpu().numpy(), labels.numpy())
        present = model.classes_[-len(model.coef_) :]  # of two classes, only the second has a row
        self.weight[present] = torch.from_numpy(model.coef_).to(layer) / scale
        self.bias[present] = torch.from_numpy(model.intercept_).to(layer)
        self.bias.sub_(self.weight @ centre)

    def forward(self, layer: Tensor) -> Tensor:
        return F.linear(layer, self.weight, self.bias).softmax(1)


class _OneClass(nn.Module):
    """An RBF one-class SVM. It gives the logarithm of its kernel sum, which ranks images as the
    sum does and still has a gradient far from the data."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.supports = nn.Buffer(torch.zeros(_MOST_SUPPORTS, width))
        self.log_weights = nn.Buffer(torch.full((_MOST_SUPPORTS,), -1e30))

    def fit(self, points: Tensor, each_its_scale: bool = False) -> None:
        from sklearn.svm import OneClassSVM

        variances = points.var(0, correction=0) + 1e-12
        spread = variances * len(variances) if each_its_scale else variances.sum()
        self.centre[:], self.scale[:] = points.mean(0), spread.rsqrt()
        points = (points - self.centre) * self.scale
        kernel = torch.cdist(points, points).square_().neg_().exp_().double().cpu().numpy()
        machine = OneClassSVM(kernel="precomputed", nu=_OUTLIER_SHARE).fit(kernel)
        weights = torch.tensor(machine.dual_coef_[0]).to(points)
        weights, kept = weights.topk(min(_MOST_SUPPORTS, len(weights)))
        self.supports[: len(kept)] = points[machine.support_][kept]
        self.log_weights[: len(kept)] = weights.log()

    def forward(self, points: Tensor) -> Tensor:
        points = (points - self.centre) * self.scale
        nearness = 2 * points @ self.supports.T - self.supports.square().sum(1)
        return (nearness + self.log_weights).logsumexp(1) - points.square().sum(1)
