"""Zhu's pseudorandom classifiers: an injection, multi-bit labels, and a unanimous ensemble."""

from advkey.data.profiles import Profile
from advkey.defenses.codes import choose_code
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known
from advkey.plugins import is_user_code

HASHES = ("hmac-sha256", "hmac-sha512", "sha256", "sha512")


def design(
    profile: Profile,
    classes: int,
    members: int = 3,
    transform: str = "injection",
    hash: str | None = None,
    code_bits: int | None = None,
    code_weight: int | None = None,
) -> Design:
    spec = {"name": transform}
    if not is_user_code(transform):
        require_known("transform", transform, ["injection"])
        spec["hash"] = require_known("hash", hash or f"hmac-{profile.digest}", HASHES)
    elif hash is not None:
        raise AdvkeyError("--hash belongs to the injection, which --transform replaces.")
    # The paper's threshold belongs to the paper's code: on a shorter one it would accept anything.
    tau = profile.tau if code_bits in (None, profile.code_bits) else 0.0
    if code_bits is None and code_weight is None:
        code_bits, code_weight = profile.code_bits, profile.code_weight
    code = choose_code(classes, code_bits, code_weight)
    rule = {"name": "distance", "tau": float(tau), "ties": "reject"}
    return Design("pseudorandom", members, [spec], code, rule)
