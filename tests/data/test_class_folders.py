import shutil
import subprocess
import sys

import numpy as np
import pytest

from advkey.data import image_files
from advkey.errors import AdvkeyError


def test_every_image_lands_in_one_split_under_its_class(load, folder, images, labels):
    data = load(folder)
    assert (data["classes"], data["shape"], data["set"]) == (["cat", "dog"], (3, 7, 9), None)
    assert [len(data[split]) for split in ("train", "val", "test")] == [14, 2, 4]
    everything = sorted(data["train"] + data["val"] + data["test"])
    assert everything == sorted(zip(labels, map(np.ndarray.tobytes, images), strict=True))


def test_moving_and_litter_change_nothing(load, folder, tmp_path, save, images, capsys):
    copy = shutil.copytree(folder, tmp_path / "élan [1]")
    (copy / "cat/03.png").rename(copy / "cat/03.PNG")
    for hidden in (".ipynb_checkpoints/a.png", "cat/._00.png", "__MACOSX/cat/a.png"):
        save(copy / hidden, images[0])
    (copy / "dog/notes.pdf").touch()
    (copy / "empty").mkdir()
    assert load(copy) == load(folder)
    notes = capsys.readouterr().err
    assert "notes.pdf" in notes and str(copy / "empty") in notes


def test_classes_match_by_name_and_a_lone_val_is_test(load, tmp_path, write_folders, images):
    write_folders(tmp_path / "Train", images, ["2"] * 7 + ["10"] * 7 + ["1"] * 6)
    write_folders(tmp_path / "valid", images[:1], ["10"])
    data = load(tmp_path)
    assert data["classes"] == ["1", "2", "10"]
    assert data["test"] == [("10", images[0].tobytes())]
    assert len(data["val"]) == 3  # one of each class


def test_given_splits_are_kept_and_accents_unified(load, tmp_path, write_folders, images):
    write_folders(tmp_path / "train", images[:2], ["cafe\u0301", "猫"])
    write_folders(tmp_path / "val", images[2:3], ["猫"])
    write_folders(tmp_path / "test", images[3:4], ["café"])
    data = load(tmp_path)
    assert data["val"] == [("猫", images[2].tobytes())]
    assert data["test"] == [("café", images[3].tobytes())]


def test_train_may_be_a_class(load, folder):
    (folder / "dog").rename(folder / "train")
    assert load(folder)["classes"] == ["cat", "train"]


def test_one_colour_image_makes_the_set_colour(load, tmp_path, write_folders, save, images, labels):
    write_folders(tmp_path, images[:, :1], labels)
    assert load(tmp_path)["shape"] == (1, 7, 9)
    save(tmp_path / "dog/99.png", images[0])
    assert load(tmp_path, (4, 5))["shape"] == (3, 4, 5)


def test_mixed_or_large_images_get_a_default_size(load, folder, save, write_folders, capsys):
    save(folder / "dog/99.png", np.zeros((3, 50, 40), np.uint8))
    assert load(folder)["shape"] == (3, 32, 32)
    large = write_folders(folder.parent / "large", np.zeros((8, 1, 225, 90), np.uint8), "ab" * 4)
    assert load(large)["shape"] == (1, 128, 128)
    notes = capsys.readouterr().err
    assert "differ in size: resizing them to 32x32" in notes and "large: resizing" in notes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("a/1 a/2", "1 class"),
        ("a/1 b/1", "too few images"),
        ("a/1 b/1 stray", "stray.png is in no class"),
        ("train/a/1 train/b/1 val/1", "1.png is in no class"),
        ("train/a/1 train/b/1 test/c/1", "'c' is in test but not in train"),
        ("train/a/1 train/b/1 extra/a/1", "extra lies beside"),
        ("train/a/1 val/a/1 valid/a/1", "valid lies beside"),
        ("test/a/1 test/b/1", "no training images"),
        ("a/.hidden", "no images in its subfolders"),
        ("alone", "not in a layout"),
    ],
)
def test_unclear_folders_are_refused(load, tmp_path, save, images, files, message):
    for name in files.split():
        save(tmp_path / f"{name}.png", images[0])
    with pytest.raises(AdvkeyError, match=message):
        load(tmp_path)


def test_links_are_followed_but_not_in_circles(load, folder):
    expected = load(folder)
    (folder / "dog").symlink_to((folder / "dog").rename(folder.parent / "elsewhere"))
    assert load(folder) == expected
    (folder / "cat/loop").symlink_to(folder / "cat")
    with pytest.raises(AdvkeyError, match="links back"):
        load(folder)


@pytest.fixture
def many(tmp_path, write_folders):
    """Enough files for workers once a batch is one file, and too few for them otherwise."""
    images = np.random.default_rng(0).integers(0, 256, (42, 3, 5, 6), np.uint8)
    return write_folders(tmp_path / "many", images, "ab" * 21)


def use_workers(monkeypatch):
    monkeypatch.setattr(image_files, "_FILES_PER_BATCH", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)


def test_workers_give_the_same_result_and_errors(load, many, monkeypatch):
    expected = load(many)
    use_workers(monkeypatch)
    monkeypatch.setattr("advkey.data.pictures.Image.Image.tobytes", None)  # so only they can decode
    monkeypatch.setattr(image_files, "_BATCHES_WORTH_A_WORKER", 1)
    assert load(many) == expected
    (many / "b/41.png").write_text("broken")
    with pytest.raises(AdvkeyError, match=r"41\.png: it is not a valid"):
        load(many)


def test_a_dead_worker_is_reported(load, many, monkeypatch):
    use_workers(monkeypatch)
    monkeypatch.setattr("advkey.jobs.worker._CODE", "")
    with pytest.raises(AdvkeyError, match="decoder stopped"):
        load(many)


def test_workers_do_not_rerun_a_script_with_no_main_guard(many, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from advkey.data import image_files\n"
        "image_files._usable_cores = lambda: 2\n"
        "print('ran', file=sys.stderr)\n"
        "files = image_files.ImageFiles(sys.argv[1:] * 2048)\n"
        "print(sum(map(len, files.chunks(range(2048), image_files.Preparation((1, 2, 2))))))\n"
    )
    run = subprocess.run(
        [sys.executable, script, many / "a/00.png"], capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("2048\n", "ran\n")
