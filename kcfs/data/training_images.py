"""Cutting a training sample down to its labelled ground, and into tiles."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kcfs.data.sample import Sample
from kcfs.data.splits.parts import crop
from kcfs.structures.boxes import areas, clip
from kcfs.structures.windows import Grid, Size


def trim_to_labelled(sample: Sample, scaled: Size) -> tuple[Sample, Size]:
    """The window around a sample's labelled ground and its objects, with its size at that scale."""
    if sample.labelled is None:
        return sample, scaled
    points = np.vstack([sample.labelled.bounds, sample.boxes[~sample.crowd]]).reshape(-1, 2)
    bounds = np.array([np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))])
    left, top, right, bottom = bounds.clip(0, sample.size).astype(int).flatten().tolist()
    part = crop(sample, (left, top, right, bottom))
    factors = np.divide(scaled, sample.size)
    width, height = (factors * part.size).round().clip(1).astype(int).tolist()
    return part, (width, height)


def tiles(sample: Sample, grid: Grid, min_visible: float, ignore_cut: bool) -> Iterator[Sample]:
    """A sample for each window that has labelled ground.

    An object that shows less than `min_visible` there loses its label, and with `ignore_cut`
    becomes a crowd region.
    """
    for row, (top, bottom) in enumerate(grid.rows):
        strip = sample.select((sample.boxes[:, 3] > top) & (sample.boxes[:, 1] < bottom))
        for column in range(len(grid.columns)):
            window = grid.window(row * len(grid.columns) + column)
            size = np.subtract(window[2:], window[:2])
            seen = areas(clip(strip.boxes - np.tile(window[:2], 2), *size))
            enough = seen > min_visible * np.minimum(areas(strip.boxes), size.prod())
            ignored = (seen > 0) & (strip.crowd | (ignore_cut & ~enough))
            tile = crop(replace(strip, crowd=ignored).select(enough | ignored), window)
            if tile.labelled_share:
                yield tile
