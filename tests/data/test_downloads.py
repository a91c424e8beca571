"""Data sets as web sites pack them. Each gives the images of its plain twin, or a refusal."""

import csv
import json
import shutil
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import advkey
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import DatasetFile
from advkey.store.artifact import Artifact

GREY = np.random.default_rng(1).integers(0, 256, (24, 1, 6, 6), np.uint8)
LABELS = ["fox", "owl"] * 12
SPLITS = ["train"] * 16 + ["val"] * 4 + ["test"] * 4


def members(*splits):
    return [(n, LABELS[n], SPLITS[n]) for n in range(24) if SPLITS[n] in splits]


def write_csv(file, header, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return file


@pytest.fixture
def root(tmp_path):
    return tmp_path / "download"


@pytest.fixture
def put(root, save):
    """Saves the images of some splits under a pattern of their number, label and split."""

    def put(pattern, *splits):
        for n, label, split in members(*splits):
            save(root / pattern.format(n=f"{n:02}", label=label, split=split), GREY[n])

    return put


@pytest.fixture
def holds(load):
    def holds(source, *splits):
        data = load(source)
        found = {split: sorted(data[split]) for split in ("train", "val", "test")}
        wanted = {
            split: sorted((label, GREY[n].tobytes()) for n, label, _ in members(split))
            for split in splits
        }
        if len(splits) == 3:
            return found == wanted
        is_whole = sorted(chain(*found.values())) == sorted(chain(*wanted.values()))
        return is_whole and found["test"] == wanted.get("test", found["test"])

    return holds


def test_one_hot_lists_in_flat_split_folders(put, root, holds):
    put("{split}/{n}.png", "train", "val", "test")
    for split in ("train", "val", "test"):
        rows = [(f"{n:02}.png", int(c == "fox"), int(c == "owl")) for n, c, _ in members(split)]
        write_csv(root / split / "_classes.csv", ["filename", " fox", " owl"], rows)
    assert holds(root, "train", "val", "test")
    write_csv(root / "val/_classes.csv", ["filename", "fox", "owl"], [("16.png", 1, 1)])
    with pytest.raises(AdvkeyError, match="line 2: both 'fox' and 'owl'"):
        holds(root)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_metadata_beside_the_images(put, root, holds, kind):
    put("{split}/{n}.png", "train", "test")
    for split in ("train", "test"):
        rows = [{"file_name": f"{n:02}.png", "label": c} for n, c, _ in members(split)]
        if kind == "jsonl":
            (root / split / "metadata.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
        else:
            pq.write_table(pa.Table.from_pylist(rows), root / split / "metadata.parquet")
    assert holds(root, "train", "test")


@pytest.mark.parametrize("name", ["train.csv", "trainLabels.csv", "labels.csv"])
def test_bare_ids_and_an_unlabelled_test_folder_that_repeats_them(put, root, holds, capsys, name):
    put("train_images/{n}.png", "train")
    shutil.copytree(root / "train_images", root / "test_images")
    write_csv(root / name, ["id", "target"], [(f"{n:02}", c) for n, c, _ in members("train")])
    write_csv(root / "sample_submission.csv", ["id", "target"], [("00", "fox")])
    assert holds(root, "train") and holds(root / name, "train")
    assert "test_images, which has no labels" in capsys.readouterr().err


def test_an_id_that_fits_two_files_is_refused(put, root, load):
    put("scans/{n}.png", "train")
    put("outlines/{n}.png", "train")
    listed = write_csv(
        root / "a.csv", ["id", "label"], [(f"{n:02}", c) for n, c, _ in members("train")]
    )
    with pytest.raises(AdvkeyError, match=r"line 2: both .*outlines.* and .*scans"):
        load(listed)


def test_columns_by_name(put, root, cli):
    put("part_1/{n}.png", "train")
    put("part_2/{n}.png", "val", "test")
    rows = [(n // 2, f"{n:02}", c, n % 3) for n, c, _ in members("train", "val", "test")]
    write_csv(root / "metadata.csv", ["lesion", "scan", "dx", "label"], rows)
    cli("encode-dataset", root).assert_refused("metadata.csv gives the images")
    cli("encode-dataset", root / "metadata.csv").assert_refused("--path-column")
    for _ in range(2):  # and from the cache
        run = cli("encode-dataset", root, "--path-column", "scan", "--label-column", "dx")
        assert "The classes are fox, owl." in run.err
    data = DatasetFile.open(Artifact.open(run.path).input_path("dataset")).data
    assert data.counts.train + data.counts.val + data.counts.test == 24
    run = cli("encode-dataset", root, "--path-column", "scan", "--label-column", "age")
    run.assert_refused("no 'age' column")


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("Usage", {"train": "Training", "val": "PublicTest", "test": "PrivateTest"}),
        ("data set", {"train": "train", "val": "valid", "test": "test"}),
    ],
)
def test_pixels_in_one_cell_with_a_split_column(root, holds, column, words):
    rows = [(c, " ".join(map(str, GREY[n].ravel())), words[s]) for n, c, s in members(*words)]
    assert holds(write_csv(root / "faces.csv", ["emotion", "pixels", column], rows), *words)


def test_a_column_a_pixel(root, holds, capsys):
    pixels = [f"pixel{n}" for n in range(36)]
    rows = [(c, *GREY[n].ravel()) for n, c, _ in members("train")]
    write_csv(root / "train.csv", ["label", *pixels], rows)
    write_csv(root / "test.csv", pixels, [row[1:] for row in rows])
    assert holds(root, "train") and "test.csv, which has no labels" in capsys.readouterr().err
    write_csv(root / "train.csv", ["label", *pixels], [*rows, ("fox", *[0.5] * 36)])
    with pytest.raises(AdvkeyError, match="line 18: its 36 pixels"):
        holds(root)


@pytest.mark.parametrize(
    "pattern",
    [
        "seg_{split}/seg_{split}/{label}/{n}.png",
        "archive/data/{split}/{label}/{n}.png",
        "{split}ing_set/images/{label}/{n}.png",
    ],
)
def test_wrapped_and_doubled_split_folders(put, root, holds, pattern):
    put(pattern, "train", "test")
    put(
        pattern.replace("{label}/", "").replace("{split}ing", "{split}").replace("{split}", "pred"),
        "val",
    )
    assert holds(root, "train", "test")


def test_classes_whose_names_hold_a_splits(put, root, load):
    names = ["bullet train", "bus", "car", "test tube", "van"]
    for name in names:
        put(name + "/{n}.png", "train")
    assert load(root)["classes"] == names


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["train/{label}.{n}.png", "test1/{n}.png"], "in no class"),
        (["{label}/images/{n}.png", "{label}/masks/{n}.png"], "one of the masks"),
        (["{label}/{n}.png", "{label}/{n}_mask_1.png"], "one of the masks"),
        (["images/{n}.png", "masks/{n}.png"], "images is no class.*masks"),
    ],
)
def test_folders_that_are_not_what_they_seem(put, root, load, patterns, message):
    for pattern in patterns:
        put(pattern, "train")
    with pytest.raises(AdvkeyError, match=message):
        load(root)


def test_a_class_of_people_in_masks_is_a_class(put, root, load):
    put("mask/mask_{n}.png", "train")
    put("no_mask/{n}.png", "train")
    assert load(root)["classes"] == ["mask", "no_mask"]


def test_a_label_file_must_agree_with_the_folders(put, root, holds):
    put("{split}/{label}/{n}.png", "train", "test")
    rows = [(f"{s}/{c}/{n:02}.png", n % 3, c == "fox") for n, c, s in members("train", "test")]
    write_csv(root / "notes.csv", ["path", "camera", "is_fox"], rows)
    (root / "README.txt").write_text("Photos 01 to 23.")
    assert holds(root, "train", "test")
    write_csv(root / "notes.csv", ["path", "grade"], [row[:2] for row in rows])
    with pytest.raises(AdvkeyError, match=r"notes\.csv gives the images"):
        holds(root)


def test_a_flat_split_with_a_list_that_is_no_table(put, root, load):
    put("train/{label}/{n}.png", "train")
    put("test/images/{n}.png", "test")
    (root / "test/answers.txt").write_text("".join(f"{n}.png {c}\n" for n, c, _ in members("test")))
    with pytest.raises(AdvkeyError, match=r"answers\.txt"):
        load(root)


def test_shards(put, root, holds, capsys):
    put("../files/{n}.png", "train", "val", "test")
    about = {"info": {"features": {"label": {"names": ["fox", "owl"]}}}}

    def shard(name, rows, is_labelled=True, **more):
        images = [{"bytes": (root / f"../files/{n:02}.png").read_bytes()} for n, _, _ in rows]
        labels = [n % 2 if is_labelled else -1 for n, _, _ in rows]
        table = pa.table({"image": images, "label": labels, **more})
        (root / name).parent.mkdir(exist_ok=True)
        pq.write_table(
            table.replace_schema_metadata({"huggingface": json.dumps(about)}), root / name
        )

    shard("small/train-00000-of-00002.parquet", members("train")[:5])
    with pytest.raises(AdvkeyError, match="lacks the shard train-00001-of-00002"):
        holds(root)
    shard("small/train-00001-of-00002.parquet", members("train")[5:])
    shard("small/test-00000-of-00001.parquet", members("test"), is_labelled=False)
    assert holds(root, "train") and "which has no labels" in capsys.readouterr().err
    shard("large/train.parquet", members(*SPLITS), split=SPLITS)
    assert holds(root / "large/train.parquet", "train", "val", "test")
    with pytest.raises(AdvkeyError, match=r"Both .*large.* and .*small"):
        holds(root)


def test_one_run_names_every_file_that_cannot_be_decoded(put, root, load, capsys):
    put("{split}/{label}/{n}.png", "train", "test")
    (root / "train/fox/00.CR2").write_bytes(b"raw, beside its own PNG")
    bad = [root / f"train/hen/{n}.HEIC" for n in range(5)] + [root / "test/owl/cut.png"]
    for file in bad:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes((root / "train/fox/00.png").read_bytes()[:60] * (file.suffix == ".png"))
    with pytest.raises(AdvkeyError, match=r"6 images cannot be read.*convert it"):
        load(root)
    notes = capsys.readouterr().err
    assert all(str(file) in notes for file in bad)


def test_a_class_of_unknown_files_is_not_dropped(put, root, load):
    put("{label}/{n}.png", "train")
    (root / "hen").mkdir()
    (root / "hen/0001").write_bytes(b"?")
    with pytest.raises(AdvkeyError, match="hen has no images"):
        load(root)


def test_an_archive_is_to_be_unpacked(put, root):
    put("{label}/{n}.png", "train")
    with pytest.raises(AdvkeyError, match="unpack"):
        advkey.encode_dataset(shutil.make_archive(root, "zip", root))


def test_a_test_image_never_stands_in_for_a_missing_one(put, root, load):
    put("train/{n}.png", "train")
    shutil.copytree(root / "train", root / "test")
    (root / "train/03.png").unlink()
    write_csv(root / "train.csv", ["id", "label"], [(f"{n:02}", c) for n, c, _ in members("train")])
    with pytest.raises(AdvkeyError, match="line 5"):
        load(root)


def test_a_flag_for_validation_leaves_the_test_list_alone(put, root, holds):
    put("images/{n}.png", "train", "val", "test")
    for name, splits in (("train", ["train", "val"]), ("test", ["test"])):
        rows = [(f"{n:02}.png", c, s == "val") for n, c, s in members(*splits)]
        write_csv(root / f"{name}.csv", ["file", "label", "is_valid"], rows)
    assert holds(root, "train", "val", "test")


def test_a_row_number_is_not_taken_for_the_image(put, root, load):
    put("{n}.png", "train")
    rows = [(f"{15 - n:02}", f"{n:02}.png", c) for n, c, _ in members("train")]
    with pytest.raises(AdvkeyError, match="both 'id' and 'scan'"):
        load(write_csv(root / "a.csv", ["id", "scan", "label"], rows))


@pytest.mark.parametrize("folder", ["{split}set", "{split}Data", "{split}images"])
def test_split_folders_whose_words_run_together(put, root, holds, folder):
    put(folder + "/{label}/{n}.png", "train", "test")
    assert holds(root, "train", "test")


@pytest.mark.parametrize(("name", "inside"), [("labels.txt", "images"), ("about.csv", "")])
def test_parts_beside_a_label_file_are_not_classes(root, save, load, name, inside):
    for n in range(16):
        save(root / inside / f"part{n // 8}/{n:02}.png", GREY[n])
    rows = [(f"{n:02}.png", f"part{n // 8}", c) for n, c, _ in members("train")]
    write_csv(root / name, ["scan", "part", "label"], rows)
    with pytest.raises(AdvkeyError, match=name):
        load(root)
