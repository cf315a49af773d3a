"""Detectors: a graph with a head, a loss, and a way to decode boxes from it.

Each has a package here. Its `detector.py` names a `DETECTOR`, and its `decoding.py`, which needs
no torch, a `DECODER` for exports.
"""

# The package of each head, by its name in a graph's last row.
HEADS = {
    "Detect": "kcfs.detectors.yolo",
    "OrientedRCNN": "kcfs.detectors.orcnn",
}
