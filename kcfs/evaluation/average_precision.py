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
    """A precision-recall curve for each class, stored only at its hits (true positives).

    `ranks` and `envelope` run class by class. Each class has an entry for each hit, and then a
    closing one that stands for a detection after its last.
    """

    labels: Ints  # (classes,) the number of labels, above 0
    hits: Ints  # (classes,) the number of true positives
    starts: Ints  # (classes,) the index of the first entry
    ranks: Ints  # how many detections of its class come before an entry
    envelope: Floats  # the best precision at an entry or a later one; 0 at a closing one

    @classmethod
    def of(cls, is_tp: NDArray[np.bool_], repeats: Ints, bounds: Ints, labels: Ints) -> "Curves":
        """Builds the curves from detections that are sorted by class, then by falling score.

        `bounds` are the (classes + 1,) offsets of the classes, and each detection counts `repeats`
        times. `labels` counts each class's labels; a class without any is left out.
        """
        before = np.concatenate([[0], repeats.cumsum()])[bounds]
        tp_ranks = np.flatnonzero(is_tp.repeat(repeats))
        first_hits = np.searchsorted(tp_ranks, before)
        hits = np.diff(first_hits)
        starts = first_hits[:-1] + np.arange(len(hits))
        ranks = np.insert(tp_ranks, first_hits[1:], before[1:]) - before[:-1].repeat(hits + 1)
        # Complex numbers are ordered by their real part first, which keeps the classes apart.
        keyed = np.empty(len(ranks), complex)
        keyed.real = -starts.repeat(hits + 1)
        keyed.imag = (np.arange(1, len(ranks) + 1) + keyed.real) / (ranks + 1)
        keyed.imag[starts + hits] = 0
        envelope = np.maximum.accumulate(keyed[::-1]).imag[::-1].copy()
        kept = labels > 0
        return cls(labels[kept], hits[kept], starts[kept], ranks, envelope)

    def precision_at(self, levels: Floats) -> Floats:
        """The (classes, levels) interpolated precision at given recalls, or 0 where not reached."""
        return self.envelope[self.entries_at(levels)]

    def entries_at(self, levels: Floats) -> Ints:
        """The (classes, levels) first entry that reaches each recall, or else the closing one."""
        sizes, inverse = np.unique(self.labels, return_inverse=True)
        sizes = sizes[:, None]
        # The product can round the other way than the recall does.
        before = np.ceil(levels * sizes) - 1
        before -= before / sizes >= levels
        before += (before + 1) / sizes < levels
        entries = before.clip(0).astype(np.int64)[inverse]
        np.minimum(entries, self.hits[:, None], out=entries)
        entries += self.starts[:, None]
        return entries


def average_101_points(curves: Curves) -> Floats:
    """Each class's AP as COCO defines it: the mean precision at 101 recalls."""
    return curves.precision_at(_101_LEVELS).mean(axis=1)


def average_11_points(curves: Curves) -> Floats:
    """Each class's AP as VOC 2007 defines it: the mean precision at 11 recalls."""
    return curves.precision_at(_11_LEVELS).mean(axis=1)


def area_of_steps(curves: Curves) -> Floats:
    """Each class's AP as VOC 2012 defines it: the exact area under the precision envelope."""
    return np.add.reduceat(curves.envelope, curves.starts) / curves.labels


def area_of_trapezoids(curves: Curves) -> Floats:
    """Each class's AP as YOLOv5 defines it: the trapezoid rule at 101 recalls.

    The curve runs through (0, 1), the envelope after each detection, and (1, 0).
    """
    following = curves.entries_at(np.nextafter(_101_LEVELS, 2))
    label_counts = curves.labels[:, None]
    hits = curves.hits[:, None]
    reached = following - curves.starts[:, None]
    detections = curves.ranks[following]
    end = curves.envelope[following]
    start = np.where(detections > 0, np.maximum(reached / np.maximum(detections, 1), end), 1)
    left = reached / label_counts
    right = np.where(reached < hits, (reached + 1) / label_counts, 1)
    line = (end - start) / np.maximum(right - left, 1e-12) * (_101_LEVELS - left) + start
    line[:, -1] = 0
    any_detection = curves.ranks[curves.starts + curves.hits] > 0
    return np.trapezoid(line, _101_LEVELS) * any_detection
