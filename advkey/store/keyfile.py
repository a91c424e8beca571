"""Where the master key is kept, and how it is found."""

import os
from pathlib import Path

from typer import get_app_dir

from advkey.errors import AdvkeyError, refuse_pasted_key
from advkey.keys import Key
from advkey.store.artifact import Artifact, StrPath, require_array
from advkey.store.atomic import atomic_file, remove_abandoned
from advkey.store.manifest import Manifest
from advkey.store.tensor_file import Chunks, write_tensors

KeyLike = Key | StrPath | bytes | None


class KeyFile(Artifact):
    KIND, MADE_BY = "key", "keygen"

    def _check_header(self) -> None:
        require_array(self.layout(), "secret", "uint8", None)


def key_path(given: StrPath | None) -> Path | None:
    """Where the key file belongs, or None if ADVKEY_KEY_HEX holds the key instead."""
    if given is None and not (given := os.environ.get("ADVKEY_KEY")):
        if os.environ.get("ADVKEY_KEY_HEX"):
            return None
        return Path(get_app_dir("advkey")) / "key.safetensors"
    refuse_pasted_key(given)
    return Path(given).expanduser()


def find_key(given: KeyLike, fingerprint: str | None = None) -> Key:
    """Load the key, and refuse it unless it has the `fingerprint` that an artifact asks for."""
    if isinstance(given, Key):
        key = given
    elif isinstance(given, bytes):
        key = Key(given)
    elif (path := key_path(given)) is None:
        key = _key_from_hex(os.environ["ADVKEY_KEY_HEX"])
    else:
        key = _read_key(path, fingerprint)
    if fingerprint not in (None, key.fingerprint):
        raise AdvkeyError(
            f"Wrong key: the model was made with key {fingerprint}, and this is key "
            f"{key.fingerprint}. Pass the right one with --key or ADVKEY_KEY."
        )
    return key


def key_file_for_jobs(key: KeyLike) -> Path:
    if isinstance(key, Key | bytes) or (path := key_path(key)) is None:
        raise AdvkeyError(
            "A cluster's jobs are given the key's path, never its bytes. "
            "Pass --key with a key file that they can read."
        )
    return path.resolve()


def write_key(path: Path, key: Key) -> None:
    """Raises FileExistsError sooner than replace a key."""
    manifest = Manifest("key", settings={"bits": key.bits}, key_fingerprint=key.fingerprint)
    secret = Chunks("uint8", (len(key.secret),), [key.secret])
    remove_abandoned(path.parent)
    with atomic_file(path, secret=True, replace=False) as file:
        write_tensors(file, {"secret": secret}, manifest)


def _read_key(path: Path, fingerprint: str | None) -> Key:
    if not path.exists():
        fix = f"The model needs key {fingerprint}" if fingerprint else "Run `advkey keygen`"
        raise AdvkeyError(f"There is no key at {path}. {fix}; --key or ADVKEY_KEY names another.")
    return Key(KeyFile.open(path).arrays()["secret"].tobytes())


def _key_from_hex(text: str) -> Key:
    try:
        return Key(bytes.fromhex(text))
    except ValueError:
        raise AdvkeyError("ADVKEY_KEY_HEX must be 32, 48 or 64 hexadecimal digits.") from None
