"""A training step as a CUDA graph: one launch in place of hundreds, with no compiler."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

Number = float | Tensor  # in a graph, a number that changes from step to step is a tensor
Step = Callable[[Tensor, Tensor, Number, Number], Tensor]  # images, labels and two numbers → loss

_EAGER_STEPS = 3  # in which optimisers and libraries set up what a graph must find in place


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: tuple[Tensor, Tensor, Tensor, Tensor]
    loss: Tensor


class Replayed:
    """As `step`, which must do the same for every batch of one size, and never wait for the GPU."""

    def __init__(self, step: Step, optimisers: Sequence[Optimizer]) -> None:
        self._step, self._optimisers, self._stream = step, optimisers, torch.cuda.Stream()
        self._taken: Counter[int] = Counter()
        self._graphs: dict[int, _Graph] = {}

    def __call__(self, images: Tensor, labels: Tensor, first: Number, second: Number) -> Tensor:
        self._taken[size := len(images)] += 1
        if self._taken[size] <= _EAGER_STEPS:
            return self._beside(images, labels, first, second)
        if size not in self._graphs:
            self._graphs[size] = self._capture(images, labels)
        graph, inputs, loss = self._graphs[size]
        inputs[0].copy_(images)
        inputs[1].copy_(labels)
        inputs[2].fill_(first)
        inputs[3].fill_(second)
        graph.replay()
        return loss

    def _beside(self, images: Tensor, labels: Tensor, first: Number, second: Number) -> Tensor:
        """On the stream that will be captured."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self._step(images, labels, first, second)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss

    def _capture(self, images: Tensor, labels: Tensor) -> _Graph:
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["capturable"] = True
        first, second = (torch.zeros((), device=images.device) for _ in range(2))
        graph, inputs = torch.cuda.CUDAGraph(), (images.clone(), labels.clone(), first, second)
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            loss = self._step(*inputs)
        return _Graph(graph, inputs, loss)
