"""Without the key: search a transform's discrete secrets for those that suit the frozen network.

A small secret that is used many times over, as a block's permutation is, gives way to swaps and
flips one at a time. Those are made to what the transform draws from its stream, so that its own
code need not be understood, or failing that, to its buffers.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from advkey.attacks.objective import gradients
from advkey.audit.bpda import Draw
from advkey.keys import KeyStream

_LONGEST_ORDER = 256
_MOST_BITS = 4096
_SCREENED = 600  # moves a round, by a first-order estimate that needs no pass of the network
_PATIENCE = 40  # moves in a row that fail before a round ends
_PASSES = 2500  # of the network, in all
_MOST_STARTS = 8


class _Move(NamedTuple):
    """Swap two entries, or with only one, reflect it. Either undoes itself."""

    values: Tensor
    first: int
    second: int | None = None
    total: float = 0.0  # of a value and its reflection

    def make(self) -> None:
        values, first, second, total = self
        if second is None:
            values[first] = total - values[first].item()
        else:
            values[[first, second]] = values[[second, first]]


def search_key(draw: Draw, images: Tensor, loss: Callable[[Tensor], Tensor]) -> nn.Module | None:
    """The transform whose output for `images` has the least `loss`, if it has such secrets."""
    best, least, passes = None, math.inf, _PASSES
    for _ in range(_MOST_STARTS):
        current, moves = _secrets(draw, bytes(torch.randint(256, (16,)).tolist()))
        if not moves:
            return None
        reached, passes = _climb(lambda: current()(images.clone()), moves, loss, passes)  # noqa: B023
        is_confirmed = math.isclose(reached, least, rel_tol=1e-4)  # two starts have ended alike
        if reached < least:
            best, least = current(), reached
        if is_confirmed or passes <= 0:
            break
    return best


def _climb(
    output: Callable[[], Tensor], moves: list[_Move], loss: Callable[[Tensor], Tensor], passes: int
) -> tuple[float, int]:
    """Keep each move that lowers the loss, the likeliest first. Returns it, and the passes left."""
    is_thorough = False
    while True:
        now = output().detach().requires_grad_()
        (gradient,) = gradients(value := loss(now), [now])
        least, kept, failures = value.item(), 0, 0
        with torch.no_grad():
            screened = []
            for index in torch.randperm(len(moves))[:_SCREENED].tolist():
                (move := moves[index]).make()
                if (change := output() - now).any():
                    screened.append(((change * gradient).sum().item(), move))
                move.make()
            for _, move in sorted(screened, key=lambda pair: pair[0]):
                if passes <= 0 or (failures >= _PATIENCE and not is_thorough):
                    break
                move.make()
                passes -= 1
                if (tried := loss(output()).item()) < least:
                    least, kept, failures = tried, kept + 1, 0
                else:
                    move.make()
                    failures += 1
        if passes <= 0 or (is_thorough and not kept):
            return least, passes
        is_thorough = not kept


def _secrets(draw: Draw, subkey: bytes) -> tuple[Callable[[], nn.Module], list[_Move]]:
    """A random key's transform, as a function of secrets that the moves change in place."""
    stream = _EditableStream(subkey)
    transform = draw(stream)
    if stream.moves:
        return lambda: draw(stream.replayed()), stream.moves
    moves = []
    for values in (buffer.view(-1) for buffer in transform.buffers() if buffer.is_contiguous()):
        distinct = values.unique()
        if len(distinct) == 2:
            moves += _flips(values, float(distinct.sum()))
        elif not values.is_floating_point() and len(distinct) == len(values):
            moves += _swaps(values)
    return lambda: transform, moves


def _swaps(values: Tensor) -> list[_Move]:
    count = len(values) * (len(values) <= _LONGEST_ORDER)
    return [_Move(values, *pair) for pair in combinations(range(count), 2)]


def _flips(values: Tensor, total: float) -> list[_Move]:
    return [
        _Move(values, at, None, total) for at in range(len(values) * (len(values) <= _MOST_BITS))
    ]


class _EditableStream(KeyStream):
    """Keeps the uniform numbers behind its draws, and gives them again as they now stand."""

    def __init__(self, subkey: bytes) -> None:
        super().__init__(subkey)
        self.moves: list[_Move] = []
        self._kept: dict[int, NDArray[np.float64]] = {}
        self._uses = {"swaps", "flips"}  # of the next numbers, if the caller has not said

    def replayed(self) -> _EditableStream:
        self._draws = 0
        return self

    def uniform(self, *shape: int) -> NDArray[np.float64]:
        fresh, uses = super().uniform(*shape), self._uses
        if self._draws not in self._kept:
            self._kept[self._draws] = fresh
            values = torch.from_numpy(fresh).view(-1)
            self.moves += _swaps(values) if "swaps" in uses else []
            self.moves += _flips(values, 1.0) if "flips" in uses else []
        kept = self._kept[self._draws]
        return kept.copy() if kept.shape == fresh.shape else fresh

    def permutation(self, count: int) -> NDArray[np.int64]:
        with self._used_for("swaps"):
            return super().permutation(count)

    def signs(self, *shape: int) -> NDArray[np.float32]:
        with self._used_for("flips"):
            return super().signs(*shape)

    def normal(self, *shape: int) -> NDArray[np.float64]:
        with self._used_for():
            return super().normal(*shape)

    @contextmanager
    def _used_for(self, *uses: str) -> Iterator[None]:
        usual, self._uses = self._uses, set(uses)
        yield
        self._uses = usual
