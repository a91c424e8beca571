"""Every attack by name, with what it needs. The catalogue itself needs no torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from advkey.manifests.records import Output
from advkey.registry import Registry, is_user_code
from advkey.threat import LEVELS, NORMS

ART_PREFIX = "art:"

_ON_ANY_PROXY = ("nothing", "scheme", "weights", "key")
_DENSE = ("linf", "l2")


@dataclass(frozen=True)
class Entry:
    path: str = ""  # module:Class within this package
    levels: tuple[str, ...] = LEVELS
    norms: tuple[str, ...] = NORMS  # the first is the default
    default_level: str | None = None  # else the first of `levels`
    minimum_norm: bool = False  # can be run with --eps inf
    needs: Output = "gradients"  # of the model that it searches on
    seeded_as: str | None = None  # another attack, whose random draws it repeats


_QUERYING = partial(Entry, levels=("queries",), minimum_norm=True, needs="labels")
_SHARED_PGD = partial(Entry, levels=("weights",), norms=_DENSE)
_SHARED_CW = partial(Entry, levels=("weights",), norms=("l2",), minimum_norm=True)
_DIGEST_PGD = partial(Entry, levels=("weights", "key"), norms=("linf",))
_DIGEST_CW = partial(_DIGEST_PGD, norms=("l2",))

CATALOGUE = {
    "apgd": Entry("apgd:AutoPgd", default_level="key"),
    "byte-search": Entry("byte_search:ByteSearch", default_level="key"),
    "creep": Entry("normalised_pgd:NormalisedPgd", LEVELS, _DENSE, "key"),
    "lure": Entry("normalised_pgd:GuidedPgd", LEVELS, _DENSE, "key"),
    "blurred-pgd": Entry("blurred_pgd:BlurredPgd", LEVELS, _DENSE, "key"),
    "long-blurred-pgd": Entry("blurred_pgd:LongBlurredPgd", LEVELS, _DENSE, "key"),
    "momentum": Entry("momentum:MomentumPgd", LEVELS[:-1], _DENSE, "scheme"),
    "eot": Entry("eot:Eot", LEVELS, ("l2", "linf"), "key"),
    "redraw": Entry("eot:Redraw", LEVELS[2:], ("l2", "linf"), "key"),
    "hopskipjump": _QUERYING("hopskipjump:HopSkipJump", norms=("l2", "linf")),
    "rays": _QUERYING("rays:RayS", norms=("linf",)),
    "square": Entry("square:Square", ("key",), _DENSE, needs="scores"),
    "sparse-pgd": Entry("sparse:SparsePgd", LEVELS, ("l0",), "key"),
    "sparse-rs": Entry("sparse:SparseRs", ("key",), ("l0",), needs="scores"),
    "pgd": Entry("pgd:Pgd", _ON_ANY_PROXY, _DENSE),
    "noise": Entry("noise:UniformNoise", ("nothing",), ("linf",), needs="labels"),
    "targeted-pgd": Entry("pgd:TargetedPgd", _ON_ANY_PROXY, _DENSE),
    **{
        f"{prefix}cw-{norm}": Entry(f"carlini_wagner:{kind}", _ON_ANY_PROXY, (norm,), None, True)
        for prefix, kind in (("", "CarliniWagner"), ("tanh-", "TanhCarliniWagner"))
        for norm in NORMS
    },
    "art-pgd": Entry("transfers:ArtPgd", ("nothing",), _DENSE),
    "art-cw": Entry("transfers:ArtCarliniWagner", ("nothing",), ("l2",), minimum_norm=True),
    "shared-codes-pgd": _SHARED_PGD("transfers:SharedCodesPgd"),
    "shared-codes-cw": _SHARED_CW("transfers:SharedCodesCarliniWagner"),
    "shared-codes-art-pgd": _SHARED_PGD("transfers:SharedCodesArtPgd"),
    "shared-codes-art-cw": _SHARED_CW("transfers:SharedCodesArtCarliniWagner"),
    "encoded-pgd": _DIGEST_PGD("digests:EncodedPgd"),
    "encoded-cw": _DIGEST_CW("digests:EncodedCarliniWagner"),
    # Zhu's Table X maps back the very digests of Table IX.
    "encoded-pgd-forced": _DIGEST_PGD("digests:ForcedPgd", seeded_as="encoded-pgd"),
    "encoded-cw-forced": _DIGEST_CW("digests:ForcedCarliniWagner", seeded_as="encoded-cw"),
    "algorithm1-pgd": _DIGEST_PGD("digests:Algorithm1Pgd", default_level="key"),
    "algorithm1-cw": _DIGEST_CW("digests:Algorithm1CarliniWagner", default_level="key"),
}
ATTACKS = Registry("attack", {n: f"advkey.attacks.{entry.path}" for n, entry in CATALOGUE.items()})

# What any other attack needs shows only when it runs, so that planning imports nobody's code.
_ANY_OTHER = Entry(default_level="key", minimum_norm=True, needs="labels")


def entry_for(name: str) -> Entry:
    return CATALOGUE.get(name if is_user_code(name) else ATTACKS.known(name), _ANY_OTHER)


def foreign_attacks(names: Iterable[str]) -> list[str]:
    """Those that are a user's or another package's."""
    return [name for name in names if name not in CATALOGUE and not name.startswith(ART_PREFIX)]
