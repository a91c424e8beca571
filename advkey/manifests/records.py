"""The settings, which were asked for, and the details, which came of it, of each kind."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Gt, Interval, Len

from advkey.data.limits import MAX_IMAGES, MAX_OUTPUTS, MAX_SIDE
from advkey.data.profiles import Profile, profile_for
from advkey.defenses.design import MAX_MEMBERS, Design
from advkey.defenses.schedule import Schedule
from advkey.parameters import Values
from advkey.schema import Setting, optional
from advkey.shape import Crop
from advkey.threat import ThreatModel

Count = Annotated[int, Interval(ge=0, le=MAX_IMAGES)]
Positive = Annotated[int, Interval(ge=1, le=MAX_IMAGES)]
Side = Annotated[int, Interval(ge=1, le=MAX_SIDE)]
Members = Annotated[int, Interval(ge=1, le=MAX_MEMBERS)]
Classes = Annotated[list[str], Len(2, MAX_OUTPUTS)]
Share = Annotated[float, Interval(ge=0, le=1)]
RejectRate = Annotated[float, Interval(ge=0, lt=1)] | None
Margin = Annotated[float, Interval(ge=-1e30, le=1e30)]
Eps = Annotated[float, Interval(gt=0, le=1e30)] | None  # None is unbounded
Output = Literal["labels", "scores", "gradients"]  # the most that a model gives
FlatSettings = dict[str, Setting | list[Setting]]
Span = tuple[Count, Count]


@dataclass(frozen=True)
class Counts:
    train: Count
    val: Count
    test: Positive


@dataclass(frozen=True)
class DataInfo:
    """The facts about a dataset, which encoded data and models repeat."""

    name: str
    classes: Classes
    shape: tuple[int, Side, Side]
    profile: str | None  # the published set that this is
    counts: Counts
    budgets: str | None = optional()  # for any other data, the set whose budgets it takes
    seen: Count | None = optional()  # test images with a copy among the training images
    crop: Crop | None = optional()
    white: Annotated[int, Interval(ge=255, le=65535)] | None = optional()  # in deep images

    @property
    def defaults(self) -> Profile:
        return profile_for(self.profile, self.shape, self.budgets)


@dataclass(frozen=True)
class DataDetails:
    data: DataInfo


@dataclass(frozen=True)
class EncodedSettings:
    design: Design
    context: str
    dense: bool = False


@dataclass(frozen=True)
class MemberSettings:
    schedule: Schedule
    init: str | None  # the digest of the weights that training started from


@dataclass(frozen=True)
class TrainedSettings(MemberSettings):
    design: Design
    context: str
    reject_rate: RejectRate
    accuracy: Share | None = None
    name: str | None = optional()


@dataclass(frozen=True)
class Outcomes:
    correct: Count
    rejected: Count
    wrong: Count


@dataclass(frozen=True)
class Epoch:
    """The training loss, and how often the likeliest class is right on some validation images."""

    loss: Margin
    accuracy: Share
    robust_accuracy: Share | None = optional()  # under a short attack, in adversarial training


@dataclass(frozen=True)
class History:
    epochs: list[Epoch]
    kept: Positive  # the epoch whose weights it has


@dataclass(frozen=True)
class TrainedDetails(DataDetails):
    thresholds: list[Margin]  # for the first k members, for each k
    validation: Outcomes
    accuracies: list[Share] | None = None
    histories: list[History] | None = optional()  # of each member


@dataclass(frozen=True)
class ImportedSettings:
    imported: Literal["code", "torchvision", "timm", "onnx"]
    spec: str  # the function, or the network's name in that library
    mean: list[Margin]
    std: list[Annotated[float, Interval(gt=0, le=1e30)]]
    threshold: Share | None
    reject_rate: RejectRate
    name: str


@dataclass(frozen=True)
class ImportedDetails(DataDetails):
    gives: Output
    threshold: Share
    decides: bool  # it is a `Classifier`, and not a network
    gives_probabilities: bool
    is_random: bool


@dataclass(frozen=True)
class AttackSettings:
    steps: list[tuple[str, str, str, Eps]]  # attack, level, norm and ε
    audit: bool
    quick: bool
    samples: Positive
    queries: int
    members: Members
    oblivious: bool = False
    parameters: dict[str, Values] | None = optional()  # by attack, those that were set
    eot: int | None = optional()


@dataclass(frozen=True)
class Run:
    """One attack at one level and budget."""

    attack: str
    knows: str
    norm: str
    eps: Eps
    samples: Positive
    selection: str  # a digest of which images those are
    queries: Annotated[int, Gt(0)] | None
    probe: list[Count] | None  # in a cascade, the images that it met whatever others had found
    partial: bool
    quick: bool | None = None
    surrogate_accuracy: Share | None = None
    other_model: bool = optional(False)  # it was made for another model than the one judged
    parameters: Values | None = optional()

    @property
    def threat(self) -> ThreatModel:
        return replace(ThreatModel.from_json(self.norm, self.eps), knows=self.knows)


@dataclass(frozen=True)
class Finding:
    """A self-check. A failure makes the figures at the levels in `knows` unreliable."""

    check: str
    passed: bool
    detail: str
    norm: str | None
    eps: Eps
    knows: list[str]


@dataclass(frozen=True)
class AttackDetails:
    runs: list[Run]
    findings: list[Finding]


@dataclass(frozen=True)
class EvaluationSettings:
    members: Members
    knows: str | None = optional()  # these three describe images that were made elsewhere
    norm: str | None = optional()
    eps: Eps = optional()


@dataclass(frozen=True)
class ProofSettings:
    norm: str
    eps: float
    samples: Positive
    queries: int
    work: int
    trials: Positive


@dataclass(frozen=True)
class ProvenLevel:
    tries: Annotated[float, Interval(ge=1, le=1e30)]  # distinct images, for each test image
    curve: list[tuple[Annotated[float, Interval(ge=0, le=1e30)], Share]]  # ε, and the bound there


@dataclass(frozen=True)
class Proof:
    """Upper bounds on the error. Each image's row has the most that one try's chance can be."""

    method: str
    assumptions: str  # one sentence
    norm: str
    eps: Annotated[float, Interval(gt=0, le=1e30)]
    selection: str
    levels: dict[str, ProvenLevel]
    certified_accuracy: Share | None  # the ordinary certificate, which counts a rejection as lost


@dataclass(frozen=True)
class Spans:
    """Where one attack's runs and findings lie among an evaluation's."""

    runs: Span
    findings: Span


@dataclass(frozen=True)
class RecipeJobs:
    """Which of a recipe's jobs a kept evaluation holds, by their ids."""

    subject: str
    attacks: dict[str, Spans]


@dataclass(frozen=True)
class EvaluationDetails(AttackDetails):
    model: str
    dataset: str
    dataset_digest: str
    classes: Classes
    defense: str
    unkeyed: bool
    members: Members
    seed: int | None
    key_fingerprint: str | None
    network: str
    setup: str  # shared by models that differ only in seed or key
    family: str  # shared with its unkeyed twin as well
    lowest_margin: Margin
    keyless: bool = False  # it has no keyed transform
    settings: FlatSettings | None = None
    seen: Count | None = None
    name: str | None = optional()
    departures: list[str] | None = optional()  # from its paper, in what an attacker meets
    absent_levels: list[str] | None = optional()  # those that mean nothing for this model
    draws: Annotated[int, Interval(ge=1, le=1000)] = optional(1)  # rows for each attacked image
    recipe: RecipeJobs | None = optional()
    proof: Proof | None = optional()
