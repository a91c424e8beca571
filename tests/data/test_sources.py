import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from advkey.data.catalog import CATALOG
from advkey.data.importer import read
from advkey.data.sources import locate
from advkey.errors import AdvkeyError

SAMPLE = locate("mnist-sample", None).path


def test_the_sample(load):
    data = load("mnist-sample")
    assert (data["set"], data["shape"]) == ("mnist", (1, 28, 28))
    assert [len(data[split]) for split in ("train", "val", "test")] == [9000, 1000, 2000]
    assert sum(file.stat().st_size for file in SAMPLE.iterdir()) < 2_500_000


def test_a_set_is_known_by_its_pixels_not_its_labels(tmp_path):
    copy = shutil.copytree(SAMPLE, tmp_path / "digits")
    assert read(locate(str(copy), None), None).profile == "mnist"
    with pytest.raises(AdvkeyError, match="holds mnist, not fashion-mnist"):
        read(locate("fashion-mnist", copy), None)
    data = gzip.decompress((copy / "t10k-images-idx3-ubyte.gz").read_bytes())
    (copy / "t10k-images-idx3-ubyte").write_bytes(data[:16] + data[:15:-1])
    assert read(locate(str(copy), None), None).profile is None


@pytest.mark.parametrize("size", [(0, 8), (8, 1025)])
def test_size_limits(size):
    with pytest.raises(AdvkeyError, match="1 to 1024"):
        read(locate("mnist-sample", None), size)


def test_a_mistyped_name():
    with pytest.raises(AdvkeyError, match="Did you mean 'cifar10'"):
        locate("CIFAR-10", None)


@pytest.mark.parametrize("listed", [False, True])
def test_the_stamp_follows_every_image(folder, listed):
    (folder / "list.csv").write_text("path,label\ncat/00.png,cat\n")
    source = locate(str(folder / "list.csv" if listed else folder), None)
    stamps = [source.stamp()]
    (folder / "notes.pdf").touch()
    assert source.stamp() == stamps[0]
    os.utime(folder / "cat/00.png", ns=(1, 1))
    stamps.append(source.stamp())
    (folder / "cat/00.png").unlink()
    assert len({*stamps, source.stamp()}) == 3


def test_stamping_imports_nothing_heavy(folder):
    (folder / "list.csv").write_text("path,label\ncat/00.png,cat\n")
    (folder / "a.npz").touch()
    code = (
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from advkey.data import profiles, sources\n"
        "for source in sys.argv[1:]: sources.locate(source, None).stamp()\n"
        "print(*{'numpy', 'PIL', 'pandas', 'pyarrow', 'torch'} & set(sys.modules))"
    )
    given = ["mnist-sample", *(folder / name for name in ("", "list.csv", "a.npz"))]
    assert subprocess.check_output([sys.executable, "-c", code, *given]).strip() == b""


@pytest.mark.parametrize("place", ["", "mnist", "MNIST/raw"])
def test_a_named_set_is_found_where_people_keep_it(tmp_path, place):
    shutil.copytree(SAMPLE, tmp_path / place, dirs_exist_ok=True)
    source = locate("mnist", tmp_path)
    assert (source.name, source.path) == ("mnist", tmp_path / place)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the network: files put in this folder can be downloaded."""
    served = tmp_path / "served"
    served.mkdir()

    def download_url(url, root, filename, md5):
        Path(root).mkdir(exist_ok=True)
        shutil.copy(served / url.rpartition("/")[2], Path(root, filename))

    monkeypatch.setattr("torchvision.datasets.utils.download_url", download_url)
    return served


def test_a_broken_download_says_what_to_put_where_and_can_be_retried(server, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setenv("LOCALAPPDATA", str(folder))
    for file in SAMPLE.glob("train*"):
        shutil.copy(file, server)
    for _ in range(2):
        with pytest.raises(AdvkeyError, match=r"t10k-labels-idx1-ubyte\.gz from https") as caught:
            locate("mnist", None)
    assert f"put them in {folder / 'advkey/data/mnist'}" in str(caught.value)
    shutil.copytree(SAMPLE, server, dirs_exist_ok=True)
    assert read(locate("mnist", None), None).profile == "mnist"


def test_a_store_of_other_sets_is_not_taken_for_classes(server, folder):
    with pytest.raises(AdvkeyError, match="Cannot download cifar10"):
        locate("cifar10", folder)


def test_an_archive_put_in_place_is_checked_and_unpacked(load, server, tmp_path, monkeypatch):
    batch = tmp_path / "batch"
    batch.write_bytes(b"".join(bytes([number % 2]) * 3073 for number in range(20)))
    archive = tmp_path / "cifar10/cifar-10-binary.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(batch, "cifar-10-batches-bin/data_batch_1.bin")
    with pytest.raises(AdvkeyError, match="published checksum"):
        locate("cifar10", tmp_path)
    checksums = {archive.name: hashlib.md5(archive.read_bytes()).hexdigest()}
    monkeypatch.setitem(CATALOG, "cifar10", replace(CATALOG["cifar10"], checksums=checksums))
    data = load("cifar10", data_dir=tmp_path)
    assert (data["set"], len(data["train"])) == ("cifar10", 14)
