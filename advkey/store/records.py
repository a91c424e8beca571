"""The fields of a manifest's settings and details that the stages rely on. There may be more."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Gt, Interval, Len

MAX_SIDE = 1024
MAX_CLASSES = 1000
MAX_IMAGES = 10_000_000
MAX_MEMBERS = 1000
MAX_OUTPUTS = 1024

Count = Annotated[int, Interval(ge=1, le=MAX_IMAGES)]
Index = Annotated[int, Interval(ge=0, lt=MAX_IMAGES)]
Side = Annotated[int, Interval(ge=1, le=MAX_SIDE)]
Members = Annotated[int, Interval(ge=1, le=MAX_MEMBERS)]
Classes = Annotated[list[str], Len(2, MAX_CLASSES)]
Share = Annotated[float, Interval(ge=0, le=1)]
Margin = Annotated[float, Interval(ge=-1e30, le=1e30)]
Eps = Annotated[float, Interval(gt=0, le=1e30)] | None


@dataclass
class Counts:
    train: Count
    val: Count
    test: Count


@dataclass
class Data:
    name: str
    classes: Classes
    shape: tuple[int, Side, Side]
    profile: str | None
    counts: Counts
    budgets: str | None = None
    seen: Index | None = None


@dataclass
class Run:
    attack: str
    knows: str
    norm: str
    eps: Eps
    samples: Count
    selection: str
    queries: Annotated[int, Gt(0)] | None
    probe: list[Index] | None
    partial: bool
    quick: bool | None = None
    surrogate_accuracy: Share | None = None
    other_model: bool = False  # it was made for another model than the one that was judged


@dataclass
class Finding:
    check: str
    passed: bool
    detail: str
    norm: str | None
    eps: Eps
    knows: list[str]


@dataclass
class Validation:
    correct: Annotated[int, Interval(ge=0, le=MAX_IMAGES)]


@dataclass
class Network:
    arch: str
    decoder: str | None
    adversarial_eps: Share = 0.0
    clip: Annotated[float, Interval(ge=0, lt=0.5)] = 0.0


@dataclass
class Dataset:
    data: Data


@dataclass
class Encoded(Dataset):
    design: dict[str, Any]
    context: str


@dataclass
class Model(Encoded):
    schedule: Network
    init: str | None
    reject_rate: Annotated[float, Interval(ge=0, lt=1)] | None
    thresholds: list[Margin]
    validation: Validation
    accuracy: Share | None = None
    accuracies: list[Share] = field(default_factory=list)


@dataclass
class Attack:
    members: Members
    runs: list[Run]
    findings: list[Finding]


@dataclass
class Evaluation(Attack):
    model: str
    dataset: str
    dataset_digest: str
    classes: Classes
    defense: str
    unkeyed: bool
    seed: int | None
    key_fingerprint: str | None
    network: str
    setup: str
    family: str
    lowest_margin: Margin
    keyless: bool = False
    settings: dict[str, Any] | None = None
    seen: Index | None = None
