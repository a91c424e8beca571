"""list and clean: what the artifacts folder holds, and removing what can be made again."""

import re
from dataclasses import dataclass
from pathlib import Path

from advkey.errors import AdvkeyError
from advkey.keys import ATTACKERS_KEY
from advkey.store.artifact import Artifact, StrPath
from advkey.store.atomic import remove_abandoned, writing
from advkey.store.folders import KEY_DIGITS, SURROGATES, damage_mark, folder_name
from advkey.store.workspace import Workspace

_KEPT = ("model", "evaluation", "attack", "dataset", "encoded")
_REMADE = ("member", "vote")
_JOB_FILE = re.compile(r"\d+(_\d+)*_(log\.(out|err)|(submitted|result)\.pkl|submission\.sh)")


@dataclass(frozen=True)
class Entry:
    """One file in the artifacts folder.

    Attributes:
        kind: model, evaluation, attack, dataset, encoded, export, surrogate, or cache.
        name: What it is of: the data, and the model's name or defense.
        path: Where it is.
        bytes: Its size.
        removable: Whether `clean` would remove it.
    """

    kind: str
    name: str
    path: Path
    bytes: int
    removable: bool


def list_artifacts(artifacts: StrPath | None = None) -> list[Entry]:
    """Every file that advkey has written in the artifacts folder, the oldest of each kind first.

    Args:
        artifacts: That folder. Default: ADVKEY_ARTIFACTS or ./artifacts.
    """
    root = Workspace(artifacts).root
    folders = [*map(folder_name, (*_KEPT, *_REMADE)), SURROGATES, "scratch"]
    found = [
        each for name in folders for each in map(Artifact.try_open, _files(root / name)) if each
    ]
    own = [each for each in found if not _is_spare(each)]
    needed = {
        (each.path.resolve().parent / link.path).resolve()
        for each in own
        for links in each.manifest.inputs.values()
        for link in links
    }
    entries = [
        _entry(each.path, _kind(each), _is_spare(each) and each.path.resolve() not in needed)
        for each in found
    ]
    entries += (_entry(file, "export", False) for file in _files(root / "exports", "*.onnx"))
    logs = (file for file in _files(root / "jobs", "*/*") if _JOB_FILE.fullmatch(file.name))
    return entries + [_entry(file, "cache", True) for file in logs]


def clean(artifacts: StrPath | None = None, dry_run: bool = False) -> list[Entry]:
    """Remove caches, surrogates and abandoned work, and return what was removed.

    Args:
        artifacts: The artifacts folder. Default: ADVKEY_ARTIFACTS or ./artifacts.
        dry_run: Remove nothing, and return what would go.
    """
    root = Workspace(artifacts).root
    _require_idle(root)
    spare = [entry for entry in list_artifacts(root) if entry.removable]
    if not dry_run:
        for entry in spare:
            with writing(entry.path):
                entry.path.unlink(missing_ok=True)
                damage_mark(entry.path).unlink(missing_ok=True)
        for folder in root.glob("*/"):
            remove_abandoned(folder)
    return spare


def _require_idle(root: Path) -> None:
    from filelock import FileLock, Timeout

    for file in (root / ".locks").glob("[!.]*"):
        try:
            with writing(file), FileLock(file).acquire(blocking=False):
                pass
        except Timeout:
            raise AdvkeyError(
                f"Another advkey is at work in {root}, and may need its cache. Try again later."
            ) from None


def _files(folder: Path, pattern: str = "[!.]*") -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob(pattern)), key=lambda file: file.stat().st_mtime)


def _is_spare(artifact: Artifact) -> bool:
    """Only under the name and in the folder that the cache gave it, and not put there by hand."""
    manifest, folder = artifact.manifest, artifact.path.parent.name
    if manifest.kind == "scratch":
        return folder == "scratch"
    is_cached = manifest.cache_key and artifact.path.stem.endswith(manifest.cache_key[:KEY_DIGITS])
    is_remade = manifest.kind in _REMADE and folder == folder_name(manifest.kind)
    return bool(is_cached and (is_remade or _is_surrogate(artifact)))


def _is_surrogate(artifact: Artifact) -> bool:
    """Before format 3 they lay among the user's models, where only their key gives them away."""
    manifest = artifact.manifest
    is_attackers = manifest.key_fingerprint == ATTACKERS_KEY.fingerprint
    return manifest.kind in ("model", "encoded") and (
        artifact.path.parent.name == SURROGATES or is_attackers
    )


def _kind(artifact: Artifact) -> str:
    kind = artifact.manifest.kind
    return (
        "surrogate"
        if _is_surrogate(artifact)
        else "cache"
        if kind in ("member", "vote", "scratch")
        else kind
    )


def _entry(path: Path, kind: str, removable: bool) -> Entry:
    name = re.sub(rf"-[0-9a-f]{{{KEY_DIGITS}}}\b", "", path.stem)
    return Entry(kind, name, path, path.stat().st_size, removable)
