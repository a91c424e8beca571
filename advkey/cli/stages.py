"""The commands that run one stage, and print the path that it wrote."""

import inspect
from collections.abc import Callable
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any

import advkey
from advkey.cli.options import option, taking
from advkey.cli.output import print_path
from advkey.stages.attack import attack
from advkey.stages.certify import certify
from advkey.stages.encode import encode_dataset
from advkey.stages.evaluate import evaluate
from advkey.stages.export import export
from advkey.stages.import_model import import_model
from advkey.stages.train import train

_EXAMPLES = {
    encode_dataset: "data=$(advkey encode-dataset mnist-sample --defense pseudorandom --members 3)",
    train: 'model=$(advkey train "$data")',
    import_model: "model=$(advkey import-model mine:build photos/ --weights mine.pt)",
    attack: 'attack=$(advkey attack "$model" --eps 0.3 --samples 200)',
    evaluate: 'result=$(advkey evaluate "$model" "$attack")',
    certify: 'proof=$(advkey certify "$model" --eps 1.5 --queries 10000)',
    export: 'advkey export "$model" -o model.onnx',
}


def keygen(
    bits: Annotated[int | None, option("128 (the default), 192 or 256.")] = None,
    key: Annotated[
        Path | None,
        option(
            "Where to put it. Default: ADVKEY_KEY, or your config folder.",
            "-o",
            "--output",
            "--key",
        ),
    ] = None,
) -> None:
    """Create the secret key. An existing key is kept, never replaced.

    \b
    Example:
      advkey keygen --bits 128
    """
    print_path(advkey.keygen(bits=bits, key=key))


def _command(stage: Callable[..., Path], example: str) -> Callable[..., None]:
    parameters = inspect.signature(stage).parameters.values()

    @taking(*parameters)
    def command(**given: Any) -> None:
        arguments: list[object] = []
        for each in parameters:
            if each.kind != each.KEYWORD_ONLY:
                value = given.pop(each.name)
                arguments += (value or []) if each.kind == each.VAR_POSITIONAL else [value]
        print_path(stage(*arguments, **given))

    summary = (stage.__doc__ or "").partition("\n")[0]
    command.__name__, command.__doc__ = stage.__name__, f"{summary}\n\n\b\nExample:\n  {example}"
    return command


STAGE_COMMANDS = [keygen, *starmap(_command, _EXAMPLES.items())]
