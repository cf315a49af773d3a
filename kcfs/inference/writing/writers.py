"""Detections as label files, table rows and crops."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kcfs.datasets.formats.yolo import yolo_rows
from kcfs.datasets.imagery.images import write_image
from kcfs.inference.detections import Detections
from kcfs.support.tables import as_text_cell

_CROP_MARGIN = 5
_UNSAFE_IN_NAMES = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)$)', re.IGNORECASE
)


def write_labels(path: Path, found: Detections, with_scores: bool) -> None:
    """As in YOLOv5, the lowest score comes first, and an image without objects gets no file."""
    rows = yolo_rows(found.shapes, found.classes, found.size)
    if with_scores:
        rows = [f"{row} {score:.6g}" for row, score in zip(rows, found.scores, strict=True)]
    if rows:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(reversed(rows)) + "\n", encoding="utf-8")
    else:
        path.unlink(missing_ok=True)  # an earlier run's, under --exist-ok


def csv_header(oriented: bool) -> list[str]:
    points = range(1, 5 if oriented else 3)
    return ["image", "class", "score", *(f"{axis}{point}" for point in points for axis in "xy")]


def csv_rows(image: str, found: Detections) -> Iterator[list[str]]:
    for box, score, index in zip(found.shapes, found.scores, found.classes, strict=True):
        corners = (f"{value:.1f}" for value in box.flat)
        yield [as_text_cell(image), as_text_cell(found.names[index]), f"{score:.4f}", *corners]


def write_crops(folder: Path, name: Path, found: Detections) -> None:
    """Saves `folder/<class>/<name>_<n>.jpg` for the n-th object."""
    scene = found.scene()
    corners = (
        (found.boxes + np.array([-1, -1, 1, 1]) * _CROP_MARGIN)
        .round()
        .clip(0, found.size * 2)
        .astype(int)
    )
    for number, ((left, top, right, bottom), index) in enumerate(
        zip(corners.tolist(), found.classes, strict=True), 1
    ):
        class_folder = file_name_of(found.names[index])
        path = folder / class_folder / name.with_name(f"{name.stem}_{number}.jpg")
        write_image(path, scene.read((left, top, right, bottom)))


def file_name_of(class_name: str) -> str:
    return _UNSAFE_IN_NAMES.sub("_", class_name[:60]) or "_"
