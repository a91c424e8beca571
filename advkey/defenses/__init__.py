"""A defense is a function that chooses members, codes and a rule. None needs torch."""

from advkey.registry import Registry

DEFENSES = Registry(
    "defense",
    {
        "pseudorandom": "advkey.defenses.pseudorandom:design",
        "diversified": "advkey.defenses.diversified:design",
        "hardened": "advkey.defenses.hardened:design",
        "smoothed": "advkey.defenses.smoothed:design",
        "plain": "advkey.defenses.baselines:plain",
        "squeezing": "advkey.defenses.baselines:squeezing",
        "nic": "advkey.defenses.baselines:nic",
        "gat": "advkey.defenses.baselines:gat",
        "invalid-class": "advkey.defenses.baselines:invalid_class",
    },
)

SCHEDULES = Registry(
    "schedule",
    {
        "standard": "advkey.defenses.schedule:standard",
        "pseudorandom": "advkey.defenses.pseudorandom:schedule",
        "hardened": "advkey.defenses.hardened:schedule",
        "smoothed": "advkey.defenses.smoothed:schedule",
        "noise-class": "advkey.defenses.baselines:noise_class_schedule",
    },
)


RULES = Registry(
    "rule",
    {
        "distance": "advkey.models.rules:DistanceRule",
        "sum": "advkey.models.rules:SumRule",
        "likelihood": "advkey.models.rules:LikelihoodRule",
        "quorum": "advkey.models.smoothed:QuorumRule",
        "squeezing": "advkey.models.squeezing:SqueezingRule",
        "nic": "advkey.models.nic:InvariantRule",
        "gat": "advkey.models.gat:GatRule",
        "invalid-class": "advkey.models.detector:InvalidClassRule",
    },
)


DETECTORS = Registry(
    "detector",
    {
        "squeezing": "advkey.models.squeezing:Squeezers",
        "nic": "advkey.models.nic:Invariants",
        "gat": "advkey.models.gat:ClassDetectors",
    },
)
