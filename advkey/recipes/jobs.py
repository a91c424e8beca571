"""The work that a recipe comes to, with every choice made. Equal work has an equal `id`."""

from dataclasses import dataclass
from functools import cached_property

from advkey.audit.suite import Step
from advkey.manifests.model import Access
from advkey.recipes.schema import Table
from advkey.stages.attack import AttackConfig
from advkey.store.manifest import digest_of
from advkey.threat import NORMS


@dataclass(frozen=True)
class _Job:
    @cached_property
    def id(self) -> str:
        return digest_of(self.identity())[:16]

    def identity(self) -> Table:
        """Kept evaluations are found by `id`, so these names must never change."""
        raise NotImplementedError


@dataclass(frozen=True)
class ModelJob(_Job):
    encode: Table
    train: Table
    match: ModelJob | None

    def identity(self) -> Table:
        match = self.match and self.match.identity()
        return {"encode": self.encode, "train": self.train, "match": match}

    @property
    def source(self) -> str:
        return str(self.encode["source"])

    @property
    def defense(self) -> str:
        return str(self.encode.get("defense", "pseudorandom"))


@dataclass(frozen=True)
class AttackJob(_Job):
    model: ModelJob
    options: Table

    def identity(self) -> Table:
        return {"model": self.model.identity(), "options": self.options}


@dataclass(frozen=True)
class ProofJob(_Job):
    model: ModelJob
    options: Table

    def identity(self) -> Table:
        return {"model": self.model.identity(), "certify": self.options}


@dataclass(frozen=True)
class EvaluationJob(_Job):
    """What one evaluation judges."""

    model: ModelJob
    members: int | None

    def identity(self) -> Table:
        return {"model": self.model.identity(), "members": self.members}


@dataclass(frozen=True)
class Line:
    """One model under one attack: a line of the recipe's table."""

    label: str | None
    column: str
    subject: EvaluationJob
    attack: AttackJob | None
    audit: AttackJob | None
    proof: ProofJob | None = None

    @property
    def source(self) -> str:
        return self.subject.model.source

    @property
    def name(self) -> str:
        """Its label, and which key it has if that is not the first."""
        number = self.subject.model.encode.get("key_number")
        return f"{self.label}, key {number}" if number else str(self.label)

    @property
    def jobs(self) -> list[AttackJob]:
        return [job for job in (self.attack, self.audit) if job]


def steps_of(options: Table) -> list[Step]:
    """What these attack settings would run, though not the default ε, which needs the data."""
    return AttackConfig(model="", **options).steps(dict.fromkeys(NORMS, 1), Access())


def by_subject(lines: list[Line]) -> dict[str, list[Line]]:
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.subject.id, []).append(line)
    return groups


def attacks_of(lines: list[Line]) -> dict[str, AttackJob]:
    return {job.id: job for line in lines for job in line.jobs}


def proofs_of(lines: list[Line]) -> dict[str, ProofJob]:
    return {line.proof.id: line.proof for line in lines if line.proof}
