"""The baselines as plain data. Each one's guard and rule are in the file of its name."""

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design, Spec
from advkey.errors import AdvkeyError

_REJECT_RATE = 0.05  # the operating point of all three detectors' papers
_MOST_DETECTORS = 100


def squeezing(profile: Profile, classes: int, members: int = 1) -> Design:
    return _guarded("squeezing", members)


def nic(profile: Profile, classes: int, members: int = 1) -> Design:
    return _guarded("nic", members)


def gat(profile: Profile, classes: int, members: int = 1) -> Design:
    require_few_detectors(classes)
    return _guarded("gat", members, {"eps": profile.eps["linf"]}, {"rule": "integrated"})


def require_few_detectors(classes: int) -> None:
    if classes > _MOST_DETECTORS:
        raise AdvkeyError(f"gat has a network for each class, and at most {_MOST_DETECTORS}.")


def invalid_class(profile: Profile, classes: int, members: int = 1) -> Design:
    rule = {"name": "invalid-class"}
    return Design("invalid-class", members, [NO_TRANSFORM], None, rule, noise_class=True)


def _guarded(
    name: str, members: int, guard: Spec | None = None, rule: Spec | None = None
) -> Design:
    return Design(
        name,
        members,
        [NO_TRANSFORM],
        None,
        {"name": name, **(rule or {})},
        guard={"name": name, **(guard or {})},
        reject_rate=_REJECT_RATE,
    )
