"""encode-dataset: import images, and draw each member's transform and label codes from the key."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from advkey.defenses import DEFENSES
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError
from advkey.manifests.records import EncodedSettings
from advkey.parameters import Assignments, assign, checked, parameters_of
from advkey.stages.dataset import SOURCES, DataConfig, import_dataset
from advkey.stages.options import STORED, Config, Context, argument, as_function, flag_of, resolved
from advkey.store.artifact import StrPath
from advkey.store.keyfile import find_key
from advkey.training.encoding import Encoding, default_context

_MOST_MEMBERS = 100


@dataclass(frozen=True, kw_only=True)
class DefenseOptions(Config):
    """Each goes to the defense's function, if that takes it."""

    members: int | None = resolved(None, "Networks in the ensemble. Default: 3; plain 1.")
    transform: str | None = resolved(
        None,
        "block-shuffle, block-flip, block-substitute, your own module:Class, or for diversified "
        "BASIS/OPERATOR[/REGION], several separated by commas. Default: dct/flip/bands.",
    )
    hash: str | None = resolved(None, "hmac-sha256, hmac-sha512, or the paper's sha256 or sha512.")
    code_bits: int | None = resolved(None, "Bits in each multi-bit label.")
    code_weight: int | None = resolved(None, "Bits set in each label; 0 allows any.")
    sigma: float | None = resolved(
        None, "smoothed: the noise's deviation. Default: 0.4 of the data's L2 budget, up to 0.4."
    )
    draws: int | None = resolved(None, "smoothed: the votes on each image. Default: 64.")


@dataclass(frozen=True, kw_only=True)
class EncodeConfig(DataConfig, DefenseOptions):
    source: StrPath = argument(SOURCES)
    defense: str = resolved("pseudorandom", f"{', '.join(DEFENSES)}.")
    set: Assignments = resolved(
        None, "NAME=VALUE: a parameter of the transform. Repeatable. See `advkey parameters`."
    )
    dense: bool = resolved(False, "Also store the expanded bytes: 32× a member.")
    unkeyed: bool = resolved(False, "Build the twin that has no transform.")
    context: str | None = resolved(
        None, "What sub-keys are derived for. Default: the data's digest and defense."
    )
    key_number: int = resolved(
        1, "Take the nth of many unrelated keys that follow from yours.", least=1
    )


def run_encode_dataset(config: EncodeConfig, context: Context) -> Path:
    """Import images, and draw each member's transform and labels from the key."""
    designer = DEFENSES.load(DEFENSES.known(config.defense))
    given = {each.name: getattr(config, each.name) for each in fields(DefenseOptions)}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - parameters_of(designer).keys():
        raise AdvkeyError(f"{flag_of(name)} does not apply to --defense {config.defense}.")
    if config.members is not None and not 1 <= config.members <= _MOST_MEMBERS:
        raise AdvkeyError(f"--members must be from 1 to {_MOST_MEMBERS}.")

    dataset = import_dataset(config.source, config, context)
    design = designer(dataset.data.defaults, len(dataset.data.classes), **options)
    if not isinstance(design, Design):
        raise AdvkeyError(f"The defense '{config.defense}' must return an advkey.Design.")
    design = _with_parameters(design, config.set) if config.set else design
    design = design.twin() if config.unkeyed else design
    if config.dense and design.transform_names != ["injection"]:
        raise AdvkeyError("--dense expands the injection, which this defense does not use.")
    key = find_key(context.key) if design.needs_key else None
    purpose = config.context or default_context(dataset, design)
    purpose += f"/key {config.key_number}" * bool(
        (key or design.has_secret_noise) and config.key_number > 1
    )
    encoding = Encoding(dataset, EncodedSettings(design, purpose, config.dense), key)
    request = config.keyed(encoding.request)
    return context.workspace.produce(request, encoding.draw, context.output, context.force).path


encode_dataset = as_function(run_encode_dataset, "key", *STORED)


def _with_parameters(design: Design, given: Assignments) -> Design:
    from advkey.transforms.base import transform_parameters

    values = assign(given, design.transform_names)
    specs = [
        spec | checked(name, values[name], transform_parameters(name))
        for name, spec in zip(design.transform_names, design.transforms, strict=True)
    ]
    return replace(design, transforms=specs)
