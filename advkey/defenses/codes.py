"""Multi-bit labels: choosing their size, and drawing a codebook from a key."""

from itertools import count
from math import comb

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream

ANY_WEIGHT = 0
_FEWEST_BITS = 4
_MOST_BITS = 1024


def choose_code(classes: int, bits: int | None, weight: int | None) -> dict[str, int]:
    """Fill in what is missing with the shortest, most balanced code that has room."""
    if not 0 <= (weight or 0) < _MOST_BITS or not (bits is None or 1 <= bits <= _MOST_BITS):
        raise AdvkeyError(f"--code-bits must be 1 to {_MOST_BITS}, and --code-weight below that.")
    if bits is None:
        bits = next(n for n in count(_FEWEST_BITS) if _capacity(n, weight) >= classes)
    if weight is None:
        weight = bits // 2 if _capacity(bits, None) >= classes else ANY_WEIGHT
    if _capacity(bits, weight) < classes:
        raise AdvkeyError(
            f"{bits} bits with weight {weight} give {_capacity(bits, weight)} codes, and there "
            f"are {classes} classes. Raise --code-bits, or allow any weight with --code-weight 0."
        )
    return {"bits": bits, "weight": weight}


def draw_codebook(stream: KeyStream, classes: int, bits: int, weight: int) -> list[tuple[int, ...]]:
    """A distinct random code for each class."""
    codes: dict[tuple[int, ...], None] = {}
    while len(codes) < classes:
        chosen = stream.permutation(bits) < weight if weight else stream.signs(bits) > 0
        codes[tuple(map(int, chosen))] = None
    return list(codes)


def _capacity(bits: int, weight: int | None) -> int:
    if weight == ANY_WEIGHT:
        return (1 << bits) - 1  # at least one pattern must be left to mean "invalid"
    return comb(bits, bits // 2 if weight is None else weight)
