"""Finding code by name: ours, a pip package's by its entry point, a user's as `module:name`."""

import importlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from advkey.errors import AdvkeyError, require_known
from advkey.schema import Setting
from advkey.user_code import current_digest

TIMM_PREFIX = "timm:"


class Registry(dict[str, str]):
    """Our own parts of one kind, as `module:name` strings so that nothing loads before use."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        super().__init__(built_in)
        self.kind = kind

    def names(self) -> list[str]:
        """Ours, and then those of installed packages."""
        return list(self | self._installed())

    def known(self, name: str) -> str:
        return name if name in self else require_known(self.kind, name, self.names())

    def load(self, name: str) -> Any:
        if name in self:
            return import_object(self[name])
        return import_foreign(self.kind, self._foreign_path(name))

    def source_digests(self, names: Iterable[str]) -> dict[str, str]:
        """Of the code behind those that are not ours, so that a change to it misses the cache."""
        return source_digests(self._foreign_path(name) for name in names if name not in self)

    def _foreign_path(self, name: str) -> str:
        return name if is_user_code(name) else self._installed()[self.known(name)]

    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # slow, and our own names have no use for it

        points = entry_points(group=f"advkey.{self.kind}s")
        return {point.name: ":".join(filter(None, [point.module, point.attr])) for point in points}


def is_user_code(name: str) -> bool:
    return ":" in name and not is_timm(name)


def is_timm(name: str) -> bool:
    return name.startswith(TIMM_PREFIX)


def import_object(path: str) -> Any:
    module, _, attribute = path.partition(":")
    found = importlib.import_module(module)
    return getattr(found, attribute) if attribute else found


def import_foreign(kind: str, path: str) -> Any:
    """Import code that is not advkey's, with a message if that fails."""
    # Last, so that a stray file in the working folder cannot shadow an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    current_digest(path)
    try:
        return import_object(path)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise AdvkeyError(f"Cannot load the {kind} '{path}': {error}.") from error


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a package that only some users need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise AdvkeyError(f"{purpose} needs {package}: pip install 'advkey[{extra}]'.") from error


def require_trust(names: Iterable[str], trusted: bool) -> None:
    """Refuse to import code that only a file names, unless the user has vouched for it."""
    for name in names:
        if is_user_code(name) and not trusted:
            raise AdvkeyError(
                f"This file needs the code '{name}', and importing code runs it. "
                "If you trust it, add --trust-code (in Python, trust_code=True)."
            )


def source_digests(paths: Iterable[str]) -> dict[str, str]:
    """Digest the source behind each `module:name` without importing it."""
    return {path: current_digest(path) for path in sorted(set(paths))}


def require_unchanged(digests: Mapping[str, str]) -> None:
    """A job may start long after its result was given a place in the cache."""
    if source_digests(digests) != digests:
        raise AdvkeyError(f"The code of {' or '.join(digests)} changed while this job waited.")


def build(registry: Registry, spec: Mapping[str, Setting], *arguments: object) -> Any:
    """The part that `spec` names. Its other entries are that part's parameters."""
    name = str(spec["name"])
    kind = registry.load(name)
    try:
        return kind(*arguments, **{key: value for key, value in spec.items() if key != "name"})
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        if name not in registry:
            raise  # its author needs the traceback
        raise AdvkeyError(
            f"Cannot build the {registry.kind} {spec!s:.200}. The file that describes it is "
            "damaged, or from a newer advkey."
        ) from error
