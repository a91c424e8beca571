"""No test image is seen in training, and few images give no false precision."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file

import advkey

SPLITS = ("train", "val", "test")


@pytest.fixture
def imported(tmp_path):
    """Each split's images and labels."""

    def imported(source, **options):
        advkey.encode_dataset(source, defense="plain", artifacts=tmp_path / "made", **options)
        (file,) = tmp_path.glob("made/datasets/*.safetensors")
        arrays = load_file(file)
        return [(arrays[f"{split}.images"], arrays[f"{split}.labels"]) for split in SPLITS]

    return imported


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def save(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / str(label) / f"{number}.png").write_bytes(png(image))
    return folder


def assert_apart(owners):
    """`owners` holds, for each split, what each of its images shows."""
    train, val, test = map(set, owners)
    assert train and val and test and not (train & val or train & test or val & test)


@pytest.mark.parametrize(("count", "side"), [(40, 4), (40, 20), (3000, 12)])
def test_identical_images_stay_together(archive, noise, imported, count, side):
    images, labels = noise(count, side, side), noise(count * 4) % 2  # even under other labels
    splits = imported(archive(x=np.tile(images, (4, 1, 1)), y=labels))
    assert_apart([image.tobytes() for image in images] for images, _ in splits)
    assert len(splits[2][1]) == pytest.approx(0.2 * 4 * count, rel=0.3)


@pytest.mark.parametrize(("objects", "frames"), [(30, 6), (1500, 6), (16, 60), (6, 6)])
def test_exposures_of_one_object_stay_together(archive, noise, imported, objects, frames):
    scenes = np.kron(noise(objects, 8, 8), np.ones((3, 3))) * 0.6 + 20
    gains = np.linspace(0.4, 1.5, frames)[:, None, None, None]
    shots = (scenes * gains + noise(frames, objects, 24, 24) % 5).clip(0, 255).astype(np.uint8)
    owner = {shot.tobytes(): at for exposure in shots for at, shot in enumerate(exposure)}
    splits = imported(archive(x=np.concatenate(shots), y=np.tile(np.arange(objects) % 2, frames)))
    assert_apart([owner[image.tobytes()] for image in images] for images, _ in splits)


def test_a_class_that_all_looks_alike_is_still_split(archive, noise, imported):
    images = np.kron(noise(1, 8, 8), np.ones((2, 2))) * 0.8 + noise(100, 16, 16) % 40
    splits = imported(archive(x=images.astype(np.uint8), y=np.arange(100) % 2))
    assert [np.bincount(labels).tolist() for _, labels in splits] == [[36, 36], [4, 4], [10, 10]]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_group_stays_in_one_split(tmp_path, noise, imported, format):
    images, table = noise(120, 6, 6), tmp_path / f"list.{format}"
    frame = pd.DataFrame({"label": np.arange(120) % 2, "Patient ID": np.arange(120) // 6})
    if format == "csv":
        save(tmp_path, images, [0] * 120)
        frame.assign(path=[f"0/{number}.png" for number in range(120)]).to_csv(table, index=False)
    else:
        frame.assign(image=list(map(png, images))).to_parquet(table)
    patient = {image.tobytes(): at // 6 for at, image in enumerate(images)}
    splits = imported(table, group_column="patient_id")
    assert_apart([patient[image.tobytes()] for image in images] for images, _ in splits)
    with pytest.raises(advkey.AdvkeyError, match="no 'ward' column"):
        advkey.encode_dataset(table, group_column="ward")


def test_a_large_group_does_not_take_its_class_from_training(archive, noise, imported):
    images = np.repeat(noise(24, 4, 4), [90, 5, 5] * 8, 0)
    *_, (_, test) = imported(archive(x=images, y=np.arange(800) // 100))
    assert np.bincount(test).tolist() == [10] * 8


def test_a_group_column_needs_a_table(cli, digits):
    cli("encode-dataset", digits, "--group-column", "id").assert_refused("is none")


def test_the_users_own_splits_overlap(cli, tmp_path, noise, rows, verdict):
    save(tmp_path / "photos" / "train", noise(20, 12, 12), np.arange(20) % 2)
    (tmp_path / "photos" / "test").symlink_to("train")
    finished = cli("encode-dataset", tmp_path / "photos", "--defense", "plain")
    assert "18 of the 20 test images have a copy" in finished.err
    result = advkey.evaluate(advkey.train(finished.path, steps=1))
    assert rows(result, attack="none")[0]["seen"] == 0.9
    paragraphs = verdict(result)
    at = paragraphs.index(
        "90.0% of its test images have a copy or near copy among its training images."
    )
    assert paragraphs[at + 1].startswith("not audited")


def test_a_rare_class_gets_a_test_image_or_a_mention(cli, archive, noise, imported):
    labels = [0] * 200 + [1] * 3 + [2] * 2 + [3]
    source = archive(x=noise(len(labels), 6, 6), y=labels)
    assert [sorted(set(labels)) for _, labels in imported(source)] == [
        [0, 1, 2, 3],
        [0, 1],
        [0, 1, 2],
    ]
    assert "1 class(es) have no test images, such as '3'" in cli("encode-dataset", source).err


@pytest.mark.parametrize(
    "option", [("--reject-rate", 0), ("--reject-rate", 0.02), ("--accuracy", 0.95)]
)
def test_a_handful_of_validation_images_sets_no_threshold(cli, archive, digits, held_out, option):
    arrays = dict(np.load(digits))
    few = {"x_val": arrays["x_train"][:5], "y_val": arrays["y_train"][:5]}
    arrays |= {name: arrays[name][5:] for name in ("x_train", "y_train")}
    data = advkey.encode_dataset(archive(**arrays, **few), defense="plain")
    finished = cli("train", data, "--epochs", 1, *option)
    assert "may be up to 43%" in finished.err
    assert advkey.REJECTED not in advkey.load(finished.path).predict(held_out[0])


@pytest.mark.parametrize("defense", ["nic", "squeezing", "gat", "hardened", "pseudorandom"])
def test_three_images_a_class_are_enough(archive, noise, rows, defense):
    data = advkey.encode_dataset(archive(x=noise(6, 8, 8), y=[0, 1] * 3), defense=defense)
    result = advkey.evaluate(advkey.train(data, steps=2))
    assert rows(result, attack="none")[0]["samples"] == 2
    assert not pd.read_parquet(result)["margin"].isna().any()
