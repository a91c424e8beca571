"""What a search climbs, and its record of the best image so far."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.defenses.ensemble import Ensemble
from advkey.defenses.rules import Rule

SAFE_MARGIN = 1e-3  # well above the rounding by which two ways to run a network differ


@dataclass(frozen=True)
class Goal:
    """Get each image accepted by `ensemble` as its target."""

    ensemble: Ensemble
    clean: Tensor
    labels: Tensor
    targets: Tensor
    stop_at_success: bool  # otherwise press on, as an image meant for another model should


class Record:
    """The best byte image that a search has seen for each of a goal's images."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.images = goal.clean.clone()
        self.progress = torch.full((len(goal.clean),), -torch.inf, device=goal.clean.device)
        self.active = torch.arange(len(goal.clean), device=goal.clean.device)

    def visit(self, images: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Score the active images. Returns their progress, and which of them stay active."""
        rule, active = self.goal.ensemble.rule, self.active
        progress = rule.progress(logits, self.goal.targets[active])
        score = progress.detach()
        if self.goal.stop_at_success:
            fooled = is_safely_wrong(rule, logits.detach(), self.goal.labels[active])
            score = score.masked_fill(fooled, torch.inf)
        better = score > self.progress[active]
        self.images[active[better]] = images[better]
        self.progress[active[better]] = score[better]
        staying = score != torch.inf
        self.active = active[staying]
        return progress, staying

    def visit_with_gradient(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `visit`, led by the floats in which the progress is differentiable."""
        inputs = (images / 255).requires_grad_()
        return inputs, *self.visit(images, self.goal.ensemble.relaxed_logits(inputs))


def is_safely_wrong(rule: Rule, logits: Tensor, labels: Tensor) -> Tensor:
    nearest, margin = rule.decide(logits)
    return (margin > SAFE_MARGIN) & (nearest != labels)


def gradients(progress: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """Zero, and not an error or NaN, where a transform gives no usable gradient."""
    if not progress.requires_grad:
        return [torch.zeros_like(tensor) for tensor in inputs]
    found = torch.autograd.grad(progress.sum(), inputs, materialize_grads=True)
    return [gradient.nan_to_num(0, 0, 0) for gradient in found]
