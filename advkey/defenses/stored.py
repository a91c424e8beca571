"""Reading a design from an artifact that anyone may have written."""

import re
from typing import Any

from advkey.defenses import GUARDS
from advkey.defenses.design import Design
from advkey.plugins import is_user_code
from advkey.schema import leaves, require, require_modest, require_type
from advkey.store.artifact import Artifact
from advkey.store.kinds import require_array
from advkey.store.manifest import vetting
from advkey.store.records import MAX_MEMBERS, MAX_OUTPUTS


def design_of(artifact: Artifact) -> Design:
    """For encoded data or a model. Names are left to their registries, which refuse any other."""
    fields = artifact.settings["design"]
    with vetting(artifact.path):
        require_type(fields, Design, "design", closed=True)
        require_modest(fields, "design")
        design = Design(**fields)
        counts = (design.members, len(design.transforms))
        require(1 <= min(counts) <= max(counts) <= MAX_MEMBERS, "it has too few or many members")
        for spec in (*design.transforms, design.rule, *filter(None, [design.guard])):
            require(isinstance(spec.get("name"), str), "a part of its design has no name")
        guarded = design.rule["name"] if design.rule["name"] in GUARDS else None
        require((design.guard or {}).get("name") == guarded, "its rule does not fit its guard")
        # JSON can hold half of a character, and no sub-key can be derived for one.
        context = artifact.settings["context"]
        require(not re.search(r"[\ud800-\udfff]", context), "its context is not text")
        _check_arrays(artifact, design)
    return design


def code_names(settings: Any) -> list[str]:
    """Every `module:name`, wherever it is, so that no new setting can get one imported unasked."""
    return [value for value in leaves(settings) if isinstance(value, str) and is_user_code(value)]


def _check_arrays(artifact: Artifact, design: Design) -> None:
    layout, classes = artifact.layout(), len(artifact.details["data"]["classes"])
    _, outputs = require_array(layout, "codebook.0", "uint8", classes, None)
    require(1 <= outputs <= MAX_OUTPUTS, "its label codes are too short or too long")
    fits = outputs >= classes if design.code is None else outputs == design.code.get("bits")
    require(fits, "its label codes are misstated")
    for index in range(design.members):
        require_array(layout, f"codebook.{index}", "uint8", classes, outputs)
        if artifact.manifest.kind == "encoded" and design.has_transform:
            require_array(layout, f"subkey.{index}", "uint8", None)
        if (name := f"log_weights.{index + 1}") in layout:
            require_array(layout, name, "float32", index + 1, classes)
        if (name := f"canary.{index}") in layout:
            require_array(layout, name, "float32", 1, outputs)
