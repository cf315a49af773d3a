"""Detectors: a graph with a head, a loss and a way to read boxes from it."""

from typing import Any

from kcfs.detectors.base import Detector
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.nn.spec import parse_spec


def build_detector(config: dict[str, Any], origin: str) -> Detector:
    """The detector that a model YAML's content describes, with random weights."""
    return YoloDetector(parse_spec(config, origin))
