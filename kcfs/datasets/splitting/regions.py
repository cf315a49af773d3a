"""Parts of a scene as samples of their own. Nothing is copied: they point into its file."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.sample import Sample
from kcfs.geometry.boxes import Floats, areas, centres, clip, corners, within
from kcfs.geometry.windows import Grid, Window

CUT = "cut"  # stands for the split of a scene whose parts are in two
_VAL_SHARE = 0.25
_CUTS = np.arange(10, 51) / 100  # val's possible shares of a side
_CUT_OBJECT_COST = 0.5  # beside that of one object too many or too few in val


def split_by_area(sample: Sample, known: Mapping[int, str]) -> tuple[Sample, Sample]:
    """Train and val parts, either side of a straight cut that harms few objects.

    A cut that an earlier run made is in `known`, and is kept although the labels have changed.
    """
    middles = centres(sample.boxes)

    def cost(cut: tuple[Window, Window]) -> tuple[bool, float]:
        train, val = (np.array(window) for window in cut)
        in_val = _inside(middles, cut[1]).sum()
        both = [areas(within(sample.boxes, part)) > 0 for part in (train, val)]
        imbalance = abs(in_val - _VAL_SHARE * len(middles)) + len(middles) * (
            in_val in (0, len(middles))
        )
        oddness = abs(areas(val[None])[0] / np.prod(sample.size) - _VAL_SHARE)
        return known.get(_signature(sample, cut[0])) != "train", imbalance + _CUT_OBJECT_COST * (
            both[0] & both[1]
        ).sum() + oddness

    train, val = min(_cuts(sample), key=cost)
    return part_of(sample, train), part_of(sample, val)


def tiles_of(sample: Sample, grid: Grid, min_visible: float) -> Iterator[Sample]:
    """A sample for each window, with the objects that show enough there to be learned."""
    for row, (top, bottom) in enumerate(grid.rows):
        strip = select(
            sample, (sample.boxes[:, 3] > top) & (sample.boxes[:, 1] < bottom) & ~sample.crowd
        )
        for column in range(len(grid.columns)):
            window = grid.window(row * len(grid.columns) + column)
            size = np.subtract(window[2:], window[:2])
            seen = areas(clip(strip.boxes - np.tile(window[:2], 2), *size))
            yield crop(
                select(strip, seen > min_visible * np.minimum(areas(strip.boxes), size.prod())),
                window,
            )


def part_of(sample: Sample, window: Window) -> Sample:
    """An object belongs where its centre is. What shows of it elsewhere is ignored there."""
    part, middles = crop(sample, window), centres(sample.boxes)
    own = _inside(middles, window)
    offcuts = ~own & (areas(part.boxes) > 0)
    part = select(
        replace(part, crowd=part.crowd | offcuts),
        np.r_[np.flatnonzero(own), np.flatnonzero(offcuts)],
    )
    return replace(part, offcuts=int(offcuts.sum()))


def _inside(points: Floats, window: Window) -> NDArray[np.bool_]:
    return np.asarray(((points >= window[:2]) & (points < window[2:])).all(axis=1))


def _cuts(sample: Sample) -> Iterator[tuple[Window, Window]]:
    width, height = sample.size
    for share in _CUTS:
        x, y = max(round(share * width), 1), max(round(share * height), 1)
        yield (0, 0, width - x, height), (width - x, 0, width, height)
        yield (x, 0, width, height), (0, 0, x, height)
        yield (0, 0, width, height - y), (0, height - y, width, height)
        yield (0, y, width, height), (0, 0, width, y)


def crop(sample: Sample, window: Window) -> Sample:
    """A window of a sample, with all its rows. Boxes outside it have no area."""
    (left, top, right, bottom), (x, y, *_) = window, sample.region or (0, 0)
    return replace(
        sample,
        id=f"{sample.id} [{left}:{right}, {top}:{bottom}]",
        width=right - left,
        height=bottom - top,
        signature=_signature(sample, window),
        boxes=clip(sample.boxes - np.array([left, top, left, top]), right - left, bottom - top),
        quads=None if sample.quads is None else sample.quads - np.array([left, top]),
        region=(x + left, y + top, x + right, y + bottom),
        offcuts=0,
        footprint=_footprint(sample, window),
        labelled=_labelled_within(sample, window),
        fingerprint=None,
    )


def _labelled_within(sample: Sample, window: Window) -> Any:
    if sample.labelled is None:
        return None
    import shapely  # slow to import, and most samples are labelled throughout

    frame = shapely.box(*window)
    if sample.labelled.covers(frame):
        return None
    parts = shapely.get_parts(sample.labelled.intersection(frame))
    ground = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    return shapely.transform(ground, lambda points: points - window[:2])


def select(sample: Sample, rows: NDArray[Any]) -> Sample:
    """A sample with only these rows of its objects."""
    return replace(
        sample,
        boxes=sample.boxes[rows],
        classes=sample.classes[rows],
        difficult=sample.difficult[rows],
        crowd=sample.crowd[rows],
        quads=None if sample.quads is None else sample.quads[rows],
    )


def identity(sample: Sample) -> int:
    """A raster is known by its place, which new overviews or compression do not change."""
    if sample.footprint is None:
        return sample.signature
    return _digest((sample.footprint.round(6).tolist(), sample.size))


def _signature(sample: Sample, window: Window) -> int:
    return _digest((identity(sample), window))


def _digest(facts: object) -> int:
    digest = hashlib.blake2b(repr(facts).encode(), digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)


def _footprint(sample: Sample, window: Window) -> Floats | None:
    if sample.footprint is None:
        return None
    u, v = (corners(np.array([window], float))[0] / sample.size).T
    return np.asarray(
        np.column_stack([(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v]) @ sample.footprint
    )
