"""Dividing images that share their ground between train and val, along one straight line."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcfs.data.sample import Sample
from kcfs.data.splits.links import ImageTraces
from kcfs.data.splits.parts import VAL_SHARES, part_of
from kcfs.data.splits.places import between, place_of, to_ground
from kcfs.structures.arrays import Floats
from kcfs.structures.boxes import centres, corners, upright
from kcfs.structures.homography import project

_VAL_SHARE = 0.25
_LOSS_COST = 0.5  # of an object that is cut or left out, beside one too many or too few in val
_TOLERANCE = 1.0  # pixels by which an image may cross the line
_MOST_EDGES = 200


class Division(NamedTuple):
    """Images, or parts of them, on either side of a cut."""

    train: list[Sample]
    val: list[Sample]


@dataclass(frozen=True)
class _Line:
    """An axis-parallel cut. Val lies where `sign` × the coordinate on `axis` exceeds `level`."""

    axis: int
    sign: int
    level: float

    def reach(self, boxes: Floats) -> tuple[Floats, Floats]:
        """How far the near and the far side of each xyxy box lie beyond the line."""
        ends = self.sign * boxes[:, self.axis :: 2] - self.level
        return ends.min(axis=1), ends.max(axis=1)


def cut_between(samples: Sequence[Sample], trained: NDArray[np.bool_]) -> Division | None:
    """Divides whole images between train and val by a line. Those that straddle it are dropped.

    Images that were `trained` on stay out of val. None if no line leaves objects on both sides.
    """
    bounds = _bounds(samples)
    objects = np.array([len(sample.objects) for sample in samples])

    def sides(line: _Line) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        near, far = line.reach(bounds)
        return far <= _TOLERANCE, (near >= -_TOLERANCE) & ~trained

    def cost(line: _Line) -> float:
        train, val = (objects[side].sum() for side in sides(line))
        lost = objects.sum() - train - val
        imbalance = abs(val - _VAL_SHARE * (train + val))
        return float(imbalance + _LOSS_COST * lost) if train and val else math.inf

    if cost(best := min(_lines_on_edges(bounds), key=cost)) == math.inf:
        return None
    return Division(*(list(compress(samples, side)) for side in sides(best)))


def cut_through(samples: Sequence[Sample], trained: ImageTraces) -> Division | None:
    """Cuts images into train and val parts, along a line that crosses few objects.

    Val keeps off the `trained` ground. None if there is no room for it.
    """
    bounds = _bounds(samples)
    extent = np.r_[bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)][None]
    quads = [project(corners(one.objects.xyxy), between(one, samples[0])) for one in samples]
    boxes = upright(np.vstack(quads))
    middles = np.tile(centres(boxes), 2)
    taken = _trained_bounds(samples, trained)

    def cost(line: _Line) -> float:
        near, far = line.reach(boxes)
        start, end = line.reach(extent)
        beyond = line.reach(middles)[0]
        in_val = (beyond >= 0 if line.sign > 0 else beyond > 0).sum()
        imbalance = abs(in_val - _VAL_SHARE * len(boxes)) + len(boxes) * (in_val in (0, len(boxes)))
        oddness = abs(end[0] / (end[0] - start[0]) - _VAL_SHARE)
        return float(imbalance + _LOSS_COST * ((near < 0) & (far > 0)).sum() + oddness)

    def is_possible(line: _Line) -> bool:
        start, end = line.reach(extent)
        return bool(start[0] < 0 < end[0] and (line.reach(taken)[1] <= _TOLERANCE / 2).all())

    lines = filter(is_possible, [*_lines_at_shares(extent[0]), *_lines_on_edges(taken)])
    if not (best := min(lines, key=cost, default=None)):
        return None
    division = Division([], [])
    for sample in samples:
        for side, part in zip(division, _halves(sample, best, samples[0]), strict=True):
            side += [part] if part else []
    return division


def _bounds(samples: Sequence[Sample]) -> Floats:
    """The xyxy box around each sample, in the first one's pixels."""
    quads = np.array([place_of(sample).corners for sample in samples])
    return upright(project(quads, np.linalg.inv(to_ground(samples[0])))).round(3)


def _trained_bounds(samples: Sequence[Sample], trained: ImageTraces) -> Floats:
    """The xyxy boxes around the trained ground that the samples show, in the first one's pixels."""
    shown = [(sample, trained.ground_on(sample)) for sample in samples]
    quads = [
        project(corners(np.array([ground.bounds])), between(sample, samples[0]))
        for sample, ground in shown
        if ground.area
    ]
    return upright(np.reshape(quads, (-1, 4, 2)))


def _lines_at_shares(extent: Floats) -> Iterator[_Line]:
    for share in VAL_SHARES:
        for axis in (0, 1):
            low, high = extent[axis::2]
            depth = max(round(share * (high - low)), 1)
            yield _Line(axis, 1, high - depth)
            yield _Line(axis, -1, -(low + depth))


def _lines_on_edges(bounds: Floats) -> Iterator[_Line]:
    """The candidate lines along the far sides of xyxy boxes."""
    for axis in (0, 1):
        for sign in (1, -1):
            levels = np.unique((sign * bounds[:, axis::2]).max(axis=1).round())
            for level in levels[:: len(levels) // _MOST_EDGES + 1].tolist():
                yield _Line(axis, sign, level)


def _halves(sample: Sample, line: _Line, reference: Sample) -> list[Sample | None]:
    """A sample's train and val parts. The strip along a line that runs askew is in neither."""
    equation = np.append(np.eye(2)[line.axis] * line.sign, -line.level) @ between(sample, reference)
    axis = int(np.abs(equation[:2]).argmax())
    length = sample.size[axis]
    breadth = sample.size[1 - axis]
    crossings = -(equation[2] + equation[1 - axis] * np.array([0, breadth])) / equation[axis]
    low = int(np.clip(math.floor(crossings.min() + 0.01), 0, length))
    high = int(np.clip(math.ceil(crossings.max() - 0.01), 0, length))

    def part(start: int, end: int) -> Sample | None:
        if end - start in (0, length):
            return sample if end > start else None
        return part_of(sample, (0, start, breadth, end) if axis else (start, 0, end, breadth))

    train, val = [part(0, low), part(high, length)][:: 1 if equation[axis] > 0 else -1]
    # A copy of the whole image would show what the train part has taught.
    return [train and replace(train, fingerprint=sample.fingerprint), val]
