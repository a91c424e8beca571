"""How members are trained, as plain data, and what the defenses' own schedules start from."""

from dataclasses import dataclass, replace
from typing import ClassVar

from advkey.data.profiles import Profile
from advkey.schema import optional
from advkey.shape import Shape

SCHEDULE_KINDS = ("fast", "paper")
OUR_NETWORKS = ("fast-small", "fast-residual", "fast-strided", "fast-smooth", "fast-wide")
LENET = "lenet-wide"
LONG_LENET_OPTIMISER = "lenet-muon-long"
_LONG_RUN, _LONG_LENET_RUN = 24, 48  # epochs

_FINE_TUNING_EPOCHS = 2
_DETECTOR_BATCH = 100
FEWEST_STEPS = 400  # small data sets get more epochs


@dataclass(frozen=True)
class Schedule:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    arch: str
    decoder: str | None  # per-pixel layers on digests: "learnt", or "fitted" to undo the table
    epochs: int
    batch_size: int
    optimiser: str  # adam, adamw, muon, lenet-muon or lenet-muon-long
    learning_rate: float
    decay: str  # linear, halving (every 100 epochs) or none
    augmentation: str  # a name in augmentation.AUGMENTATIONS
    noise: float = 0.0  # σ of the Gaussian noise added after the transform
    smoothing: float = 0.0
    bfloat16: bool = False
    adversarial_eps: float = 0.0  # train on the worst images within this distance
    adversarial_norm: str = optional("linf")
    objective: str = "label"  # a name in objectives.OBJECTIVES
    inner_steps: int = 0  # of the attack within `adversarial_eps`
    inner_share: float = optional(1.0)  # of `adversarial_eps` that this attack may use
    gce: float = optional(0.0)  # q of the generalised cross-entropy on attacked images, if any
    inner_stride: float | None = None  # on the 0–1 scale; None for long steps that shrink
    steps: int | None = None  # end the run after this many, if that is sooner
    clip: float = 0.0  # the network reads values this near to black, or to white, alike
    balanced: bool = optional(False)  # if the classes are uneven, show each as often
    sharpen: bool = optional(False)  # up to format 2, logits could be scaled after training

    def steps_an_epoch(self, images: int) -> int:
        """Equal batches, so that batch norm never meets a last batch of one image."""
        return max(1, images // self.batch_size)

    def adversarial(self, eps: float, norm: str = "linf") -> Schedule:
        attacked = replace(self, objective="adversarial", inner_steps=5, smoothing=0.0)
        return replace(attacked, adversarial_eps=eps, adversarial_norm=norm)

    def for_detector(self, eps: float, positives: int) -> Schedule:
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

    def undefended(self) -> Schedule:
        """How the same network would be trained by someone who expects no attack."""
        unattacked = replace(self, objective="label", adversarial_eps=0.0, inner_steps=0, clip=0.0)
        return replace(unattacked, noise=0.0, adversarial_norm="linf", inner_share=1.0, gce=0.0)


@dataclass(frozen=True)
class ScheduleOptions:
    """What a schedule is chosen from. The transform has no part, so that twins train alike."""

    profile: Profile
    shape: Shape
    images: int  # to train on
    multi_bit: bool
    kind: str = SCHEDULE_KINDS[0]
    arch: str | None = None
    epochs: int | None = None
    pretrained: bool = False
    eps: float = 0.0  # the budget of adversarial training
    norm: str = "linf"
    sigma: float = 0.0  # of the noise that the network will vote under

    @property
    def is_small(self) -> bool:
        """Grey, and of about MNIST's size."""
        return self.shape[0] == 1 and max(self.shape[1:]) <= 48

    @property
    def usual_network(self) -> str:
        return "fast-small" if self.is_small else "fast-residual"


def standard(asked: ScheduleOptions) -> Schedule:
    """Ours for an ordinary network, or as the paper's, Taran's."""
    if asked.kind == "fast":
        schedule = fast(asked, asked.usual_network)
    else:
        network = asked.arch or ("taran-small" if asked.is_small else "taran-large")
        epochs = asked.epochs or (10 if asked.is_small else 30)
        schedule = Schedule(network, None, epochs, 64, "adam", 1e-3, "none", "none")
    return schedule.adversarial(asked.eps, asked.norm) if asked.eps else schedule


def fast(asked: ScheduleOptions, network: str, usual_epochs: int | None = None) -> Schedule:
    """Our schedule, with a defense's own network and epochs unless the user chose others."""
    arch, shape, epochs = asked.arch or network, asked.shape, asked.epochs
    batch_size = max(2, min(250 if max(shape[1:]) <= 64 else 32, asked.images // 16))
    steps_an_epoch = max(1, asked.images // batch_size)
    if epochs is None:
        epochs = usual_epochs or asked.profile.fast_epochs[asked.multi_bit]
        epochs = max(epochs, min(40, -(-FEWEST_STEPS // steps_an_epoch)))
        epochs = _FINE_TUNING_EPOCHS if asked.pretrained else epochs
    optimiser, learning_rate = "adamw", 2e-3
    if asked.pretrained:  # large steps would erase its filters
        learning_rate = 3e-4
    elif arch in (*OUR_NETWORKS, LENET):
        optimiser, scale = ("lenet-muon", 4.5) if arch == LENET else ("muon", 2.5)
        learning_rate = round(min(0.1, scale / (epochs * steps_an_epoch) ** 0.5), 3)
        if arch == LENET and epochs >= _LONG_LENET_RUN:
            optimiser = LONG_LENET_OPTIMISER
    augmentation = "warp"
    if asked.profile.mirror:
        augmentation = "mirror-and-erase" if epochs > _LONG_RUN else "mirror"
    return Schedule(
        arch,
        None,
        epochs,
        batch_size,
        optimiser,
        learning_rate,
        "linear",
        augmentation,
        smoothing=0.0 if asked.multi_bit else 0.1,
        # On a CPU, a strided bfloat16 convolution of a 1×1 map has a gradient of NaN.
        bfloat16=min(shape[1:]) >= (8 if arch in (*OUR_NETWORKS, LENET) else 32),
    )
