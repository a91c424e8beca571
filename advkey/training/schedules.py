"""How members are trained, as plain data: the papers' schedules, and ours."""

from dataclasses import dataclass, replace

from advkey.data.profiles import Profile
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known

SCHEDULES = ("fast", "paper")

# Epochs for one-hot and for multi-bit labels, which must also be confident to be accepted.
_FAST_EPOCHS = {"fast-small": (12, 12), "fast-residual": (5, 16)}
_OTHER_EPOCHS = (12, 12)
_FINE_TUNING_EPOCHS = 2
_FEWEST_STEPS = 400  # small data sets get more epochs


@dataclass(frozen=True)
class Schedule:
    arch: str
    decoder: str | None
    epochs: int
    batch_size: int
    optimiser: str  # adam, adamw or muon
    learning_rate: float
    decay: str  # linear, halving (every 100 epochs) or none
    augmentation: str  # a name in augmentation.AUGMENTATIONS
    noise: float = 0.0  # σ of the Gaussian noise added after the transform
    smoothing: float = 0.0
    bfloat16: bool = False
    sharpen: bool = False  # scale multi-bit outputs up, as far as the validation split allows

    def undefended(self) -> "Schedule":
        """How the same network would be trained by someone who expects no attack."""
        return replace(self, noise=0.0, sharpen=False)


def choose_schedule(
    name: str,
    design: Design,
    profile: Profile,
    shape: tuple[int, int, int],
    images: int,
    arch: str | None,
    epochs: int | None,
    pretrained: bool,
) -> Schedule:
    """Depends on the labels and the data, never on the transform, so twins train alike."""
    if pretrained and arch is None:
        raise AdvkeyError("--init needs --arch, to say which network the weights belong to.")
    if epochs is not None and epochs < 1:
        raise AdvkeyError("--epochs must be at least 1.")
    is_small = shape[0] == 1 and max(shape[1:]) <= 48
    if require_known("schedule", name, SCHEDULES) == "fast":
        default = "fast-small" if is_small else "fast-residual"
        schedule = _fast(arch or default, design, profile, shape, images, pretrained)
    elif design.code:  # Zhu, section V-B
        network = arch or profile.paper_network
        schedule = Schedule(
            network, None, profile.paper_epochs, 50, "adam", 5e-4, "halving", "trivial", noise=0.1
        )
    else:  # Taran
        network = arch or ("taran-small" if is_small else "taran-large")
        schedule = Schedule(network, None, 10 if is_small else 30, 64, "adam", 1e-3, "none", "none")
    return replace(schedule, epochs=epochs or schedule.epochs)


def _fast(
    arch: str,
    design: Design,
    profile: Profile,
    shape: tuple[int, int, int],
    images: int,
    pretrained: bool,
) -> Schedule:
    batch_size = max(2, min(250 if max(shape[1:]) <= 64 else 32, images // 16))
    epochs = _FAST_EPOCHS.get(arch, _OTHER_EPOCHS)[design.code is not None]
    epochs = max(epochs, min(40, -(-_FEWEST_STEPS * batch_size // images)))
    optimiser, learning_rate = ("muon", 0.06) if arch in _FAST_EPOCHS else ("adamw", 2e-3)
    decoder = {"fast-small": "learnt", "fast-residual": "fitted"}.get(arch)
    if pretrained:  # its filters expect pixels, and large steps would erase them
        epochs, optimiser, learning_rate, decoder = _FINE_TUNING_EPOCHS, "adamw", 5e-4, "fitted"
    augmentation = "mirror" if profile.mirror else "warp"
    return Schedule(
        arch,
        decoder,
        epochs,
        batch_size,
        optimiser,
        learning_rate,
        "linear",
        augmentation,
        smoothing=0.0 if design.code else 0.1,
        bfloat16=True,
        sharpen=design.code is not None,
    )
