"""Calling one attack by name, outside the audit."""

from dataclasses import dataclass, replace

from torch import Tensor

from advkey.attacks.building import build_attack
from advkey.attacks.constraints import Constraint
from advkey.attacks.knowledge import Knowledge, KnowsKey, KnowsQueries, KnowsScheme, KnowsWeights
from advkey.threat import LEVELS

KINDS = (Knowledge, KnowsScheme, KnowsQueries, KnowsWeights, KnowsKey)


@dataclass(frozen=True)
class Task:
    name: str
    images: Tensor
    labels: Tensor
    ball: Constraint
    quick: bool = False


def run_attack(knows, task, name=None, **values):
    threat = replace(task.ball.threat, knows=LEVELS[KINDS.index(type(knows))])
    attack = build_attack(name or task.name, values, threat.knows, task.quick)
    return attack(knows, threat, task.images, task.labels)


def named(name):
    return lambda knows, task: run_attack(knows, task, name)
