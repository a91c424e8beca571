"""PGD (Madry et al., 2018) as Zhu runs it (eq. 3): a random start, and even steps."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from advkey.attacks.base import Candidates, EachTarget, GradientAttack, batch_by_batch
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.knowledge import Knowledge, KnowsKey
from advkey.attacks.objective import Objective, StepRule, ascend, untargeted
from advkey.attacks.outlook import SteadyOutlook
from advkey.attacks.precision import for_search
from advkey.threat import ThreatModel

_PATH_LENGTH = 2.5  # all the steps together, in radii: enough to cross the ball from any start


class Pgd(GradientAttack):
    """Untargeted PGD towards an accepted wrong answer."""

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        model, ball = self.model(knowledge), constraint_for(threat, images.shape[1:])
        is_exact = isinstance(knowledge, KnowsKey)  # a win on any other model is no promise
        fast = for_search(model, images, labels) if is_exact else model
        judge = None if fast is model else model.logits

        def run(clean: Tensor, labels: Tensor) -> Tensor:
            stop, score = labels if is_exact else None, partial(untargeted, model.rule)
            objective = Objective(
                fast.relaxed_logits, model.rule, clean, labels, stop, score, judge
            )
            outlook = SteadyOutlook(self.steps) if is_exact else None
            return ascend(objective, _EvenSteps(ball, clean, self.steps), is_exact, outlook).images

        return batch_by_batch(model, images, labels, run)


class TargetedPgd(EachTarget):
    """PGD towards each wrong class, on the loss that the model was trained with."""

    def search(self, objective: Objective, ball: Constraint) -> Tensor:
        return targeted_pgd(objective, ball, self.steps)


def targeted_pgd(objective: Objective, ball: Constraint, steps: int) -> Tensor:
    objective = replace(objective, score=objective.rule.log_likelihood)
    return ascend(objective, _EvenSteps(ball, objective.clean, steps), on_bytes=False).images


class _EvenSteps(StepRule):
    def __init__(self, ball: Constraint, clean: Tensor, steps: int) -> None:
        super().__init__(ball, clean, ball.random_point(clean), steps)

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        size = _PATH_LENGTH * self.ball.stride / self.steps
        self.point = self.ball.project(self.point + size * self.ball.steepest(gradient), self.clean)
