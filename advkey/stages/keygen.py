"""keygen: create the master key, once."""

from pathlib import Path

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.keys import KEY_BITS, Key
from advkey.store.artifact import StrPath
from advkey.store.atomic import writing
from advkey.store.keyfile import find_key, key_path, write_key


def keygen(*, bits: int | None = None, key: StrPath | None = None) -> Path:
    """Create the secret key, or keep the one that is there, and return its path.

    Args:
        bits: 128 (the default), 192 or 256.
        key: Where to put it. Default: ADVKEY_KEY, or your config folder.
    """
    if bits not in (None, *KEY_BITS):
        raise AdvkeyError(f"--bits must be 128, 192 or 256, not {bits}.")
    path = key_path(key)
    if path is None:
        raise AdvkeyError(
            "ADVKEY_KEY_HEX already holds a key, and other commands would use that one. "
            "Unset it, or name a file with --output."
        )
    try:
        if not path.exists():
            with writing(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_key(path, created := Key.generate(bits or KEY_BITS[0]))
            note(
                f"Created {created.bits}-bit key {created.fingerprint} in {path}. "
                "Back it up: advkey cannot run its models without it."
            )
            return path
    except FileExistsError:
        pass  # another process made one first
    kept = find_key(path)
    if bits not in (None, kept.bits):
        raise AdvkeyError(
            f"{path} already holds a {kept.bits}-bit key, and a key is never replaced. "
            "Name another file with --output."
        )
    note(f"Keeping the existing {kept.bits}-bit key {kept.fingerprint}.")
    return path
