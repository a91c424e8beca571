"""How members are trained, as plain data: the papers' schedules, and ours."""

from dataclasses import dataclass, replace

from advkey.data.profiles import Profile
from advkey.defenses.card import DataCard
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known

SCHEDULES = ("fast", "paper")

_OUR_NETWORKS = ("fast-small", "fast-residual", "fast-strided")
_LENET = "lenet-wide"
_ZHUS_NOISE = 0.1
_FINE_TUNING_EPOCHS = 2
_LONG_RUN = 24
_DETECTOR_BATCH = 100
_CLIPPED = (0.05, 0.3)  # the least ε that is worth a clip, and the widest clip
_FEWEST_STEPS = 400  # small data sets get more epochs


@dataclass(frozen=True)
class Schedule:
    arch: str
    decoder: str | None  # per-pixel layers on digests: "learnt", or "fitted" to undo the table
    epochs: int
    batch_size: int
    optimiser: str  # adam, adamw, muon or lenet-muon
    learning_rate: float
    decay: str  # linear, halving (every 100 epochs) or none
    augmentation: str  # a name in augmentation.AUGMENTATIONS
    noise: float = 0.0  # σ of the Gaussian noise added after the transform
    smoothing: float = 0.0
    bfloat16: bool = False
    adversarial_eps: float = 0.0  # train on the worst images within this L∞ distance
    objective: str = "label"  # a name in objectives.OBJECTIVES
    inner_steps: int = 0  # of the attack within `adversarial_eps`
    inner_stride: float | None = None  # on the 0–1 scale; None for long steps that shrink
    steps: int | None = None  # end the run after this many, if that is sooner
    clip: float = 0.0  # the network reads values this near to black, or to white, alike

    def steps_an_epoch(self, images: int) -> int:
        """Equal batches, so that batch norm never meets a last batch of one image."""
        return max(1, images // self.batch_size)

    def adversarial(self, eps: float) -> "Schedule":
        return replace(
            self, objective="adversarial", adversarial_eps=eps, inner_steps=5, smoothing=0.0
        )

    def for_detector(self, eps: float, positives: int) -> "Schedule":
        """For one of GAT's detectors. Its epoch is its own class, and as many other images."""
        steps = max(1, self.epochs * 2 * positives // self.batch_size)
        steps = min(steps, self.steps or steps)
        detector = replace(self, objective="detector", adversarial_eps=eps, steps=steps)
        if self.decay == "linear":
            batch_size = min(self.batch_size, _DETECTOR_BATCH)
            if self.steps is None:
                steps = steps * self.batch_size // batch_size
            return replace(
                detector, batch_size=batch_size, steps=steps, inner_steps=7, smoothing=0.0
            )
        inner_steps, stride = (100, 0.01) if eps >= 0.05 else (40, 0.5 / 255)  # its paper's
        return replace(detector, inner_steps=inner_steps, inner_stride=stride)

    def undefended(self) -> "Schedule":
        """How the same network would be trained by someone who expects no attack."""
        unattacked = replace(self, objective="label", adversarial_eps=0.0, inner_steps=0, clip=0.0)
        return replace(unattacked, noise=0.0)


def choose_schedule(
    name: str,
    design: Design,
    data: DataCard,
    *,
    arch: str | None = None,
    epochs: int | None = None,
    pretrained: bool = False,
    undo_table: bool = False,
    eps: float = 0.0,
) -> Schedule:
    """Depends on the labels and the data, never on the transform, so twins train alike.

    Args:
        name: One of SCHEDULES.
        design: The defense.
        data: The images that it will train on.
        arch: The network, if not the schedule's own.
        epochs: How many, if not the schedule's own.
        pretrained: Whether training starts from the user's weights.
        undo_table: Solve for the injection's inverse, and put it before the network.
        eps: The L∞ budget of adversarial training, or 0 for none.
    """
    if pretrained and arch is None:
        raise AdvkeyError("--init needs --arch, to say which network the weights belong to.")
    if epochs is not None and epochs < 1:
        raise AdvkeyError("--epochs must be at least 1.")
    _check_undo_table(design, pretrained, undo_table)
    profile, is_small = data.profile, data.shape[0] == 1 and max(data.shape[1:]) <= 48
    if require_known("schedule", name, SCHEDULES) == "fast":
        arch = arch or _fast_network(design, data, is_small)
        schedule = _fast(arch, design, data, epochs, pretrained)
    elif design.adversarial_eps:
        raise AdvkeyError(f"--defense {design.defense} is from no paper: drop --schedule.")
    else:
        schedule = _paper(arch, design, profile, is_small, epochs)
    if undo_table:  # an exact inverse knows each digest through the noise, so none is left
        schedule = replace(schedule, decoder="fitted", noise=0.0)
    if design.adversarial_eps:
        return _hardened(schedule, profile, eps)
    if design.noise_class:
        if eps:
            raise AdvkeyError(f"--adversarial does not apply to --defense {design.defense}.")
        return replace(schedule, objective="noise-class")
    return schedule.adversarial(eps) if eps else schedule


def attackers_schedule(victims: Schedule, design: Design, data: DataCard) -> Schedule:
    """The victim's own, except for Zhu's on a LeNet, which a short `fast` run matches."""
    if (victims.arch, victims.decay, victims.objective) != (_LENET, "halving", "label"):
        return victims
    epochs = _fast(_LENET, design, data, None, pretrained=False).epochs // 2
    if epochs >= victims.epochs:
        return victims
    fast = _fast(_LENET, design, data, epochs, pretrained=False)
    return replace(fast, decoder=victims.decoder, noise=victims.noise, steps=victims.steps)


def _check_undo_table(design: Design, pretrained: bool, undo_table: bool) -> None:
    has_table = design.transform_names == ["injection"]
    if undo_table and not (has_table or (design.unkeyed and _is_zhus(design))):
        raise AdvkeyError("--undo-table inverts the injection, which this defense does not use.")
    if pretrained and has_table and not undo_table:
        raise AdvkeyError(
            "Pretrained filters expect pixels, and the injection gives them digests. Add "
            "--undo-table to turn the digests back into pixels. That is no longer Zhu's defense: "
            "the model file alone then gives the same answers as the key."
        )


def _is_zhus(design: Design) -> bool:
    return design.code is not None and not design.adversarial_eps


def _fast_network(design: Design, data: DataCard, is_small: bool) -> str:
    if design.adversarial_eps:
        return "fast-strided"
    if not is_small:
        return "fast-residual"
    return _LENET if _is_zhus(design) and min(data.shape[1:]) >= 4 else "fast-small"


def _hardened(schedule: Schedule, profile: Profile, eps: float) -> Schedule:
    """Passes are dear, so they go to epochs before attack steps or augmentation."""
    return replace(
        schedule.adversarial(eps),
        inner_steps=1 if eps < 0.15 else 2,
        clip=min(eps, _CLIPPED[1]) if eps >= _CLIPPED[0] else 0.0,
        augmentation="mirror" if profile.mirror and schedule.epochs > _LONG_RUN else "none",
    )


def _paper(
    arch: str | None, design: Design, profile: Profile, is_small: bool, epochs: int | None
) -> Schedule:
    if design.code:  # Zhu, section V-B
        network = arch or profile.paper_network
        schedule = Schedule(
            network, None, profile.paper_epochs, 50, "adam", 5e-4, "halving", "trivial", _ZHUS_NOISE
        )
    else:  # Taran
        network = arch or ("taran-small" if is_small else "taran-large")
        schedule = Schedule(network, None, 10 if is_small else 30, 64, "adam", 1e-3, "none", "none")
    return replace(schedule, epochs=epochs or schedule.epochs)


def _fast(
    arch: str, design: Design, data: DataCard, epochs: int | None, pretrained: bool
) -> Schedule:
    profile, shape, images = data.profile, data.shape, data.counts["train"]
    batch_size = max(2, min(250 if max(shape[1:]) <= 64 else 32, images // 16))
    steps_an_epoch = max(1, images // batch_size)
    if epochs is None:
        epochs = profile.fast_epochs[design.code is not None]
        epochs = profile.hardened_epochs if design.adversarial_eps else epochs
        epochs = max(epochs, min(40, -(-_FEWEST_STEPS // steps_an_epoch)))
        epochs = _FINE_TUNING_EPOCHS if pretrained else epochs
    optimiser, learning_rate = "adamw", 2e-3
    if pretrained:  # large steps would erase its filters
        learning_rate = 3e-4
    elif arch in _OUR_NETWORKS:
        optimiser = "muon"
        learning_rate = round(min(0.1, 2.5 / (epochs * steps_an_epoch) ** 0.5), 3)
    elif arch == _LENET:
        optimiser = "lenet-muon"
        learning_rate = round(min(0.1, 4.5 / (epochs * steps_an_epoch) ** 0.5), 3)
    augmentation = "warp"
    if profile.mirror:
        augmentation = "mirror-and-erase" if epochs > _LONG_RUN else "mirror"
    schedule = Schedule(
        arch,
        None,
        epochs,
        batch_size,
        optimiser,
        learning_rate,
        "linear",
        augmentation,
        smoothing=0.0 if design.code else 0.1,
        # On a CPU, a strided bfloat16 convolution of a 1×1 map has a gradient of NaN.
        bfloat16=min(shape[1:]) >= (8 if arch in (*_OUR_NETWORKS, _LENET) else 32),
    )
    if not _is_zhus(design):
        return schedule
    # What an attacker meets stays the paper's: its augmentation, and its noise on raw digests.
    decoder = "learnt" if arch in _OUR_NETWORKS else None
    return replace(schedule, decoder=decoder, augmentation="trivial", noise=_ZHUS_NOISE)
