"""A trained model that can be called on images."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.pixels import Pixels, to_rgb
from kcfs.inference.checkpoint import load_checkpoint
from kcfs.inference.detections import Detections
from kcfs.inference.options import SelectionOptions
from kcfs.inference.predictor import Predictor, Selection
from kcfs.inference.sources import find_images
from kcfs.support.devices import select_device
from kcfs.support.errors import InputError, UsageError, suggest
from kcfs.support.files import BUNDLED, fold

Source = str | os.PathLike[str] | NDArray[Any]

SHIPPED_WEIGHTS = BUNDLED / "weights" / "kcfs-nwpu.pt"
DEFAULT_CONFIDENCE = 0.25  # for a checkpoint that has none of its own


class Model:
    def __init__(
        self,
        weights: str | Path,
        device: str | int = "",
        imgsz: int | Sequence[int] | None = None,
        noamp: bool = False,
    ) -> None:
        chosen, self.checkpoint = select_device(device), load_checkpoint(weights)
        self.names = self.checkpoint.names
        self.confidence = self.checkpoint.confidence or DEFAULT_CONFIDENCE
        detector = self.checkpoint.build(Path(weights))
        self.predictor = Predictor(
            detector, self.names, imgsz or self.checkpoint.imgsz, chosen, noamp
        )

    def __call__(self, source: Source | Sequence[Source], **options: Any) -> list[Detections]:
        """One `Detections` for each image. `options` are those of `SelectionOptions`.

        A source is a file, a folder, a glob or an (H, W, 3) RGB array.
        """
        selection = self.selection(SelectionOptions.from_keywords(options))
        images: list[Path | Pixels] = []
        for one in source if isinstance(source, list | tuple) else [source]:
            images += find_images(one) if isinstance(one, str | os.PathLike) else [_as_pixels(one)]
        results = []
        for result in self.predictor.stream(images, selection):
            if isinstance(result, InputError):
                raise result
            results.append(result)
        return results

    def rename(self, names: list[str], origin: str) -> None:
        if len(names) != len(self.names):
            raise UsageError(
                f"{origin} names {len(names)} classes, but the model has {len(self.names)}."
            )
        self.names = self.predictor.names = names

    def selection(self, options: SelectionOptions) -> Selection:
        return Selection(
            confidence=self.confidence if options.conf_thres is None else options.conf_thres,
            iou=options.iou_thres,
            limit=options.max_det,
            classes=None
            if options.classes is None
            else list(map(self._class_index, options.classes)),
            across_classes=options.agnostic_nms,
        )

    def _class_index(self, wanted: int | str) -> int:
        if str(wanted).isdecimal() and int(wanted) < len(self.names):
            return int(wanted)
        if fold(str(wanted)) in (folded := list(map(fold, self.names))):
            return folded.index(fold(str(wanted)))
        raise UsageError(
            f"--classes {wanted}: the model's classes are 0 to {len(self.names) - 1}, or their "
            f"names. {suggest(wanted, self.names)}"
        )


def require_weights(weights: str | None) -> str:
    if weights:
        return weights
    trained = sorted(
        Path("runs/train").glob("*/weights/best.pt"), key=lambda path: path.stat().st_mtime
    )
    hint = f"Your latest model is {trained[-1]}." if trained else "`kcfs train` makes one."
    raise UsageError(f"Give --weights: the checkpoint to use. {hint}")


def _as_pixels(image: object) -> Pixels:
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
    return to_rgb(array).copy()
