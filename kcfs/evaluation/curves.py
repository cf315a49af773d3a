"""The precision-recall curves of many classes at once, and the ways to average them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kcfs.structures.arrays import Floats, Ints

_101_LEVELS = np.linspace(0, 1, 101)
# As the devkits compute them: their 0.3 is a hair above 3/10.
_11_LEVELS = np.arange(11, dtype=np.float64) * 0.1


@dataclass(frozen=True)
class Curves:
    """One curve for each class, known by its hits, which are its right detections.

    `ranks` and `envelope` run class by class. Each class has an entry for each hit, and then a
    closing one that stands for a detection after its last.
    """

    labels: Ints  # (classes,) all above 0
    hits: Ints  # (classes,)
    starts: Ints  # (classes,) the place of its first entry
    ranks: Ints  # how many detections of its class come before an entry
    envelope: Floats  # the best precision at an entry or a later one; 0 at a closing one

    @classmethod
    def of(cls, right: NDArray[np.bool_], repeats: Ints, bounds: Ints, labels: Ints) -> "Curves":
        """From detections that run class by class between `bounds`, each best first, and count
        `repeats` times. A class without labels is left out.
        """
        before = np.concatenate([[0], repeats.cumsum()])[bounds]
        places = np.flatnonzero(right.repeat(repeats))
        first_hits = np.searchsorted(places, before)
        hits = np.diff(first_hits)
        starts = first_hits[:-1] + np.arange(len(hits))
        ranks = np.insert(places, first_hits[1:], before[1:]) - before[:-1].repeat(hits + 1)
        # Complex numbers are ordered by their real part first, which keeps the classes apart.
        keyed = np.empty(len(ranks), complex)
        keyed.real = -starts.repeat(hits + 1)
        keyed.imag = (np.arange(1, len(ranks) + 1) + keyed.real) / (ranks + 1)
        keyed.imag[starts + hits] = 0
        envelope = np.maximum.accumulate(keyed[::-1]).imag[::-1].copy()
        kept = labels > 0
        return cls(labels[kept], hits[kept], starts[kept], ranks, envelope)

    def precision_at(self, levels: Floats) -> Floats:
        """(classes, levels): the envelope at given recalls, and 0 beyond the last one reached."""
        return self.envelope[self.entries_at(levels)]

    def entries_at(self, levels: Floats) -> Ints:
        """(classes, levels): the first entry whose recall reaches a level, or the closing one."""
        sizes, kinds = np.unique(self.labels, return_inverse=True)
        sizes = sizes[:, None]
        # The product can round the other way than the recall does.
        before = np.ceil(levels * sizes) - 1
        before -= before / sizes >= levels
        before += (before + 1) / sizes < levels
        entries = before.clip(0).astype(np.int64)[kinds]
        np.minimum(entries, self.hits[:, None], out=entries)
        entries += self.starts[:, None]
        return entries


def average_101_points(curves: Curves) -> Floats:
    return np.asarray(curves.precision_at(_101_LEVELS).mean(axis=1))


def average_11_points(curves: Curves) -> Floats:
    return np.asarray(curves.precision_at(_11_LEVELS).mean(axis=1))


def area_of_steps(curves: Curves) -> Floats:
    """Each hit adds a step of one label's width."""
    return np.add.reduceat(curves.envelope, curves.starts) / curves.labels


def area_of_trapezoids(curves: Curves) -> Floats:
    """At 101 points of a line through (0, 1), the envelope after each detection, and (1, 0)."""
    following = curves.entries_at(np.nextafter(_101_LEVELS, 2))
    labels = curves.labels[:, None]
    hits = curves.hits[:, None]
    found = following - curves.starts[:, None]
    detections = curves.ranks[following]
    end = curves.envelope[following]
    start = np.where(detections > 0, np.maximum(found / np.maximum(detections, 1), end), 1)
    left = found / labels
    right = np.where(found < hits, (found + 1) / labels, 1)
    line = (end - start) / np.maximum(right - left, 1e-12) * (_101_LEVELS - left) + start
    line[:, -1] = 0
    any_detection = curves.ranks[curves.starts + curves.hits] > 0
    return np.asarray(np.trapezoid(line, _101_LEVELS) * any_detection)
