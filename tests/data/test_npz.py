import io
import zipfile

import numpy as np
import pytest

from advkey.errors import AdvkeyError


@pytest.fixture
def load_npz(load, tmp_path):
    def load_npz(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return load(tmp_path / "data.npz")

    return load_npz


@pytest.mark.parametrize(
    "store",
    [
        lambda x: x,
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: np.concatenate([x, np.full_like(x[:, :1], 255)], axis=1),
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">i8"),
        lambda x: x.astype(np.uint16) * 257,
        np.asfortranarray,
    ],
)
def test_any_layout_and_scale_equals_folders(load, load_npz, folder, images, labels, store):
    assert load_npz(x=store(images), y=labels) == load(folder)


def test_grey_with_or_without_a_channel_axis(load_npz, images, labels):
    data = load_npz(images=images[:, 0], labels=labels)
    assert data["shape"] == (1, 7, 9)
    assert data == load_npz(arr_0=images[:, 0, :, :, None], arr_1=labels)


@pytest.mark.parametrize(
    "store",
    [lambda y: y[:, None], lambda y: y * 1.0, lambda y: np.eye(2)[y], lambda y: y.astype("S")],
)
def test_label_forms(load_npz, images, store):
    numbers = np.arange(20) % 2
    assert load_npz(x=images, y=store(numbers)) == load_npz(x=images, y=numbers)


def test_named_splits(load_npz, images, labels, capsys):
    data = load_npz(
        X_train=images, y_train=labels, test_images=images[:1], test_labels=["dog"], ids=[1]
    )
    assert data["test"] == [("dog", images[0].tobytes())]
    assert "other arrays in data.npz: ids" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full((20, 7, 9), -0.5)}, "values from -0.5"),
        ({"x": np.full((20, 7, 9), 100.5)}, "values from 100.5"),
        ({"x": np.full((20, 7, 9), np.nan)}, "values from nan"),
        ({"x": np.full((20, 7, 9), "a")}, "holds text"),
        ({"x": np.zeros((20, 784))}, "not clearly images"),
        ({"x": np.zeros((20, 3, 8, 3))}, "not clearly images"),
        ({"y": np.array([None] * 20)}, "never unpickles"),
        ({"y": np.arange(19)}, "20 rows but 'y' has 19"),
        ({"y": np.arange(20) / 2}, "row 1: not one class"),
        ({"y": np.ones((20, 2))}, "row 0: not one class"),
        ({"data": np.zeros(1)}, "both 'x' and 'data'"),
        ({"x_test": np.zeros(1)}, "not pairs"),
        ({"x": np.zeros((1001, 1, 1)), "y": np.arange(1001)}, "1,001 class"),
    ],
)
def test_unclear_arrays_are_refused(load_npz, images, labels, change, message):
    with pytest.raises(AdvkeyError, match=message):
        load_npz(**{"x": images, "y": labels, **change})


def test_a_header_cannot_claim_memory(load, tmp_path):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": True, "shape": (10**6, 10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(AdvkeyError, match="not the size that its header says"):
        load(tmp_path / "a.npz")
