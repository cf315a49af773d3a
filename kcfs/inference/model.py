"""A trained model that can be called on images."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from kcfs.checkpoint.metadata import SHIPPED_WEIGHTS, Checkpoint, load_checkpoint
from kcfs.inference.backends.exported import is_exported, open_exported
from kcfs.inference.backends.pytorch import Network, TorchNetwork
from kcfs.inference.detections import Detections
from kcfs.inference.options import DEFAULT_CONFIDENCE, ModelOptions, SelectionOptions
from kcfs.inference.postprocess import Selection, usual_iou
from kcfs.inference.predictor import Predictor
from kcfs.inference.tta import Augmented
from kcfs.io.arrays import read_array
from kcfs.io.images import is_raster
from kcfs.io.pixels import MaskedPixels
from kcfs.io.scenes import ImageFile, ImageSource
from kcfs.io.sources import find_inputs
from kcfs.nn.devices import select_device
from kcfs.support.errors import InputError, UsageError, raising, suggest
from kcfs.support.files import fold
from kcfs.support.progress import log

Source = str | os.PathLike[str] | NDArray[Any]


class Model:
    def __init__(self, options: ModelOptions) -> None:
        imgsz, scale, gsd = options.imgsz, options.scale, options.gsd
        if sum(map(bool, (imgsz, scale, gsd))) > 1:
            raise UsageError("--imgsz, --scale and --gsd each set the scale. Give only one.")
        self.path = Path(options.weights or SHIPPED_WEIGHTS).expanduser()
        network, self.checkpoint = open_network(self.path, options.device, options.noamp)
        self.names, self.oriented = self.checkpoint.names, network.oriented
        self.confidence = self.checkpoint.confidence or DEFAULT_CONFIDENCE
        self.bands = options.bands or self.checkpoint.pixel_rule["bands"]  # of rasters
        self.picture_bands = options.bands or self.checkpoint.pixel_rule["picture_bands"]
        learned = self.checkpoint.scaling_rule
        if gsd and not learned.gsd:
            raise UsageError(
                f"--gsd: the training images of {self.path} had no one ground resolution to "
                "match. Give --scale instead."
            )
        network = Augmented(network) if options.augment else network
        self.predictor = Predictor(network, self.names, learned.overridden(imgsz, scale, gsd))

    def file(self, path: Path) -> ImageFile:
        """An image file, with the bands and the stretch that this model takes from it."""
        bands = self.picture_bands
        with suppress(InputError):  # an unreadable file is reported when its turn comes
            if self.bands != bands and is_raster(path):
                bands = self.bands
        return ImageFile(path, tuple(bands) if bands else None, stretch=self.checkpoint.stretch)

    def array(self, values: object) -> MaskedPixels:
        """An array or a video's frame, as this model sees a file with the same values."""
        return read_array(values, self.bands, self.picture_bands, self.checkpoint.stretch)

    def __call__(self, source: Source | Sequence[Source], **options: Any) -> list[Detections]:
        """One `Detections` for each image. `options` are those of `SelectionOptions`.

        A source is a file, a folder, a glob or an array: (H, W, 3) RGB, or (H, W, bands).
        """
        selection = self.selection(SelectionOptions.from_keywords(options))
        images: list[ImageSource] = []
        for one in source if isinstance(source, list | tuple) else [source]:
            images += (
                map(self.file, find_inputs(one))
                if isinstance(one, str | os.PathLike)
                else [self.array(one)]
            )
        return list(raising(self.predictor.stream(images, selection)))

    def rename(self, names: list[str], origin: str) -> None:
        if len(names) != len(self.names):
            raise UsageError(
                f"{origin} names {len(names)} classes, but the model has {len(self.names)}."
            )
        self.names = self.predictor.names = names

    def selection(self, options: SelectionOptions) -> Selection:
        return Selection(
            confidence=self.confidence if options.conf_thres is None else options.conf_thres,
            iou=usual_iou(self.oriented) if options.iou_thres is None else options.iou_thres,
            limit=options.max_det,
            classes=None
            if options.classes is None
            else list(map(self._class_index, options.classes)),
            across_classes=options.agnostic_nms,
        )

    def _class_index(self, wanted: int | str) -> int:
        if isinstance(wanted, str) and wanted in self.names:  # which may itself be a number
            return self.names.index(wanted)
        if str(wanted).isdecimal() and int(wanted) < len(self.names):
            return int(wanted)
        if fold(str(wanted)) in (folded := list(map(fold, self.names))):
            return folded.index(fold(str(wanted)))
        raise UsageError(
            f"--classes {wanted}: the model's classes are 0 to {len(self.names) - 1}, or their "
            f"names. {suggest(wanted, self.names)}"
        )


def choose_weights(weights: str | None) -> str:
    """Without any, the shipped model."""
    if weights:
        return weights
    log.info("No --weights were given, so this uses the shipped NWPU VHR-10 model.")
    if trained := list(Path("runs/train").glob("*/weights/best.pt")):
        log.info(
            "For your own latest, add --weights %s",
            max(trained, key=lambda path: path.stat().st_mtime),
        )
    return str(SHIPPED_WEIGHTS)


def open_network(path: Path, device: str | int, noamp: bool) -> tuple[Network, Checkpoint]:
    if is_exported(path):
        return open_exported(path, device, noamp)
    chosen, checkpoint = select_device(device), load_checkpoint(path)
    return TorchNetwork(checkpoint.build(path), chosen, noamp), checkpoint
