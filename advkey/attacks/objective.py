"""What a search raises, its best result so far, and the one loop of PGD and its variants."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.constraints import Constraint, per_image
from advkey.attacks.outlook import SteadyOutlook
from advkey.models.rules import Rule

_RIVALS = 9  # wrong classes scored for each image, which bounds the work when there are many

Score = Callable[[Tensor, Tensor], Tensor]  # (logits, targets) → a number an image


@dataclass(frozen=True)
class Objective:
    """Get each row of `clean` accepted as its target. The bytes may be images or digests."""

    logits: Callable[[Tensor], Tensor]  # for floats on the 0–1 scale, with gradients
    rule: Rule
    clean: Tensor
    targets: Tensor
    # With these, an image stops at its first win. One that is meant for another model presses on.
    labels: Tensor | None = None
    score: Score | None = None  # if not the rule's own objective
    # The judge's logits for byte images, to confirm a win if the search's arithmetic is coarser.
    exact_logits: Callable[[Tensor], Tensor] | None = None
    # In place of `logits`, and perhaps cheaper, as it is told each input's target.
    aimed_logits: Callable[[Tensor, Tensor], Tensor] | None = None

    def gradient(self, score: Score, points: Tensor) -> tuple[Tensor, Tensor]:
        """At points in byte levels: the direction in which `score` rises, and the logits."""
        inputs = (points / 255).requires_grad_()
        logits = self.logits(inputs)
        return gradients(score(logits, self.targets), [inputs])[0], logits.detach()


class Best:
    """The best byte image that a search has seen for each of an objective's."""

    def __init__(self, objective: Objective) -> None:
        self._objective, clean = objective, objective.clean
        self.images = clean.clone()
        self.scores = torch.full((len(clean),), -torch.inf, device=clean.device)  # ∞ after a win
        self.active = torch.arange(len(clean), device=clean.device)

    @property
    def targets(self) -> Tensor:
        return self._objective.targets[self.active]

    def score(self, logits: Tensor) -> Tensor:
        objective = self._objective
        return (objective.score or objective.rule.objective)(logits, self.targets)

    def visit(self, images: Tensor, logits: Tensor) -> tuple[Tensor, Tensor | None]:
        """Score the active images. Returns the scores, and if any has won, the others' places."""
        scores, active, staying = self.score(logits), self.active, None
        kept, so_far = scores.detach(), self.scores[active]
        if (has_won := self._wins(images, logits.detach())) is not None:
            kept, staying = kept.masked_fill(has_won, torch.inf), (~has_won).nonzero()[:, 0]
            self.active = active[staying]
        better = kept > so_far  # as a mask, it would make a GPU wait for the host
        self.scores[active] = torch.where(better, kept, so_far)
        self.images[active] = torch.where(per_image(better), images, self.images[active])
        return scores, staying

    def _wins(self, images: Tensor, logits: Tensor) -> Tensor | None:
        objective = self._objective
        if objective.labels is None:
            return None
        labels = objective.labels[self.active]
        if not (has_won := objective.rule.is_safely_wrong(logits, labels)).any():
            return None
        if objective.exact_logits:
            (at,) = torch.where(has_won)
            has_won[at] = objective.rule.is_safely_wrong(
                objective.exact_logits(images[at]), labels[at]
            )
        return has_won


class StepRule(ABC):
    """How a variant of PGD moves. Every tensor that it holds has a row for each active image."""

    def __init__(self, ball: Constraint, clean: Tensor, point: Tensor, steps: int) -> None:
        self.ball, self.clean, self.point, self.steps = ball, clean, point, steps

    @abstractmethod
    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        """Set `point`, in byte levels."""

    def keep(self, staying: Tensor) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value[staying])


def ascend(
    objective: Objective,
    rule: StepRule,
    on_bytes: bool = True,
    outlook: SteadyOutlook | None = None,
) -> Best:
    """Score every iterate as the byte image that it rounds to, and keep the best.

    Unless `on_bytes`, follow the floats, and keep the last iterate unscored.
    """
    best = Best(objective)
    for step in range(rule.steps + on_bytes):
        tried = rule.ball.to_bytes(rule.point, rule.clean) if on_bytes else rule.point
        inputs = (tried / 255).requires_grad_()
        aimed = objective.aimed_logits
        logits = aimed(inputs, best.targets) if aimed else objective.logits(inputs)
        scores, staying = best.visit(tried, logits) if on_bytes else (best.score(logits), None)
        if step == rule.steps or not len(best.active):
            break
        rule.move(step, gradients(scores, [inputs])[0], scores.detach())
        if staying is not None:
            rule.keep(staying)
        if outlook and (going := outlook.within_reach(best.scores, best.active, step)) is not None:
            best.active = best.active[going]
            rule.keep(going)
    if not on_bytes:
        best.images = rule.ball.to_bytes(rule.point, rule.clean)
    return best


def untargeted(rule: Rule, logits: Tensor, labels: Tensor) -> Tensor:
    """How near each image is to being accepted as its most promising wrong class."""
    fits = rule.class_scores(logits.detach()).scatter(1, labels[:, None], -torch.inf)
    if rule.follows_class_scores and len(logits) == 1:
        return rule.objective(logits, fits.argmax(1))
    rivals = fits.topk(min(_RIVALS, rule.classes - 1)).indices
    scores = rule.objective(logits.repeat_interleave(rivals.shape[1], 1), rivals.flatten())
    return scores.view(rivals.shape).amax(1)


def gradients(scores: Tensor, inputs: list[Tensor], retain_graph: bool = False) -> list[Tensor]:
    """Zero, and not an error or NaN, where a transform gives no usable gradient."""
    if not scores.requires_grad:
        return [torch.zeros_like(tensor) for tensor in inputs]
    found = torch.autograd.grad(
        scores.sum(), inputs, retain_graph=retain_graph, materialize_grads=True
    )
    return [gradient.nan_to_num(0, 0, 0) for gradient in found]


def within_range(gradient: Tensor, point: Tensor) -> Tensor:
    """Drop the part that points out of a byte's range, which would only waste the step."""
    return gradient.masked_fill(
        ((point <= 0) & (gradient < 0)) | ((point >= 255) & (gradient > 0)), 0
    )
