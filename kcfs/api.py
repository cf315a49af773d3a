"""The Python API. Its keywords are the commands' options, with _ for -."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any

from kcfs.checkpoint.metadata import SHIPPED_WEIGHTS
from kcfs.detectors import build_detector, read_graph
from kcfs.detectors.base import Detector
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.validate import validate as run_validation
from kcfs.inference.detections import Detections
from kcfs.inference.model import Model
from kcfs.inference.options import ModelOptions
from kcfs.nn.registry import register
from kcfs.studies.ablate import ablate as run_study
from kcfs.studies.options import AblateOptions
from kcfs.support.options import Options, option
from kcfs.training.options import TrainOptions
from kcfs.training.train import train as run_training

__all__ = ["Detections", "Model", "Run", "ablate", "build", "load", "register", "train", "validate"]


@dataclass(frozen=True)
class Run:
    """A finished training or validation."""

    folder: Path
    metrics: dict[str, Any]  # the content of its metrics.json

    @property
    def weights(self) -> Path:
        """The checkpoint that `metrics` describes: after training, `best.pt`."""
        return Path(self.metrics["model"])


@dataclass(frozen=True, kw_only=True)
class _BuildOptions(Options):
    cfg: str = option(MISSING, "a model YAML")
    nc: int | None = option(None, "the number of classes, in place of the YAML's")


def build(cfg: str | Path, nc: int | None = None) -> Detector:
    """The `torch.nn.Module` of a model YAML, with random weights."""
    options = _BuildOptions.from_keywords({"cfg": cfg, "nc": nc})
    graph, origin = read_graph(options.cfg)
    return build_detector(graph if options.nc is None else graph | {"nc": options.nc}, origin)


def load(
    weights: str | Path | None = SHIPPED_WEIGHTS,
    device: str | int | None = "",
    imgsz: int | Sequence[int] | None = None,
    noamp: bool = False,
    **options: Any,
) -> Model:
    """A trained model. Call it on paths or RGB arrays to get one `Detections` for each image.

    `options` are `scale`, `gsd`, `bands` and `augment`.
    """
    device = None if device is None else str(device)  # it may be a `torch.device`
    given = {"weights": weights, "device": device, "imgsz": imgsz, "noamp": noamp}
    return Model(ModelOptions.from_keywords(given | options))


def train(**options: Any) -> Run:
    """Does what `kcfs train` does."""
    return Run(*run_training(TrainOptions.from_keywords(options)))


def validate(**options: Any) -> Run:
    """Does what `kcfs val` does."""
    return Run(*run_validation(ValOptions.from_keywords(options)))


def ablate(study: str | Path, **options: Any) -> Path:
    """Does what `kcfs ablate` does, and returns the folder of its tables."""
    return run_study(AblateOptions.from_keywords({"study": study, **options}))
