"""What a report is made from."""

from dataclasses import dataclass
from typing import Any

import pandas


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's judged answers, a row an image and attack, and the facts about the whole.

    `about` describes the model, and lists the attack `runs` that the column `run` points into
    and the `findings` of the audit's self-checks.
    """

    rows: pandas.DataFrame
    about: dict[str, Any]
