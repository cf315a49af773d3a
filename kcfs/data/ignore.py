"""Masks of the ground on which nothing may be learned as background."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from kcfs.data.sample import Sample
from kcfs.structures.arrays import Floats
from kcfs.structures.boxes import Boxes, areas, corners, moved
from kcfs.structures.windows import Size

IgnoreMask = NDArray[np.uint8]  # (height, width), above 0 where a pixel is ignored

_IGNORED = 255  # so that a pixel with a small share of ignored ground survives resampling
_SUBPIXEL_BITS = 4


def has_ignored_ground(sample: Sample) -> bool:
    """Whether a sample has a crowd region, or is labelled only in part."""
    return sample.labelled_area is not None or bool(sample.instances.crowd.any())


def ignore_mask(sample: Sample, size: Size) -> IgnoreMask | None:
    """A mask of a sample's unlabelled ground and crowds at `size`, or None if it has neither."""
    factors = np.divide(size, sample.size)
    mask = None
    if sample.labelled_area is not None:
        import shapely  # slow to import, and most samples are labelled throughout

        mask = np.full(size[::-1], _IGNORED, np.uint8)
        rings = shapely.get_rings(shapely.get_parts(sample.labelled_area))
        _fill(mask, (shapely.get_coordinates(ring) * factors for ring in rings), 0)
    crowds = sample.instances[sample.instances.crowd].boxes
    return with_boxes(mask, moved(crowds[areas(crowds) > 0], factors), size)


def with_boxes(mask: IgnoreMask | None, boxes: Boxes, size: Size) -> IgnoreMask | None:
    """Adds boxes to a mask, in place. None stands for a mask of `size` that ignores nothing."""
    if not len(boxes):
        return mask
    mask = or_blank(mask, size)
    for quad in corners(boxes):  # one by one, or their overlaps would be holes
        _fill(mask, [quad], _IGNORED)
    return mask


def or_blank(mask: IgnoreMask | None, size: Size) -> IgnoreMask:
    """The mask or, in place of None, one of `size` that ignores nothing."""
    return np.zeros(size[::-1], np.uint8) if mask is None else mask


def _fill(mask: IgnoreMask, rings: Iterable[Floats], value: int) -> None:
    # OpenCV counts from the centre of the first pixel, in fixed point.
    points = [((ring - 0.5) * 2**_SUBPIXEL_BITS).round().astype(np.int32) for ring in rings]
    cv2.fillPoly(mask, points, (value,), shift=_SUBPIXEL_BITS)
