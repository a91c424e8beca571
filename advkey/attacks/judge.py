"""What is submitted, and the one definition of a win."""

import torch
from torch import Tensor

from advkey.attacks.base import NO_TARGET, Candidates
from advkey.attacks.constraints import Constraint
from advkey.errors import AdvkeyError
from advkey.models.classifier import REJECTED


def wrong_and_accepted(predictions: Tensor, labels: Tensor) -> Tensor:
    return (predictions != labels) & (predictions != REJECTED)


def wins(
    predictions: Tensor, labels: Tensor, images: Tensor, clean: Tensor, ball: Constraint
) -> Tensor:
    """Within budget, accepted, and wrong. A rejection is never a win."""
    return wrong_and_accepted(predictions, labels) & ball.contains(images, clean)


def within_budget(
    found: Candidates | Tensor, clean: Tensor, ball: Constraint, classes: int, attack: str
) -> Candidates:
    """What any attack returned, as byte images within the budget, at least one for each image."""
    if isinstance(found, Tensor):
        found = Candidates(found)
    if not (isinstance(found, Candidates) and _is_well_formed(found, clean, classes)):
        raise AdvkeyError(
            f"{attack} must return advkey.Candidates: images of shape {tuple(clean.shape[1:])} as "
            f"bytes or 0–1 floats, made from the {len(clean)} images that it was given."
        )
    images, sources, targets = (part.detach().to(clean.device) for part in vars(found).values())
    originals = clean[sources]
    if images.is_floating_point():
        images = ball.to_bytes(torch.where(images.isfinite(), images * 255, originals), originals)
    elif (outside := ~ball.contains(images, originals)).any():
        images = images.index_put((outside,), ball.to_bytes(images[outside], originals[outside]))
    (missing,) = torch.where(sources.bincount(minlength=len(clean)) == 0)
    return Candidates(
        torch.cat([images, clean[missing]]),
        torch.cat([sources, missing]),
        torch.cat([targets, torch.full_like(missing, NO_TARGET)]),
    )


def _is_well_formed(found: Candidates, clean: Tensor, classes: int) -> bool:
    images = found.images
    return (
        images.shape[1:] == clean.shape[1:]
        and (images.dtype == torch.uint8 or images.is_floating_point())
        and all(
            indices.dtype == torch.int64
            and indices.shape == (len(images),)
            and bool(((start <= indices) & (indices < stop)).all())
            for indices, start, stop in (
                (found.sources, 0, len(clean)),
                (found.targets, NO_TARGET, classes),
            )
        )
    )
