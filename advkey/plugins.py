"""Finding code by name: ours from a registry, a user's as `module:attribute`."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from advkey.errors import AdvkeyError, require_known
from advkey.user_code import before_import, current_digest


def is_user_code(name: str) -> bool:
    return ":" in name


def import_object(path: str) -> Any:
    module, _, attribute = path.partition(":")
    return getattr(importlib.import_module(module), attribute)


def resolve(what: str, name: str, registry: Mapping[str, str]) -> Any:
    """Import what `name` stands for. Registries hold strings so that nothing loads before use."""
    if not is_user_code(name):
        return import_object(registry[require_known(what, name, registry)])
    # Last, so that a stray file in the working folder cannot shadow an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    before_import(name)
    try:
        return import_object(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise AdvkeyError(f"Cannot load the {what} '{name}': {error}.") from error


def require_trust(names: Iterable[str], trusted: bool) -> None:
    """Refuse to import code that only an artifact names, unless the user has vouched for it."""
    for name in names:
        if is_user_code(name) and not trusted:
            raise AdvkeyError(
                f"This file needs the code '{name}', and importing code runs it. "
                "If you trust it, add --trust-code (in Python, trust_code=True)."
            )


def source_digests(names: Iterable[str]) -> dict[str, str]:
    """Digest the source behind each user's name without importing it, so edits miss the cache."""
    return {name: current_digest(name) for name in sorted(set(names)) if is_user_code(name)}


def require_unchanged(digests: Mapping[str, str]) -> None:
    """A job may start long after its result was given a place in the cache."""
    if source_digests(digests) != digests:
        raise AdvkeyError(f"The code of {' or '.join(digests)} changed while this job waited.")


@contextmanager
def building(what: str, spec: Mapping[str, Any]) -> Iterator[None]:
    """Blame the spec, which came from a file, if one of our own classes cannot be built from it."""
    try:
        yield
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        if is_user_code(spec["name"]):
            raise  # its author needs the traceback
        raise AdvkeyError(
            f"Cannot build the {what} {spec!s:.200}. The file that describes it is damaged, "
            "or from a newer advkey."
        ) from error
