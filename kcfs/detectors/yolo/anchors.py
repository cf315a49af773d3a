"""Anchor sizes by K-means++ with the distance 1 − IoU (KCFS §3.1, Eq. 1-3)."""

from collections.abc import Iterable

import numpy as np

from kcfs.structures.arrays import Flags, Floats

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
    """YOLOv5's COCO anchors as (N, 2) sizes in pixels: three for each stride from 4 to 32."""
    known = [COCO_ANCHORS[stride] for stride in sorted(strides) if stride in COCO_ANCHORS]
    return np.array(known, float).reshape(-1, 2)


def kmeans_plus_plus(sizes: Floats, count: int, seed: int, max_ratio: float = 4.0) -> Floats:
    """Clusters (N, 2) widths and heights into `count` anchors, sorted by area."""
    rng = np.random.default_rng(seed)
    points = _jittered(sizes, rng)
    fits = [_refine(points, _spread_seeds(points, count, rng)) for _ in range(_RESTARTS)]
    best = max(fits, key=lambda anchors: mean_iou(points, anchors))
    return _by_area(_reach_rare_sizes(np.maximum(sizes, MIN_SIDE), best, max_ratio))


def kmeans(sizes: Floats, count: int, seed: int) -> Floats:
    """Clusters sizes by the baseline: Euclidean K-means on sides scaled to unit variance."""
    from sklearn.cluster import KMeans  # slow to import, and seldom needed

    points = _jittered(sizes, np.random.default_rng(seed))
    spread = points.std(axis=0) + 1e-9
    clusters = KMeans(count, init="random", n_init=_RESTARTS, random_state=seed % 2**32)
    clusters.fit(points / spread)
    return _by_area(clusters.cluster_centers_ * spread)


def mean_iou(sizes: Floats, anchors: Floats) -> float:
    """The mean IoU of each box with its best anchor, when they share a centre."""
    return float(_iou(sizes, anchors).max(axis=1).mean())


def best_possible_recall(sizes: Floats, anchors: Floats, max_ratio: float) -> float:
    """The share of boxes that assignment can match to some anchor."""
    return float(_matches(sizes, anchors, max_ratio).any(axis=1).mean())


def _matches(sizes: Floats, anchors: Floats, max_ratio: float) -> Flags:
    """An (N, anchors) mask of the pairs whose sides are both within a factor of `max_ratio`."""
    within = (sizes[:, None] < anchors * max_ratio) & (sizes[:, None] * max_ratio > anchors)
    return np.asarray(within.all(axis=2))


def _reach_rare_sizes(sizes: Floats, anchors: Floats, max_ratio: float) -> Floats:
    """Moves the most redundant anchors onto boxes that no anchor matches.

    Clustering serves the common sizes, so a rare class of an odd size could never be learned.
    """
    for _ in anchors:
        matches = _matches(sizes, anchors, max_ratio)
        unmatched = sizes[~matches.any(axis=1)]
        if len(unmatched) <= _OUTLIER_SHARE * len(sizes):
            break
        sole_matches = matches[matches.sum(axis=1) == 1].sum(axis=0)
        similarity = np.triu(_iou(anchors, anchors), 1).max(axis=1)
        moved = anchors.copy()
        moved[np.lexsort((-similarity, sole_matches))[0]] = _by_area(unmatched)[len(unmatched) // 2]
        if best_possible_recall(sizes, moved, max_ratio) <= matches.any(axis=1).mean():
            break
        anchors = moved
    return anchors


def _jittered(sizes: Floats, rng: np.random.Generator) -> Floats:
    """Samples a fixed number of sizes, varied by 10% so that few or equal boxes still cluster."""
    drawn = np.resize(rng.permutation(sizes), (_POINTS, 2))
    return np.maximum(drawn, MIN_SIDE) * rng.uniform(0.9, 1.1, drawn.shape)


def _spread_seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """K-means++ seeding: draws each seed in proportion to its squared distance from the rest."""
    seeds = points[rng.integers(len(points), size=1)]
    while len(seeds) < count:
        weights = (1 - _iou(points, seeds).max(axis=1)) ** 2
        seeds = np.vstack([seeds, rng.choice(points, p=weights / weights.sum())])
    return seeds


def _refine(points: Floats, anchors: Floats) -> Floats:
    """Runs Lloyd's iterations with the IoU distance, until the anchors settle."""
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
    return overlap / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - overlap)


def _by_area(anchors: Floats) -> Floats:
    return anchors[anchors.prod(axis=1).argsort()]
