"""Rotated suppression of a crowded scene's boxes, beside a version on shapely's STRtree.

Run it alone: python utils/bench_nms.py
"""

import argparse
import math
from timeit import repeat

import numpy as np
import shapely
import torch
from torch import Tensor

from kcfs.ops.nms import rotated_nms
from kcfs.structures.rboxes import rboxes_to_quads

LIMIT = 0.1


def marina(count: int, per_object: int) -> tuple[Tensor, Tensor]:
    """The rboxes and scores of rows of slanted boats, each detected `per_object` times."""
    torch.manual_seed(0)
    objects = torch.arange(count) // per_object
    per_row = math.ceil(math.sqrt(3 * count / per_object))
    rows = objects // per_row
    angles = 1.0 + 1.1 * (rows % 2)
    sizes = torch.tensor([40.0, 13]).expand(count, 2)
    boats = torch.column_stack([objects % per_row * 18, rows * 50, sizes, angles])
    return boats + torch.randn(count, 5) * torch.tensor([1.5, 1.5, 3, 1, 0.06]), torch.rand(count)


def shapely_nms(rboxes: Tensor, scores: Tensor) -> list[int]:
    """Rotated NMS in shapely. Each kept box meets its undecided neighbours in one call."""
    polygons = shapely.polygons(rboxes_to_quads(rboxes.double()).numpy())
    tree = shapely.STRtree(polygons)
    areas = shapely.area(polygons)
    undecided = np.ones(len(polygons), bool)
    kept = []
    for row in scores.argsort(descending=True, stable=True).tolist():
        if undecided[row]:
            kept.append(row)
            undecided[row] = False
            near = tree.query(polygons[row])
            near = near[undecided[near]]
            shared = shapely.area(shapely.intersection(polygons[row], polygons[near]))
            undecided[near[shared / (areas[row] + areas[near] - shared) > LIMIT]] = False
    return kept


def compare(count: int, per_object: int) -> str:
    """Times both versions, and describes their speed and their agreement."""
    rboxes, scores = marina(count, per_object)
    ways = (
        lambda: rotated_nms(rboxes, scores, torch.zeros(count), LIMIT).tolist(),
        lambda: shapely_nms(rboxes, scores),
    )
    ours, theirs = (min(repeat(way, number=1, repeat=5)) for way in ways)
    kept, wanted = (set(way()) for way in ways)
    return (
        f"{count:,} boxes, {per_object} to an object: {ours * 1000:.0f} ms against shapely's "
        f"{theirs * 1000:.0f} ms, or {ours / theirs:.2f} of its time. "
        f"{len(kept):,} are kept, and the two disagree on {len(kept ^ wanted)}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=20_000)
    count = parser.parse_args().boxes
    for per_object in (2, 10, 50):
        print(compare(count, per_object))
