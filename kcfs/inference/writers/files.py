"""Detections as label files, table rows and crops."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kcfs.data.formats.yolo import yolo_rows
from kcfs.inference.detections import Detections
from kcfs.inference.writers.class_names import NAMES_FILE, file_names, names_text
from kcfs.io.images import write_image
from kcfs.io.pixels import Pixels
from kcfs.support.files import atomic_path, write_text
from kcfs.support.tables import as_text_cell

_CROP_MARGIN = 5


def write_labels(path: Path, found: Detections, with_scores: bool) -> None:
    """As in YOLOv5, the lowest score comes first, and an image without objects gets no file."""
    rows = yolo_rows(found.instances, found.size)
    if with_scores:
        rows = [f"{row} {score:.6g}" for row, score in zip(rows, found.scores, strict=True)]
    if rows:
        with atomic_path(path) as partial:
            partial.write_text("\n".join(reversed(rows)) + "\n", encoding="utf-8")


def write_names(labels: Path, names: Sequence[str]) -> None:
    """Says which classes the numbers in a folder of label files stand for."""
    write_text(labels / NAMES_FILE, names_text(names))


def csv_header(oriented: bool) -> list[str]:
    points = range(1, 5 if oriented else 3)
    return ["image", "class", "score", *(f"{axis}{point}" for point in points for axis in "xy")]


def csv_rows(image: str, found: Detections) -> Iterator[list[str]]:
    for box, score, index in zip(found.instances.boxes, found.scores, found.classes, strict=True):
        corners = (f"{value:.1f}" for value in box.flat)
        yield [as_text_cell(image), as_text_cell(found.names[index]), f"{score:.4f}", *corners]


def write_picture(path: Path, pixels: Pixels) -> None:
    with atomic_path(path, spare=True) as partial:
        write_image(partial, pixels)


def crop_paths(folder: Path, name: Path, found: Detections) -> list[Path]:
    """`folder/<class>/<name>_<n>.jpg` for the n-th object."""
    class_folders = file_names(tuple(found.names))
    return [
        folder / class_folders[index] / name.with_name(f"{name.stem}_{number}.jpg")
        for number, index in enumerate(found.classes, 1)
    ]


def write_crops(paths: Sequence[Path], found: Detections) -> None:
    scene = found.scene()
    corners = (
        (found.boxes + np.array([-1, -1, 1, 1]) * _CROP_MARGIN)
        .round()
        .clip(0, found.size * 2)
        .astype(int)
    )
    for path, (left, top, right, bottom) in zip(paths, corners.tolist(), strict=True):
        write_picture(path, scene.read((left, top, right, bottom)))
