"""What a recipe may say. A wrong name or type is found before hours of work, not after."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from advkey.errors import AdvkeyError, require_known
from advkey.schema import adapter
from advkey.stages.attack import AttackConfig
from advkey.stages.certify import CertifyConfig
from advkey.stages.encode import EncodeConfig
from advkey.stages.options import Config
from advkey.stages.train import TrainConfig

SCALES = ("small", "medium", "paper")
OTHER = "other"
Table = dict[str, Any]

_STAGES: dict[str, type[Config]] = {
    "encode": EncodeConfig,
    "train": TrainConfig,
    "attack": AttackConfig,
    "audit": AttackConfig,
    "certify": CertifyConfig,
}
_NOT_IN_AUDITS = {"attack", "members", "oblivious"}
_RECIPE = {
    "title": str,
    "include": list[str],
    "notes": list[str],
    "datasets": list[str],
    "figures": list[str],
    "summary": bool,
    "shadow": str,
    "key_bits": int,
}
_MODEL = {
    "name": str,
    "like": str,
    "only": list[str],
    "members": list[int],
    "match_members": list[int],
    "keys": Annotated[int, Interval(ge=1, le=100)],
}
_SAME_IN_EVERY_CASE = ("title", "include", "figures", "summary", "shadow", "name", "like")


@dataclass(frozen=True)
class Case:
    scale: str
    dataset: str | None = None

    def pick(self, value: Any) -> Any:
        """What `value` comes to in this case, or None if it says nothing of it."""
        if isinstance(value, dict):
            scales = (self.scale, SCALES[0]) if self.scale == "medium" else (self.scale,)
            found = (key for key in (self.dataset, *scales, OTHER) if key in value)
            return self.pick(value.get(next(found, None)))
        if isinstance(value, list):
            return [item for item in map(self.pick, value) if item is not None]
        return value

    def settings(self, *layers: dict[str, Any]) -> dict[str, Any]:
        """Later layers win, wherever they say anything."""
        picked = ((name, self.pick(value)) for layer in layers for name, value in layer.items())
        return {name: value for name, value in picked if value is not None}


@cache
def _settings_of(stage: str) -> dict[str, Any]:
    """Its config's options. A recipe may come from a stranger, so the context is not its to set."""
    options = (each for each in fields(_STAGES[stage]) if not each.metadata["option"].is_argument)
    barred = _NOT_IN_AUDITS if stage == "audit" else set()
    types = {each.name: each.type for each in options if each.name not in barred}
    return types | {"source": str} if stage == "encode" else types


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
        from pydantic import ValidationError

        may_vary = where.rpartition(".")[2] not in _SAME_IN_EVERY_CASE
        try:
            for each in self._alternatives(value) if may_vary else [value]:
                adapter(wanted).validate_python(each, strict=True)
        except ValidationError:
            hint = ' Write set = ["NAME=VALUE"].' * where.endswith(".set")
            raise AdvkeyError(
                f"{self.path}: {value!r} is the wrong type for {where}.{hint}"
            ) from None

    def _alternatives(self, value: Any) -> list[Any]:
        """What it may come to in some case, with a list taken an item at a time."""
        if isinstance(value, dict):
            self.cases.update(value)
            return [each for inner in value.values() for each in self._alternatives(inner)]
        if isinstance(value, list):
            return [[], *([each] for item in value for each in self._alternatives(item))]
        return [value]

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
