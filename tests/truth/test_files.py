"""Backups are checked, private data stays private, and scripts get what they expect."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

import advkey

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

ODD_NETWORK = """
class Network(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.encoded = nn.Linear(shape[1] * shape[2], outputs)
        self.order = nn.Buffer(torch.arange(shape[1] * shape[2], dtype=torch.int16))
        self.scale = nn.Buffer(torch.tensor(3.0, dtype=torch.bfloat16))

    def forward(self, images):
        return self.encoded(images.flatten(1)[:, self.order.long()]) * self.scale
"""


def program(*arguments, shell="", **variables):
    command = ["sh", "-c", f'"$@" {shell}', "-", sys.executable, "-m", "advkey", *arguments]
    return subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True)


@pytest.fixture
def photos(tmp_path, noise):
    for number in range(10):
        (folder := tmp_path / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(6, 6)).save(folder / f"{number}.png")
    return tmp_path / "photos"


@pytest.mark.parametrize(
    "kind", ["key", "dataset", "encoded", "dense", "member", "model", "attack"]
)
def test_inspect_finds_a_flipped_bit(cli, photos, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("ADVKEY_ARTIFACTS", str(tmp_path))
    data = advkey.encode_dataset(photos, members=1, dense=kind == "dense")
    if kind in ("member", "model", "attack"):
        advkey.attack(advkey.train(data, steps=1), attack="noise", samples=1)
    if kind == "key":
        file = advkey.keygen(key=tmp_path / "key.safetensors")
    else:
        file = data if kind in ("encoded", "dense") else next(tmp_path.glob(f"{kind}s/*.safe*"))
    assert cli("inspect", file).status == 0
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    cli("inspect", file).assert_refused("damaged")
    cli("inspect", file, "--json").assert_refused("damaged")


def test_inspect_reads_an_evaluations_rows(cli, plain, tmp_path):
    file = Path(shutil.copy(advkey.evaluate(plain), tmp_path))
    content = file.read_bytes()
    file.write_bytes(content[:1000] + bytes(1000) + content[2000:])
    cli("inspect", file).assert_refused("damaged")


@posix
def test_imported_images_are_private_and_stored_once(photos, tmp_path):
    first = advkey.encode_dataset(photos, artifacts=tmp_path / "made")
    for change in (lambda: (photos / "0" / "0.png").chmod(0o400), lambda: None):
        change()
        assert advkey.encode_dataset(photos, artifacts=tmp_path / "made") == first
        (file,) = tmp_path.glob("made/datasets/*.safetensors")
        assert file.stat().st_mode & 0o777 == 0o600


@posix
def test_a_closed_stderr_leaves_stdout_to_the_path(tmp_path):
    key = tmp_path / "key.safetensors"
    assert program("keygen", "-o", key, shell="2>&-").stdout == os.fsencode(key) + b"\n"


@posix
@pytest.mark.parametrize(
    "locale",
    [
        {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"},
        {"PYTHONIOENCODING": "cp1252"},
    ],
)
def test_a_saved_report_is_the_same_in_any_locale(plain, audited, locale):
    result = audited(plain, attack="noise", samples=2)
    assert program("report", result, **locale).returncode == 0
    saved = program("report", result, "--format", "markdown", **locale).stdout
    assert saved.decode() == advkey.report(result, format="markdown") and "ε".encode() in saved


@posix
def test_a_named_pipe_is_refused_and_not_waited_on(cli, plain, photos):
    os.mkfifo(photos / "1" / "z.png")
    cli("encode-dataset", photos).assert_refused("z.png is a pipe")
    cli("predict", plain, photos).assert_refused("z.png is a pipe")
    os.mkfifo(photos / "list.csv")
    cli("encode-dataset", photos / "list.csv").assert_refused("list.csv is a pipe")


@posix
def test_predicted_paths_still_name_their_files(cli, plain, photos, monkeypatch):
    monkeypatch.chdir(photos / "0")
    for name in ("=1+1.png", "-x.png", "two\nlines\r.png", "tab\t\u00a0.png"):
        shutil.copy("0.png", name)
    _, *rows = csv.reader(io.StringIO(cli("predict", plain, ".", "--format", "csv").out, ""))
    assert sorted(Path(file) for file, *_ in rows) == sorted(Path().iterdir())
    assert not any(file.startswith(("=", "-")) for file, *_ in rows)


def test_evaluate_holds_only_a_batch_of_images(archive, noise, user_module):
    train = {"x_train": noise(6, 8, 8), "y_train": [0, 1] * 3}
    source = archive(**train, x_test=noise(24, 8, 8), y_test=[0, 1] * 12)
    data = advkey.encode_dataset(source, defense="plain", size=448)
    model = advkey.train(data, arch=f"{user_module(ODD_NETWORK)}:Network", steps=1)
    with torch.profiler.profile(profile_memory=True) as profile:
        advkey.evaluate(model, trust_code=True)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 24 * 448**2


@pytest.mark.parametrize("allocate", [lambda: bytearray(1 << 60), lambda: torch.empty(1 << 58)])
def test_running_out_of_memory_gets_a_message(cli, plain, monkeypatch, allocate):
    monkeypatch.setattr("advkey.stages.evaluate.dataset_of", lambda *_: allocate())
    cli("evaluate", plain).assert_refused("Out of memory")


def test_a_users_network_may_hold_any_real_tensors(trained, user_module, held_out):
    model = trained({"arch": f"{user_module(ODD_NETWORK)}:Network"}, defense="plain")
    assert (advkey.load(model, trust_code=True).predict(held_out[0]) == held_out[1]).mean() > 0.8


def test_a_users_network_may_have_nothing_to_train(cli, digits, user_module):
    frozen = ODD_NETWORK.replace("outputs)\n", "outputs).requires_grad_(False)\n")
    data = advkey.encode_dataset(digits, defense="plain")
    finished = cli("train", data, "--arch", f"{user_module(frozen)}:Network")
    assert "no trainable weights" in finished.err
    advkey.load(finished.path, trust_code=True)


def test_a_random_network_is_named_as_such_before_training(cli, digits, user_module, tmp_path):
    random = ODD_NETWORK.replace("* self.scale", "+ torch.randn(3)")
    data, arch = advkey.encode_dataset(digits, defense="plain"), f"{user_module(random)}:Network"
    cli("train", data, "--arch", arch, "--artifacts", tmp_path).assert_refused("different scores")
    assert not list(tmp_path.glob("members/*.safetensors"))
