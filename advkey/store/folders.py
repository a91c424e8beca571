"""The subfolders of an artifacts folder, and the hidden files that we keep in them."""

from contextlib import suppress
from pathlib import Path

from advkey.store.atomic import atomic_file, writing
from advkey.store.manifest import Manifest

KEY_DIGITS = 12  # of the cache key, which end a cached file's name
SURROGATES = "surrogates"  # the folder of the models that attackers train for themselves


def folder_name(kind: str) -> str:
    return kind if kind == "encoded" else f"{kind}s"


def ignored_folder(folder: Path) -> Path:
    """Make it if need be, and keep what we write there out of git."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / ".gitignore").exists():
            # With `--artifacts .`, `models` may be a folder of the user's own source.
            is_shared = any(not file.name.startswith(".") for file in folder.iterdir())
            with atomic_file(folder / ".gitignore", secret=False) as file:
                file.write(b"/.*\n/*.safetensors\n/*.parquet\n/*.onnx\n" if is_shared else b"*\n")
    return folder


def alias_of(path: Path) -> Path:
    """A note that names another file with the contents that `path` would have had."""
    return path.with_name(f".{path.name}.alias")


def damage_mark(path: Path) -> Path:
    return path.with_name(f".{path.name}.damaged")


def mark_damaged(path: Path, manifest: Manifest) -> None:
    """Tell the cache to check this file before it serves it again. Other folders are left alone."""
    in_cache = path.absolute().parent.name in (folder_name(manifest.kind), SURROGATES)
    if in_cache and path.stem.endswith(manifest.cache_key[:KEY_DIGITS]):
        with suppress(OSError):
            damage_mark(path).touch(0o600)
