"""Members, label codes and rules. A defense is a function that chooses among them."""

DEFENSES = {
    "pseudorandom": "advkey.defenses.pseudorandom:design",
    "diversified": "advkey.defenses.diversified:design",
    "hardened": "advkey.defenses.hardened:design",
    "plain": "advkey.defenses.plain:design",
    "squeezing": "advkey.defenses.baselines.designs:squeezing",
    "nic": "advkey.defenses.baselines.designs:nic",
    "gat": "advkey.defenses.baselines.designs:gat",
    "invalid-class": "advkey.defenses.baselines.designs:invalid_class",
}

# Kept apart from the designs above, which must load without torch.
RULES = {
    "distance": "advkey.defenses.rules:DistanceRule",
    "sum": "advkey.defenses.rules:unweighted_sum",
    "likelihood": "advkey.defenses.rules:LikelihoodRule",
    "squeezing": "advkey.defenses.baselines.squeezing:SqueezingRule",
    "nic": "advkey.defenses.baselines.nic:InvariantRule",
    "gat": "advkey.defenses.baselines.gat:DetectorRule",
    "invalid-class": "advkey.defenses.baselines.invalid_class:InvalidClassRule",
}

GUARDS = {
    "squeezing": "advkey.defenses.baselines.squeezing:Squeezers",
    "nic": "advkey.defenses.baselines.nic:Invariants",
    "gat": "advkey.defenses.baselines.gat:Detectors",
}
