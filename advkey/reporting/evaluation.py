"""What a report is made from."""

from dataclasses import dataclass
from typing import Any

import pandas

from advkey.store.artifact import Artifact


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's judged answers, a row an image and attack, and the facts about the whole.

    `about` describes the model, and lists the attack `runs` that the column `run` points into
    and the `findings` of the audit's self-checks. The `file` names those that a gallery needs.
    """

    rows: pandas.DataFrame
    about: dict[str, Any]
    file: Artifact | None = None
