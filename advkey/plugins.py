"""Finding code by name: ours from a registry, a user's as `module:attribute`."""

import hashlib
import importlib
import importlib.machinery
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from advkey.errors import AdvkeyError, require_known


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
    return {name: _source_digest(name) for name in sorted(set(names)) if is_user_code(name)}


def _source_digest(name: str) -> str:
    top_level = name.partition(":")[0].partition(".")[0]
    spec = importlib.machinery.PathFinder.find_spec(top_level, [*sys.path, str(Path.cwd())])
    if spec is None and top_level in sys.modules:
        spec = sys.modules[top_level].__spec__
    if spec is None:
        raise AdvkeyError(
            f"Cannot find the module of '{name}'. Put it in the working folder or on PYTHONPATH."
        )
    folders = spec.submodule_search_locations or []
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    digest = hashlib.sha256()
    for file in files or ([Path(spec.origin)] if spec.has_location and spec.origin else []):
        digest.update(file.read_bytes())
    return digest.hexdigest()
