"""Detectors: a graph with a head, a loss and a way to read boxes from it."""

from pathlib import Path
from typing import Any

from kcfs.detectors.base import Detector
from kcfs.detectors.orcnn.detector import OrientedDetector
from kcfs.detectors.variants import whole_graph
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.nn.graph import Graph
from kcfs.nn.spec import parse_spec
from kcfs.support.errors import UsageError
from kcfs.support.yamls import find_yaml, read_yaml

# By the module of a graph's last row.
DETECTORS: dict[str, type[Detector]] = {"Detect": YoloDetector, "OrientedRCNN": OrientedDetector}


def build_detector(config: dict[str, Any], origin: str) -> Detector:
    """The detector that a model YAML's content describes, with random weights."""
    spec = parse_spec(config, origin)
    last = spec.rows[-1].module
    if last not in DETECTORS:
        Graph(spec)  # which reports an unknown module, or an earlier row's mistake
        raise UsageError(
            f"{origin}, layer {len(spec.rows) - 1}: the last must be {' or '.join(DETECTORS)}."
        )
    return DETECTORS[last](spec)


def detector_kind(config: dict[str, Any]) -> type[Detector]:
    """Of a graph that has been built before."""
    return DETECTORS[config["head"][-1][2]]


def read_graph(name: str | Path) -> tuple[dict[str, Any], str]:
    """The graph that a model YAML describes, and its path."""
    path = find_yaml(name, "models", "--cfg")
    return whole_graph(read_yaml(path), path), str(path)
