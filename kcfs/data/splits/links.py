"""Finding the images that must share a split: copies, and those that show the same ground."""

import base64
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from kcfs.data.copies.fingerprints import FINGERPRINT_BYTES, find_copies
from kcfs.data.sample import Sample
from kcfs.data.splits.places import EARTH, place_of, place_of_window, roboflow_source, to_ground
from kcfs.ops.components import components, rows_by_number
from kcfs.structures.arrays import Floats, Ints
from kcfs.structures.homography import project

NO_LINK = -1
# Neighbours often share their edge pixels, and a long edge bends in another CRS.
_EDGE_PIXELS = 1.5
_EDGE_SHARE = 0.001
_NO_PRINT = np.zeros(FINGERPRINT_BYTES, np.uint8)
_STORED = {
    "signatures": ("<i8", ()),
    "frames": ("<i8", ()),
    "corners": ("<f8", (4, 2)),
    "fingerprints": ("u1", (FINGERPRINT_BYTES,)),
}


@dataclass(frozen=True, eq=False)
class ImageTraces:
    """A table that identifies images without their files: signature, ground and fingerprint."""

    signatures: Ints
    frames: Ints
    corners: Floats  # (N, 4, 2): its ground in that frame, without the outermost pixels
    fingerprints: NDArray[np.uint8]  # all zero where it has none

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        """The traces of these samples, with a row for each."""
        prints = [_NO_PRINT if one.fingerprint is None else one.fingerprint for one in samples]
        return cls(
            np.array([one.signature for one in samples], np.int64),
            np.array([place_of(one).frame for one in samples], np.int64),
            np.array(list(map(_inner_ground, samples)), np.float64).reshape(-1, 4, 2),
            np.array(prints, np.uint8).reshape(-1, FINGERPRINT_BYTES),
        )

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        """Reads what `content` wrote. Empty content gives a table without rows."""
        columns = (
            np.frombuffer(base64.b64decode(content.get(name, "")), dtype).reshape(-1, *shape)
            for name, (dtype, shape) in _STORED.items()
        )
        return cls(*columns)

    def content(self) -> dict[str, str]:
        """Each column's bytes in Base64, which suits both a checkpoint and an export's JSON."""
        return {
            name: base64.b64encode(getattr(self, name).astype(dtype).tobytes()).decode()
            for name, (dtype, _) in _STORED.items()
        }

    def ground_on(self, sample: Sample) -> Geometry:
        """The part of a sample that these images show too, in the sample's pixels."""
        place = place_of(sample)
        inverse = np.linalg.inv(to_ground(sample))
        shapes = shapely.polygons(self.corners[self.frames == place.frame])
        shapes = shapely.intersection(shapes, shapely.Polygon(place.corners))
        ground = shapely.union_all(shapes[shapely.area(shapes) > 0])
        ground = shapely.transform(ground, lambda points: project(points, inverse))
        return ground.buffer(_EDGE_PIXELS, join_style="mitre")

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(column[rows] for column in self._columns))

    def __or__(self, other: Self) -> Self:
        """The rows of both, each image once."""
        new = other[~np.isin(other.signatures, self.signatures)]
        return type(self)(*map(np.concatenate, zip(self._columns, new._columns, strict=True)))

    @property
    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, name) for name in _STORED]


def find_links(traces: ImageTraces, others: ImageTraces) -> Ints:
    """For each image, a row of `others` that is a copy of it or shows its ground, or NO_LINK."""
    partners = np.full(len(traces), NO_LINK)
    for rows, columns in (*_copies(traces, others), *_overlaps(traces, others)):
        partners[rows] = columns
    return partners


def group_by_ground(traces: ImageTraces) -> Ints:
    """A group number for each image: rasters that overlap, or the tiles of one scene."""
    return components(len(traces), _ground_pairs(traces))


def group_by_any_link(samples: Sequence[Sample], traces: ImageTraces) -> Ints:
    """A group number for each image, shared with its copies and with all on the same ground."""
    sources = _equal_keys(map(roboflow_source, samples))
    return components(len(traces), [*_ground_pairs(traces), *_copies(traces), sources])


def _inner_ground(sample: Sample) -> Floats:
    size = np.array(sample.size)
    if not sample.place:
        return place_of(sample).corners
    edge = np.minimum(np.maximum(_EDGE_PIXELS, _EDGE_SHARE * size), size / 4)
    return place_of_window(sample, np.r_[edge, size - edge]).corners


def _ground_pairs(traces: ImageTraces) -> list[tuple[Ints, Ints]]:
    mapped = np.flatnonzero(traces.frames == EARTH)
    rows, columns = _intersecting(traces.corners[mapped], traces.corners[mapped])
    frames = (None if frame == EARTH else frame for frame in traces.frames.tolist())
    return [(mapped[rows], mapped[columns]), _equal_keys(frames)]


def _equal_keys(keys: Iterable[Hashable | None]) -> tuple[Ints, Ints]:
    """Pairs each row with the first that has its key. None equals nothing."""
    firsts: dict[Hashable, int] = {}
    pairs = [(row, firsts.setdefault(key, row)) for row, key in enumerate(keys) if key is not None]
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return rows, columns


def _copies(traces: ImageTraces, others: ImageTraces | None = None) -> Iterator[tuple[Ints, Ints]]:
    """Pairs of rows that are copies. Two georeferenced rasters are compared only by ground."""

    def printed(table: ImageTraces, mapped: bool) -> Ints:
        return np.flatnonzero(table.fingerprints.any(axis=1) & ((table.frames == EARTH) == mapped))

    theirs = traces if others is None else others
    for own_mapped, their_mapped in ((False, False), (True, False), (False, True)):
        rows = printed(traces, own_mapped)
        columns = printed(theirs, their_mapped)
        if len(rows) and len(columns):
            within = others is None and own_mapped == their_mapped
            candidates = None if within else theirs.fingerprints[columns]
            first, second = find_copies(traces.fingerprints[rows], candidates)
            yield rows[first], columns[second]


def _overlaps(traces: ImageTraces, others: ImageTraces) -> Iterator[tuple[Ints, Ints]]:
    shared = np.intersect1d(traces.frames, others.frames)
    ours = rows_by_number(traces.frames)
    theirs = rows_by_number(others.frames)
    for frame in shared.tolist():
        rows, columns = _intersecting(traces.corners[ours[frame]], others.corners[theirs[frame]])
        yield ours[frame][rows], theirs[frame][columns]


def _intersecting(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """Index pairs of quads that intersect. Of equal quads in `second`, one stands for all."""
    distinct, columns = np.unique(second, axis=0, return_index=True)
    tree = shapely.STRtree(shapely.polygons(distinct))
    rows, found = tree.query(shapely.polygons(first), predicate="intersects")
    return rows, columns[found]
