"""Taran's randomized diversification: a keyed operator a channel, and summed soft outputs."""

from advkey.data.profiles import Profile
from advkey.defenses.design import Design, Spec
from advkey.errors import AdvkeyError, require_known
from advkey.registry import is_user_code
from advkey.transforms import TRANSFORMS

BASES = ("pixel", "dct", "projection")
OPERATORS = ("flip", "permute", "shuffle", "sample", "zero")
REGIONS = ("all", "bands", "v", "h", "d", "keyed")


def design(
    profile: Profile, classes: int, members: int = 3, transform: str = "dct/flip/bands"
) -> Design:
    specs = [spec for name in transform.split(",") for spec in _parse(name.strip())]
    return Design("diversified", members, specs, None, {"name": "sum", "aggregate": "sum"})


def _parse(name: str) -> list[Spec]:
    if is_user_code(name) or ("/" not in name and name in TRANSFORMS.names()):
        return [{"name": name}]
    parts = name.split("/")
    if len(parts) not in (2, 3):
        raise AdvkeyError(
            f"Unknown transform '{name}'. Write BASIS/OPERATOR[/REGION], such as dct/flip/bands "
            "or pixel/permute, one of block-shuffle, block-flip and block-substitute, "
            "or your own as module:Class."
        )
    basis = require_known("basis", parts[0], BASES)
    operator = require_known("operator", parts[1], OPERATORS)
    region = require_known("region", parts[2], REGIONS) if parts[2:] else "all"
    if (operator, region) == ("zero", "all"):
        raise AdvkeyError(f"'{name}' would erase the image. Name a region, as in dct/zero/bands.")
    return [
        {"name": "subspace", "basis": basis, "operator": operator, "region": band}
        for band in (("v", "h", "d") if region == "bands" else (region,))
    ]
