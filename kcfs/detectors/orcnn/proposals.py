"""From the RPN's output to a fixed number of rotated proposals for each image."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kcfs.detectors.orcnn.coding import decode_midpoints
from kcfs.detectors.orcnn.head import Pyramid
from kcfs.ops.nms import upright_nms
from kcfs.structures.rboxes import rboxes_to_xyxy

_NMS_IOU = 0.8
_ABSENT = -1e9  # the logit of a place that no proposal fills
_MIN_SIDE = 0.01


@torch.no_grad()
def propose(pyramid: Pyramid, anchors: list[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """(B, count, 5) rboxes, best first, and which of them are real."""
    levels = map(_best_of_level, pyramid.logits, pyramid.offsets, anchors, [count] * len(anchors))
    rboxes, logits = (torch.cat(parts, dim=1) for parts in zip(*levels, strict=True))
    logits, best = logits.topk(count, dim=1)
    return rboxes.gather(1, best[..., None].expand(-1, -1, 5)), logits > _ABSENT


def _best_of_level(
    logits: Tensor, offsets: Tensor, anchors: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    # Padding keeps every shape fixed, however small the image is.
    logits, best = pad(logits.flatten(1).float(), (0, count), value=_ABSENT).topk(count, dim=1)
    best = torch.where(logits > _ABSENT, best, 0)
    offsets = offsets.flatten(1, 2).unflatten(2, (-1, 6)).flatten(1, 2)
    chosen = offsets.gather(1, best[..., None].expand(-1, -1, 6)).float()
    rboxes = decode_midpoints(chosen, anchors[best])
    logits = torch.where(rboxes[..., 3] > _MIN_SIDE, logits, _ABSENT)
    return rboxes, torch.where(_unsuppressed(rboxes_to_xyxy(rboxes), logits), logits, _ABSENT)


def _unsuppressed(boxes: Tensor, logits: Tensor) -> Tensor:
    kept = torch.zeros_like(logits)
    if torch.compiler.is_exporting():  # ONNX's own operator takes a whole batch
        limits = [torch.tensor([logits.shape[1]]), torch.tensor([_NMS_IOU])]
        found = torch.onnx.ops.symbolic(
            "NonMaxSuppression",
            [boxes, logits[:, None], *limits],
            dtype=torch.int64,
            shape=[(logits > _ABSENT).nonzero().shape[0], 3],
        )
        return kept.index_put((found[:, 0], found[:, 2]), torch.ones(())) > 0
    for image, (own_boxes, own_logits) in enumerate(zip(boxes, logits, strict=True)):
        real = (own_logits > _ABSENT).nonzero()[:, 0]
        rows = upright_nms(own_boxes[real], own_logits[real], torch.zeros_like(real), _NMS_IOU)
        kept[image, real[rows]] = 1
    return kept > 0
