"""Anchor sizes by K-means++ with the distance 1 − IoU (KCFS §3.1, Eq. 1-3)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kcfs.structures.arrays import Floats

ANCHOR_METHODS = {"kmeans++": "K-means++", "kmeans": "K-means", "coco": "COCO"}
# Widths and heights by stride. YOLOv5 has none at 4, so those are about half of the next.
COCO_ANCHORS = {
    4: [5, 6, 8, 15, 16, 11],
    8: [10, 13, 16, 30, 33, 23],
    16: [30, 61, 62, 45, 59, 119],
    32: [116, 90, 156, 198, 373, 326],
}
MIN_SIDE = 2.0
_OUTLIER_SHARE = 0.001
_POINTS = 6000
_RESTARTS = 5
_MAX_ROUNDS = 50


def coco_anchors(strides: Iterable[int]) -> Floats:
    """Three for each stride that has any."""
    return np.reshape(
        [COCO_ANCHORS[stride] for stride in sorted(strides) if stride in COCO_ANCHORS], (-1, 2)
    ).astype(float)


def kmeans_plus_plus(sizes: Floats, count: int, seed: int, max_ratio: float = 4.0) -> Floats:
    """Clusters (N, 2) widths and heights into `count` anchors, sorted by area."""
    rng = np.random.default_rng(seed)
    points = _jittered(sizes, rng)
    fits = [_refine(points, _spread_seeds(points, count, rng)) for _ in range(_RESTARTS)]
    best = max(fits, key=lambda anchors: mean_iou(points, anchors))
    return _by_area(_reach_rare_sizes(np.maximum(sizes, MIN_SIDE), best, max_ratio))


def kmeans(sizes: Floats, count: int, seed: int) -> Floats:
    """The baseline: Euclidean K-means from random seeds, on sides scaled to unit variance."""
    from sklearn.cluster import KMeans  # slow to import, and seldom needed

    points = _jittered(sizes, np.random.default_rng(seed))
    spread = points.std(axis=0) + 1e-9
    clusters = KMeans(count, init="random", n_init=_RESTARTS, random_state=seed % 2**32).fit(
        points / spread
    )
    return _by_area(clusters.cluster_centers_ * spread)


def mean_iou(sizes: Floats, anchors: Floats) -> float:
    """The mean IoU of each box with its best anchor, when they share a centre."""
    return float(_iou(sizes, anchors).max(axis=1).mean())


def best_possible_recall(sizes: Floats, anchors: Floats, max_ratio: float) -> float:
    """The share of boxes that assignment can match to some anchor."""
    return float(_matches(sizes, anchors, max_ratio).any(axis=1).mean())


def _matches(sizes: Floats, anchors: Floats, max_ratio: float) -> NDArray[np.bool_]:
    within = (sizes[:, None] < anchors * max_ratio) & (sizes[:, None] * max_ratio > anchors)
    return np.asarray(within.all(axis=2))


def _reach_rare_sizes(sizes: Floats, anchors: Floats, max_ratio: float) -> Floats:
    """Moves the anchors that can best be spared to boxes that none matches.

    Clustering serves the many, so a rare class of an odd size could never be learned.
    """
    for _ in anchors:
        matches = _matches(sizes, anchors, max_ratio)
        unmatched = sizes[~matches.any(axis=1)]
        if len(unmatched) <= _OUTLIER_SHARE * len(sizes):
            break
        needed = matches[matches.sum(axis=1) == 1].sum(axis=0)
        likeness = np.triu(_iou(anchors, anchors), 1).max(axis=1)
        moved = anchors.copy()
        moved[np.lexsort((-likeness, needed))[0]] = _by_area(unmatched)[len(unmatched) // 2]
        if best_possible_recall(sizes, moved, max_ratio) <= matches.any(axis=1).mean():
            break
        anchors = moved
    return anchors


def _jittered(sizes: Floats, rng: np.random.Generator) -> Floats:
    """A fixed number of sizes, varied by 10% so that a few or equal boxes still cluster."""
    drawn = np.resize(rng.permutation(sizes), (_POINTS, 2))
    return np.maximum(drawn, MIN_SIDE) * rng.uniform(0.9, 1.1, drawn.shape)


def _spread_seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws each seed with a chance in proportion to its squared distance from the others."""
    seeds = points[rng.integers(len(points), size=1)]
    while len(seeds) < count:
        weights = (1 - _iou(points, seeds).max(axis=1)) ** 2
        seeds = np.vstack([seeds, rng.choice(points, p=weights / weights.sum())])
    return seeds


def _refine(points: Floats, anchors: Floats) -> Floats:
    for _ in range(_MAX_ROUNDS):
        nearest = _iou(points, anchors).argmax(axis=1)
        moved = anchors.copy()
        for index in np.unique(nearest):
            # The median serves IoU better than the mean, which a few large boxes drag along.
            moved[index] = np.median(points[nearest == index], axis=0)
        if np.allclose(moved, anchors, rtol=1e-3):
            break
        anchors = moved
    return anchors


def _iou(sizes: Floats, anchors: Floats) -> Floats:
    overlap = np.minimum(sizes[:, :1], anchors[:, 0]) * np.minimum(sizes[:, 1:], anchors[:, 1])
    return np.asarray(overlap / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - overlap))


def _by_area(anchors: Floats) -> Floats:
    return np.asarray(anchors[anchors.prod(axis=1).argsort()])
