"""The work behind `inspect --figure`."""

from pathlib import Path

from advkey.errors import AdvkeyError, require_known
from advkey.plugins import require_trust, resolve
from advkey.reporting.figures import FIGURES
from advkey.store.artifact import Artifact, StrPath
from advkey.store.keyfile import KeyLike

FORMATS = ("png", "svg", "pdf")


def figure(
    file: StrPath,
    name: str,
    format: str = "png",
    *,
    key: KeyLike = None,
    device: str | None = None,
    data: Path | None = None,
    trust_code: bool = False,
) -> bytes:
    """Draw one of the papers' figures, and return the file's contents."""
    require_known("figure", name, FIGURES)
    if format not in FORMATS:
        raise AdvkeyError("End the name of a figure's file with .png, .svg or .pdf.")
    artifact = Artifact.open(file)
    if (kind := artifact.manifest.kind) not in ("dataset", "encoded", "model"):
        raise AdvkeyError(
            f"{file} is of kind '{kind}'. Draw figures from a model, encoded data or a dataset."
        )

    from advkey.reporting.drawing import rendered
    from advkey.reporting.figures.source import Source

    source = Source(artifact, key, device, data, trust_code)
    require_trust((spec["name"] for spec in source.specs), trust_code)
    draw = resolve("figure", name, FIGURES)
    return rendered(lambda: draw(source), format)
