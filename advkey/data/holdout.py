"""Stratified hold-outs, ordered by a hash so that no library's release can change them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from hashlib import sha256

_SEED = "advkey split 1"


def hold_out(
    rows: Sequence[int], labels: Sequence[str], groups: Sequence[Hashable] | None, count: int
) -> list[int]:
    """Choose `count` of `rows`, or the nearest that whole groups allow.

    Every class that can spare an image gives at least one, and none is emptied. A group may span
    classes.
    """
    ranks: dict[int, int] = {}
    left: Counter[str] = Counter()
    units: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row in rows:
        ranks[row] = left[labels[row]]
        left[labels[row]] += 1
        units[row if groups is None else groups[row]].append(row)
    by_class: defaultdict[str, list[tuple[bytes, list[int]]]] = defaultdict(list)
    for group, unit in units.items():
        # A track, named CLASS/TRACK, draws its lot by its own name. Any other unit by its rank.
        name = group.rpartition("/")[2] if isinstance(group, str) else str(ranks[unit[0]])
        for label in {labels[row] for row in unit}:
            by_class[label].append((_lot(label, name), unit))

    quotas, held = _quotas(left, count), set()
    taken: Counter[str] = Counter()

    def take(unit: list[int]) -> None:
        shares = Counter(labels[row] for row in unit)
        if unit[0] not in held and all(taken[name] + n < left[name] for name, n in shares.items()):
            held.update(unit)
            taken.update(shares)

    for label in sorted(left, key=lambda label: (left[label], label)):  # the rarest choose first
        drawn = [unit for _, unit in sorted(by_class[label])]
        for unit in drawn:
            if taken[label] >= quotas[label]:
                break
            if sum(labels[row] == label for row in unit) <= 2 * (quotas[label] - taken[label]):
                take(unit)
        for unit in () if taken[label] else sorted(drawn, key=len):
            if not taken[label]:
                take(unit)
    return sorted(held)


def _lot(*names: str) -> bytes:
    return sha256("\0".join((_SEED, *names)).encode(errors="backslashreplace")).digest()


def _quotas(sizes: Mapping[str, int], count: int) -> dict[str, int]:
    """Share `count` out by class size; the largest remainders round up."""
    total = sum(sizes.values())
    quotas = {label: count * size // total for label, size in sizes.items()}
    can_spare = [label for label, size in sizes.items() if quotas[label] + 1 < size]
    can_spare.sort(key=lambda label: (-(count * sizes[label] % total), _lot(label)))
    for label in can_spare[: count - sum(quotas.values())]:
        quotas[label] += 1
    return quotas
