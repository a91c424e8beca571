"""How many images to run at once."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from advkey.devices import at_once, seeded

_PIXELS = 200_000  # on a CPU, so few keep a layer's output in the cache for the next
_MOST_HALVINGS = 12


class _Sizing(NamedTuple):
    chosen: int | None  # by the user
    halvings: int


_sizing: ContextVar[_Sizing | None] = ContextVar("sizing", default=None)


def batch_size(
    images: Tensor, device: torch.device, most: int | None = None, draws: int = 1
) -> int:
    """For images like these, if `most` fit in memory and each is run `draws` times."""
    chosen, halvings = _sizing.get() or _Sizing(None, 0)
    size = at_once(_PIXELS, device) // (images.shape[2] * images.shape[3] * draws)
    return max(1, (chosen or min(size, most or size)) >> halvings)


def halving_batches[Result](work: Callable[[], Result], chosen: int | None = None) -> Result:
    """Do `work`, and again with batches half as large whenever a GPU's memory runs out."""
    for halvings in range(_MOST_HALVINGS if _sizing.get() is None else 0):
        token = _sizing.set(_Sizing(chosen, halvings))
        try:
            return work()
        except torch.OutOfMemoryError:
            if halvings == _MOST_HALVINGS - 1:
                raise
        finally:
            _sizing.reset(token)
    return work()  # within other such work, which would start again as a whole


@torch.no_grad()
def images_that_fit(run: Callable[[Tensor], object], image: Tensor) -> int:
    """In half of a GPU's free memory, if all that `run` makes of each is kept for a gradient."""
    made = []
    for copies in (1, 1, 2):  # the first pass may fill caches
        with seeded("measure"), _Allocations() as allocations:
            run(image.repeat(copies, 1, 1, 1))
        made.append(allocations.total)
    device = image.device
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    count = (torch.cuda.mem_get_info(device)[0] + spare) // 2 // max(1, made[2] - made[1])
    # A power of two, so that the batches, and with them the random draws, seldom change.
    return 1 << max(0, count.bit_length() - 1)


class _Allocations(TorchFunctionMode):
    total = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result._base is None and not (args and result is args[0]):
            self.total += result.nbytes
        return result
