"""Detectors: a graph with a head, a loss and a way to read boxes from it."""

from pathlib import Path
from typing import Any

from kcfs.detectors.base import Detector
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.nn.spec import parse_spec
from kcfs.support.files import find_yaml
from kcfs.support.yamls import read_yaml


def build_detector(config: dict[str, Any], origin: str) -> Detector:
    """The detector that a model YAML's content describes, with random weights."""
    return YoloDetector(parse_spec(config, origin))


def read_graph(name: str | Path) -> tuple[dict[str, Any], str]:
    """A model YAML's content, and its path."""
    path = find_yaml(name, "models", "--cfg")
    return read_yaml(path), str(path)
