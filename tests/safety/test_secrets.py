"""No key, sub-key, table or mask gets into anything that people show or share."""

import base64
import hashlib
import traceback

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import advkey
from advkey.keys import Key, KeyStream
from advkey.reporting.formats import FORMATS
from advkey.store.artifact import Artifact

SECRET = hashlib.sha256(b"a key that no other test has").digest()


def spellings(secret):
    yield from (secret, secret.hex().encode(), secret.hex().upper().encode())
    yield from (repr(secret)[2:-1].encode(), str(list(secret))[1:-1].encode())
    for start in range(3):  # base64 depends on where in a longer text the secret begins
        whole = secret[start:][: (len(secret) - start) // 3 * 3]
        yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))


def secrets_behind(encoded):
    artifact = Artifact.open(encoded)
    yield from (SECRET[:16], SECRET[16:])
    yield Key(SECRET).subkey(artifact.manifest.settings["context"], "codes", 0)
    for name, array in artifact.arrays().items():
        if name.startswith("subkey."):
            yield from (array.tobytes(), KeyStream(array.tobytes()).bytes(32))
        elif name.startswith("table."):
            yield from (array[row].tobytes() for row in (0, 1, 128, 255))
        elif name.startswith(("mask.", "order.")) and len(np.unique(array)) > 1:
            yield from (array.tobytes(), str(array.tolist()).encode())


def leaks(text, secrets):
    return any(spelling in text for secret in secrets for spelling in spellings(secret))


@pytest.mark.parametrize(
    "design",
    [
        ("--members", 1),
        ("--defense=diversified", "--members=2", "--transform=dct/flip,dct/permute"),
    ],
    ids=["pseudorandom", "diversified"],
)
def test_nothing_public_holds_a_secret(cli, stored, tmp_path, monkeypatch, design):
    monkeypatch.setenv("ADVKEY_KEY_HEX", SECRET.hex())
    shown = []

    def run(*arguments):
        shown.append(finished := cli(*arguments))
        return finished

    Image.new("L", (12, 12)).save(image := tmp_path / "image.png")
    encoded = run("encode-dataset", stored / "dataset.safetensors", *design).path
    model = run("train", encoded, "--arch", "lenet", "--epochs", 1).path
    attack = run("attack", model, "--attack=apgd", "--knows=key", "--samples=2", "--quick").path
    evaluation = run("evaluate", model, attack).path
    for format in FORMATS:
        run("report", evaluation, "--format", format, "--by", "class")
    for path in (encoded, model, attack, evaluation):
        run("inspect", path)
        run("inspect", path, "--json")
    run("predict", model, image)
    assert {finished.status for finished in shown} == {0}
    run("predict", model, image, "--key", stored / "key.safetensors").assert_refused("Wrong key")
    monkeypatch.setenv("ADVKEY_KEY_HEX", SECRET.hex() + "f")
    run("predict", model, image).assert_refused("hexadecimal")
    monkeypatch.setattr("advkey.models.model.Member", None)  # a bug, with the secrets at hand
    with pytest.raises(TypeError) as crash:
        advkey.load(model, SECRET)

    texts = [finished.out + finished.err for finished in shown]
    texts += [*traceback.format_exception(crash.value), pd.read_parquet(evaluation).to_csv()]
    files = [file for file in (tmp_path / "artifacts").rglob("*") if file.is_file()]
    public = [*map(str.encode, texts), *(bytes(file) for file in files)]
    public += [file.read_bytes() for file in files if file != encoded]
    secrets = list(secrets_behind(encoded))
    assert not leaks(b"\n".join(public), secrets)
    assert leaks(encoded.read_bytes(), secrets) and not leaks(encoded.read_bytes(), secrets[:2])
    private = [file for file in files if file.suffix == ".safetensors"]
    assert {file.stat().st_mode & 0o777 for file in private} == {0o600}


PASTES = [
    SECRET[:16].hex(),
    f" 0x{SECRET.hex().upper()}\n",
    SECRET[:16].hex()[:-1],
    SECRET[:16].hex(":"),
    *(base64.b64encode(SECRET[:length]).decode() for length in (16, 32)),
]


@pytest.mark.parametrize("paste", PASTES)
def test_a_pasted_key_is_not_echoed(cli, stored, tmp_path, monkeypatch, paste):
    monkeypatch.chdir(tmp_path)
    encode = ["encode-dataset", stored / "dataset.safetensors"]
    commands = [[paste], ["inspect", paste], [*encode, f"--kye={paste}"], [*encode, "-o", paste]]
    finished = [cli(*command) for command in commands]
    for variable in ("ADVKEY_KEY", "ADVKEY_ARTIFACTS"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, paste)
            finished.append(cli(*encode))
    for result in finished:
        result.assert_refused("looks like a key")
        assert paste.strip()[4:20] not in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["stored"]


@pytest.mark.parametrize(
    "paste",
    [*PASTES, f"keys/{SECRET.hex()}.safetensors", base64.b64encode(SECRET[:24]).decode()],
)
def test_nor_is_it_in_an_exception(stored, paste):
    model = stored / "model-diversified.safetensors"
    for call in (advkey.load, advkey.encode_dataset, lambda key: advkey.load(model, key)):
        with pytest.raises(advkey.AdvkeyError) as caught:
            call(paste)
        assert paste.strip()[6:22] not in "".join(traceback.format_exception(caught.value))


def test_what_is_merely_named_by_a_hash_is_used_and_shown(cli, stored, monkeypatch):
    monkeypatch.chdir(stored)
    name = hashlib.md5(b"").hexdigest()
    (stored / "dataset.safetensors").rename(name)
    assert cli("inspect", name).status == 0
    (stored / name).rename("dataset.safetensors")
    assert cli("encode-dataset", "dataset.safetensors", "--context", name).status == 0
    cli("predict", "model-plain.safetensors", f"{name}.jpg").assert_refused(f"{name}.jpg")
