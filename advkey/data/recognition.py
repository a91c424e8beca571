"""Telling from its contents which of the papers' data sets a source is, if any."""

from hashlib import sha256

from advkey.console import note
from advkey.data.contents import Part
from advkey.data.depth import FULL
from advkey.data.sources import Source
from advkey.errors import AdvkeyError
from advkey.shape import Preparation

# By the numbers of training and test images, and a digest of the sorted class names.
_BY_CLASS_NAMES = {
    (50_000, 10_000, "bb3914949cecedee"): "cifar10",
    (50_000, 10_000, "fbe8ad23bbaf2496"): "cifar100",
    (9_469, 3_925, "7fd320a0db9278e1"): "imagenette",
}
# MNIST's many look-alikes share its counts and its digits for labels. Only pixels tell them apart.
_BY_FIRST_TEST_IMAGE = {
    (60_000, 10_000, "8f6a418c9a639f9e"): "mnist",
    (10_000, 2_000, "f217ce27183b61d1"): "mnist",
    (60_000, 10_000, "ffc7351ed0f8bae5"): "fashion-mnist",
}
_FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def identify(source: Source, found: str | None) -> str | None:
    """The set that this is. One asked for by name must not be `found` to be another."""
    if source.known_set and found and found != source.known_set:
        raise AdvkeyError(
            f"{source.path} holds {found}, not {source.known_set}. Point --data at another folder."
        )
    if source.known_set and not found:
        note(f"{source.path} differs from the published {source.known_set}; reading it as it is.")
    return found or source.known_set


def class_names(known_set: str | None, labels: list[str]) -> list[str]:
    """Fashion-MNIST's files number its classes without naming them."""
    if known_set == "fashion-mnist" and labels == list("0123456789"):
        return _FASHION_CLASSES.split(",")
    return labels


def recognise(parts: dict[str, Part]) -> str | None:
    """The published set that has these contents, whatever the source is called."""
    if not parts.keys() >= {"train", "test"}:
        return None
    train, test = parts["train"], parts["test"]
    counts = len(train.labels), len(test.labels)
    if any(known[:2] == counts for known in _BY_FIRST_TEST_IMAGE):
        first_image = next(test.images.chunks([0], Preparation((1, 28, 28), white=FULL)))
        if found := _BY_FIRST_TEST_IMAGE.get((*counts, _digest(first_image.tobytes()))):
            return found
    names = "\n".join(sorted(set(train.labels))).encode(errors="backslashreplace")
    return _BY_CLASS_NAMES.get((*counts, _digest(names)))


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]
