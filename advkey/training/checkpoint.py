"""Everything that a run needs to go on from the end of an epoch as if it had never stopped."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from advkey.store.artifact import section
from advkey.store.scratch import Scratch
from advkey.training.watch import Watch


@dataclass(frozen=True)
class Checkpoint:
    scratch: Scratch
    label: str
    network: nn.Module
    optimisers: Sequence[Optimizer]
    watch: Watch | None

    def save(self, steps: int) -> None:
        network, optimisers = self.network, self.optimisers
        state = {"steps": torch.tensor(steps), "random": torch.get_rng_state()}
        if (device := next(network.parameters()).device).type == "cuda":
            state["cuda_random"] = torch.cuda.get_rng_state(device)
        state |= network.state_dict(prefix="network.")
        if self.watch:
            state |= {f"watch.{name}": value for name, value in self.watch.state_dict().items()}
        for name, parameter in network.named_parameters():
            for optimiser in optimisers:
                for part, value in optimiser.state.get(parameter, {}).items():
                    state[f"optimiser.{name}/{part}"] = value
        self.scratch.save(self.label, state)

    def restore(self) -> int:
        """Return the steps already taken."""
        network, optimisers = self.network, self.optimisers
        if (state := self.scratch.load(self.label)) is None:
            return 0
        network.load_state_dict(section(state, "network."))
        if self.watch:
            self.watch.load_state_dict(section(state, "watch."))
        names = {parameter: name for name, parameter in network.named_parameters()}
        for optimiser in optimisers:
            for parameter in (p for group in optimiser.param_groups for p in group["params"]):
                parts = section(state, f"optimiser.{names[parameter]}/")
                optimiser.state[parameter] = {n: _like(parameter, v) for n, v in parts.items()}
        torch.set_rng_state(state["random"])
        if (device := next(network.parameters()).device).type == "cuda" and "cuda_random" in state:
            torch.cuda.set_rng_state(state["cuda_random"], device)
        return int(state["steps"])


def _like(parameter: Tensor, value: Tensor) -> Tensor:
    """A fused optimiser takes its state to be laid out in memory as the parameter is."""
    if value.shape != parameter.shape:
        return value.to(parameter.device)
    return torch.empty_like(parameter).copy_(value)
