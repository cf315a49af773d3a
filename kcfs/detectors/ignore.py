"""Which cells and boxes of a batch lie on ignored ground. Masks are (B, H, W), true there."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

# Well under the IoU of any match, as a turned object fills only part of the box around it.
_MAX_IGNORED_SHARE = 0.1


def resize_ignored(mask: Tensor, side: int) -> Tensor:
    """A pixel of the result is ignored if any that it is made from is."""
    return interpolate(mask[:, None].float(), (side, side), mode="bilinear")[:, 0] > 0


class IgnoredGround:
    """A mask as a summed-area table, in which any upright box is measured by four lookups."""

    def __init__(self, mask: Tensor) -> None:
        self._mask = mask
        self._sums = pad(
            mask.cumsum(2, dtype=torch.int32).cumsum(1, dtype=torch.int32), (1, 0, 1, 0)
        )

    def cells(self, rows: int, columns: int, stride: int) -> Tensor:
        """(B, rows, columns): the cells of a map that hold any ignored pixel."""
        ys, xs = (
            (torch.arange(count + 1, device=self._sums.device) * stride).clamp(max=side)
            for count, side in zip((rows, columns), self._mask.shape[1:], strict=True)
        )
        return self._sums[:, ys[:, None], xs].diff(dim=1).diff(dim=2) > 0

    def boxes(self, xyxy: Tensor, images: Tensor) -> Tensor:
        """The boxes that are centred on it, or of whose part in view it is over a tenth.

        `images` gives their places in the batch, and is broadcast against them.
        """
        _, height, width = self._mask.shape
        edges = xyxy.round().long()
        left, right = edges[:, 0::2].clamp(0, width).unbind(1)
        top, bottom = edges[:, 1::2].clamp(0, height).unbind(1)
        sums = self._sums
        ignored = (
            sums[images, bottom, right]
            - sums[images, bottom, left]
            - sums[images, top, right]
            + sums[images, top, left]
        )
        x, y = ((xyxy[:, :2] + xyxy[:, 2:]) / 2).long().unbind(1)
        centred = self._mask[images, y.clamp(0, height - 1), x.clamp(0, width - 1)]
        return centred | (ignored > _MAX_IGNORED_SHARE * (right - left) * (bottom - top))
