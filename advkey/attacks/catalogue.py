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
    "creep": Entry("targeted:creep_attack", LEVELS, ("linf", "l2"), "key"),
    "lure": Entry("targeted:lure_attack", LEVELS, ("linf", "l2"), "key"),
    "momentum": Entry("targeted:momentum_attack", LEVELS[:-1], ("linf", "l2"), "scheme"),
    "hopskipjump": Entry("hopskipjump:attack", ("queries",), ("l2", "linf"), minimum_norm=True),
    "rays": Entry("rays:attack", ("queries",), ("linf",), minimum_norm=True),
    "square": Entry("square:attack", ("key",), ("linf", "l2")),
    "pgd": Entry("pgd:attack", _ON_ANY_PROXY, ("linf", "l2")),
    "noise": Entry("noise:attack", ("nothing",), ("linf",)),
    "targeted-pgd": Entry("pixel_space:pgd_attack", _ON_ANY_PROXY, ("linf", "l2")),
    "cw-l2": Entry("pixel_space:cw_attack", _ON_ANY_PROXY, ("l2",), minimum_norm=True),
    "cw-l0": Entry("pixel_space:cw_attack", _ON_ANY_PROXY, ("l0",), minimum_norm=True),
    "cw-linf": Entry("pixel_space:cw_attack", _ON_ANY_PROXY, ("linf",), minimum_norm=True),
    "shared-codes-pgd": Entry("pixel_space:shared_codes_pgd", ("weights",), ("linf", "l2")),
    "shared-codes-cw": Entry(
        "pixel_space:shared_codes_cw", ("weights",), ("l2",), minimum_norm=True
    ),
    "encoded-pgd": Entry("encoded:pgd_attack", _WITH_OR_WITHOUT_KEY, ("linf",)),
    "encoded-cw": Entry("encoded:cw_attack", _WITH_OR_WITHOUT_KEY, ("l2",)),
    "encoded-pgd-forced": Entry("encoded:forced_pgd_attack", _WITH_OR_WITHOUT_KEY, ("linf",)),
    "encoded-cw-forced": Entry("encoded:forced_cw_attack", _WITH_OR_WITHOUT_KEY, ("l2",)),
    "algorithm1-pgd": Entry("algorithm1:pgd_attack", _WITH_OR_WITHOUT_KEY, ("linf",), "key"),
    "algorithm1-cw": Entry("algorithm1:cw_attack", _WITH_OR_WITHOUT_KEY, ("l2",), "key"),
}

_ANY_ART_ATTACK = Entry("art_by_name:attack", LEVELS, NORMS, "key", minimum_norm=True)


def entry_for(name: str) -> Entry:
    if name.startswith(ART_PREFIX):
        return _ANY_ART_ATTACK
    return ATTACKS[require_known("attack", name, ATTACKS)]
