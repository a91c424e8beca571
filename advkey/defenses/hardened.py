"""Our defense: adversarially trained members that may reject. No key that we tried helped it."""

from dataclasses import replace

from advkey.data.profiles import Profile
from advkey.defenses.design import NO_TRANSFORM, Design
from advkey.defenses.schedule import Schedule, ScheduleOptions, fast
from advkey.errors import AdvkeyError

_CLIPPED = (0.05, 0.3)  # the least ε that is worth a clip, and the widest clip
_LARGE = 0.15  # an ε
_SHARE, _EASY_SHARE = 0.7, 0.9  # of any other ε
_GCE = 0.7
# Robust filters are far from pretrained ones, so it takes many large steps to reach them.
_FINE_TUNING_EPOCHS, _FINE_TUNING_RATE, _FINE_TUNING_BATCH = 20, 3e-3, 32


def design(profile: Profile, classes: int, members: int = 1) -> Design:
    return Design(
        "hardened",
        members,
        [NO_TRANSFORM],
        {"bits": classes, "weight": 1, "drawn": False},
        {"name": "likelihood"},
        adversarial_eps=profile.eps["linf"],
        training="hardened",
    )


def schedule(asked: ScheduleOptions) -> Schedule:
    """Passes are dear, so they go to epochs before attack steps.

    A network that is robust at ε/2 can be right or reject at ε (Tramèr, 2022), so it trains below
    ε. At a large ε it learns to round its input, which holds only as far as it was trained.
    """
    if asked.kind != "fast":
        raise AdvkeyError("--defense hardened is from no paper: drop --schedule.")
    eps, is_linf = asked.eps, asked.norm == "linf"
    is_large = is_linf and eps >= _LARGE
    if asked.pretrained:
        asked = replace(asked, epochs=asked.epochs or _FINE_TUNING_EPOCHS)
    # Such a network has accuracy to spare, for a stronger attack and for giving up hard images.
    is_easy = (asked.is_small or asked.pretrained) and is_linf and not is_large
    network = "fast-wide" if is_easy and asked.is_small else "fast-smooth"
    chosen = fast(asked, network, asked.profile.hardened_epochs)
    if asked.pretrained:
        batch_size = min(chosen.batch_size, _FINE_TUNING_BATCH)
        chosen = replace(chosen, learning_rate=_FINE_TUNING_RATE, batch_size=batch_size)
    if asked.is_small:
        augmentation = "mirror-and-nudge" if asked.profile.mirror else "nudge"
    elif asked.pretrained:
        augmentation = "mirror-and-crop" if asked.profile.mirror else "crop"
    else:
        augmentation = "mirror" if asked.profile.mirror else "shift"
    return replace(
        chosen.adversarial(eps, asked.norm),
        augmentation=augmentation,
        inner_steps=2 if is_large else 1,
        inner_share=1.0 if is_large else _EASY_SHARE if is_easy else _SHARE,
        gce=_GCE if is_easy else 0.0,
        clip=min(eps, _CLIPPED[1]) if eps >= _CLIPPED[0] and is_linf else 0.0,
    )
