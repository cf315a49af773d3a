"""From the dense head's logits to boxes, in PyTorch or in NumPy."""

from collections.abc import Sequence

from array_api_compat import array_namespace

from kcfs.detectors.decoding import Decoder, Forward, require_finite
from kcfs.detectors.dense.coding import box_columns, decode_boxes
from kcfs.io.pixels import Pixels
from kcfs.structures.arrays import Array, sigmoid
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import normalize_rboxes


def decode(
    levels: Sequence[Array], strides: Sequence[int], oriented: bool, min_score: float
) -> list[Instances]:
    """Turns (B, H, W, columns) logits into each image's boxes or rboxes above `min_score`."""
    require_finite(*levels)
    xp = array_namespace(*levels)
    split = box_columns(oriented)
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
    boxes = decode_boxes(batch.boxes[:, 3:], batch.boxes[:, :2], batch.boxes[:, 2:3], oriented)
    boxes = normalize_rboxes(boxes) if oriented else cxcywh_to_xyxy(boxes)
    batch = Instances(boxes, batch.classes, batch.scores, batch.images)
    return [batch[batch.images == image] for image in range(len(levels[0]))]


class DenseDecoder(Decoder):
    """Decodes an export's logits, and of those only the few that pass the threshold."""

    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""
        return decode(forward(pixels), self.metadata["strides"], self.oriented, min_score)


class OrientedDenseDecoder(DenseDecoder):
    """The decoder for oriented boxes."""

    oriented = True


DECODERS = {"Dense": DenseDecoder, "OrientedDense": OrientedDenseDecoder}
