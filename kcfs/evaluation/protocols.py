"""The scoring protocols. docs/evaluation.md compares them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kcfs.evaluation.matching import Matcher, match_coco, match_voc, match_yolov5
from kcfs.geometry.boxes import Floats

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's areas


@dataclass(frozen=True)
class Protocol:
    match: Matcher
    average: Callable[[Floats, Floats], float]  # of precision over recall
    ignored_are_regions: bool = False  # any detection mostly inside one is ignored
    inclusive_pixels: bool = False  # an upright box from 1 to 10 is 10 wide
    f1_smoothing: float = 0  # as a share of the range of scores


def envelope(precision: Floats) -> Floats:
    """The best precision at each recall or a higher one."""
    return np.maximum.accumulate(precision[::-1])[::-1]


def precision_at(levels: Floats, recall: Floats, precision: Floats) -> Floats:
    """The envelope at given recalls, and 0 beyond the last that was reached."""
    return np.append(envelope(precision), 0)[np.searchsorted(recall, levels)]


def _average_101_points(recall: Floats, precision: Floats) -> float:
    return float(precision_at(np.linspace(0, 1, 101), recall, precision).mean())


def _average_11_points(recall: Floats, precision: Floats) -> float:
    # The levels as the devkits compute them: their 0.3 is a hair above 3/10.
    return float(precision_at(np.arange(11, dtype=np.float64) * 0.1, recall, precision).mean())


def _area_of_steps(recall: Floats, precision: Floats) -> float:
    return float(np.diff(recall, prepend=0) @ envelope(precision))


def _area_of_trapezoids(recall: Floats, precision: Floats) -> float:
    if not len(recall):
        return 0.0
    levels = np.linspace(0, 1, 101)
    curve = np.interp(levels, np.r_[0, recall, 1], envelope(np.r_[1, precision, 0]))
    return float(np.trapezoid(curve, levels))


PROTOCOLS = {
    "coco": Protocol(match_coco, _average_101_points, ignored_are_regions=True),
    "voc07": Protocol(match_voc, _average_11_points, inclusive_pixels=True),
    "voc12": Protocol(match_voc, _area_of_steps, inclusive_pixels=True),
    "dota": Protocol(match_voc, _average_11_points, inclusive_pixels=True),
    "yolov5": Protocol(match_yolov5, _area_of_trapezoids, f1_smoothing=0.1),
}


def usual_protocol(oriented: bool) -> str:
    return "dota" if oriented else "coco"
