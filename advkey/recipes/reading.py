"""Finding a recipe by name or path, and reading it with the files that it includes."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from advkey.data.sources import NAMES
from advkey.errors import AdvkeyError, require_known
from advkey.recipes.schema import OTHER, SCALES, Checker, Table
from advkey.schema import leaves
from advkey.store.artifact import StrPath

_HERE = Path(__file__).parent
_NOT_INHERITED = ("title", "paper")


@dataclass(frozen=True)
class Recipe:
    path: Path
    table: Table
    named_scales: tuple[str, ...]  # those that some value depends on

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def title(self) -> str:
        return str(self.table.get("title", self.name))

    @property
    def scales(self) -> list[str]:
        """Those that may differ. Unless it is named, `medium` is `small` again."""
        return [scale for scale in SCALES if scale != "medium" or scale in self.named_scales]

    @property
    def datasets(self) -> list[str]:
        """Those of every scale."""
        return list(dict.fromkeys(leaves(self.table.get("datasets", []))))


def built_in() -> dict[str, Path]:
    def in_natural_order(path: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(3), path.stem)

    return {path.stem: path for path in sorted(_HERE.glob("*.toml"), key=in_natural_order)}


def read(recipe: StrPath) -> Recipe:
    path = _find(str(recipe), Path(), built_in())
    cases: set[str] = set()
    table = _load(path, [], cases)
    found = Recipe(path, table, tuple(scale for scale in SCALES if scale in cases))
    known = dict.fromkeys([*SCALES, OTHER, *found.datasets, *NAMES])
    for case in sorted(cases):
        require_known("scale or data set", case, known)
    return found


def _find(name: str, folder: Path, known: dict[str, Path]) -> Path:
    if Path(name).suffix.lower() == ".toml":
        return folder / name
    return known[require_known("recipe", name, known)]


def _load(path: Path, within: list[Path], cases: set[str]) -> Table:
    if path.resolve() in within:
        raise AdvkeyError(f"{path} includes itself.")
    try:
        own = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise AdvkeyError(f"{path} is not TOML in UTF-8: {error}.") from error
    checker = Checker(path)
    checker.recipe(own)
    cases |= checker.cases
    known = built_in() | {file.stem: file for file in (_HERE / "common").glob("*.toml")}
    table: Table = {}
    for name in own.pop("include", []):
        included = _load(_find(name, path.parent, known), [*within, path.resolve()], cases)
        table = _merged(table, {k: v for k, v in included.items() if k not in _NOT_INHERITED})
    return _merged(table, own)


def _merged(old: Table, new: Table) -> Table:
    """A stage's settings and `define`'s models replace one by one, and notes add up."""

    def merge(name: str, value: Any) -> Any:
        if name in ("encode", "train", "attack", "audit", "certify", "define"):
            return old.get(name, {}) | value
        if name == "notes":
            return [*_listed(old.get(name, [])), *_listed(value)]
        return value

    return old | {name: merge(name, value) for name, value in new.items()}


def _listed(notes: Any) -> list[Any]:
    if not isinstance(notes, list):
        raise AdvkeyError('notes is a list. For one scale, write notes = [{ small = "…" }].')
    return notes
