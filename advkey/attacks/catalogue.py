"""Every attack by name, with what it needs. Adding an attack is one line here."""

from dataclasses import dataclass
from functools import partial

from advkey.attacks.levels import LEVELS
from advkey.errors import require_known
from advkey.search.budget import NORMS

ART_PREFIX = "art:"

_ON_ANY_PROXY = ("nothing", "scheme", "weights", "key")
_DENSE = ("linf", "l2")


@dataclass(frozen=True)
class Entry:
    function: str  # module:name within this package, of type (Knowledge, Task) -> Attempts
    levels: tuple[str, ...]
    norms: tuple[str, ...]  # the first is the default
    default_level: str | None = None  # else the first of `levels`
    minimum_norm: bool = False  # can be run with --eps inf
    searches_on: str | None = "proxy"  # the model that it takes from its knowledge, if any


_QUERYING = partial(Entry, levels=("queries",), minimum_norm=True, searches_on=None)
_SHARED_CODES = partial(Entry, levels=("weights",), searches_on="code_shadows")
_ON_DIGESTS = partial(Entry, levels=("weights", "key"), searches_on=None)

ATTACKS = {
    "apgd": Entry("targeted:apgd_attack", LEVELS, NORMS, "key"),
    "byte-search": Entry("targeted:byte_attack", LEVELS, NORMS, "key"),
    "creep": Entry("targeted:creep_attack", LEVELS, _DENSE, "key"),
    "lure": Entry("targeted:lure_attack", LEVELS, _DENSE, "key"),
    "momentum": Entry("targeted:momentum_attack", LEVELS[:-1], _DENSE, "scheme"),
    "hopskipjump": _QUERYING("hopskipjump:attack", norms=("l2", "linf")),
    "rays": _QUERYING("rays:attack", norms=("linf",)),
    "square": Entry("square:attack", ("key",), _DENSE),
    "pgd": Entry("pgd:attack", _ON_ANY_PROXY, _DENSE),
    "noise": Entry("noise:attack", ("nothing",), ("linf",), searches_on=None),
    "targeted-pgd": Entry("pixel_space:pgd_attack", _ON_ANY_PROXY, _DENSE),
    **{
        f"{prefix}cw-{norm}": Entry(function, _ON_ANY_PROXY, (norm,), minimum_norm=True)
        for prefix, function in (("", "pixel_space:cw_attack"), ("tanh-", "pixel_space:tanh_cw"))
        for norm in NORMS
    },
    "art-pgd": Entry("art_transfer:pgd_attack", ("nothing",), _DENSE),
    "art-cw": Entry("art_transfer:cw_attack", ("nothing",), ("l2",), minimum_norm=True),
    "shared-codes-pgd": _SHARED_CODES("pixel_space:shared_codes_pgd", norms=_DENSE),
    "shared-codes-cw": _SHARED_CODES(
        "pixel_space:shared_codes_cw", norms=("l2",), minimum_norm=True
    ),
    "shared-codes-art-pgd": _SHARED_CODES("art_transfer:shared_codes_pgd", norms=_DENSE),
    "shared-codes-art-cw": _SHARED_CODES(
        "art_transfer:shared_codes_cw", norms=("l2",), minimum_norm=True
    ),
    "encoded-pgd": _ON_DIGESTS("encoded:pgd_attack", norms=("linf",)),
    "encoded-cw": _ON_DIGESTS("encoded:cw_attack", norms=("l2",)),
    "encoded-pgd-forced": _ON_DIGESTS("encoded:forced_pgd_attack", norms=("linf",)),
    "encoded-cw-forced": _ON_DIGESTS("encoded:forced_cw_attack", norms=("l2",)),
    "algorithm1-pgd": _ON_DIGESTS("algorithm1:pgd_attack", norms=("linf",), default_level="key"),
    "algorithm1-cw": _ON_DIGESTS("algorithm1:cw_attack", norms=("l2",), default_level="key"),
}

_ANY_ART_ATTACK = Entry("art_by_name:attack", LEVELS, NORMS, "key", minimum_norm=True)


def entry_for(name: str) -> Entry:
    if name.startswith(ART_PREFIX):
        return _ANY_ART_ATTACK
    return ATTACKS[require_known("attack", name, ATTACKS)]
