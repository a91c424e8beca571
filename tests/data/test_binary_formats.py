"""IDX files and CIFAR's batches, and fuzzing of every reader of raw arrays."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from advkey.data import limits
from advkey.data.importer import read
from advkey.data.sources import locate
from advkey.errors import AdvkeyError
from fuzzing import mutated, rounds

LABELS = [0, 1] * 10
CIFAR_IMAGES = np.random.default_rng(0).integers(0, 256, (20, 3, 32, 32), np.uint8)


def records(rows, prefix=b""):
    return b"".join(prefix + bytes([LABELS[row]]) + CIFAR_IMAGES[row].tobytes() for row in rows)


@pytest.fixture
def cifar(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(records(range(8)))
    (tmp_path / "data_batch_2.bin").write_bytes(records(range(8, 16)))
    (tmp_path / "test_batch.bin").write_bytes(records(range(16, 20)))
    (tmp_path / "batches.meta.txt").write_text("ship\nbird\n\n")
    return tmp_path


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("size", [None, (12, 5)])
def test_idx_equals_folders(
    load, tmp_path, write_idx, write_folders, images, suffix, size, monkeypatch
):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 200)
    write_idx(tmp_path / "idx", "train", images[:, 0], sorted(LABELS), suffix)
    write_folders(tmp_path / "png", images[:, :1], map(str, sorted(LABELS)))
    assert load(tmp_path / "idx", size) == load(tmp_path / "png", size)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ((0x803, 2**32 - 1, 7, 9), "4,294,967,295 entries"),
        ((0x803, 20, 2**31, 2**31), "shorter than its header"),
        ((0x803, 20, 0, 9), "size of 0x9"),
        ((0x803, 19, 7, 9), "19 images but"),
        ((0x803, 20, 7, 8), "longer than its header"),
        ((0xD03, 20, 7, 9), "not an IDX file of bytes"),
    ],
)
def test_a_false_idx_header(load, tmp_path, write_idx, images, header, message):
    write_idx(tmp_path, "train", images[:, 0], LABELS)
    file = tmp_path / "train-images-idx3-ubyte"
    file.write_bytes(struct.pack(">4I", *header) + file.read_bytes()[16:])
    with pytest.raises(AdvkeyError, match=f"train-images.*{message}"):
        load(tmp_path)


def test_idx_files_must_pair_up(load, tmp_path, write_idx, images):
    write_idx(tmp_path, "train", images[:, 0], LABELS)
    write_idx(tmp_path, "other-train", images[:, 0], LABELS)
    with pytest.raises(AdvkeyError, match="second set of train"):
        load(tmp_path)
    (tmp_path / "other-train-labels-idx1-ubyte").unlink()
    with pytest.raises(AdvkeyError, match="no file of labels"):
        load(tmp_path)


def test_idx_is_streamed(tmp_path, write_idx):
    write_idx(tmp_path, "train", np.zeros((2500, 200, 200), np.uint8), [0, 1] * 1250, ".gz")
    tracemalloc.start()
    train = read(locate(str(tmp_path), None), None).splits["train"]
    total = sum(chunk.nbytes for chunk in train.chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 72_000_000
    assert peak < 6 * limits.CHUNK_BYTES


def test_cifar10(load, cifar):
    data = load(cifar)
    assert data["classes"] == ["ship", "bird"]
    expected = [(data["classes"][LABELS[row]], CIFAR_IMAGES[row].tobytes()) for row in range(20)]
    assert data["test"] == expected[16:]
    assert sorted(data["train"] + data["val"]) == sorted(expected[:16])


def test_cifar100_takes_the_fine_label(load, tmp_path):
    (tmp_path / "train.bin").write_bytes(records(range(19), prefix=b"\7"))
    (tmp_path / "test.bin").write_bytes(records([19], prefix=b"\7"))
    assert load(tmp_path)["test"] == [("1", CIFAR_IMAGES[19].tobytes())]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("test_batch.bin", bytes(3072), "not a whole number"),
        ("test_batch.bin", b"", "0 entries"),
        ("test_batch.bin", b"\2" * 3073, "label 2"),
        ("train.bin", b"", "both CIFAR-10 and CIFAR-100"),
    ],
    ids=["cut", "empty", "label", "mixed"],
)
def test_bad_cifar_batches(load, cifar, name, data, message):
    (cifar / name).write_bytes(data)
    with pytest.raises(AdvkeyError, match=message):
        load(cifar)


def fuzz(load, source, files, mutate=mutated):
    """Damage must give a whole result or a message, never another exception."""
    refused = []
    for rng in rounds(100):
        file = rng.choice(sorted(files))
        original = file.read_bytes()
        file.write_bytes(mutate(original, rng))
        try:
            load(source)
            refused.append(False)
        except AdvkeyError:
            refused.append(True)
        file.write_bytes(original)
    assert any(refused) and not all(refused)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_fuzz_idx(load, tmp_path, write_idx, images, suffix):
    write_idx(tmp_path, "train", images[:, 0], LABELS, suffix)
    fuzz(load, tmp_path, list(tmp_path.iterdir()))


def test_fuzz_idx_inside_sound_gzip(load, tmp_path, write_idx, images):
    def mutate(data, rng):
        return gzip.compress(mutated(gzip.decompress(data), rng))

    write_idx(tmp_path, "train", images[:, 0], LABELS, ".gz")
    fuzz(load, tmp_path, list(tmp_path.iterdir()), mutate)


def test_fuzz_cifar(load, cifar):
    fuzz(load, cifar, list(cifar.iterdir()))


def test_fuzz_npz(load, tmp_path, images):
    np.savez_compressed(tmp_path / "a.npz", x=images[:, 0, :2, :2], y=LABELS)
    fuzz(load, tmp_path / "a.npz", [tmp_path / "a.npz"])
