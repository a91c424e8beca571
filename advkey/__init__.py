"""Image classifiers protected by a secret key, and the attacks that judge them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from advkey.errors import AdvkeyError as AdvkeyError
from advkey.errors import LimitNotMet as LimitNotMet
from advkey.version import VERSION

if TYPE_CHECKING:
    from advkey.attacks.base import Attack as Attack
    from advkey.attacks.base import Candidates as Candidates
    from advkey.audit.sampling import audit_images as audit_images
    from advkey.defenses.design import Design as Design
    from advkey.keys import KeyStream as KeyStream
    from advkey.models.classifier import REJECTED as REJECTED
    from advkey.models.classifier import Classifier as Classifier
    from advkey.models.classifier import Decision as Decision
    from advkey.models.classifier import Differentiable as Differentiable
    from advkey.models.model import Model as Model
    from advkey.models.model import load as load
    from advkey.parameters import parameter as parameter
    from advkey.stages.attack import attack as attack
    from advkey.stages.certify import certify as certify
    from advkey.stages.encode import encode_dataset as encode_dataset
    from advkey.stages.evaluate import evaluate as evaluate
    from advkey.stages.export import export as export
    from advkey.stages.housekeeping import clean as clean
    from advkey.stages.housekeeping import list_artifacts as list_artifacts
    from advkey.stages.import_model import import_model as import_model
    from advkey.stages.keygen import keygen as keygen
    from advkey.stages.report import report as report
    from advkey.stages.train import train as train
    from advkey.threat import ThreatModel as ThreatModel
    from advkey.transforms.base import Transform as Transform

# Imported on first use, so that `import advkey` does not cost the seconds that torch does.
_HOMES = {
    "Attack": "attacks.base",
    "Candidates": "attacks.base",
    "audit_images": "audit.sampling",
    "Design": "defenses.design",
    "KeyStream": "keys",
    "REJECTED": "models.classifier",
    "Classifier": "models.classifier",
    "Decision": "models.classifier",
    "Differentiable": "models.classifier",
    "Model": "models.model",
    "load": "models.model",
    "parameter": "parameters",
    "attack": "stages.attack",
    "certify": "stages.certify",
    "encode_dataset": "stages.encode",
    "evaluate": "stages.evaluate",
    "export": "stages.export",
    "clean": "stages.housekeeping",
    "list_artifacts": "stages.housekeeping",
    "import_model": "stages.import_model",
    "keygen": "stages.keygen",
    "report": "stages.report",
    "train": "stages.train",
    "ThreatModel": "threat",
    "Transform": "transforms.base",
}

__version__ = VERSION
if not TYPE_CHECKING:
    __all__ = ["AdvkeyError", "LimitNotMet", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advkey' has no attribute '{name}'")
    return getattr(import_module(f"advkey.{_HOMES[name]}"), name)
