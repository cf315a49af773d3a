"""YOLOv5's label assignment: which cells and anchors must predict each label."""

from typing import NamedTuple

import torch
from torch import Tensor


class Assignment(NamedTuple):
    """Every label paired with three cells and with each anchor of one level.

    Pairs that do not match stay in place and are masked, so that no shape depends on the
    data and a GPU never has to wait for the host.
    """

    cells: Tensor  # (labels, 3, 1, 2): column and row
    matched: Tensor  # (labels, 3, anchors)


def assign(boxes: Tensor, anchors: Tensor, rows: int, columns: int, max_ratio: float) -> Assignment:
    """Matches `cxcywh` boxes to a level's anchors, both in grid cells.

    A label takes each anchor within `max_ratio` of both its sides, in the cell that holds its
    centre and in the nearer horizontal and nearer vertical neighbour.
    """
    ratio = boxes[:, None, 2:] / anchors
    fits = torch.maximum(ratio, 1 / ratio).amax(dim=2) < max_ratio

    cell = boxes[:, :2].floor()
    towards = (boxes[:, :2] - cell - 0.5).sign()
    axes = torch.eye(2, device=boxes.device)
    cells = torch.stack([cell, cell + towards * axes[0], cell + towards * axes[1]], dim=1)
    x, y = cells.unbind(dim=2)
    inside = torch.stack([x.clamp(0, columns - 1), y.clamp(0, rows - 1)], dim=2)
    has_neighbour = (inside == cells).all(dim=2)[:, 1:] & (towards != 0)
    usable = torch.cat([torch.ones_like(has_neighbour[:, :1]), has_neighbour], dim=1)
    return Assignment(cells=inside[:, :, None].long(), matched=usable[:, :, None] & fits[:, None])
