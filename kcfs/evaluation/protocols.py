"""The scoring protocols. docs/evaluation.md compares them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kcfs.evaluation.curves import (
    Curves,
    area_of_steps,
    area_of_trapezoids,
    average_11_points,
    average_101_points,
)
from kcfs.evaluation.matching import Matcher, match_coco, match_voc, match_yolov5
from kcfs.structures.arrays import Floats

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's areas


@dataclass(frozen=True)
class Protocol:
    match: Matcher
    average: Callable[[Curves], Floats]  # of precision over recall, for each class
    ignored_are_regions: bool = False  # any detection mostly inside one is ignored
    inclusive_pixels: bool = False  # an upright box from 1 to 10 is 10 wide
    f1_smoothing: float = 0  # as a share of the range of scores


PROTOCOLS = {
    "coco": Protocol(match_coco, average_101_points, ignored_are_regions=True),
    "voc07": Protocol(match_voc, average_11_points, inclusive_pixels=True),
    "voc12": Protocol(match_voc, area_of_steps, inclusive_pixels=True),
    "dota": Protocol(match_voc, average_11_points, inclusive_pixels=True),
    "yolov5": Protocol(match_yolov5, area_of_trapezoids, f1_smoothing=0.1),
}


def default_protocol(oriented: bool) -> str:
    return "dota" if oriented else "coco"
