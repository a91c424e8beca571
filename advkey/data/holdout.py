"""Stratified hold-outs, ordered by a hash so that no library's release can change them."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256

_SEED = "advkey split 1"


def hold_out(
    rows: Sequence[int], labels: Sequence[str], groups: Sequence[str] | None, count: int
) -> list[int]:
    """Choose `count` of `rows`, or the nearest that whole groups allow, emptying no class."""
    by_class: defaultdict[str, list[int]] = defaultdict(list)
    for row in rows:
        by_class[labels[row]].append(row)
    quotas = _quotas({label: len(members) for label, members in by_class.items()}, count)
    held: list[int] = []
    for label, members in by_class.items():
        units: defaultdict[str, list[int]] = defaultdict(list)
        for rank, row in enumerate(members):
            units[groups[row] if groups else str(rank)].append(row)
        missing = quotas[label]
        for name in sorted(units, key=lambda name: _lot(label, name))[:-1]:
            if 2 * missing < len(units[name]):
                break
            held += units[name]
            missing -= len(units[name])
    return sorted(held)


def _lot(*names: str) -> bytes:
    return sha256("\0".join((_SEED, *names)).encode(errors="backslashreplace")).digest()


def _quotas(sizes: dict[str, int], count: int) -> dict[str, int]:
    """Share `count` out by class size; the largest remainders round up."""
    total = sum(sizes.values())
    quotas = {label: count * size // total for label, size in sizes.items()}
    can_spare = [label for label, size in sizes.items() if quotas[label] + 1 < size]
    can_spare.sort(key=lambda label: (-(count * sizes[label] % total), _lot(label)))
    for label in can_spare[: count - sum(quotas.values())]:
        quotas[label] += 1
    return quotas
