"""What the decision-based attacks share: counted queries, starting points and a line search."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import KnowsQueries, Oracle
from advkey.attacks.neighbours import count_within, nearest_training_images
from advkey.attacks.task import Attempts, Task
from advkey.search.balls import TOLERANCE, per_image

_GROUP_VALUES = 2**22  # pixel values in the images that are attacked side by side
_POOL_VALUES = 2**28  # and in the training images that are searched for starts
_STARTS_TRIED = 40
_STARTS_COMPARED = 4
_BISECTIONS = 11


class Siege:
    """A group of images under attack, and the closest win that the victim has confirmed for each.

    `rows` are indices into the group. Points are floats in byte levels.
    """

    def __init__(self, oracle: Oracle, task: Task, owners: Tensor) -> None:
        self._oracle, self._owners, self._ball = oracle, owners, task.ball
        self.clean, self.labels = task.images[owners], task.labels[owners]
        self.rows = torch.arange(len(owners), device=owners.device)
        self.closest = self.clean.clone()
        self.distance = torch.full_like(owners, math.inf, dtype=torch.float64)
        budget = task.ball.budget
        self._close_enough = (budget.eps if budget.is_bounded else 1 / task.ball.unit) + TOLERANCE
        # Each pixel rounds up at its own fraction. Along a line they then change one at a time,
        # so a search can tell progress of less than a level.
        self._dither = torch.empty(self.clean.shape[1:], device=owners.device).uniform_(0.01, 0.99)

    @property
    def remaining(self) -> Tensor:
        """The queries left for each image: none once it needs no more."""
        return self._oracle.remaining[self._owners] * (self.distance > self._close_enough)

    def to_bytes(self, points: Tensor) -> Tensor:
        return (points + self._dither).clamp_(0, 255).to(torch.uint8)

    def ask(self, rows: Tensor, images: Tensor) -> Tensor:
        """Which images win. Rows may repeat, and the caller sees to the budget."""
        if not len(rows):
            return torch.zeros_like(rows, dtype=torch.bool)
        return wrong_and_accepted(self._oracle.ask(images, self._owners[rows]), self.labels[rows])

    def attempt(self, rows: Tensor, images: Tensor) -> Tensor:
        """Ask about one image a row and keep the closest wins. A row with no query left loses."""
        won = self.remaining[rows] > 0
        won[won.clone()] = self.ask(rows[won], images[won])
        rows, images = rows[won], images[won]
        distance = self._ball.distance(images, self.clean[rows])
        closer = distance < self.distance[rows]
        self.closest[rows[closer]], self.distance[rows[closer]] = images[closer], distance[closer]
        return won

    def bisect(self, rows: Tensor, far: Tensor) -> Tensor:
        """The last winning point met on the way from `far` to the clean image, else `far`.

        Wins need not form one stretch of the line, so this is a boundary, not always the first.
        """
        clean = self.clean[rows].float()
        change = far - clean
        reach = per_image(change.flatten(1).abs().amax(1))

        def point_at(share: Tensor) -> Tensor:
            if self._ball.budget.norm == "linf":
                return clean + change.clamp(-share * reach, share * reach)
            return clean + share * change

        share = torch.ones_like(reach)
        for halvings in range(1, _BISECTIONS + 1):
            nearer = share - 0.5**halvings
            won = self.attempt(rows, self.to_bytes(point_at(nearer)))
            share = nearer.where(per_image(won), share)
        return point_at(share)


# Given the rows that have a winning start, and those starts, it spends their queries.
Search = Callable[[Siege, Tensor, Tensor], None]


def besiege(knows: KnowsQueries, task: Task, search: Search) -> Attempts:
    """Each image's closest win, or the image itself if it has none, brought within the budget."""
    images = task.images.clone()
    everyone = torch.arange(len(images), device=images.device)
    for owners in everyone.split(count_within(_GROUP_VALUES, images)):
        siege = Siege(knows.oracle, task, owners)
        siege.attempt(siege.rows, siege.clean)
        starts = _find_starts(knows, siege)
        rows = siege.rows[siege.distance.isfinite() & (siege.remaining > 0)]
        if len(rows):
            search(siege, rows, starts[rows].float())
        images[owners] = task.ball.to_bytes(siege.closest, siege.clean)
    return Attempts.one_each(images)


def _find_starts(knows: KnowsQueries, siege: Siege) -> Tensor:
    """Of the first few candidates that win, the one whose line stays winning for longest.

    Noise, the usual start, is just what a defense rejects. Real images of other classes pass.
    """
    starts, found = siege.clean.clone(), torch.zeros_like(siege.rows)

    def consider(rows: Tensor, candidates: Tensor) -> None:
        before = siege.distance.clone()
        won = siege.attempt(rows, candidates)
        rows, candidates = rows[won], candidates[won]
        if len(rows):
            siege.bisect(rows, candidates)
            closer = siege.distance[rows] < before[rows]
            starts[rows[closer]] = candidates[closer]
            found[rows] += 1

    others = F.one_hot(siege.labels, knows.classes) == 0
    nearest = nearest_training_images(knows, siege.clean, others, _STARTS_TRIED, _POOL_VALUES)
    for neighbours in nearest.T:
        rows = siege.rows[found < _STARTS_COMPARED]
        consider(rows, knows.train_images[neighbours[rows].cpu()].to(starts.device))
    rows = siege.rows[found < _STARTS_COMPARED]
    consider(rows, torch.full_like(starts[rows], 255))  # the far end of RayS's own first ray
    return starts
