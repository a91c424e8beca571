"""A stage's options, each declared once.

The command line, the Python function, a recipe's schema and the cache key all follow from the
fields of a stage's `Config`.
"""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

from advkey.errors import AdvkeyError
from advkey.jobs.placement import Placement
from advkey.store.artifact import StrPath
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Request, Workspace


@dataclass(frozen=True)
class Option:
    help: str
    flags: tuple[str, ...] = ()  # on the command line, if not the field's name
    least: int | None = None
    is_argument: bool = False
    is_resolved: bool = False


def option(default: Any, help: str, *flags: str, least: int | None = None) -> Any:
    """A field whose value, unless it is the default, is part of the cache key."""
    return field(default=default, metadata={"option": Option(help, flags, least)})


def resolved(default: Any, help: str, *flags: str, least: int | None = None) -> Any:
    """A field that the stage resolves into its artifact's settings, which the cache key covers."""
    return field(default=default, metadata={"option": Option(help, flags, least, is_resolved=True)})


def argument(help: str, default: Any = dataclasses.MISSING) -> Any:
    """An input, which is given by position. One whose default is () takes any number."""
    return field(
        default=default, metadata={"option": Option(help, is_argument=True, is_resolved=True)}
    )


@dataclass(frozen=True, kw_only=True)
class _Options:
    def __post_init__(self) -> None:
        for each in fields(self):
            least, value = each.metadata["option"].least, getattr(self, each.name)
            if least is not None and value is not None and value < least:
                raise AdvkeyError(f"{flag_of(each.name)} must be at least {least}.")


@dataclass(frozen=True, kw_only=True)
class Config(_Options):
    """What decides a stage's result. A recipe may set any of it but the arguments."""

    def keyed(self, request: Request) -> Request:
        """`request`, told of the options that its settings do not already stand for."""
        given = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if not each.metadata["option"].is_resolved and getattr(self, each.name) != each.default
        }
        return replace(request, outside=[request.outside, given]) if given else request


@dataclass(frozen=True, kw_only=True)
class Context(_Options):
    """What the person at the machine decides, and a recipe's author never does."""

    key: KeyLike = option(
        None, "Key file. Default: ADVKEY_KEY, ADVKEY_KEY_HEX, then the one that keygen made."
    )
    device: str | None = option(
        None,
        "cpu, cuda or cuda:N. A list shares out training and attacks. "
        "Default: CUDA if there is one.",
    )
    slurm: bool = option(False, "Run members and shards as Slurm job arrays.")
    partition: str | None = option(None, "With --slurm: the partition.")
    time: int | None = option(None, "With --slurm: minutes for each job. Default: 240.")
    gpus: int = option(0, "With --slurm: GPUs for each job.")
    batch_size: int | None = option(
        None, "Images to attack at once. Default: as many as suit the device.", least=1
    )
    data: StrPath | None = option(None, "The dataset file, if it has moved.")
    trust_code: bool = option(False, "Import the module:name that an artifact names.")
    output: StrPath | None = option(
        None, "Write here, not in the artifacts folder.", "-o", "--output"
    )
    artifacts: StrPath | Workspace | None = option(
        None, "Folder of results and the cache. Default: ADVKEY_ARTIFACTS or ./artifacts."
    )
    force: bool = option(False, "Ignore the cache, and let --output replace a result.")
    colour: bool = option(False, "Use bold text in the format `table`.")
    width: int = option(80, "The columns that the format `table` may fill.")

    @property
    def workspace(self) -> Workspace:
        return Workspace.at(self.artifacts)

    @property
    def placement(self) -> Placement:
        return Placement.parse(self.device, self.slurm, self.partition, self.time, self.gpus)


SPREAD = ("device", "slurm", "partition", "time", "gpus")
STORED = ("output", "artifacts", "force")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def signature_of(kind: type[Config | Context], *names: str) -> list[inspect.Parameter]:
    """These fields, or else all of them, as parameters annotated with their `Option`."""
    declared, parameters = {each.name: each for each in fields(kind)}, []
    for each in map(declared.__getitem__, names or declared):
        own = each.metadata["option"]
        parameter = inspect.Parameter(
            each.name, inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[each.type, own]
        )
        if not own.is_argument:
            parameters.append(parameter.replace(default=each.default))
        elif each.default == ():
            parameters.append(parameter.replace(kind=parameter.VAR_POSITIONAL))
        else:
            parameters.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD))
    return parameters


def as_function[Result](run: Callable[[Any, Context], Result], *uses: str) -> Callable[..., Result]:
    """The stage as users call it: with its config's fields, and with these of the context."""
    config, returns = (run.__annotations__[name] for name in ("config", "return"))
    parameters = sorted(signature_of(config), key=lambda p: p.kind) + signature_of(Context, *uses)
    signature = inspect.Signature(parameters, return_annotation=returns)

    def function(*arguments: object, **options: object) -> Result:
        given = signature.bind(*arguments, **options).arguments
        context = Context(**{name: given.pop(name) for name in uses if name in given})
        return run(config(**given), context)

    lines = (f"    {p.name}: {p.annotation.__metadata__[0].help}" for p in parameters)
    function.__doc__ = "\n".join([inspect.getdoc(run) or "", "", "Args:", *lines])
    function.__name__ = function.__qualname__ = run.__name__.removeprefix("run_")
    function.__module__ = run.__module__
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
