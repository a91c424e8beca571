"""The training loop for one member."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from advkey.defenses.member import Member
from advkey.devices import has_fast_bfloat16
from advkey.errors import AdvkeyError
from advkey.networks.fast import Whitening
from advkey.networks.network import Decoder
from advkey.training.augmentation import AUGMENTATIONS
from advkey.training.objectives import label_loss, worst_case
from advkey.training.optimisers import build_optimisers
from advkey.training.schedules import Schedule
from advkey.transforms.base import has_faithful_gradient

_WARM_UP_STEPS = 20
_RAMP_SHARE = 0.3  # of the run over which ε grows, since the full ε from the start can stall


def fit(
    member: Member,
    images: Tensor,
    labels: Tensor,
    schedule: Schedule,
    multi_bit: bool,
    advance: Callable[[int], None],
) -> None:
    """Train `member` on its own device, calling `advance` with the size of each batch."""
    device = member.codebook.device
    if device.type == "cuda" and images.nbytes < torch.cuda.mem_get_info(device)[0] // 4:
        images = images.to(device)
    labels = labels.to(images.device)
    # Equal batches, so that batch norm never meets a last batch of one image.
    steps_an_epoch = max(1, len(images) // schedule.batch_size)
    member.network.train()
    sample = images[torch.randperm(len(images))[:500]].to(device)
    _fit_fixed_layers(member, sample, schedule)
    needs_gradient = schedule.adversarial_eps and member.table is None
    if needs_gradient and not has_faithful_gradient(member.transform, sample[:32] / 255):
        raise AdvkeyError(
            "--adversarial needs a transform with a true gradient, and this has none."
        )

    in_bfloat16 = schedule.bfloat16 and has_fast_bfloat16(device)
    dtype = torch.bfloat16 if in_bfloat16 else torch.float32
    optimisers = build_optimisers(member.network, schedule, dtype)
    decay = partial(_rate_factor, schedule, steps_an_epoch)
    schedulers = [LambdaLR(optimiser, decay) for optimiser in optimisers]
    augment = AUGMENTATIONS[schedule.augmentation]
    codebook = member.codebook if multi_bit else None

    for epoch in range(schedule.epochs):
        total = torch.zeros((), device=device)
        order = torch.randperm(len(images), device=images.device)
        for step, batch in enumerate(order.tensor_split(steps_an_epoch), epoch * steps_an_epoch):
            inputs, wanted = (
                augment(images.index_select(0, batch).to(device)),
                labels[batch].to(device),
            )
            if schedule.adversarial_eps:
                ramp = min(1, (step + 1) / (_RAMP_SHARE * schedule.epochs * steps_an_epoch))
                inputs = worst_case(
                    member, inputs, wanted, ramp * schedule.adversarial_eps, multi_bit
                )
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits = member(inputs, schedule.noise)
            loss = label_loss(logits.float(), wanted, codebook, schedule.smoothing)
            member.zero_grad()
            loss.backward()
            for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
                optimiser.step()
                scheduler.step()
            total += loss.detach()
            advance(len(batch))
        if not all(value.isfinite().all() for value in [total, *member.network.parameters()]):
            raise AdvkeyError(
                f"Training diverged in epoch {epoch + 1}, and nothing was saved. "
                "Try another --seed, --arch or --schedule."
            )
    member.eval()


def _rate_factor(schedule: Schedule, steps_an_epoch: int, step: int) -> float:
    if schedule.decay == "halving":
        return math.pow(0.5, step // (100 * steps_an_epoch))
    if schedule.decay == "linear":
        return min((step + 1) / _WARM_UP_STEPS, 1 - step / (schedule.epochs * steps_an_epoch))
    return 1.0


def _fit_fixed_layers(member: Member, sample: Tensor, schedule: Schedule) -> None:
    """Set the layers that are solved for and not learnt."""
    front = member.network.front
    if isinstance(front, Decoder) and schedule.decoder == "fitted" and member.table is not None:
        front.fit(member.table / 255, member.blueprint.undone_table().to(sample.device))
    for layer in member.network.modules():
        if isinstance(layer, Whitening):
            layer.fit(member.features(sample))
