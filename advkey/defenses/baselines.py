"""An undefended network, and the keyless detectors that Zhu compares with (V-C, Table III)."""

from dataclasses import replace

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design, Spec
from advkey.defenses.schedule import Schedule, ScheduleOptions, standard
from advkey.errors import AdvkeyError

_REJECT_RATE = 0.05  # the operating point of all three detectors' papers
_MOST_DETECTORS = 100


def plain(profile: Profile, classes: int, members: int = 1) -> Design:
    return Design("plain", members, [NO_TRANSFORM], None, {"name": "sum", "aggregate": "sum"})


def squeezing(profile: Profile, classes: int, members: int = 1) -> Design:
    return _with_detector("squeezing", members)


def nic(profile: Profile, classes: int, members: int = 1) -> Design:
    return _with_detector("nic", members)


def gat(profile: Profile, classes: int, members: int = 1) -> Design:
    require_few_detectors(classes)
    return _with_detector("gat", members, {"eps": profile.eps["linf"]}, {"rule": "integrated"})


def require_few_detectors(classes: int) -> None:
    if classes > _MOST_DETECTORS:
        raise AdvkeyError(f"gat has a network for each class, and at most {_MOST_DETECTORS}.")


def invalid_class(profile: Profile, classes: int, members: int = 1) -> Design:
    rule: Spec = {"name": "invalid-class"}
    design = Design("invalid-class", members, [NO_TRANSFORM], None, rule, noise_class=True)
    return replace(design, training="noise-class")


def noise_class_schedule(asked: ScheduleOptions) -> Schedule:
    if asked.eps:
        raise AdvkeyError("--adversarial does not apply to --defense invalid-class.")
    return replace(standard(asked), objective="noise-class")


def _with_detector(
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
