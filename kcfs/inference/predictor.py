"""The one way from an image to detections: for training's validation, val, detect and Python."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import batched_nms, nms

from kcfs.datasets.images import read_image
from kcfs.datasets.pixels import GREY, Pixels, rescale
from kcfs.detectors.base import Candidates, Detector, to_input
from kcfs.geometry.boxes import Floats, clip, sides
from kcfs.inference.detections import Detections
from kcfs.inference.folding import folded
from kcfs.support.devices import autocast, precision
from kcfs.support.errors import InputError
from kcfs.support.prefetch import prefetch


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which candidates become detections."""

    confidence: float
    iou: float
    limit: int | None = None
    candidates: int | None = None  # the most to take into suppression
    classes: Sequence[int] | None = None
    across_classes: bool = False  # whether a box suppresses those of other classes too


@dataclass(frozen=True)
class _Input:
    path: Path | None
    size: tuple[int, int]
    pixels: Pixels | None
    padded: Pixels
    scale: Floats  # of x1, y1, x2, y2, as is `offset`
    offset: Floats


class Predictor:
    def __init__(
        self,
        detector: Detector,
        names: Sequence[str],
        imgsz: int | Sequence[int],
        device: torch.device,
        noamp: bool = False,
    ) -> None:
        """`imgsz` is the long side to scale images to, or a height and width to fit them into."""
        self.names, self.device = list(names), device
        self.frame = np.broadcast_to(imgsz, 2)
        self.dtype = precision(device, noamp)
        self._seconds: dict[str, float] = defaultdict(float)  # spent so far, by stage
        self._images = 0
        self.detector = folded(detector)
        self.detector.place(device)

    def stream(
        self,
        sources: Iterable[Path | Pixels],
        selection: Selection,
        batch_size: int | None = None,
        keep_pixels: bool = False,
    ) -> Iterator[Detections | InputError]:
        """One result per source, in order. An unreadable file gives its error in that place."""
        # On a CPU a batch only pushes the maps out of the cache.
        batch_size = batch_size or (1 if self.device.type == "cpu" else 16)
        waiting: list[_Input] = []
        workers = 1 if self.device.type == "cpu" else 4
        for item in prefetch(lambda source: self._prepare(source, keep_pixels), sources, workers):
            # Only equal shapes share a batch, so that no result depends on its neighbours.
            if waiting and (
                isinstance(item, InputError)
                or len(waiting) == batch_size
                or item.padded.shape != waiting[0].padded.shape
            ):
                yield from self._detect(waiting, selection)
                waiting = []
            if isinstance(item, InputError):
                yield item
            else:
                waiting.append(item)
        if waiting:
            yield from self._detect(waiting, selection)

    def describe_speed(self) -> str:
        stages = (
            f"{1000 * spent / max(self._images, 1):.1f} ms {stage}"
            for stage, spent in self._seconds.items()
        )
        return f"Per image: {', '.join(stages)}."

    def _prepare(self, source: Path | Pixels, keep_pixels: bool) -> _Input | InputError:
        with self._timing("pre-process"):
            try:
                pixels = read_image(source) if isinstance(source, Path) else source
            except InputError as error:
                return error
            small = rescale(pixels, float((self.frame / pixels.shape[:2]).min()))
            rows, columns = (-side % self.detector.stride for side in small.shape[:2])
            top, left = rows // 2, columns // 2
            return _Input(
                path=source if isinstance(source, Path) else None,
                size=(pixels.shape[1], pixels.shape[0]),
                pixels=pixels if keep_pixels or not isinstance(source, Path) else None,
                padded=np.pad(
                    small, [(top, rows - top), (left, columns - left), (0, 0)], constant_values=GREY
                ),
                scale=np.tile(np.divide(small.shape[1::-1], pixels.shape[1::-1]), 2),
                offset=np.array([left, top, left, top], np.float64),
            )

    @torch.inference_mode()
    def _detect(self, inputs: list[_Input], selection: Selection) -> list[Detections]:
        self._images += len(inputs)
        with self._timing("inference"), autocast(self.device, self.dtype):
            images = to_input(np.stack([item.padded for item in inputs]), self.device)
            found = self.detector.predict(images, selection.confidence)
        with self._timing("NMS"):
            return [self._select(*pair, selection) for pair in zip(found, inputs, strict=True)]

    def _select(self, found: Candidates, item: _Input, selection: Selection) -> Detections:
        boxes, scores, classes = found.boxes, found.scores, found.classes
        if selection.classes is not None:
            wanted = torch.isin(classes, classes.new_tensor(selection.classes))
            boxes, scores, classes = boxes[wanted], scores[wanted], classes[wanted]
        if selection.candidates and len(scores) > selection.candidates:
            scores, best = scores.topk(selection.candidates)
            boxes, classes = boxes[best], classes[best]
        if selection.across_classes:
            order = nms(boxes, scores, selection.iou)
        else:
            order = batched_nms(boxes, scores, classes, selection.iou)
        placed = clip((boxes[order].cpu().numpy() - item.offset) / item.scale, *item.size)
        kept = np.flatnonzero((sides(placed) > 0).all(axis=1))[: selection.limit]
        return Detections(
            boxes=placed[kept],
            scores=scores[order].cpu().numpy()[kept].astype(np.float64),
            classes=classes[order].cpu().numpy()[kept],
            names=self.names,
            size=item.size,
            path=item.path,
            pixels=item.pixels,
        )

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[stage] += time.perf_counter() - start
