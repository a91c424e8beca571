"""Default settings: the papers' for their data sets, and ours for any other."""

from dataclasses import dataclass, replace

from advkey.shape import Shape


@dataclass(frozen=True)
class Profile:
    size: tuple[int, int] | None
    code_bits: int | None
    code_weight: int | None
    tau: float
    digest: str
    eps: dict[str, float]
    """Budgets by norm: `linf` and `l2` on the 0–1 scale, `l0` in pixels."""
    mirror: bool
    """Whether an image flipped left to right keeps its class."""
    paper_network: str
    paper_epochs: int
    fast_epochs: tuple[int, int]
    """For one-hot labels, and for multi-bit ones, which must be confident as well as right."""
    hardened_epochs: int
    lenet_epochs: int | None = None
    """For Zhu's LeNet, in place of `fast_epochs`, where the paper's accuracy takes longer."""


# Zhu et al., section V and Table II. They give no L0 budget, so those are ours.
_MNIST = Profile(
    size=(28, 28),
    code_bits=5,
    code_weight=2,
    tau=0.0,
    digest="sha256",
    eps={"linf": 0.3, "l2": 3.0, "l0": 12},
    mirror=False,
    paper_network="lenet-wide",
    paper_epochs=150,
    fast_epochs=(12, 16),
    hardened_epochs=20,
)
_CIFAR10 = replace(
    _MNIST,
    size=(32, 32),
    eps={"linf": 8 / 255, "l2": 128 / 255, "l0": 12},
    mirror=True,
    paper_network="zhu-resnet50",
    paper_epochs=400,
    fast_epochs=(6, 48),
    hardened_epochs=18,
)
_IMAGENETTE = replace(
    _CIFAR10, size=(224, 224), eps={"linf": 4 / 255, "l2": 3.0, "l0": 100}, paper_epochs=600
)
_FASHION_MNIST = replace(
    _MNIST, eps={"linf": 0.1, "l2": 1.5, "l0": 12}, mirror=True, hardened_epochs=24
)

PROFILES = {
    "mnist": replace(_MNIST, lenet_epochs=64),
    "fashion-mnist": _FASHION_MNIST,
    "cifar10": _CIFAR10,
    "cifar100": replace(_CIFAR10, code_bits=50, tau=3.0, digest="sha512", paper_epochs=800),
    "gtsrb": replace(
        _CIFAR10,
        code_bits=8,
        code_weight=4,
        mirror=False,
        paper_network="zhu-vgg19",
        fast_epochs=(4, 24),
    ),
    "imagenette": _IMAGENETTE,
}


def nearest_profile(channels: int, pixels: float) -> str:
    """The set whose images are most like those of this size."""
    return "imagenette" if pixels > 64 * 64 else "fashion-mnist" if channels == 1 else "cifar10"


def profile_for(name: str | None, shape: Shape, budgets: str | None = None) -> Profile:
    """The named set's profile; for other data, that of the set whose images are most alike.

    Its `budgets` are those of the set that the images were like before they were resized.
    """
    if name in PROFILES:
        return PROFILES[name]
    nearest = PROFILES[nearest_profile(shape[0], shape[1] * shape[2])]
    return replace(
        nearest,
        eps=PROFILES.get(budgets or "", nearest).eps,
        size=None,
        code_bits=None,
        code_weight=None,
        mirror=False,
        fast_epochs=_MNIST.fast_epochs,
    )
