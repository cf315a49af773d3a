"""From the RPN's output to a fixed number of rotated proposals for each image."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kcfs.detectors.orcnn.coding import decode_midpoints
from kcfs.detectors.orcnn.head import Pyramid
from kcfs.ops.nms import upright_nms
from kcfs.structures.rboxes import rboxes_to_xyxy

_NMS_IOU = 0.8
_PADDING = -1e9  # the logit of a slot that holds no proposal
_MIN_SIDE = 0.01


@torch.no_grad()
def propose(pyramid: Pyramid, anchors: list[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """Each image's best proposals: (B, count, 5) rboxes, and a mask of those that are valid."""
    levels = map(_best_of_level, pyramid.logits, pyramid.offsets, anchors, [count] * len(anchors))
    rboxes, logits = (torch.cat(parts, dim=1) for parts in zip(*levels, strict=True))
    logits, best = logits.topk(count, dim=1)
    return rboxes.gather(1, best[..., None].expand(-1, -1, 5)), logits > _PADDING


def _best_of_level(
    logits: Tensor, offsets: Tensor, anchors: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Decodes one level's top `count` anchors. Those that NMS drops get the padding's logit."""
    # Padding keeps every shape fixed, however small the image is.
    logits, best = pad(logits.flatten(1).float(), (0, count), value=_PADDING).topk(count, dim=1)
    best = torch.where(logits > _PADDING, best, 0)
    offsets = offsets.flatten(1, 2).unflatten(2, (-1, 6)).flatten(1, 2)
    chosen = offsets.gather(1, best[..., None].expand(-1, -1, 6)).float()
    rboxes = decode_midpoints(chosen, anchors[best])
    logits = torch.where(rboxes[..., 3] > _MIN_SIDE, logits, _PADDING)
    return rboxes, torch.where(_unsuppressed(rboxes_to_xyxy(rboxes), logits), logits, _PADDING)


def _unsuppressed(boxes: Tensor, logits: Tensor) -> Tensor:
    """A (B, N) mask of the (B, N, 4) `xyxy` boxes that NMS keeps."""
    kept = torch.zeros_like(logits)
    if torch.compiler.is_exporting():  # ONNX's own operator takes a whole batch
        limits = [torch.tensor([logits.shape[1]]), torch.tensor([_NMS_IOU])]
        selected = torch.onnx.ops.symbolic(
            "NonMaxSuppression",
            [boxes, logits[:, None], *limits],
            dtype=torch.int64,
            shape=[(logits > _PADDING).nonzero().shape[0], 3],
        )
        return kept.index_put((selected[:, 0], selected[:, 2]), torch.ones(())) > 0
    for image, (image_boxes, image_logits) in enumerate(zip(boxes, logits, strict=True)):
        valid = (image_logits > _PADDING).nonzero()[:, 0]
        groups = torch.zeros_like(valid)
        rows = upright_nms(image_boxes[valid], image_logits[valid], groups, _NMS_IOU)
        kept[image, valid[rows]] = 1
    return kept > 0
