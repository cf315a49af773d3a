"""From the Detect head's logits to boxes, in PyTorch or in NumPy."""

from collections.abc import Sequence

import numpy as np
from array_api_compat import array_namespace

from kcfs.detectors.decoding import Decoder, Forward, require_finite
from kcfs.io.pixels import Pixels
from kcfs.structures.arrays import Array, sigmoid
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Instances

OBJECTNESS = 4  # columns: x, y, w, h, objectness, then the classes
CLASSES = slice(5, None)


def decode_boxes(logits: Array, cells: Array, anchors: Array) -> Array:
    """Decodes logits into (..., 4) `cxcywh` boxes in grid units. `cells` are (column, row)."""
    doubled = 2 * sigmoid(logits[..., :4])
    parts = [doubled[..., :2] - 0.5 + cells, doubled[..., 2:] ** 2 * anchors]
    return array_namespace(logits).concat(parts, axis=-1)


def decode(
    levels: Sequence[Array], anchors: Array, strides: Sequence[int], min_score: float
) -> list[Instances]:
    """Turns the logits of `Detect` into each image's `xyxy` boxes above `min_score`, in pixels."""
    require_finite(*levels)
    xp = array_namespace(*levels)
    per_level = []
    for level, logits in enumerate(levels):
        # A score never exceeds its objectness, so most anchors need no decoding.
        objectness = sigmoid(logits[..., OBJECTNESS])
        image, row, column, anchor = where = xp.nonzero(objectness > min_score)
        selected = xp.astype(logits[where], xp.float32)
        cells = xp.astype(xp.stack([column, row], axis=1), xp.float32)
        boxes = decode_boxes(selected, cells, anchors[level, anchor]) * strides[level]
        scores = objectness[where]
        if logits.shape[-1] > CLASSES.start + 1:  # with one class, no loss has taught its logit
            scores = scores * sigmoid(xp.max(selected[:, CLASSES], axis=1))
        classes = xp.argmax(selected[:, CLASSES], axis=1)
        per_level.append(Instances(cxcywh_to_xyxy(boxes), classes, scores, image))
    batch = Instances.cat(per_level)
    kept = batch.scores > min_score
    return [batch[kept & (batch.images == image)] for image in range(len(levels[0]))]


class YoloDecoder(Decoder):
    """Decodes an export's logits, and of those only the few that pass the threshold."""

    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""
        anchors = np.array(self.metadata["anchors"], np.float32)
        return decode(forward(pixels), anchors, self.metadata["strides"], min_score)


DECODERS = {"Detect": YoloDecoder}
