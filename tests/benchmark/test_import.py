import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import PILToTensor

from advkey.data.importer import read
from advkey.data.sources import locate

CLASSES = 10


def write_pngs(folder: Path, count: int, shape: tuple[int, ...]) -> Path:
    rng = np.random.default_rng(0)
    for label in range(CLASSES):
        png = io.BytesIO()
        Image.fromarray(rng.integers(0, 64, shape, np.uint8)).save(png, "PNG")
        (folder / str(label)).mkdir()
        for number in range(count // CLASSES):
            (folder / str(label) / f"{number}.png").write_bytes(png.getvalue())
    return folder


@pytest.mark.parametrize(
    ("count", "shape"), [(6_000, (32, 32, 3)), (60_000, (32, 32, 3)), (60_000, (28, 28))]
)
def test_png_folders(race, tmp_path, count, shape):
    """Importing a folder of PNG files whose size is not given."""
    folder = write_pngs(tmp_path, count, shape)

    def ours():
        splits = read(locate(str(folder), None), None).splits.values()
        assert sum(len(chunk) for split in splits for chunk in split.chunks()) == count

    def image_folder():
        dataset = ImageFolder(folder, PILToTensor())
        loader = DataLoader(dataset, 256, num_workers=2, multiprocessing_context="fork")
        assert sum(len(images) for images, _ in loader) == count

    case = f"{count:,} of {'×'.join(map(str, shape))}"
    race(case, ours, {"ImageFolder, 2 workers": image_folder}, count, "images")
