"""The JSON record that every artifact carries: what it is and what made it."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from advkey.errors import AdvkeyError

METADATA_KEY = "advkey"
FORMAT_VERSION = 1


def digest_of(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass
class Manifest:
    kind: str
    format: int = FORMAT_VERSION
    digest: str = "0" * 64
    cache_key: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # what was asked for
    details: dict[str, Any] = field(default_factory=dict)  # what came of it
    seed: int | None = None
    inputs: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    key_fingerprint: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    seconds: float = 0.0

    def digest_with(self, contents: Any) -> str:
        """Covers the contents and settings, but no path, timing or library version."""
        covered = [self.kind, self.settings, self.details, self.seed, self.key_fingerprint]
        return digest_of([covered, contents])

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(dataclasses.asdict(self), indent=indent, allow_nan=False)

    @classmethod
    def parse(cls, text: str | bytes | None, path: Path) -> "Manifest":
        if text is None:
            raise AdvkeyError(f"{path} was not written by advkey: it has no manifest.")
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT_VERSION:
                raise AdvkeyError(
                    f"{path} has format {fields['format']}, and this advkey reads up to "
                    f"{FORMAT_VERSION}. Upgrade advkey."
                )
            return cls(**fields)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise AdvkeyError(f"{path} is damaged: its manifest cannot be read.") from error
