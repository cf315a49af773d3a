"""A dataset of one image, for trying one label file."""

from kcfs.data.load import open_dataset
from tests.helpers import paint, write

KINDS = ["yolo", "voc", "coco", "dota"]
CLEAN = [(0, 80, 48, 120, 72)]


def read_one(folder, text, file="labels/a.txt"):
    paint(folder / "images/a.png")
    write(folder / file, text)
    return open_dataset(folder)
