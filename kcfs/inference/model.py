"""A trained model that can be called on images."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.imagery.pixels import Pixels, Stretch, to_rgb
from kcfs.datasets.imagery.scenes import ImageFile, ImageSource
from kcfs.inference.detections import Detections
from kcfs.inference.networks.base import Network, TorchNetwork
from kcfs.inference.networks.checkpoint import SHIPPED_WEIGHTS, Checkpoint, load_checkpoint
from kcfs.inference.networks.looks import Augmented
from kcfs.inference.networks.runtimes import is_exported, open_exported
from kcfs.inference.options import DEFAULT_CONFIDENCE, ModelOptions, SelectionOptions
from kcfs.inference.predicting.predictor import Predictor
from kcfs.inference.predicting.selection import Selection, usual_iou
from kcfs.inference.sources import find_inputs
from kcfs.support.devices import select_device
from kcfs.support.errors import UsageError, raising, suggest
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
        self.bands = options.bands or self.checkpoint.pixel_rule["bands"]
        learned = self.checkpoint.scaling_rule
        if gsd and not learned.gsd:
            raise UsageError(
                f"--gsd: the training images of {self.path} had no one ground resolution to "
                "match. Give --scale instead."
            )
        network = Augmented(network) if options.augment else network
        self.predictor = Predictor(network, self.names, learned.overridden(imgsz, scale, gsd))

    def file(self, path: Path) -> ImageFile:
        return ImageFile(
            path, tuple(self.bands) if self.bands else None, stretch=self.checkpoint.stretch
        )

    def __call__(self, source: Source | Sequence[Source], **options: Any) -> list[Detections]:
        """One `Detections` for each image. `options` are those of `SelectionOptions`.

        A source is a file, a folder, a glob or an (H, W, 3) RGB array.
        """
        selection = self.selection(SelectionOptions.from_keywords(options))
        images: list[ImageSource] = []
        for one in source if isinstance(source, list | tuple) else [source]:
            images += (
                map(self.file, find_inputs(one))
                if isinstance(one, str | os.PathLike)
                else [_as_pixels(one, self.checkpoint.stretch)]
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


def _as_pixels(image: object, stretch: Stretch | None) -> Pixels:
    array = np.asarray(image)
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise UsageError(
            f"An image array must have the shape (height, width, 3), not {array.shape}."
        )
    # Python's default types are how 8-bit images often arrive, and must not be stretched.
    if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        array = array * 255
    if (
        array.dtype.kind == "f" or array.dtype.itemsize > 2
    ) and 0 <= array.min() <= array.max() <= 255:
        array = array.round().astype(np.uint8)
    return to_rgb(array, stretch=stretch).copy()
