"""Random boxes and detections, and SIoU by its equations."""

import math

import numpy as np
import torch

from kcfs.structures.rboxes import normalize_rboxes
from tests.helpers import box_iou, make_detections, make_sample

BOX, ELSEWHERE = [10, 10, 50, 50], [100, 100, 140, 140]


def siou_loss_by_the_equations(a, b):
    """Eq. 14-19 as the paper writes them, arcsine included."""
    first, second = ([x - w / 2, y - h / 2, x + w / 2, y + h / 2] for x, y, w, h in (a, b))
    dx, dy = b[0] - a[0], b[1] - a[1]
    sine = min(abs(dy) / math.hypot(dx, dy), 1) if dx or dy else 0
    angle = 1 - 2 * math.sin(math.asin(sine) - math.pi / 4) ** 2
    enclosing = [max(first[i + 2], second[i + 2]) - min(first[i], second[i]) for i in (0, 1)]
    distance = sum(
        1 - math.exp(-(2 - angle) * (d / c) ** 2) for d, c in zip((dx, dy), enclosing, strict=True)
    )
    shape = sum((1 - math.exp(-abs(a[i] - b[i]) / max(a[i], b[i]))) ** 4 for i in (2, 3))
    return 1 - box_iou(first, second) + (distance + shape) / 2


def noisy_images(seed, counts):
    """Overlapping labels, some difficult, with misses, doubles, mix-ups and false alarms."""
    rng, pairs = np.random.default_rng(seed), []
    for count in counts:
        corners = rng.uniform(0, 100 + 25 * count**0.5, (count, 2))
        boxes, classes = (
            np.hstack(
                [
                    corners,
                    corners + rng.uniform(8, 130, (count, 1)) * rng.uniform(0.7, 1.3, (count, 2)),
                ]
            ),
            rng.integers(2, size=count),
        )
        chosen = rng.integers(count, size=count * 3 // 2) if count else np.zeros(0, int)
        found = boxes[chosen] + rng.normal(0, 0.07, (len(chosen), 4)) * (
            boxes[chosen, 2:3] - boxes[chosen, :1]
        )
        found_classes = np.where(
            rng.random(len(chosen)) < 0.1, 1 - classes[chosen], classes[chosen]
        )
        sample = make_sample(boxes, classes, rng.random(count) < 0.1)
        pairs.append(
            (
                sample,
                make_detections(
                    [*found, ELSEWHERE], rng.random(len(found) + 1), [*found_classes, 0]
                ),
            )
        )
    return pairs


def random_boxes(count, side):
    """On whole pixels, so that IoUs tie with limits; of many sizes, some without area, one huge."""
    rng = torch.Generator().manual_seed(0)
    starts = torch.randint(-side, side, (count, 2), generator=rng)
    boxes = torch.cat([starts, starts + torch.randint(7, (count, 2), generator=rng) ** 2], dim=1)
    boxes[0] = torch.tensor([-side, -side, side, side])
    return boxes.float(), torch.randint(50, (count,), generator=rng) / 50


def lattice(count):
    """Boxes that lie apart, 100 to a row."""
    corners = 10.0 * np.column_stack(np.divmod(np.arange(count), 100))
    return np.hstack([corners, corners + 8])


def random_rboxes(count, spread, seed=0):
    shares = torch.rand(count, 5, generator=torch.Generator().manual_seed(seed))
    return normalize_rboxes(
        shares * torch.tensor([spread, spread, 60, 30, 7]) + torch.tensor([0, 0, 3, 3, 0])
    )
