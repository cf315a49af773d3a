"""A graph that ends in the Detect head."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kcfs.detectors.base import Candidates, Detector, LossSettings, Targets
from kcfs.detectors.yolo.anchors import best_possible_recall, kmeans_plus_plus, mean_iou
from kcfs.detectors.yolo.head import OBJECTNESS, Detect, candidates, decode_boxes
from kcfs.detectors.yolo.loss import yolo_loss
from kcfs.geometry.boxes import Floats
from kcfs.nn.spec import GraphSpec
from kcfs.support.errors import UsageError
from kcfs.support.progress import log

_GOOD_RECALL = 0.98


class YoloDetector(Detector):
    def __init__(self, spec: GraphSpec) -> None:
        super().__init__(spec)
        if not isinstance(self.model[-1], Detect):
            raise UsageError(
                f"{spec.origin}, layer {len(self.model) - 1}: the last must be Detect."
            )

    @property
    def head(self) -> Detect:
        head = self.model[-1]
        assert isinstance(head, Detect)
        return head

    def forward(self, images: Tensor) -> Tensor:
        """Every anchor's prediction, ordered by level, anchor, row and column.

        The result is (B, N, 5 + classes): `cxcywh` in pixels, objectness, class probabilities.
        """
        return self.decode(self._logits(images))

    def decode(self, levels: list[Tensor]) -> Tensor:
        decoded = []
        for level, logits in enumerate(levels):
            rows, columns = (torch.arange(side, device=logits.device) for side in logits.shape[1:3])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)[:, :, None]
            boxes = decode_boxes(logits, cells, self.head.anchors[level]) * self.head.strides[level]
            chances = logits[..., OBJECTNESS:].float().sigmoid()
            if self.head.classes == 1:  # which no loss has taught
                chances = pad(chances[..., :1], (0, 1), value=1)
            joined = torch.cat([boxes, chances], dim=-1)
            decoded.append(joined.permute(0, 3, 1, 2, 4).flatten(1, 3))
        return torch.cat(decoded, dim=1)

    def adapt(self, sizes: Floats, settings: LossSettings, seed: int, pretrained: bool) -> None:
        """Fits the anchors. Trained weights keep theirs if they can match nearly every box."""
        anchors = self.head.anchor_sizes().view(-1, 2).double().cpu().numpy()
        keep = pretrained and best_possible_recall(sizes, anchors, settings.anchor_t) > _GOOD_RECALL
        if not keep:
            anchors = kmeans_plus_plus(sizes, len(anchors), seed, settings.anchor_t)
            self.head.set_anchors(torch.from_numpy(anchors))
        log.info(
            "Anchors %s: %s (mean IoU %.3f, best possible recall %.3f)",
            "kept" if keep else "by K-means++",
            " ".join(f"{width:.0f}x{height:.0f}" for width, height in anchors),
            mean_iou(sizes, anchors),
            best_possible_recall(sizes, anchors, settings.anchor_t),
        )

    def loss(self, images: Tensor, targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
        return yolo_loss(self._logits(images), self.head, targets, settings)

    def predict(self, images: Tensor, min_score: float) -> list[Candidates]:
        return candidates(self._logits(images), self.head.anchors, self.head.strides, min_score)

    def _logits(self, images: Tensor) -> list[Tensor]:
        below, right = (-side % self.stride for side in images.shape[2:])
        padded = pad(images, (0, right, 0, below), mode="replicate") if below or right else images
        levels: list[Tensor] = self.run(padded)
        return levels
