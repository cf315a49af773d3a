"""Detectors: a graph with a head, a loss, and a way to decode boxes from it.

Each has a package here. Its `detector.py` lists `DETECTORS` by head, and its `decoding.py`, which
needs no torch, the `DECODERS` for exports.
"""

# The package of each head, by its name in a graph's last row.
HEADS = {
    "Detect": "kcfs.detectors.yolo",
    "Dense": "kcfs.detectors.dense",
    "OrientedDense": "kcfs.detectors.dense",
    "DualDense": "kcfs.detectors.dense",
    "OrientedRCNN": "kcfs.detectors.orcnn",
}
