"""Seeded damage. ADVKEY_FUZZ_SECONDS=30 gives each fuzz test that much CPU time."""

import os
import random
import time

from advkey.data.limits import MAX_IMAGES

HOSTILE = [
    *(None, True, -1, 0, 1, 2, 0.5, -0.5, MAX_IMAGES - 1, 2**31, 2**63, 10**400, 1e308, 1e-320),
    *("", "x", "os:getcwd", "\0", "\ud800", "$\\frac$", "/dev/zero", "../" * 2000, "x" * 5000),
    *([], [[]], [None], [1, 2, 3], ["a", "b"], {}, {"name": "x"}, [{}]),
]


def rounds(count):
    """Yield a generator for each round: `count` of them, or more for as long as was asked."""
    deadline = time.process_time() + float(os.environ.get("ADVKEY_FUZZ_SECONDS", 0))
    rng, done = random.Random(0), 0
    while done < count or time.process_time() < deadline:
        yield rng
        done += 1
    print(f"{done} rounds")


def mutated(data, rng):
    at = rng.randrange(min(len(data), rng.choice([16, len(data)])))
    junk = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff" * 4, bytes(4)])
    return rng.choice([data[:at], data + junk, *[data[:at] + junk + data[at + len(junk) :]] * 3])


def mutate_json(value, rng):
    """Replace or remove one entry, at any depth."""
    parent, key = rng.choice(list(_entries(value)))
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(HOSTILE)


def _entries(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _entries(value[key])
