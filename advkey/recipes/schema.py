"""What a recipe may say. A wrong name or type is found before hours of work, not after."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from advkey.errors import AdvkeyError, require_known
from advkey.stages.attack import attack
from advkey.stages.encode import encode_dataset
from advkey.stages.train import train

Table = dict[str, Any]

_STAGES: dict[str, Callable[..., Path]] = {
    "encode": encode_dataset,
    "train": train,
    "attack": attack,
    "audit": attack,
}
# A recipe may come from a stranger, so it chooses neither where files go, where jobs run, nor
# what code is trusted.
_NOT_IN_RECIPES = {
    *("return", "encoded", "model", "key", "output", "artifacts", "force", "trust_code"),
    *("device", "slurm", "partition", "time", "gpus"),
}
_NOT_IN_AUDITS = {"attack", "members", "oblivious"}
_RECIPE = {
    "title": str,
    "include": list[str],
    "notes": list[str],
    "datasets": list[str],
    "figures": list[str],
    "shadow": str,
    "key_bits": int,
}
_MODEL = {
    "name": str,
    "like": str,
    "only": list[str],
    "members": list[int],
    "match_members": list[int],
}
_SAME_IN_EVERY_CASE = ("title", "include", "figures", "shadow", "name", "like")


@cache
def _settings_of(stage: str) -> dict[str, Any]:
    hints = get_type_hints(_STAGES[stage])
    barred = _NOT_IN_RECIPES | (_NOT_IN_AUDITS if stage == "audit" else set())
    return {name: kind for name, kind in hints.items() if name not in barred}


class Checker:
    """Checks one file, and collects the scales and data sets that its values depend on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cases: set[str] = set()

    def recipe(self, table: Table) -> None:
        self._part("section", table, _RECIPE, ["define", "models", "attacks", "paper"])
        defined = self._table("define", table.get("define", {}))
        for model in (*defined.values(), *self._entries(table, "models")):
            self._part("model setting", self._table("a model", model), _MODEL, ["attacks"])
            for options in self._table("attacks", model.get("attacks", {})).values():
                self._values("attack", options, _settings_of("attack"))
        for column in self._entries(table, "attacks"):
            self._values("attack", column, _settings_of("attack") | {"name": str})
        for dataset, lines in self._table("paper", table.get("paper", {})).items():
            for line, figures in self._table(f"paper.{dataset}", lines).items():
                if not (isinstance(figures, list) and all(map(_is_figure, figures))):
                    raise AdvkeyError(
                        f'{self.path}: paper.{dataset}."{line}" must be a list of numbers, '
                        'with nan where the paper has no value, and "?" for one that is unknown.'
                    )

    def _part(self, what: str, table: Table, types: Mapping[str, Any], more: list[str]) -> None:
        known = [*_STAGES, *types, *more]
        for name, value in table.items():
            if name not in known and any(name in _settings_of(stage) for stage in _STAGES):
                raise AdvkeyError(
                    f"{self.path}: settings belong under [encode], [train] or [attack], "
                    f"and '{name}' is outside them."
                )
            if require_known(what, name, known) in _STAGES:
                self._values(name, value, _settings_of(name))
            elif name in types:
                self._value(name, value, types[name])

    def _values(self, stage: str, table: Any, types: Mapping[str, Any]) -> None:
        for name, value in self._table(stage, table).items():
            wanted = types[require_known(f"{stage} setting", name, types)]
            self._value(f"{stage}.{name}", value, wanted)

    def _value(self, where: str, value: Any, wanted: Any) -> None:
        may_vary = where.rpartition(".")[2] not in _SAME_IN_EVERY_CASE
        if not self._fits(value, wanted, may_vary):
            raise AdvkeyError(f"{self.path}: {value!r} is the wrong type for {where}.")

    def _fits(self, value: Any, wanted: Any, may_vary: bool) -> bool:
        origin, parts = get_origin(wanted) or wanted, get_args(wanted)
        if isinstance(value, dict):
            self.cases.update(value)
            return may_vary and all(self._fits(item, wanted, True) for item in value.values())
        if origin in (Union, UnionType):
            return any(self._fits(value, kind, may_vary) for kind in parts)
        if isinstance(value, list):
            is_list = origin in (list, Sequence)
            return is_list and all(self._fits(item, parts[0], may_vary) for item in value)
        return type(value) is origin or (type(value), origin) == (int, float)

    def _table(self, where: str, value: Any) -> Table:
        if not isinstance(value, dict):
            raise AdvkeyError(f"{self.path}: {where} must be a table of settings, not {value!r}.")
        return value

    def _entries(self, table: Table, name: str) -> list[Any]:
        entries = table.get(name, [{}])
        if not (isinstance(entries, list) and entries):
            raise AdvkeyError(f"{self.path}: begin each {name[:-1]} with [[{name}]].")
        return entries


def _is_figure(value: Any) -> bool:
    return value == "?" or (type(value) in (int, float) and not (value < 0 or value > 1e9))
