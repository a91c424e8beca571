"""Our defense: adversarially trained members that may reject. No key that we tried helped it."""

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design


def design(profile: Profile, classes: int, members: int = 1) -> Design:
    return Design(
        "hardened",
        members,
        [NO_TRANSFORM],
        {"bits": classes, "weight": 1, "drawn": False},
        {"name": "likelihood"},
        adversarial_eps=profile.eps["linf"],
    )
