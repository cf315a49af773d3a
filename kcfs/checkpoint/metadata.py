"""Checkpoints: tensors and plain data, written atomically and loaded without running code."""

import io
import pickle
import zipfile
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from kcfs.checkpoint.migrations import FORMAT_VERSION, migrate
from kcfs.checkpoint.yolov5 import read_yolov5
from kcfs.data.dataset import Dataset
from kcfs.data.preprocessing import DEFAULT_IMGSZ, Scaling
from kcfs.detectors import build_detector
from kcfs.detectors.base import Detector
from kcfs.io.pixels import STRETCH_PERCENTILES, Stretch
from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import BUNDLED, replacing
from kcfs.support.options import DataOptions

if TYPE_CHECKING:
    from kcfs.data.splits.history import SplitHistory

Data = TypeVar("Data", bound=DataOptions)

SHIPPED_WEIGHTS = BUNDLED / "weights" / "kcfs-nwpu.pt"
PIXEL_RULE: dict[str, Any] = {
    "bands": None,  # of rasters
    "picture_bands": None,  # of JPEGs, PNGs and RGB arrays, if training chose among their colours
    "stretch": None,
    # For other programs that run an export. Changing these would need a new format.
    "divisor": 255,
    "stretch_percentiles": list(STRETCH_PERCENTILES),
}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    graph: dict[str, Any]  # the model YAML's content
    names: list[str]
    weights: dict[str, Tensor]  # the moving average, anchors included
    scaling: dict[str, Any] = field(default_factory=dict)  # the fields of a `Scaling`
    pixel_rule: dict[str, Any] = field(default_factory=lambda: PIXEL_RULE)
    confidence: float | None = None  # of the best F1 on val
    options: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    splits: dict[str, Tensor] = field(default_factory=dict)  # the signatures of their images
    trained: dict[str, Any] = field(default_factory=dict)  # the rest of its `SplitHistory`
    training: dict[str, Any] | None = None  # what an unfinished run needs to resume

    @property
    def scaling_rule(self) -> Scaling:
        return Scaling(**self.scaling)

    @property
    def imgsz(self) -> int:
        return int(self.scaling.get("imgsz", DEFAULT_IMGSZ))

    @property
    def stretch(self) -> Stretch | None:
        return Stretch(*self.pixel_rule["stretch"]) if self.pixel_rule["stretch"] else None

    def build(self, origin: Path) -> Detector:
        detector = build_detector(self.graph, str(origin))
        try:
            detector.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(origin, "its weights do not fit its own graph.") from error
        return detector

    def with_own_dataset(self, options: Data) -> Data:
        """Without `--data`, the dataset that it was trained on."""
        if options.data:
            return options
        if not self.options:
            raise UsageError("These weights name no dataset. Give one with --data.")
        inherited = (
            "data",
            "data_root",
            "format",
            "labels",
            "class_field",
            "class_map",
            "aoi",
            "bands",
        )
        return replace(
            options, **{key: getattr(options, key) or self.options[key] for key in inherited}
        )

    def preprocessed(self, dataset: Dataset, options: DataOptions) -> Dataset:
        """A dataset whose images are read as in training, unless `--bands` chose otherwise."""
        if not options.bands:
            dataset = dataset.with_bands(self.pixel_rule["bands"], self.pixel_rule["picture_bands"])
        return dataset.with_stretch(self.stretch)

    def history(self) -> "SplitHistory":
        """Its run's splits, and all that it has learned from."""
        from kcfs.data.splits.history import SplitHistory  # shapely is slow to import

        splits = {split: signatures.tolist() for split, signatures in self.splits.items()}
        return SplitHistory.from_content(splits, self.trained)

    def remembering(self, history: "SplitHistory") -> "Checkpoint":
        """With this `history` in place of its own."""
        splits = {
            split: torch.tensor(sorted(signatures), dtype=torch.int64)
            for split, signatures in history.splits.items()
        }
        return replace(self, splits=splits, trained=history.content())

    def content(self) -> dict[str, Any]:
        """What `checked_content` takes."""
        return {"kcfs_format": FORMAT_VERSION} | {
            entry.name: getattr(self, entry.name) for entry in fields(self)
        }

    def save(self, path: Path) -> None:
        # In memory first: writing to a file, torch.save hides the cause of a failure.
        buffer = io.BytesIO()
        torch.save(self.content(), buffer)
        with replacing(path) as file:
            file.write(buffer.getbuffer())


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Opens a checkpoint of kcfs, or an official one of YOLOv5."""
    path = Path(path).expanduser()
    if not path.exists() and path in (
        Path(SHIPPED_WEIGHTS.name),
        SHIPPED_WEIGHTS.relative_to(BUNDLED),
    ):
        path = SHIPPED_WEIGHTS
    if not path.is_file():
        raise InputError(
            path, "no such weights file. Training writes runs/train/<name>/weights/best.pt."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():  # torch.load ignores the checksums
                raise zipfile.BadZipFile(member)
        if torch.serialization.get_unsafe_globals_in_checkpoint(path):
            graph, names, weights = read_yolov5(path)
            return Checkpoint(graph=graph, names=names, weights=weights)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(path, "the file is damaged, or is not a checkpoint.") from error
    return checked_content(content, path)


def checked_content(content: Any, path: Path) -> Checkpoint:
    version = content.pop("kcfs_format", None) if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(path, f"a newer kcfs wrote it (format {version}). Upgrade kcfs.")
    foreign = InputError(path, "this is not a checkpoint of kcfs or YOLOv5.")
    if not isinstance(version, int) or version < 1:
        raise foreign
    try:
        content = migrate(content, version)
    except (KeyError, TypeError) as error:
        raise foreign from error
    if content.keys() != {entry.name for entry in fields(Checkpoint)}:
        raise foreign
    return Checkpoint(**content)
