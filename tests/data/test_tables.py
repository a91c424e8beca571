"""CSV lists, parquet, and GTSRB."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from advkey.errors import AdvkeyError


@pytest.fixture
def listing(folder):
    files = sorted(folder.glob("*/*.png"))
    return "path,label\n" + "".join(
        f"pets/{f.parent.name}/{f.name},{f.parent.name}\n" for f in files
    )


@pytest.fixture
def load_csv(load, tmp_path):
    def load_csv(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return load(tmp_path / "list.csv")

    return load_csv


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t").replace("/", "\\"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace("t\n", "t\0\n"),
        lambda text: text.replace(",", " , ").replace("\n", "\n\n,\n"),
        lambda text: text.replace("path,label", '"File Name",Class'),
        lambda text: text.replace("\n", ',"a;b,c"\n'),
    ],
)
def test_csv_equals_folders(load, load_csv, folder, listing, rewrite):
    assert load_csv(rewrite(listing)) == load(folder)


def test_csv_labels_stay_text(load_csv, listing):
    assert load_csv(listing.replace(",cat", ",NA").replace(",dog", ",007"))["classes"] == [
        "007",
        "NA",
    ]


def test_csv_splits_by_column_or_by_file(load, load_csv, listing, tmp_path, images):
    header, first, *rest = listing.splitlines()
    data = load_csv("\n".join([f"{header},split", f"{first},Test", *(f"{r},train" for r in rest)]))
    assert data["test"] == [("cat", images[0].tobytes())]
    (tmp_path / "train.csv").write_text("\n".join([header, *rest]))
    (tmp_path / "test.csv").write_text("\n".join([header, first]))
    assert load(tmp_path) == data


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("path,label\n", "", "no 'path' column"),
        ("path,label", "file,image", "both 'file' and 'image'"),
        ("01.png,cat", "01.png,", "line 3: no label"),
        ("01.png,cat", "01.png,cat,tabby", "line 3: more cells"),
        ("01.png,cat", '01.png,"cat', "Cannot read .*list.csv"),
        ("01.png", "gone.png", "line 3: there is no file .*gone.png"),
        ("01.png", "00.png", "line 3: .*already listed .*line 2"),
        ("\n", ",split\n", "line 2: 'split' is no split"),
    ],
)
def test_csv_faults_name_the_line(load_csv, listing, old, new, message):
    with pytest.raises(AdvkeyError, match=message):
        load_csv(listing.replace(old, new))


def test_csv_in_another_encoding_is_refused(load_csv, listing):
    with pytest.raises(AdvkeyError, match="not UTF-8"):
        load_csv(listing.replace(",cat", ",café"), "cp1252")


@pytest.fixture
def pngs(folder):
    return [file.read_bytes() for file in sorted(folder.glob("*/*.png"))]


def write_shard(file, pngs, numbers, names=("dog", "cat")):
    about = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    columns = {"img": [{"bytes": png, "path": "x.png"} for png in pngs], "label": numbers}
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(about)}), file, 3)
    return file


def test_plain_parquet_equals_folders(load, folder, tmp_path, pngs, labels):
    pq.write_table(pa.table({"image": pngs, "label": labels}), tmp_path / "test.parquet")
    assert load(tmp_path / "test.parquet") == load(folder)


def test_hugging_face_shards(load, tmp_path, pngs, images):
    write_shard(tmp_path / "hub/data/train-00000-of-00002.parquet", pngs[:10], [1] * 10)
    write_shard(tmp_path / "hub/data/train-00001-of-00002.parquet", pngs[10:19], [0] * 9)
    write_shard(tmp_path / "hub/data/test-00000-of-00001.parquet", pngs[19:], [0])
    data = load(tmp_path / "hub")
    assert data["classes"] == ["dog", "cat"]
    expected = [("cat" if n < 10 else "dog", image.tobytes()) for n, image in enumerate(images)]
    assert data["test"] == expected[19:]
    assert sorted(data["train"] + data["val"]) == sorted(expected[:19])
    write_shard(tmp_path / "hub/data/extra-00000.parquet", pngs[:1], [0])
    with pytest.raises(AdvkeyError, match=r"which split .*extra"):
        load(tmp_path / "hub")


@pytest.mark.parametrize(
    ("image", "label", "message"),
    [
        (b"junk", 0, "not a valid"),
        (None, 0, "does not hold"),
        (b"", -1, "no label"),
        (b"", None, "no label"),
    ],
)
def test_parquet_faults_name_the_row(load, tmp_path, pngs, image, label, message):
    file = write_shard(tmp_path / "a.parquet", [*pngs, image], [0, 1] * 10 + [label])
    with pytest.raises(AdvkeyError, match=f"a.parquet, row 20: .*{message}"):
        load(file)


def test_truncated_parquet(load, tmp_path, pngs):
    file = write_shard(tmp_path / "a.parquet", pngs, [0, 1] * 10)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(AdvkeyError, match=r"Cannot read .*a\.parquet"):
        load(file)


def write_gtsrb(root, save, tracks):
    """Both layouts. Every frame of a track has the track's number for its pixels."""
    kaggle, official = root / "kaggle", root / "official/GTSRB"
    for label, track, frame in np.ndindex(3, tracks, 4):
        label, image = (0, 2, 10)[label], np.full((3, 5 + frame, 6), track, np.uint8)
        name = f"{track:05}_{frame:05}"
        save(kaggle / f"Train/{label}/{label:05}_{name}.png", image)
        save(official / f"Final_Training/Images/{label:05}/{name}.ppm", image)
    save(kaggle / "Test/00000.png", np.full((3, 9, 9), 99, np.uint8))
    save(official / "Final_Test/Images/00000.ppm", np.full((3, 9, 9), 99, np.uint8))
    (kaggle / "Meta.csv").touch()
    (kaggle / "Test.csv").write_text("Width,ClassId,Path\n9,10,/elsewhere/Test/00000.png\n")
    (official.parent / "GT-final_test.csv").write_text("Filename;Width;ClassId\n00000.ppm;9;10\n")
    return kaggle, official


def test_gtsrb_layouts_agree_and_hold_out_whole_tracks(load, tmp_path, save):
    kaggle, official = write_gtsrb(tmp_path, save, tracks=8)
    data = load(kaggle)
    assert data == load(official) == load(official.parent)
    assert (data["set"], data["shape"], data["classes"]) == ("gtsrb", (3, 32, 32), ["0", "2", "10"])
    assert data["test"] == [("10", bytes([99]) * 3072)]
    assert len(data["val"]) == 12
    assert not set(data["val"]) & set(data["train"])


def test_gtsrb_with_too_little(load, tmp_path, save, capsys):
    kaggle, _ = write_gtsrb(tmp_path, save, tracks=1)
    assert len(load(kaggle)["val"]) == 3
    assert "too few distinct images or groups" in capsys.readouterr().err
    (kaggle / "Test.csv").unlink()
    with pytest.raises(AdvkeyError, match="lacks GTSRB's test labels"):
        load(kaggle)
