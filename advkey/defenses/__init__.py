"""Members, label codes and rules. A defense is a function that chooses among them."""

DEFENSES = {
    "pseudorandom": "advkey.defenses.pseudorandom:design",
    "diversified": "advkey.defenses.diversified:design",
    "plain": "advkey.defenses.plain:design",
}
