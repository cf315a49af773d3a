"""A graph that ends in the dense head."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Detector
from kcfs.detectors.dense.coding import UPRIGHT, decode_boxes
from kcfs.detectors.dense.decoding import decode
from kcfs.detectors.dense.head import Dense, DualDense
from kcfs.detectors.dense.loss import DenseLossSettings, dense_loss
from kcfs.structures.instances import Batch, Instances


class DenseDetector(Detector):
    """KCFS2: a one-stage detector without anchors, here of upright boxes."""

    loss_settings = DenseLossSettings
    recipe_variants: ClassVar[tuple[str, ...]] = ("dense",)
    head: Dense

    def forward(self, images: Tensor) -> Tensor:
        """Every cell's prediction, ordered by level, row and column.

        The result is (B, N, box + classes): `cxcywh` or an rbox in pixels, then class scores. A
        dual head has both, the rbox first.
        """
        return self._decode_all(self.run(self.padded(images)))

    def output_layers(self) -> list[nn.Module]:
        """The head's last convolution on each level."""
        return list(self.head.outputs)

    def loss(self, batch: Batch, settings: DenseLossSettings) -> dict[str, Tensor]:
        """The weighted terms for a batch: `box`, `cls`, and `angle` if it is oriented."""
        return dense_loss(self.run(self.padded(batch.images)), self.head, batch, settings)

    def predict(self, images: Tensor, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""
        levels = self.run(self.padded(images))
        has_angle = self.head.has_angle if self.dual else None
        return decode(levels, self.head.strides, self.oriented, min_score, has_angle)

    def export_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """The decoded predictions as `output0`, then each level's logits for `DenseDecoder`."""
        levels = self.run(images)
        names = (f"logits{stride}" for stride in self.head.strides)
        return {"output0": self._decode_all(levels), **dict(zip(names, levels, strict=True))}

    def export_metadata(self) -> dict[str, Any]:
        """The head's strides."""
        return {"strides": self.head.strides}

    def _decode_all(self, levels: list[Tensor]) -> Tensor:
        decoded = []
        for logits, stride in zip(levels, self.head.strides, strict=True):
            rows, columns = (torch.arange(side, device=logits.device) for side in logits.shape[1:3])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)
            parts = [decode_boxes(logits.float(), cells, stride, self.oriented)]
            if self.dual:
                parts.append(decode_boxes(logits[..., UPRIGHT].float(), cells, stride, False))
            parts.append(logits[..., self.head.split :].float().sigmoid())
            decoded.append(torch.cat(parts, dim=-1).flatten(1, 2))
        return torch.cat(decoded, dim=1)


class OrientedDenseDetector(DenseDetector):
    """KCFS2 for oriented boxes."""

    oriented = True
    recipe_variants = ("dense", "dense-oriented")


class DualDenseDetector(OrientedDenseDetector):
    """KCFS2 for both kinds of box at once."""

    dual = True
    head: DualDense

    def export_metadata(self) -> dict[str, Any]:
        """The head's strides, and which classes have an angle."""
        return super().export_metadata() | {"has_angle": self.head.has_angle.tolist()}


DETECTORS = {
    "Dense": DenseDetector,
    "OrientedDense": OrientedDenseDetector,
    "DualDense": DualDenseDetector,
}
