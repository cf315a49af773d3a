"""What a reader reports, before it is checked against the image."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kcfs.data.problems import Problems
from kcfs.data.sample import CocoIds
from kcfs.structures.rboxes import rboxes_to_quads
from kcfs.support.files import MIB

MAX_LABEL_BYTES = 32 * MIB


class Label(NamedTuple):
    """One object as its file gives it, with the line that it is on, if that is known."""

    line: int | None
    category: int | str  # an index, or a name
    box: Sequence[float]  # xyxy
    quad: Sequence[float] | None = None  # x y pairs: four corners, or an outline to fit them to
    difficult: bool = False
    crowd: bool = False


@dataclass
class Annotation:
    """One image's labels as their file gives them."""

    file: Path
    labels: list[Label] = field(default_factory=list)
    relative: bool = False  # coordinates are shares of the image's sides, not pixels
    stated_size: tuple[float, float] | None = None
    coco: CocoIds | None = None


Annotations = dict[Path, Annotation]  # by image


@dataclass(frozen=True)
class FileFormat:
    """A format with one label file per image."""

    suffix: str
    fits: Callable[[Path], bool]
    read: Callable[[Path, Problems], Annotation]
    names: tuple[str, ...] = ()  # its classes, if it fixes them


def rotated(label: Label, degrees: float) -> Label:
    """Turns an upright label clockwise about its centre, as CVAT's `rotation` attribute says."""
    if not degrees % 360:
        return label
    left, top, right, bottom = label.box
    centre = (left + right) / 2, (top + bottom) / 2
    rbox = [*centre, right - left, bottom - top, math.radians(degrees)]
    # Rounded, so that a quarter turn gives whole pixels.
    quad = rboxes_to_quads(np.array([rbox])).round(9).flatten().tolist()
    return label._replace(box=enclosing_box(quad), quad=tuple(quad))


def enclosing_box(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The xyxy box around points given as a flat list of x, y pairs."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
