"""Which cells and boxes of a batch lie on ignored ground. Masks are (B, H, W), true there."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

# Well under the IoU of any match, as a turned object fills only part of the box around it.
_MAX_IGNORED_SHARE = 0.1


def resize_ignored(mask: Tensor, side: int) -> Tensor:
    """Resizes masks to (B, side, side). A pixel is ignored if any of its source pixels is."""
    return interpolate(mask[:, None].float(), (side, side), mode="bilinear")[:, 0] > 0


class IgnoredGround:
    """A batch's ignore masks as summed-area tables, which measure a box in four lookups."""

    def __init__(self, mask: Tensor) -> None:
        self._mask = mask
        sums = mask.cumsum(2, dtype=torch.int32).cumsum(1, dtype=torch.int32)
        self._sums = pad(sums, (1, 0, 1, 0))

    def cells(self, rows: int, columns: int, stride: int) -> Tensor:
        """A (B, rows, columns) mask of the cells of a feature map that hold an ignored pixel."""
        _, height, width = self._mask.shape
        ys = (torch.arange(rows + 1, device=self._sums.device) * stride).clamp(max=height)
        xs = (torch.arange(columns + 1, device=self._sums.device) * stride).clamp(max=width)
        return self._sums[:, ys[:, None], xs].diff(dim=1).diff(dim=2) > 0

    def boxes(self, xyxy: Tensor, images: Tensor) -> Tensor:
        """A mask of the (N, 4) boxes that lie on ignored ground.

        A box does if its centre is ignored, or over a tenth of its area within the image. `images`
        gives each box's index in the batch, and is broadcast against the boxes.
        """
        _, height, width = self._mask.shape
        edges = xyxy.round().long()
        left, right = edges[:, 0::2].clamp(0, width).unbind(1)
        top, bottom = edges[:, 1::2].clamp(0, height).unbind(1)
        above_bottom = self._sums[images, bottom, right] - self._sums[images, bottom, left]
        above_top = self._sums[images, top, right] - self._sums[images, top, left]
        ignored = above_bottom - above_top
        x, y = ((xyxy[:, :2] + xyxy[:, 2:]) / 2).long().unbind(1)
        centred = self._mask[images, y.clamp(0, height - 1), x.clamp(0, width - 1)]
        return centred | (ignored > _MAX_IGNORED_SHARE * (right - left) * (bottom - top))
