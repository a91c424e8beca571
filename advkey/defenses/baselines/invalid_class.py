"""Table III's 11-category classifier: one more output, trained on images of uniform noise."""

from torch import Tensor

from advkey.defenses.guards import GuardedRule
from advkey.defenses.rules import score_of


class InvalidClassRule(GuardedRule):
    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        return score_of(logits, answers) - logits[..., -1]
