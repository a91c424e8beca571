"""What the decision-based attacks share: counted queries, starting points and a line search."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.base import Candidates
from advkey.attacks.constraints import TOLERANCE, Constraint, constraint_for, per_image
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import (
    Knowledge,
    KnowsQueries,
    Oracle,
    count_within,
    nearest_training_images,
)
from advkey.attacks.outlook import Outlook
from advkey.console import in_turn, report_done
from advkey.threat import ThreatModel

_GROUP_VALUES = 2**22  # pixel values in the images that are attacked side by side
_POOL_VALUES = 2**28  # and in the training images that are searched for starts
_STARTS_TRIED = 40
_STARTS_COMPARED = 4
_BISECTIONS = 11


class DecisionSearch:
    """A group of images under attack, and the closest win that the victim has confirmed for each.

    `rows` are indices into the group. Points are floats in byte levels.
    """

    def __init__(
        self, oracle: Oracle, ball: Constraint, clean: Tensor, labels: Tensor, owners: Tensor
    ) -> None:
        self._oracle, self._owners, self.ball = oracle, owners, ball
        self.clean, self.labels = clean, labels
        self.rows = torch.arange(len(owners), device=owners.device)
        self.closest = self.clean.clone()
        self.distance = torch.full_like(owners, math.inf, dtype=torch.float64)
        self._close_enough = (
            ball.threat.eps if ball.threat.is_bounded else 1 / ball.unit
        ) + TOLERANCE
        self._is_hopeful = torch.ones_like(owners, dtype=torch.bool)
        self._at_last_look, self._outlook = self.distance.clone(), Outlook()
        # Each pixel rounds up at its own fraction. Along a line they then change one at a time,
        # so a search can tell progress of less than a level.
        self._dither = torch.empty(self.clean.shape[1:], device=owners.device).uniform_(0.01, 0.99)

    @property
    def remaining(self) -> Tensor:
        """The queries left for each image: none once it needs no more, or is given up."""
        is_going = self._is_hopeful & (self.distance > self._close_enough)
        return self._oracle.remaining[self._owners] * is_going

    def give_up_hopeless(self) -> None:
        """Under a budget, drop the images whose distance is shrinking too slowly to meet it."""
        is_going = (self.remaining > 0) & self.distance.isfinite()
        if not is_going.any():
            return
        done = int(self._oracle.spent[self._owners][is_going].min()) / self._oracle.limit
        report_done(done)
        if self.ball.threat.is_bounded and self._outlook.is_due(done):
            now = self.distance.log()
            gaps, gains = now - math.log(self._close_enough), self._at_last_look - now
            self._is_hopeful[is_going] = self._outlook.within_reach(
                gaps[is_going], gains[is_going], done
            )
            self._at_last_look = now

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
        distance = self.ball.distance(images, self.clean[rows])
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
            if self.ball.threat.norm == "linf":
                return clean + change.clamp(-share * reach, share * reach)
            return clean + share * change

        share = torch.ones_like(reach)
        for halvings in range(1, _BISECTIONS + 1):
            nearer = share - 0.5**halvings
            won = self.attempt(rows, self.to_bytes(point_at(nearer)))
            share = nearer.where(per_image(won), share)
        return point_at(share)


class DecisionBased(ABC):
    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        """Each image's closest win, or the image itself if it has none, within the budget."""
        assert isinstance(knowledge, KnowsQueries)
        found, ball = images.clone(), constraint_for(threat, images.shape[1:])
        everyone = torch.arange(len(images), device=images.device)
        for owners in in_turn(everyone.split(count_within(_GROUP_VALUES, images))):
            search = DecisionSearch(knowledge.oracle, ball, images[owners], labels[owners], owners)
            search.attempt(search.rows, search.clean)
            starts = _find_starts(knowledge, search)
            rows = search.rows[search.distance.isfinite() & (search.remaining > 0)]
            if len(rows):
                self.refine(search, rows, starts[rows].float())
            found[owners] = ball.to_bytes(search.closest, search.clean)
        return Candidates(found)

    @abstractmethod
    def refine(self, search: DecisionSearch, rows: Tensor, starts: Tensor) -> None:
        """Spend the queries of the rows that have a winning start."""


def _find_starts(knows: KnowsQueries, search: DecisionSearch) -> Tensor:
    """Of the first few candidates that win, the one whose line stays winning for longest.

    Noise, the usual start, is just what a defense rejects. Real images of other classes pass.
    """
    starts, found = search.clean.clone(), torch.zeros_like(search.rows)

    def consider(rows: Tensor, candidates: Tensor) -> None:
        before = search.distance.clone()
        won = search.attempt(rows, candidates)
        rows, candidates = rows[won], candidates[won]
        if len(rows):
            search.bisect(rows, candidates)
            closer = search.distance[rows] < before[rows]
            starts[rows[closer]] = candidates[closer]
            found[rows] += 1

    others = F.one_hot(search.labels, knows.classes) == 0
    nearest = nearest_training_images(knows, search.clean, others, _STARTS_TRIED, _POOL_VALUES)
    for neighbours in nearest.T:
        rows = search.rows[found < _STARTS_COMPARED]
        consider(rows, knows.train_images[neighbours[rows].cpu()].to(starts.device))
    rows = search.rows[found < _STARTS_COMPARED]
    consider(rows, torch.full_like(starts[rows], 255))  # the far end of RayS's own first ray
    return starts
