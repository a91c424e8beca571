"""The JSON record that every artifact carries: what it is and what made it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

from advkey.errors import AdvkeyError
from advkey.schema import Invalid, JsonObject, parse, require

METADATA_KEY = "advkey"
FORMAT_VERSION = 3
_LONGEST = 8 << 20


def digest_of(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Link:
    """One of an artifact's inputs. Its path is relative to the artifact."""

    digest: str
    path: str


@dataclass
class Manifest:
    """What every kind has. `advkey.manifests` gives each kind's settings and details a type."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    kind: str
    format: int = FORMAT_VERSION
    digest: str = "0" * 64
    cache_key: str = ""
    settings: JsonObject = field(default_factory=dict)  # what was asked for
    details: JsonObject = field(default_factory=dict)  # what came of it
    seed: int | None = None
    inputs: dict[str, list[Link]] = field(default_factory=dict)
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
    def parse(cls, text: str | bytes | None, path: Path) -> Manifest:
        if text is None:
            raise AdvkeyError(f"{path} was not written by advkey: it has no manifest.")
        with vetting(path):
            require(len(text) <= _LONGEST, "its manifest is too long")
            try:
                fields = json.loads(text)
                version = fields["format"]
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                raise Invalid("its manifest cannot be read") from error
            require(type(version) is int and version > 0, "it has no format version")
            if version > FORMAT_VERSION:
                raise AdvkeyError(
                    f"{path} has format {version}, and this advkey reads up to "
                    f"{FORMAT_VERSION}. Upgrade advkey."
                )
            manifest: Manifest = parse(fields, cls, "manifest")
            for links in manifest.inputs.values():
                require(bool(links) and all(map(_is_link, links)), "an input is not a link")
        return manifest


@contextmanager
def vetting(path: Path) -> Iterator[None]:
    """Report whatever the block finds invalid as a fault of that file."""
    try:
        yield
    except Invalid as error:
        raise AdvkeyError(
            f"{path} is damaged, or from a newer advkey: {error}. "
            "Restore it from a copy, make it again, or upgrade advkey."
        ) from None


def _is_link(link: Link) -> bool:
    """A path is relative on every system: merely opening a network share can leak a login."""
    return "\0" not in link.path and not PureWindowsPath(link.path).anchor
