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


def write_labels(path: Path, detections: Detections, with_scores: bool) -> None:
    """Writes a YOLO label file, lowest score first as in YOLOv5. Without objects it writes none."""
    rows = yolo_rows(detections.instances, detections.size)
    if with_scores:
        rows = [f"{row} {score:.6g}" for row, score in zip(rows, detections.scores, strict=True)]
    if rows:
        with atomic_path(path) as partial:
            partial.write_text("\n".join(reversed(rows)) + "\n", encoding="utf-8")


def write_names(labels: Path, names: Sequence[str]) -> None:
    """Writes the list of the classes that the numbers in a folder of label files stand for."""
    write_text(labels / NAMES_FILE, names_text(names))


def csv_header(oriented: bool) -> list[str]:
    """The column names of predictions.csv, with four corners per box if oriented, else two."""
    points = range(1, 5 if oriented else 3)
    return ["image", "class", "score", *(f"{axis}{point}" for point in points for axis in "xy")]


def csv_rows(image: str, detections: Detections) -> Iterator[list[str]]:
    """Yields a row of predictions.csv for each object of an image."""
    objects = detections.instances
    for box, score, index in zip(objects.boxes, objects.scores, objects.classes, strict=True):
        name = as_text_cell(detections.names[index])
        yield [as_text_cell(image), name, f"{score:.4f}", *(f"{value:.1f}" for value in box.flat)]


def write_picture(path: Path, pixels: Pixels) -> None:
    """Writes an RGB picture atomically."""
    with atomic_path(path, spare=True) as partial:
        write_image(partial, pixels)


def crop_paths(folder: Path, name: Path, detections: Detections) -> list[Path]:
    """The path of each object's crop: `folder/<class>/<name>_<n>.jpg` for the n-th object."""
    class_folders = file_names(tuple(detections.names))
    return [
        folder / class_folders[index] / name.with_name(f"{name.stem}_{number}.jpg")
        for number, index in enumerate(detections.classes, 1)
    ]


def write_crops(paths: Sequence[Path], detections: Detections) -> None:
    """Writes each object's upright box, with a small margin, as a picture."""
    scene = detections.scene()
    boxes = detections.boxes + np.array([-1, -1, 1, 1]) * _CROP_MARGIN
    corners = boxes.round().clip(0, detections.size * 2).astype(int)
    for path, (left, top, right, bottom) in zip(paths, corners.tolist(), strict=True):
        write_picture(path, scene.read((left, top, right, bottom)))
