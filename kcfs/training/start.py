"""What a new run starts from: its weights, its graph, and the head that suits its labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from kcfs.checkpoint.metadata import Checkpoint
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.data.dataset import Dataset
from kcfs.data.discovery.mixture import is_mixture
from kcfs.detectors.base import Detector
from kcfs.detectors.build import detector_class, read_graph
from kcfs.detectors.dense.detector import DenseDetector
from kcfs.detectors.variants import resolve_graph
from kcfs.support.errors import UsageError
from kcfs.training.options import TrainOptions


@dataclass(frozen=True)
class Start:
    """A run's graph, the file that it came from, and the checkpoint of `--weights`."""

    graph: dict[str, Any]
    origin: str
    source: Checkpoint | None

    @classmethod
    def of(cls, given: TrainOptions) -> Self:
        """Reads `--cfg` and `--weights`. A head of both kinds of box is cut down to `--boxes`."""
        source = load_checkpoint(given.weights) if given.weights else None
        if source and not given.cfg:
            start = cls(source.graph, str(given.weights), source)
        else:
            start = cls(*read_graph(given.cfg or "kcfs.yaml"), source)
        # Only several sets, or a graph chosen for it, are worth learning both kinds from.
        boxes = given.boxes
        if start.kind.dual and not (boxes or given.cfg or is_mixture(given.data)):
            boxes = "upright"
        if not boxes or (not start.kind.dual and start.kind.oriented == (boxes == "oriented")):
            return start
        if not issubclass(start.kind, DenseDetector):
            raise UsageError(
                f"--boxes {boxes}: {Path(start.origin).name} learns only the other kind. Leave "
                "out --boxes, or --cfg and --weights."
            )
        return start.with_head("OrientedDense" if boxes == "oriented" else "Dense")

    @property
    def kind(self) -> type[Detector]:
        """The kind of detector that the graph builds."""
        return detector_class(self.graph, self.origin)

    def with_head(self, name: str) -> Self:
        """The same start with another dense head."""
        return replace(
            self, graph=resolve_graph(self.graph | {"detector": name}, Path(self.origin))
        )

    def suited_to(self, dataset: Dataset) -> Self:
        """The start without a head for angles that it would have no labels for."""
        return self.with_head("Dense") if self.kind.dual and not dataset.has_corners else self
