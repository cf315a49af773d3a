"""Projective maps between planes, as 3×3 matrices."""

import numpy as np
from numpy.typing import NDArray

from kcfs.structures.arrays import Floats
from kcfs.structures.windows import Size


def image_to_quad(size: Size, quad: Floats) -> Floats:
    """The homography that takes an image's corners, clockwise from the origin, to a (4, 2) quad."""
    # Counted from the first corner, as degrees of latitude differ only in their last digits.
    _, across, far, down = quad - quad[0]
    stretch = np.linalg.solve(np.column_stack([across - far, down - far]), -far)
    weights = stretch - 1
    matrix = np.eye(3)
    matrix[:2, :2] = np.column_stack([across, down]) * stretch + np.outer(quad[0], weights)
    matrix[:2, 2] = quad[0]
    matrix[2, :2] = weights
    return matrix / [*size, 1]


def project(points: Floats, matrix: NDArray[np.floating]) -> Floats:
    """Applies a 3×3 homography to (..., 2) points."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]
