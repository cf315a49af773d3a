"""Parts of a scene as samples of their own. Nothing is copied: they point into its file."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from shapely import Geometry

from kcfs.data.sample import Sample
from kcfs.data.splits.places import digest, place_of_window
from kcfs.structures.arrays import Flags
from kcfs.structures.boxes import areas, centres
from kcfs.structures.windows import Window

VAL_SHARES = np.arange(10, 51) / 100  # of a side, at which a scene may be cut


def part_of(sample: Sample, window: Window) -> Sample:
    """A window of a sample, which counts the objects centred in it and ignores the others."""
    middles = centres(sample.instances.xyxy)
    inside = ((middles >= window[:2]) & (middles < window[2:])).all(axis=1)
    return owning(crop(sample, window), inside & ~sample.instances.offcut)


def owning(sample: Sample, own: Flags) -> Sample:
    """The sample with only the `own` objects counted. Others that show become ignored offcuts."""
    offcut = ~own & (areas(sample.instances.xyxy) > 0)
    rows = np.r_[np.flatnonzero(own), np.flatnonzero(offcut)]
    return sample.relabelled(crowd=sample.instances.crowd | offcut, offcut=offcut).select(rows)


def straight_cuts(sample: Sample) -> Iterator[tuple[Window, Window]]:
    """The train and val windows of each cut at one of `VAL_SHARES`."""
    width, height = sample.size
    for share in VAL_SHARES:
        x = max(round(share * width), 1)
        y = max(round(share * height), 1)
        yield (0, 0, width - x, height), (width - x, 0, width, height)
        yield (x, 0, width, height), (0, 0, x, height)
        yield (0, 0, width, height - y), (0, height - y, width, height)
        yield (0, y, width, height), (0, 0, width, y)


def crop(sample: Sample, window: Window) -> Sample:
    """A window of a sample, with all its labels. Upright boxes outside the window have no area."""
    left, top, right, bottom = window
    x, y, *_ = sample.region or (0, 0)
    return replace(
        sample,
        id=f"{sample.id} [{left}:{right}, {top}:{bottom}]",
        width=right - left,
        height=bottom - top,
        signature=part_signature(sample, window),
        instances=sample.instances.in_window(window),
        region=(x + left, y + top, x + right, y + bottom),
        place=place_of_window(sample, window),
        labelled_area=_labelled_within(sample, window),
        fingerprint=None,
    )


def _labelled_within(sample: Sample, window: Window) -> Geometry | None:
    if sample.labelled_area is None:
        return None
    frame = shapely.box(*window)
    if sample.labelled_area.covers(frame):
        return None
    parts = shapely.get_parts(sample.labelled_area.intersection(frame))
    ground = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    return shapely.transform(ground, lambda points: points - window[:2])


def identity(sample: Sample) -> int:
    """A number for an image: a digest of a whole raster's footprint and size, else its signature.

    Unlike a signature, a footprint survives new overviews or compression.
    """
    if sample.footprint is None or sample.region:
        return sample.signature
    return digest((sample.footprint.round(6).tolist(), sample.size))


def part_signature(sample: Sample, window: Window) -> int:
    """The signature of a window of a sample."""
    return digest((identity(sample), window))
