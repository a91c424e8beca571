"""Image classifiers protected by a secret key, and the attacks that judge them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from advkey.errors import AdvkeyError
from advkey.version import VERSION as __version__

if TYPE_CHECKING:
    from advkey.defenses.model import Model, load
    from advkey.defenses.rules import REJECTED
    from advkey.keys import KeyStream
    from advkey.stages.attack import attack
    from advkey.stages.encode import encode_dataset
    from advkey.stages.evaluate import evaluate
    from advkey.stages.keygen import keygen
    from advkey.stages.report import report
    from advkey.stages.train import train
    from advkey.transforms.base import Transform

# Imported on first use, so that `import advkey` does not cost the seconds that torch does.
_HOMES = {
    "KeyStream": "keys",
    "Model": "defenses.model",
    "REJECTED": "defenses.rules",
    "Transform": "transforms.base",
    "attack": "stages.attack",
    "encode_dataset": "stages.encode",
    "evaluate": "stages.evaluate",
    "keygen": "stages.keygen",
    "load": "defenses.model",
    "report": "stages.report",
    "train": "stages.train",
}

__all__ = [
    "REJECTED",
    "AdvkeyError",
    "KeyStream",
    "Model",
    "Transform",
    "__version__",
    "attack",
    "encode_dataset",
    "evaluate",
    "keygen",
    "load",
    "report",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advkey' has no attribute '{name}'")
    return getattr(import_module(f"advkey.{_HOMES[name]}"), name)
