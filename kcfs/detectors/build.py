"""From a model YAML to a detector."""

from importlib import import_module
from pathlib import Path
from typing import Any

from kcfs.detectors import HEADS
from kcfs.detectors.base import Detector
from kcfs.detectors.variants import resolve_graph
from kcfs.nn.graph import Graph
from kcfs.nn.spec import parse_spec
from kcfs.support.errors import UsageError
from kcfs.support.yamls import find_yaml, read_yaml


def read_graph(name: str | Path) -> tuple[dict[str, Any], str]:
    """Finds and reads a model YAML. Returns its resolved graph, and its path."""
    path = find_yaml(name, "models", "--cfg")
    return resolve_graph(read_yaml(path), path), str(path)


# Importing them registers their heads as modules.
DETECTORS: dict[str, type[Detector]] = {
    head: import_module(f"{package}.detector").DETECTORS[head] for head, package in HEADS.items()
}


def detector_class(graph: dict[str, Any], origin: str) -> type[Detector]:
    """The kind of detector that a graph's last row chooses. `origin` names the graph in errors."""
    spec = parse_spec(graph, origin)
    if spec.rows[-1].module not in DETECTORS:
        Graph(spec)  # which reports an unknown module, or an earlier row's mistake
        last = len(spec.rows) - 1
        raise UsageError(f"{origin}, layer {last}: the last must be {' or '.join(DETECTORS)}.")
    return DETECTORS[spec.rows[-1].module]


def build_detector(graph: dict[str, Any], origin: str) -> Detector:
    """The detector that a model YAML's content describes, with random weights."""
    return detector_class(graph, origin)(parse_spec(graph, origin))
