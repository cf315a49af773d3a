"""RoIAlign for rotated boxes, on all levels of a pyramid at once."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kcfs.structures.rboxes import rotate

_SAMPLES = 2  # along each side of a bin


def rotated_roi_align(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    rboxes: Tensor,
    images: Tensor,
    levels: Tensor,
    bins: int,
) -> Tensor:
    """Pools (N, bins, bins, C) features for (N, 5) rboxes, which are in input pixels.

    `maps` are the pyramid's (B, C, H, W) levels. `images` and `levels` are (N,) indices that say
    where each box is pooled from.

    Columns run along w. A bin is a weighted sum of 16 cells, so all maps become one table, and
    all bins one lookup.
    """
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps]).float()
    start = 0
    layouts = []
    for level, stride in zip(maps, strides, strict=True):
        batch, _, rows, columns = level.shape
        layouts.append([start, rows, columns, stride])
        start += batch * rows * columns
    layout = torch.stack([torch.stack([images.new_full((), n) for n in row]) for row in layouts])
    first, height, width, step = layout[levels, :, None, None].unbind(1)
    x, y = _sample_points(rboxes, bins)
    left, right = _neighbours(x / step, width)
    top, bottom = _neighbours(y / step, height)
    origin = first + images[:, None, None] * height * width
    corners = [(row, column) for row in (top, bottom) for column in (left, right)]
    cells = torch.cat([origin + row[0] * width + column[0] for row, column in corners], dim=2)
    weights = torch.cat([row[1] * column[1] for row, column in corners], dim=2) / _SAMPLES**2
    sums = _weighted_sums(table, cells.flatten(0, 1), weights.flatten(0, 1))
    return sums.view(-1, bins, bins, table.shape[1])


def _sample_points(rboxes: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """The x and y of the sampling points in pixels, each (N, bins², samples in a bin)."""
    count = bins * _SAMPLES
    offsets = ((torch.arange(count, device=rboxes.device) + 0.5) / count - 0.5).view(bins, _SAMPLES)
    grids = torch.broadcast_tensors(offsets[:, None, :, None], offsets[None, :, None, :])
    across, along = (grid.reshape(bins**2, -1) for grid in grids)
    x, y, width, height, angle = rboxes[..., None, None].unbind(1)
    right, down = rotate(along * width, across * height, angle)
    return x + right, y + down


def _neighbours(positions: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The index and bilinear weight of the cell on either side of positions along one axis.

    Both weights are 0 for a position more than one cell outside the map.
    """
    positions = positions - 0.5
    inside = (positions >= -1) & (positions <= size)
    positions = torch.minimum(positions.nan_to_num().clamp(min=0), size - 1)
    lower = positions.long()
    fraction = positions - lower
    return [
        (lower, (1 - fraction) * inside),
        (torch.minimum(lower + 1, size - 1), fraction * inside),
    ]


def _weighted_sums(table: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
    """For each row of `cells`, the weighted sum of the rows of `table` that it indexes."""
    if not torch.compiler.is_exporting():
        return embedding_bag(cells, table, per_sample_weights=weights, mode="sum")
    # ONNX would run that as a loop over the bins.
    total = table[cells[:, 0]] * weights[:, :1]
    for column in range(1, cells.shape[1]):
        total = total + table[cells[:, column]] * weights[:, column, None]
    return total
