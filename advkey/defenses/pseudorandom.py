"""Zhu's pseudorandom classifiers: an injection, multi-bit labels, and a unanimous ensemble."""

from dataclasses import replace

from advkey.data.profiles import Profile
from advkey.defenses.codes import choose_code
from advkey.defenses.design import Design, Spec
from advkey.defenses.schedule import LENET, OUR_NETWORKS, Schedule, ScheduleOptions, fast
from advkey.errors import AdvkeyError, require_known
from advkey.registry import is_user_code
from advkey.transforms import TRANSFORMS

HASHES = ("hmac-sha256", "hmac-sha512", "sha256", "sha512")

_NOISE = 0.1


def design(
    profile: Profile,
    classes: int,
    members: int = 3,
    transform: str = "injection",
    hash: str | None = None,
    code_bits: int | None = None,
    code_weight: int | None = None,
) -> Design:
    spec: Spec = {"name": transform if is_user_code(transform) else TRANSFORMS.known(transform)}
    if transform == "injection":
        spec["hash"] = require_known("hash", hash or f"hmac-{profile.digest}", HASHES)
    elif hash is not None:
        raise AdvkeyError("--hash belongs to the injection, which --transform replaces.")
    # The paper's threshold belongs to the paper's code: on a shorter one it would accept anything.
    tau = profile.tau if code_bits in (None, profile.code_bits) else 0.0
    if code_bits is None and code_weight is None:
        code_bits, code_weight = profile.code_bits, profile.code_weight
    code = choose_code(classes, code_bits, code_weight)
    rule: Spec = {"name": "distance", "tau": float(tau), "ties": "reject"}
    return Design("pseudorandom", members, [spec], code, rule, training="pseudorandom")


def schedule(asked: ScheduleOptions) -> Schedule:
    """Section V-B, or a quicker way to the same augmentation and the same noise on raw digests."""
    if asked.kind == "fast":
        fits_lenet = asked.is_small and min(asked.shape[1:]) >= 4
        network = asked.arch or (LENET if fits_lenet else asked.usual_network)
        chosen = fast(asked, network, asked.profile.lenet_epochs if network == LENET else None)
        decoder = "learnt" if chosen.arch in OUR_NETWORKS else None
        chosen = replace(chosen, decoder=decoder, augmentation="trivial", noise=_NOISE)
    else:
        network = asked.arch or asked.profile.paper_network
        epochs = asked.epochs or asked.profile.paper_epochs
        chosen = Schedule(network, None, epochs, 50, "adam", 5e-4, "halving", "trivial", _NOISE)
    return chosen.adversarial(asked.eps, asked.norm) if asked.eps else chosen
