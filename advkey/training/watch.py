"""Following a run on validation images: its history, its best weights, and its collapse."""

import math
from dataclasses import astuple, replace

import torch
from torch import Tensor

from advkey.console import note
from advkey.devices import seeded
from advkey.intervals import wilson
from advkey.manifests.records import Epoch, History
from advkey.models.batches import batch_size
from advkey.store.artifact import section
from advkey.training.objectives import TrainingContext

_FEWEST_IMAGES, _MOST_IMAGES = 100, 1000
_TRAINING_IMAGES_FOR_ONE = 50  # so that watching takes a few hundredths of the time
_ATTACK_STEPS = 10
_COLLAPSED = 1 / 3  # of the best robust accuracy


class Watch:
    def __init__(
        self, context: TrainingContext, images: Tensor, labels: Tensor, training_images: int
    ) -> None:
        count = min(_MOST_IMAGES, max(_FEWEST_IMAGES, training_images // _TRAINING_IMAGES_FOR_ONE))
        with seeded("watch"):
            chosen, device = torch.randperm(len(images))[:count], context.member.codebook.device
        self._images, self._labels = images[chosen].to(device), labels[chosen].to(device)
        thorough = replace(context.schedule, inner_steps=_ATTACK_STEPS)
        self._context, self._network = replace(context, schedule=thorough), context.member.network
        self._is_adversarial = context.schedule.objective == "adversarial"
        self._commonest = int(self._labels.bincount().max()) / len(self._labels)
        self._epochs: list[Epoch] = []
        self._best: dict[str, Tensor] = {}

    def record(self, loss: float) -> str:
        """Measure the epoch that has just ended, and return its figures in words."""
        with seeded("watch"):
            shares = self._accuracy(False), self._accuracy(True) if self._is_adversarial else None
        self._epochs.append(epoch := Epoch(loss, *shares))
        if self._is_adversarial and self._best_epoch == len(self._epochs):
            self._best = {name: v.clone() for name, v in self._network.state_dict().items()}
        robust = f", {epoch.robust_accuracy:.1%} under attack" if self._is_adversarial else ""
        return f"loss {loss:.3f}, validation accuracy {epoch.accuracy:.1%}{robust}"

    @property
    def has_collapsed(self) -> bool:
        """As in catastrophic overfitting, where it learns to foil its own short attack."""
        return self._has_declined and self._robust(0) < _COLLAPSED * self._robust(self._best_epoch)

    def finish(self, name: str) -> History:
        """Go back to the best weights, unless chance explains their lead."""
        last = len(self._epochs)
        kept = self._best_epoch if self._has_declined else last
        if kept != last:
            self._network.load_state_dict(self._best)
            ending = "collapsed, so training stopped" if self.has_collapsed else "fell"
            note(
                f"{name}'s accuracy under attack {ending}. It keeps the weights of epoch {kept}, "
                f"which had {self._robust(kept):.1%} where the last had {self._robust(0):.1%}."
            )
        return History(self._epochs, kept)

    def state_dict(self) -> dict[str, Tensor]:
        rows = [[math.nan if x is None else x for x in astuple(each)] for each in self._epochs]
        best = {f"best.{name}": value for name, value in self._best.items()}
        return best | {"epochs": torch.tensor(rows, dtype=torch.float64)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._best, rows = section(state, "best."), state["epochs"].tolist()
        self._epochs = [Epoch(*(x for x in row if not math.isnan(x))) for row in rows]

    @property
    def _best_epoch(self) -> int:
        """Of those that beat a constant answer, which no attack can move."""
        count = len(self._labels)
        learnt = [
            number
            for number, epoch in enumerate(self._epochs, 1)
            if wilson(epoch.accuracy * count, count)[0] > self._commonest
        ]
        return max(reversed(learnt), key=self._robust, default=0)

    @property
    def _has_declined(self) -> bool:
        if not self._best:
            return False
        count = len(self._labels)
        best, last = (wilson(self._robust(n) * count, count) for n in (self._best_epoch, 0))
        return last[1] < best[0]

    def _robust(self, epoch: int) -> float:
        """Counting from 1, so that 0 is the last."""
        return self._epochs[epoch - 1].robust_accuracy or 0.0

    def _accuracy(self, attacked: bool) -> float:
        context, right = self._context, 0
        size = batch_size(self._images, self._images.device, context.schedule.batch_size)
        self._network.eval()
        for images, labels in zip(self._images.split(size), self._labels.split(size), strict=True):
            if attacked:
                images = context.attacked(images, context.wrongness(labels), 1.0)
            with torch.no_grad():
                right += int((context.member.likeliest(context.logits(images)) == labels).sum())
        self._network.train()
        return right / len(self._labels)


def warn_unless_robust(name: str, history: History | None, labels: Tensor) -> None:
    """Warn if, under attack, it does no better than always answering the commonest of `labels`."""
    robust = history.epochs[history.kept - 1].robust_accuracy if history else None
    if robust is not None and robust <= int(labels.bincount().max()) / len(labels):
        note(
            f"{name} has not become robust: a short attack leaves it right on {robust:.1%}. "
            "Try more --epochs, or a smaller --adversarial."
        )
