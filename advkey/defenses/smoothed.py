"""Our keyed defense: randomized smoothing whose noise follows from the key and the image."""

from dataclasses import replace

from advkey.console import status
from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design, Spec
from advkey.defenses.schedule import Schedule, ScheduleOptions, fast
from advkey.errors import AdvkeyError

SIGMAS = (0.01, 4.0)
MOST_DRAWS = 100_000
RADIUS_IN_SIGMAS = 2.5  # about as far as the proof says much

_USUAL_DRAWS = 64
_LARGEST_USUAL_SIGMA = 0.4  # beyond it, even digits have a looser bound at the same accuracy
_TRAINING_NOISE = 1.25  # in σ: a quorum needs the rare, strong draws to be right too


def design(
    profile: Profile,
    classes: int,
    members: int = 1,
    sigma: float | None = None,
    draws: int = _USUAL_DRAWS,
) -> Design:
    if members != 1:
        raise AdvkeyError("--defense smoothed has one network. Its votes are set by --draws.")
    if sigma is None:
        sigma = min(_LARGEST_USUAL_SIGMA, round(profile.eps["l2"] / RADIUS_IN_SIGMAS, 2))
    if not SIGMAS[0] <= sigma <= SIGMAS[1]:
        raise AdvkeyError(f"--sigma is on the 0–1 scale, from {SIGMAS[0]} to {SIGMAS[1]:g}.")
    if not 1 <= draws <= MOST_DRAWS:
        raise AdvkeyError(f"--draws must be from 1 to {MOST_DRAWS:,}.")
    status(f"The network will vote on {draws} copies of each image, with noise of σ = {sigma:g}.")
    rule: Spec = {"name": "quorum", "draws": draws}
    return Design(
        "smoothed", 1, [NO_TRANSFORM], None, rule, training="smoothed", sigma=float(sigma)
    )


def schedule(asked: ScheduleOptions) -> Schedule:
    if asked.kind != "fast":
        raise AdvkeyError("--defense smoothed is from no paper: drop --schedule.")
    if asked.eps:
        raise AdvkeyError("--adversarial does not apply to --defense smoothed.")
    chosen = fast(asked, "fast-strided", 16)
    if asked.is_small:  # the noise is variety enough, and warps loosen the bound
        chosen = replace(chosen, augmentation="none")
    noise = round(_TRAINING_NOISE * asked.sigma, 6)
    return replace(chosen, objective="consistency", noise=noise, smoothing=0.0)
