"""Our defense: adversarially trained members that may reject. No key that we tried helped it."""

from dataclasses import replace

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design
from advkey.defenses.schedule import LONG_RUN, Schedule, ScheduleOptions, fast
from advkey.errors import AdvkeyError

_CLIPPED = (0.05, 0.3)  # the least ε that is worth a clip, and the widest clip


def design(profile: Profile, classes: int, members: int = 1) -> Design:
    return Design(
        "hardened",
        members,
        [NO_TRANSFORM],
        {"bits": classes, "weight": 1, "drawn": False},
        {"name": "likelihood"},
        adversarial_eps=profile.eps["linf"],
        training="hardened",
    )


def schedule(asked: ScheduleOptions) -> Schedule:
    """Passes are dear, so they go to epochs before attack steps or augmentation."""
    if asked.kind != "fast":
        raise AdvkeyError("--defense hardened is from no paper: drop --schedule.")
    chosen, eps = fast(asked, "fast-strided", asked.profile.hardened_epochs), asked.eps
    return replace(
        chosen.adversarial(eps, asked.norm),
        inner_steps=1 if eps < 0.15 else 2,
        clip=min(eps, _CLIPPED[1]) if eps >= _CLIPPED[0] and asked.norm == "linf" else 0.0,
        augmentation="mirror" if asked.profile.mirror and chosen.epochs > LONG_RUN else "none",
    )
