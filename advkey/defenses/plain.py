"""No defense: an ordinary classifier, for comparison."""

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design


def design(profile: Profile, classes: int, members: int = 1) -> Design:
    return Design("plain", members, [NO_TRANSFORM], None, {"name": "sum", "aggregate": "sum"})
