"""Zhu's transfers (V-E): ART's untargeted CW and PGD on a shadow, or on shadows with its codes.

The paper gives no settings, so these are ART's defaults, but for the random start of equation 3.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from advkey.attacks.art import ART_NORMS, art_eps, from_art, to_art
from advkey.attacks.base import Candidates, GradientAttack, Steps, batch_by_batch
from advkey.attacks.carlini_wagner import CarliniWagner
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.knowledge import Knowledge, KnowsWeights
from advkey.attacks.pgd import TargetedPgd
from advkey.models.art_view import art_estimator, import_art
from advkey.models.ensemble import Ensemble
from advkey.models.rules import Rule
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

Scores = Callable[[Rule, Tensor], Tensor]  # (rule, logits) → images × classes

_STEPS_TO_THE_EDGE = 3  # ART's defaults are steps of 0.1 within 0.3


@dataclass(frozen=True)
class ArtPgd(GradientAttack):
    """ART's untargeted PGD on a shadow model, as Zhu ran it."""

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        ball = constraint_for(threat, images.shape[1:])
        eps = art_eps(ball)
        settings = {"norm": ART_NORMS[threat.norm], "eps": eps, "max_iter": self.steps}
        settings |= {"eps_step": eps / _STEPS_TO_THE_EDGE, "num_random_init": 1}
        scores = _OnFloats(self.model(knowledge), _log_likelihoods)
        return _run("ProjectedGradientDescent", settings, scores, ball, images, labels)


@dataclass(frozen=True)
class ArtCarliniWagner(GradientAttack):
    """ART's untargeted Carlini and Wagner attack on a shadow model, as Zhu ran it."""

    steps: Steps = parameter(10, "Steps for each value of the constant.")
    binary_search_steps: Steps = parameter(10, "Values of the constant to try.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        model, ball = self.model(knowledge), constraint_for(threat, images.shape[1:])
        settings = {"confidence": model.rule.confidence, "max_iter": self.steps}
        settings |= {"binary_search_steps": self.binary_search_steps}
        scores = _OnFloats(model, lambda rule, logits: rule.confidences(logits).mean(0))
        return _run("CarliniL2Method", settings, scores, ball, images, labels)


def _log_likelihoods(rule: Rule, logits: Tensor) -> Tensor:
    """Minus the training loss that each class would have as the label."""
    labels = torch.arange(rule.classes, device=logits.device).repeat(logits.shape[1])
    each = rule.log_likelihood(logits.repeat_interleave(rule.classes, 1), labels)
    return each.view(-1, rule.classes)


def _run(
    name: str,
    settings: Mapping[str, float],
    scores: _OnFloats,
    ball: Constraint,
    images: Tensor,
    labels: Tensor,
) -> Candidates:
    shadow, classes = scores.shadow, scores.shadow.rule.classes
    estimator = art_estimator(scores, nn.NLLLoss(), images.shape[1:], classes, shadow.device)
    kind = getattr(import_art().attacks.evasion, name)

    def run(clean: Tensor, labels: Tensor) -> Tensor:
        attack = kind(estimator, batch_size=len(clean), verbose=False, **settings)
        wanted = torch.eye(classes)[labels.cpu()].numpy()
        return from_art(attack.generate(to_art(clean), wanted), clean, ball)

    return batch_by_batch(shadow, images, labels, run)


class _OnFloats(nn.Module):
    """Nothing is rounded or rejected: the attacker's own network takes any float."""

    def __init__(self, shadow: Ensemble, scores: Scores) -> None:
        super().__init__()
        self.shadow, self.scores = shadow, scores

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.shadow.relaxed_logits(inputs.to(self.shadow.device, torch.float32))
        return self.scores(self.shadow.rule, logits).to(inputs.device)


class _OnCodeShadows(GradientAttack):
    def model(self, knowledge: Knowledge) -> Ensemble:
        assert isinstance(knowledge, KnowsWeights)
        return knowledge.code_shadows()


class SharedCodesPgd(TargetedPgd, _OnCodeShadows):
    """targeted-pgd on shadows that share the victim's codes."""


class SharedCodesCarliniWagner(CarliniWagner, _OnCodeShadows):
    """cw-l2 on shadows that share the victim's codes."""


class SharedCodesArtPgd(ArtPgd, _OnCodeShadows):
    """art-pgd on shadows that share the victim's codes."""


class SharedCodesArtCarliniWagner(ArtCarliniWagner, _OnCodeShadows):
    """art-cw on shadows that share the victim's codes."""
