"""From the dense head's logits to boxes, in PyTorch or in NumPy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from array_api_compat import array_namespace

from kcfs.detectors.decoding import Decoder, Forward, require_finite
from kcfs.detectors.dense.coding import UPRIGHT, box_columns, decode_boxes
from kcfs.io.pixels import Pixels
from kcfs.structures.arrays import Array, sigmoid
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import normalize_rboxes


def decode(
    levels: Sequence[Array],
    strides: Sequence[int],
    oriented: bool,
    min_score: float,
    has_angle: Array = None,
) -> list[Instances]:
    """Turns (B, H, W, columns) logits into each image's boxes or rboxes above `min_score`.

    A dual head gives its `has_angle`, and gets the upright boxes too.
    """
    require_finite(*levels)
    xp = array_namespace(*levels)
    split = box_columns(oriented, has_angle is not None)
    selected = []
    for logits, stride in zip(levels, strides, strict=True):
        scores = sigmoid(logits[..., split:])
        image, row, column, classes = where = xp.nonzero(scores > min_score)
        # Boxes are decoded for all levels at once, so each carries its cell and its stride.
        place = xp.stack([column, row, xp.full_like(row, stride)], axis=1)
        parts = [
            xp.astype(part, xp.float32) for part in (place, logits[image, row, column, :split])
        ]
        selected.append(Instances(xp.concat(parts, axis=1), classes, scores[where], image))
    batch = Instances.cat(selected)
    logits = batch.boxes[:, 3:]
    cells = (batch.boxes[:, :2], batch.boxes[:, 2:3])
    boxes = decode_boxes(logits, *cells, oriented)
    if has_angle is not None:
        upright = decode_boxes(logits[:, UPRIGHT], *cells, oriented=False)
        unturned = xp.concat([upright, 0 * upright[:, :1]], axis=1)
        boxes = xp.where(has_angle[batch.classes][:, None], boxes, unturned)
        batch = replace(batch, tight_xyxy=cxcywh_to_xyxy(upright))
    batch = replace(batch, boxes=normalize_rboxes(boxes) if oriented else cxcywh_to_xyxy(boxes))
    return [batch[batch.images == image] for image in range(len(levels[0]))]


class DenseDecoder(Decoder):
    """Decodes an export's logits, and of those only the few that pass the threshold."""

    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""
        angles = np.array(self.metadata["has_angle"]) if self.dual else None
        return decode(forward(pixels), self.metadata["strides"], self.oriented, min_score, angles)


class OrientedDenseDecoder(DenseDecoder):
    """The decoder for oriented boxes."""

    oriented = True


class DualDenseDecoder(OrientedDenseDecoder):
    """The decoder for both kinds of box."""

    dual = True


DECODERS = {
    "Dense": DenseDecoder,
    "OrientedDense": OrientedDenseDecoder,
    "DualDense": DualDenseDecoder,
}
