"""From a recipe to its lines, data sets × models × attacks, and the paper's figures for each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from advkey.data.sources import NAMES
from advkey.errors import AdvkeyError, require_known
from advkey.recipes.jobs import AttackJob, EvaluationJob, Line, ModelJob, ProofJob, steps_of
from advkey.recipes.reading import Recipe
from advkey.recipes.schema import SCALES, Case, Table
from advkey.recipes.stages import SMOKE_ATTACK, SMOKE_PROOF, SMOKE_TRAIN
from advkey.threat import KEYLESS_LEVELS, LEVELS

_NO_ATTACK = "none"
HEADINGS = {
    "error": "error",
    "error_if_right": "error if right",
    "detection": "detection",
    "accuracy": "accuracy",
    "rejected": "rejected",
    "median_l2": "median L2",
}


def lines_of(
    recipe: Recipe, scale: str, datasets: Sequence[str] = (), is_smoke: bool = False
) -> list[Line]:
    """Those on `datasets`, or else on the scale's own."""
    case = Case(require_known("scale", scale, SCALES))
    if recipe.datasets:
        asked = [require_known("data set", name, recipe.datasets) for name in datasets]
        chosen = dict.fromkeys(asked or case.pick(recipe.table["datasets"]) or [])
        grids = [_Grid(recipe, Case(scale, name), is_smoke) for name in chosen]
        return [line for grid in grids for line in grid.lines()]
    lines = list(_Grid(recipe, case, is_smoke).lines())
    for name in datasets:
        require_known("data set", name, dict.fromkeys(line.source for line in lines))
    return [line for line in lines if not datasets or line.source in datasets]


def columns_of(recipe: Recipe) -> dict[str, Table]:
    columns = {}
    for entry in recipe.table.get("attacks", [{}]):
        attack = entry.get("attack")
        name = entry.get("name", attack if isinstance(attack, str) else "audit")
        if name in columns:
            raise AdvkeyError(f"{recipe.path}: two attacks are called '{name}'. Give each a name.")
        columns[name] = {setting: value for setting, value in entry.items() if setting != "name"}
    return columns


class _Grid:
    def __init__(self, recipe: Recipe, case: Case, is_smoke: bool) -> None:
        self.path, self.table = recipe.path, recipe.table
        self.case, self.is_smoke, self.datasets = case, is_smoke, recipe.datasets
        self.rows: list[Table] = self.table.get("models", [{}])
        self.columns = columns_of(recipe)
        self.named: dict[str, Table] = {row["name"]: row for row in self.rows if "name" in row}
        self.named |= self.table.get("define", {})

    def lines(self) -> Iterator[Line]:
        for row in self.rows:
            layers = self._layers(row)
            own = self.case.settings(*(_own_settings(layer) for layer in layers))
            for name in own.get("only", []):
                require_known("data set", name, dict.fromkeys([*self.datasets, *NAMES]))
            if self.case.dataset not in own.get("only", [self.case.dataset]):
                continue
            if "members" in own and "match_members" in own:
                raise AdvkeyError(f"{self.path}: a model takes members or match_members, not both.")
            counts = own.get("members", own.get("match_members", [None]))
            for count, key in product(counts, range(1, own.get("keys", 1) + 1)):
                model = self._model(row, {"match_members": count} if "match_members" in own else {})
                if key > 1:
                    model = replace(model, encode=model.encode | {"key_number": key})
                subject = EvaluationJob(model, count if "members" in own else None)
                label = row.get("name", row.get("like"))
                if label and count:
                    label += f" ×{count}"
                proof = None
                if any("certify" in layer for layer in (self.table, *layers)):
                    smoke = SMOKE_PROOF if self.is_smoke else {}
                    proof = ProofJob(model, self._stage("certify", layers) | smoke)
                for column in self.columns:
                    yield replace(self._line(label, subject, layers, column), proof=proof)

    def _layers(self, model: Table) -> list[Table]:
        """The models that it is `like`, furthest first, and then itself."""
        layers = [model]
        while "like" in layers[0]:
            if len(layers) > len(self.named):
                raise AdvkeyError(f"{self.path}: '{layers[0]['like']}' is like itself.")
            layers.insert(0, self._named(layers[0]["like"]))
        return layers

    def _named(self, name: str) -> Table:
        if not self.named:
            raise AdvkeyError(f"{self.path} has no model called '{name}'. Give that model a name.")
        return self.named[require_known("model", name, self.named)]

    def _stage(self, stage: str, layers: list[Table]) -> Table:
        return self.case.settings(*(layer.get(stage, {}) for layer in (self.table, *layers)))

    def _model(self, model: Table, more: Table, depth: int = 0) -> ModelJob:
        layers = self._layers(model)
        encode, train = self._stage("encode", layers), self._stage("train", layers) | more
        if self.case.dataset is not None:
            if "source" in encode:
                raise AdvkeyError(f"{self.path} gives both datasets and a source. Keep one.")
            encode["source"] = self.case.dataset
        if "source" not in encode:
            raise AdvkeyError(f'{self.path} names no images. Add source = "…" under [encode].')
        match = None
        if "match" in train:
            if depth > len(self.named):
                raise AdvkeyError(f"{self.path}: '{train['match']}' must match itself.")
            match = self._model(self._named(train.pop("match")), {}, depth + 1)
        return ModelJob(encode, train | SMOKE_TRAIN if self.is_smoke else train, match)

    def _line(
        self, label: str | None, subject: EvaluationJob, layers: list[Table], column: str
    ) -> Line:
        parts = [self.table.get("attack", {}), self.columns[column]]
        for layer in layers:
            for name in layer.get("attacks", {}):
                require_known("attack name", name, self.columns)
            parts += [layer.get("attack", {}), layer.get("attacks", {}).get(column, {})]
        options = self.case.settings(*parts)
        if "members" in options:
            if subject.members is not None:
                raise AdvkeyError(f"{self.path}: give members to a model or its attack, not both.")
            subject = EvaluationJob(subject.model, options.pop("members"))
        if _NO_ATTACK in (options.get("attack"), self.columns[column].get("attack")):
            return Line(label, column, subject, None, None)
        steps, audit = steps_of(options), None
        if "figures" in self.table and len(steps) != 1:
            raise AdvkeyError(
                f"{self.path}: figures are those of one attack at one level, and '{column}' runs "
                f"{len(steps)}. Give each its own [[attacks]] entry, and the suite an [audit]."
            )
        if any("audit" in layer for layer in (self.table, *layers)):
            matching: Table = {"knows": steps[-1].knows, "norm": steps[-1].threat.norm}
            if "eps" in options and steps[-1].threat.is_bounded:
                matching["eps"] = options["eps"]
            audit = self._attack(subject, matching | self._stage("audit", layers), None)
        attack = self._attack(subject, options, self.table.get("shadow"))
        return Line(label, column, subject, attack, audit)

    def _attack(self, subject: EvaluationJob, options: Table, shadow: str | None) -> AttackJob:
        model, levels = subject.model, {step.knows for step in steps_of(options)}
        if shadow and levels == {LEVELS[0]}:
            if "adversarial" in model.train and steps_of(options)[0].threat.norm == "linf":
                options = {"eps": model.train["adversarial"]} | options  # not the shadow's default
            model = self._model(self._named(shadow), {})
        # A keyless attack is the same however many members judge it, so it is made once.
        elif subject.members is not None and not levels.issubset(KEYLESS_LEVELS):
            options = options | {"members": subject.members}
        return AttackJob(model, options | SMOKE_ATTACK if self.is_smoke else options)


def _own_settings(model: Table) -> Table:
    return {
        name: model[name] for name in ("only", "members", "match_members", "keys") if name in model
    }


def check_figures(recipe: Recipe) -> None:
    """A value that no line would show is a mistyped one."""
    figures = [require_known("figure", name, HEADINGS) for name in recipe.table.get("figures", [])]
    if not figures and recipe.table.keys() & {"figures", "paper"}:
        raise AdvkeyError(f'{recipe.path} names no figures. Add figures = ["error"], for instance.')
    if not figures:
        return
    if recipe.table.get("summary"):
        raise AdvkeyError(f"{recipe.path} asks for both figures and a summary. Keep one.")
    lines = [line for scale in recipe.scales for line in lines_of(recipe, scale, recipe.datasets)]
    if not all(line.label for line in lines):
        raise AdvkeyError(f"{recipe.path}: with figures, every model needs a name.")
    count = len(columns_of(recipe)) * len(figures)
    for dataset, given in recipe.table.get("paper", {}).items():
        require_known("data set", dataset, dict.fromkeys(line.source for line in lines))
        labels = dict.fromkeys(str(line.label) for line in lines if line.source == dataset)
        for label, values in given.items():
            require_known(f"{dataset} model", label, labels)
            if len(values) != count:
                raise AdvkeyError(
                    f'{recipe.path}: paper.{dataset}."{label}" needs {count} values, which are '
                    f"{' and '.join(figures)} for each attack in turn."
                )


def published(recipe: Recipe, line: Line) -> dict[str, Any]:
    """The paper's figures for a line: NaN where it has none, and absent where it is unknown."""
    figures = recipe.table["figures"]
    values = recipe.table.get("paper", {}).get(line.source, {}).get(line.label, [])
    start = list(columns_of(recipe)).index(line.column) * len(figures)
    pairs = zip(figures, values[start:], strict=False)
    return {figure: value for figure, value in pairs if value != "?"}
