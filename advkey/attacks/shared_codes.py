"""Zhu's Table VIII: transfers from unkeyed shadows that share the victim's label codes."""

from advkey.attacks.art_transfer import ArtCarliniWagner, ArtPgd
from advkey.attacks.base import GradientAttack
from advkey.attacks.carlini_wagner import CarliniWagner
from advkey.attacks.knowledge import Knowledge, KnowsWeights
from advkey.attacks.pgd import TargetedPgd
from advkey.models.ensemble import Ensemble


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
