"""A model that was trained elsewhere: finding out what it gives, storing it, and loading it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import ImportedFile
from advkey.manifests.records import ImportedDetails, ImportedSettings, Output
from advkey.models.adapters import Logits, SoftmaxRule, classifier_ensemble, network_ensemble
from advkey.models.classifier import REJECTED, Classifier, Differentiable
from advkey.models.ensemble import Ensemble
from advkey.models.member import canary_image
from advkey.models.sources import ModelSource, rebuild
from advkey.shape import Shape
from advkey.store.artifact import section
from advkey.store.workspace import Result

_PROBED = 16  # test images, on which its ways are found out
_REPEATS = 4
_MEASURED = 1000


def load_imported(file: ImportedFile, device: torch.device) -> Ensemble:
    settings, details, tensors = file.settings, file.details, file.tensors()
    state = section(tensors, "network.")
    model = rebuild(settings.imported, settings.spec, len(file.data.classes), state)
    changed = AdvkeyError(
        f"'{settings.spec}' no longer does what it did when {file.path} was made. "
        "Restore it, or import it again."
    )
    if isinstance(model, Classifier) != details.decides:
        raise changed
    if isinstance(model, nn.Module):
        try:
            model.load_state_dict(state)
        except RuntimeError as error:
            raise changed from error
    ensemble = _as_ensemble(model, settings, details, device)
    if "canary" in tensors:
        found = _canary(ensemble, file.data.shape)
        if found.shape != tensors["canary"].shape or not found.allclose(
            tensors["canary"], 1e-2, 1e-2
        ):
            raise changed
    return ensemble


def examine(
    source: ModelSource, settings: ImportedSettings, dataset: DatasetFile, device: torch.device
) -> Result:
    """What a model file holds for this model, once it has been tried on the data."""
    data, tensors, model = dataset.data, dataset.tensors(), source.model
    images = tensors["test.images"][:: max(1, data.counts.test // _PROBED)][:_PROBED]
    decides = isinstance(model, Classifier)
    own_ways = (settings.threshold, settings.reject_rate, settings.mean, settings.std)
    if decides and own_ways != (None, None, [0], [1]):
        raise AdvkeyError(
            "A Classifier takes bytes and decides for itself, so it has no use for "
            "--mean, --std or a threshold."
        )
    if data.shape[0] < max(len(settings.mean), len(settings.std)):
        raise AdvkeyError("These images are grey, so --mean and --std take one number each.")
    details = ImportedDetails(data, "labels", settings.threshold or 0.0, decides, False, False)
    ensemble = _as_ensemble(model, settings, details, device)
    if decides:
        gives: Output = "gradients" if isinstance(model, Differentiable) else "labels"
        details = replace(details, gives=gives, is_random=_decides_at_random(ensemble, images))
    else:
        details = _as_network(ensemble, images, details)
    ensemble = _as_ensemble(model, settings, details, device)
    if settings.reject_rate is not None:
        if not data.counts.val:
            raise AdvkeyError(
                "--reject-rate is set on validation images, and this data has only test images. "
                "Add a split named val or train, or give --threshold."
            )
        threshold = ensemble.rule.calibrate(
            ensemble.logits(tensors["val.images"]), settings.reject_rate
        )
        details, ensemble.rule.threshold = replace(details, threshold=threshold), threshold
        note(f"The threshold is {threshold:.4g}, from {data.counts.val:,} validation images.")

    contents = model.state_dict(prefix="network.") if isinstance(model, nn.Module) else {}
    if not (decides or details.is_random):
        contents["canary"] = _canary(ensemble, data.shape)
    # They make a classifier that has no weights another model once its answers change.
    contents["answers"] = _measure(ensemble, tensors["test.images"], tensors["test.labels"])
    if details.is_random:
        note("It answers at random, so attacks will average over draws, and be judged on several.")
    if details.gives != "gradients":
        note(f"It gives {details.gives} and no gradient, so no gradient attack can run on it.")
    return Result(contents, details, str(device))


def _as_ensemble(
    model: Any, settings: ImportedSettings, details: ImportedDetails, device: torch.device
) -> Ensemble:
    if isinstance(model, nn.Module):
        model.eval().requires_grad_(False)
    if details.decides:
        return classifier_ensemble(model, details.data, details.is_random, device)
    network = Logits(model, settings.mean, settings.std, details.gives_probabilities)
    return network_ensemble(
        network, SoftmaxRule(len(details.data.classes), details.threshold), device
    )


def _as_network(ensemble: Ensemble, images: Tensor, details: ImportedDetails) -> ImportedDetails:
    shape, classes = "×".join(map(str, details.data.shape)), len(details.data.classes)
    try:
        scores, *again = (ensemble.logits(images)[0] for _ in range(_REPEATS))
    except AdvkeyError:
        raise
    except Exception as error:  # whatever the user's code or runtime raises
        raise AdvkeyError(
            f"The network cannot take {shape} images ({type(error).__name__}: {error}). "
            "Give its size with --size, and for colour, three values of --mean."
        ) from error
    if scores.shape != (len(images), classes):
        raise AdvkeyError(
            f"The network has {scores.shape[1]:,} outputs, where there are {classes:,} classes. "
            "Give --classes a file that names its outputs, a line each."
        )
    if not scores.isfinite().all():
        raise AdvkeyError("The network gives scores that are not finite. Check --mean and --std.")
    is_random = not all(other.allclose(scores, 1e-4, 1e-5) for other in again)
    if not is_random and not ensemble.logits(images[:1])[0].allclose(scores[:1], 1e-2, 1e-2):
        raise AdvkeyError(
            "The network's scores for an image depend on the rest of its batch, so an attack on "
            "it would prove nothing. Look for batch norm without running statistics."
        )
    return replace(
        details,
        gives="gradients" if _has_gradient(ensemble, images) else "scores",
        gives_probabilities=bool((scores >= 0).all() and (scores.sum(1) - 1).abs().max() < 1e-2),
        is_random=is_random,
    )


def _has_gradient(ensemble: Ensemble, images: Tensor) -> bool:
    inputs = (images[:2].to(ensemble.device) / 255).requires_grad_()
    try:
        with torch.enable_grad():
            torch.autograd.grad(ensemble.relaxed_logits(inputs).sum(), inputs)
    except RuntimeError:  # it leaves torch, or is run without autograd
        return False
    return True


def _decides_at_random(ensemble: Ensemble, images: Tensor) -> bool:
    """Labels alone may change only near a boundary, so blends of two images are asked about too."""
    blends = [images.float().lerp(images.roll(1, 0).float(), share) for share in (0.4, 0.5, 0.6)]
    asked = torch.cat([images, *(blend.byte() for blend in blends)])
    first, *again = (ensemble.decide(asked) for _ in range(_REPEATS))
    return not all(
        nearest.equal(first.nearest) and margin.allclose(first.margin, 1e-4, 1e-5, equal_nan=True)
        for nearest, margin in again
    )


def _canary(ensemble: Ensemble, shape: Shape) -> Tensor:
    return ensemble.logits(canary_image(shape))[0].cpu()


def _measure(ensemble: Ensemble, images: Tensor, labels: Tensor) -> Tensor:
    """Say how it does on some test images, which shows a wrong mean or order of classes at once."""
    step = -(-len(images) // min(_MEASURED, 8 * ensemble.batch_size(images) + 100))
    answers, labels = ensemble.predict(images[::step]).cpu(), labels[::step]
    correct, rejected = (int((answers == value).sum()) for value in (labels, REJECTED))
    note(
        f"On {len(labels):,} test images: {correct / len(labels):.1%} correct, "
        f"{rejected / len(labels):.1%} rejected."
    )
    if 2 * correct < len(labels) - rejected:
        note("That is poor. Check its --weights, --mean, --std and --size, and its --classes.")
    return answers
