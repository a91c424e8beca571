"""The source files behind a user's `module:name`, whose digest is part of the cache key."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from advkey.errors import AdvkeyError

Sources = dict[str, list[Path]]  # by top-level module

_INSTALLED = {"site-packages", "dist-packages"}
_NEVER_THE_USERS = {"__main__", "advkey", "numpy", "torch", "torchvision"}  # even if editable
_imported: dict[str, str] = {}  # by top-level module, its digest when this process first used it


def current_digest(name: str) -> str:
    """Digest the source as it is now, which must also be the source that runs."""
    sources = _sources(top := _top_level(name))
    if top not in sources:
        raise AdvkeyError(
            f"Cannot find the module of '{name}'. Put it in the working folder or on PYTHONPATH."
        )
    digest = _digest(sources)
    if top not in sys.modules:
        _imported.pop(top, None)
    if _imported.setdefault(top, digest) != digest:
        raise AdvkeyError(
            f"The code of '{name}' has changed since Python imported it. Restart Python."
        )
    return digest


def _sources(top: str) -> Sources:
    """A module or its whole package, then whatever else of the user's own those files import."""
    if (spec := _find(top)) is None:
        return {}
    sources = {top: _files(spec)}
    pending = list(sources[top]) if _is_own(sources[top]) else []
    seen = {top, *_NEVER_THE_USERS}
    while pending:
        for module in sorted(set(_imports(pending.pop())) - seen):
            seen.add(module)
            if (spec := _find(module)) and not _is_library(spec):
                sources[module] = _files(spec)
                pending += sources[module]
    return sources


def _find(top: str) -> ModuleSpec | None:
    """Neither way runs the module. The second finds editable installs."""
    with suppress(ValueError):
        places = [*sys.path, str(Path.cwd())]
        return PathFinder.find_spec(top, places) or importlib.util.find_spec(top)
    return None


def _files(spec: ModuleSpec) -> list[Path]:
    folders = spec.submodule_search_locations or []
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return files or ([Path(spec.origin)] if spec.has_location and spec.origin else [])


def _is_library(spec: ModuleSpec) -> bool:
    places = spec.submodule_search_locations or [spec.origin or ""]
    return spec.name in sys.stdlib_module_names or not _is_own([*map(Path, places)])


def _is_own(paths: list[Path]) -> bool:
    standard = Path(ast.__file__).parent
    return not any(_INSTALLED & {*path.parts} or path.is_relative_to(standard) for path in paths)


def _imports(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:
        return  # compiled, or broken in a way that importing it will report
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (_top_level(alias.name) for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield _top_level(module)
            case ast.Call(func=function, args=[ast.Constant(value=str(module)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield _top_level(module)


def _digest(sources: Sources) -> str:
    digest = hashlib.sha256()
    for files in sources.values():
        for file in files:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _top_level(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]
