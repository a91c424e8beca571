"""The training loop for one member."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.console import detail, note, progress
from advkey.defenses.schedule import Schedule
from advkey.devices import at_once, fast_float32, has_fast_bfloat16
from advkey.errors import AdvkeyError
from advkey.manifests.records import History
from advkey.models.member import Member
from advkey.networks.fast import Whitening
from advkey.networks.network import Decoder
from advkey.store.scratch import Scratch
from advkey.training.augmentation import AUGMENTATIONS
from advkey.training.checkpoint import Checkpoint
from advkey.training.decoder import warm_up
from advkey.training.forward import fastest_forward
from advkey.training.graphs import Number, Replayed, Step
from advkey.training.objectives import OBJECTIVES, TrainingContext
from advkey.training.optimisers import build_optimisers
from advkey.training.watch import Watch
from advkey.transforms.base import has_faithful_gradient, is_built_in

_WARM_UP_STEPS = 20
_DECODER_STEPS = 2000
_VALUES_AUGMENTED_AT_ONCE = 1 << 20
_UNEVEN = 1.5  # times as many images in one class as in another
_RAMP_SHARE = 0.2  # of the run over which an objective hardens, since the full one can stall
_STEPS_THAT_REPAY_A_GRAPH = 100


@dataclass(frozen=True)
class Following:
    """How a run is watched and told of."""

    name: str
    scratch: Scratch
    validation: tuple[Tensor, Tensor] | None = None  # images and labels
    tell: Callable[[str], None] = detail  # of each epoch


def fit(
    member: Member,
    images: Tensor,
    labels: Tensor,
    schedule: Schedule,
    multi_bit: bool,
    following: Following,
) -> History | None:
    """Train `member` on its own device, going on from whatever the scratch holds of this run."""
    name, scratch = following.name, following.scratch
    device = member.codebook.device
    if device.type == "cuda" and images.nbytes < torch.cuda.mem_get_info(device)[0] // 4:
        images = images.to(device)
    labels = labels.to(images.device)
    steps_an_epoch = schedule.steps_an_epoch(len(images))
    member.network.train()
    total_steps = min(schedule.epochs * steps_an_epoch, schedule.steps or sys.maxsize)
    if member.table is not None and schedule.decoder == "learnt":
        warm_up(member, images, labels, schedule.noise, min(total_steps, _DECODER_STEPS))
    sample = images[torch.randperm(len(images))[:500]].to(device)
    _fit_fixed_layers(member, sample, schedule)
    if not any(weight.requires_grad for weight in member.network.parameters()):
        note(f"{name} has no trainable weights, so it stays as it is.")
        member.eval()
        return None
    needs_gradient = schedule.adversarial_eps and member.table is None
    if needs_gradient and not has_faithful_gradient(member.transform, sample[:32] / 255):
        raise AdvkeyError(
            "--adversarial needs a transform with a true gradient, and this has none."
        )

    in_bfloat16 = schedule.bfloat16 and has_fast_bfloat16(device)
    dtype = torch.bfloat16 if in_bfloat16 else torch.float32
    optimisers = build_optimisers(member, schedule, dtype)
    augment, objective = AUGMENTATIONS[schedule.augmentation], OBJECTIVES[schedule.objective]
    codebook = member.codebook if multi_bit else None
    context = TrainingContext(member, fastest_forward(member), schedule, codebook, in_bfloat16)
    groups = [(group, group["lr"]) for each in optimisers for group in each.param_groups]

    def batches(count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Small batches are augmented several at a time, as each call has a fixed cost."""
        order = _shuffled(labels, schedule.balanced).tensor_split(steps_an_epoch)
        together = max(
            1, at_once(_VALUES_AUGMENTED_AT_ONCE, device) // (len(order[0]) * images[0].numel())
        )
        for start in range(0, count, together):
            group = order[start : min(start + together, count)]
            chosen = torch.cat(group)
            inputs, targets = augment(images[chosen].to(device)), labels[chosen].to(device)
            # Dealt in turn, since an augmentation may treat the halves of its input differently.
            for at in range(len(group)):
                yield inputs[at :: len(group)].contiguous(), targets[at :: len(group)]

    def one_step(inputs: Tensor, targets: Tensor, ramp: Number, rate_factor: Number) -> Tensor:
        loss = objective(context, inputs, targets, ramp)
        member.zero_grad()
        loss.backward()
        for group, rate in groups:
            group["lr"] = rate * rate_factor
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    take: Step = one_step
    if total_steps >= _STEPS_THAT_REPAY_A_GRAPH and _can_replay(member, schedule):
        take = Replayed(one_step, optimisers)
    watch = following.validation and Watch(context, *following.validation, len(images))
    checkpoint = Checkpoint(scratch, name, member.network, optimisers, watch)
    with progress(name, total_steps) as advance, fast_float32(device):
        advance(taken := checkpoint.restore())
        for first in range(taken, total_steps, steps_an_epoch):
            if watch and first >= _RAMP_SHARE * total_steps and watch.has_collapsed:
                break
            epoch, total = first // steps_an_epoch + 1, torch.zeros((), device=device)
            for step, batch in enumerate(batches(min(steps_an_epoch, total_steps - first)), first):
                ramp = min(1.0, (step + 1) / total_steps / _RAMP_SHARE)
                total += take(
                    *batch, ramp, _rate_factor(schedule, steps_an_epoch, total_steps, step)
                )
                advance(1)
            if not all(value.isfinite().all() for value in [total, *member.network.parameters()]):
                scratch.clear()
                raise AdvkeyError(
                    f"Training diverged in epoch {epoch}, and nothing was "
                    "saved. Try another --seed, --arch or --schedule."
                )
            figures = watch and watch.record(float(total) / (step + 1 - first))
            if figures:
                epochs = -(-total_steps // steps_an_epoch)
                following.tell(f"{name}, epoch {epoch} of {epochs}: {figures}.")
            checkpoint.save(steps=step + 1)
    member.eval()
    return watch.finish(name) if watch else None


def _shuffled(labels: Tensor, balanced: bool) -> Tensor:
    """An epoch's images. To balance them, rare classes repeat and common ones are sampled."""
    order, counts = torch.randperm(len(labels), device=labels.device), labels.bincount()
    if not (balanced and counts.max() >= _UNEVEN * counts[counts > 0].min()):
        return order
    by_class = [
        rows
        for rows in order[labels[order].argsort(stable=True)].split(counts.tolist())
        if len(rows)
    ]
    share = -(-len(labels) // len(by_class))
    chosen = torch.cat([rows.repeat(-(-share // len(rows)))[:share] for rows in by_class])
    return chosen[torch.randperm(len(chosen), device=labels.device)[: len(labels)]]


def _can_replay(member: Member, schedule: Schedule) -> bool:
    """Not a user's code, which may draw or branch on the host, nor a detector's uneven batches."""
    is_ours = member.network.is_built_in and is_built_in(member.transform)
    return member.codebook.is_cuda and is_ours and schedule.objective != "detector"


def _rate_factor(schedule: Schedule, steps_an_epoch: int, total_steps: int, step: int) -> float:
    if schedule.decay == "halving":
        return math.pow(0.5, step // (100 * steps_an_epoch))
    if schedule.decay == "linear":
        return min((step + 1) / _WARM_UP_STEPS, 1 - step / total_steps)
    return 1.0


def _fit_fixed_layers(member: Member, sample: Tensor, schedule: Schedule) -> None:
    """Set the layers that are solved for and not learnt."""
    front = member.network.front
    if isinstance(front, Decoder) and schedule.decoder == "fitted" and member.table is not None:
        front.fit(member.table / 255, member.config.undone_table().to(sample.device))
    for layer in member.network.modules():
        if isinstance(layer, Whitening):
            layer.fit(member.features(sample).detach())
