"""Every attack by name, with what it needs. Adding an attack is one line here."""

from dataclasses import dataclass

from advkey.attacks.levels import LEVELS
from advkey.errors import require_known
from advkey.search.budget import NORMS

ART_PREFIX = "art:"

_ON_ANY_PROXY = ("nothing", "scheme", "weights", "key")
_WITH_OR_WITHOUT_KEY = ("weights", "key")


@dataclass(frozen=True)
class Entry:
    function: str  # module:name within this package, of type (Knowledge, Task) -> Attempts
    levels: tuple[str, ...]
    norms: tuple[str, ...]  # the first is the default
    default_level: str | None = None  # else the first of `levels`
    minimum_norm: bool = False  # can be run with --eps inf


ATTACKS = {
    "apgd": Entry("targeted:apgd_attack", LEVELS, NORMS, "key"),
    "byte-search": Entry("targeted:byte_attack", LEVELS, NORMS, "key"),
    "hopskipjump": Entry("hopskipjump:attack", ("queries",), ("l2", "linf"), minimum_norm=True),
    "rays": Entry("rays:attack", ("queries",), ("linf",), minimum_norm=True),
    "square": Entry("square:attack", ("key",), ("linf", "l2")),
    "pgd": Entry("pgd:attack", _ON_ANY_PROXY, ("linf", "l2")),
}

_ANY_ART_ATTACK = Entry("art_by_name:attack", LEVELS, NORMS, "key", minimum_norm=True)


def entry_for(name: str) -> Entry:
    if name.startswith(ART_PREFIX):
        return _ANY_ART_ATTACK
    return ATTACKS[require_known("attack", name, ATTACKS)]
