"""A graph that ends in the Detect head."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kcfs.detectors.base import Detector
from kcfs.detectors.yolo.anchors import (
    ANCHOR_METHODS,
    best_possible_recall,
    coco_anchors,
    kmeans,
    kmeans_plus_plus,
    mean_iou,
)
from kcfs.detectors.yolo.decoding import OBJECTNESS, decode, decode_boxes
from kcfs.detectors.yolo.head import Detect
from kcfs.detectors.yolo.loss import YoloLossSettings, yolo_loss
from kcfs.structures.arrays import Floats
from kcfs.structures.instances import Batch, Instances
from kcfs.support.errors import UsageError
from kcfs.support.progress import log

_GOOD_RECALL = 0.98


class YoloDetector(Detector):
    """A one-stage detector of upright boxes with anchors: YOLOv5 and KCFS-YOLOv5."""

    loss_grows_with_batch = True
    loss_settings = YoloLossSettings
    head: Detect

    def forward(self, images: Tensor) -> Tensor:
        """Every anchor's prediction, ordered by level, anchor, row and column.

        The result is (B, N, 5 + classes): `cxcywh` in pixels, objectness, class probabilities.
        """
        return self._decode_all(self._logits(images))

    def _decode_all(self, levels: list[Tensor]) -> Tensor:
        decoded = []
        for level, logits in enumerate(levels):
            rows, columns = (torch.arange(side, device=logits.device) for side in logits.shape[1:3])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)[:, :, None]
            boxes = decode_boxes(logits, cells, self.head.anchors[level]) * self.head.strides[level]
            probabilities = logits[..., OBJECTNESS:].float().sigmoid()
            if self.head.classes == 1:  # no loss trains a single class's logit
                probabilities = pad(probabilities[..., :1], (0, 1), value=1)
            joined = torch.cat([boxes, probabilities], dim=-1)
            decoded.append(joined.permute(0, 3, 1, 2, 4).flatten(1, 3))
        return torch.cat(decoded, dim=1)

    def fit_priors(
        self, sizes: Floats, settings: YoloLossSettings, seed: int, pretrained: bool
    ) -> None:
        """Fits the anchors to label sizes. Pretrained anchors stay if they match nearly all."""
        anchors = self.head.anchor_sizes().view(-1, 2).double().cpu().numpy()
        keep = pretrained and best_possible_recall(sizes, anchors, settings.anchor_t) > _GOOD_RECALL
        if not keep:
            fitted = self.fit_anchors(settings.anchor_method, sizes, seed, settings.anchor_t)
            if fitted.shape != anchors.shape:
                raise UsageError(
                    "anchor_method: coco has three anchors for each stride from 4 to 32, which "
                    "does not fit this head. Choose another, or keep its own with --noautoanchor."
                )
            anchors = fitted
            self.head.set_anchors(torch.from_numpy(anchors))
        origin = "kept" if keep else f"from {ANCHOR_METHODS[settings.anchor_method]}"
        listed = " ".join(f"{width:.0f}x{height:.0f}" for width, height in anchors)
        fit = (mean_iou(sizes, anchors), best_possible_recall(sizes, anchors, settings.anchor_t))
        log.info("Anchors %s: %s (mean IoU %.3f, best possible recall %.3f)", origin, listed, *fit)

    def fit_anchors(self, method: str, sizes: Floats, seed: int, max_ratio: float) -> Floats:
        """Computes (N, 2) anchor sizes in pixels by one of `ANCHOR_METHODS`, smallest first."""
        count = self.head.anchors[..., 0].numel()
        if method == "coco":
            return coco_anchors(self.head.strides)
        if method == "kmeans":
            return kmeans(sizes, count, seed)
        return kmeans_plus_plus(sizes, count, seed, max_ratio)

    def loss(self, batch: Batch, settings: YoloLossSettings) -> dict[str, Tensor]:
        """The weighted `box`, `obj` and `cls` terms for a batch."""
        return yolo_loss(self._logits(batch.images), self.head, batch, settings)

    def predict(self, images: Tensor, min_score: float) -> list[Instances]:
        """Each image's `xyxy` boxes that score above `min_score`, before NMS."""
        return decode(self._logits(images), self.head.anchors, self.head.strides, min_score)

    def export_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """The decoded predictions as `output0`, then each level's logits for `YoloDecoder`."""
        levels = self.run(images)
        names = (f"logits{stride}" for stride in self.head.strides)
        return {"output0": self._decode_all(levels), **dict(zip(names, levels, strict=True))}

    def export_metadata(self) -> dict[str, Any]:
        """The head's strides, and its anchors in grid cells."""
        return {"strides": self.head.strides, "anchors": self.head.anchors.tolist()}

    def _logits(self, images: Tensor) -> list[Tensor]:
        return self.run(self.padded(images))


DETECTORS = {"Detect": YoloDetector}
