"""How the dense head describes a box, in PyTorch or in NumPy.

A cell gives the offset of the box's centre from its own, and the logarithms of the sides. For an
oriented box those are the long and the short side, and two unit vectors follow: one at twice the
angle and one at four times. Unlike the angle itself, neither jumps when the box turns. The second
gives a square its angle, and the first says which side of any other box is the long one.
A dual head then describes the upright box as well, which fits a plane better than the one around
its oriented box.
"""

import math

from array_api_compat import array_namespace

from kcfs.structures.arrays import Array, columns

BOX_COLUMNS = 4
ANGLE_COLUMNS = 4
UPRIGHT = slice(BOX_COLUMNS + ANGLE_COLUMNS, 2 * BOX_COLUMNS + ANGLE_COLUMNS)  # of a dual head
_UNIT_SIDE = 4  # in cells: the side that a logit of 0 stands for
_MAX_LOG_SIDE = 5
_CLEARLY_OBLONG = 0.3  # the share of the long side by which the short one then falls short


def box_columns(oriented: bool, dual: bool = False) -> int:
    """How many of a cell's outputs describe its box. The class logits come after them."""
    return BOX_COLUMNS + oriented * ANGLE_COLUMNS + dual * BOX_COLUMNS


def decode_boxes(logits: Array, cells: Array, strides: Array, oriented: bool) -> Array:
    """Decodes (..., columns) logits into `cxcywh` boxes or rboxes, in pixels.

    `cells` are the (..., 2) columns and rows that gave them.
    """
    xp = array_namespace(logits)
    centres = cells + 0.5 + logits[..., :2]
    sides = _UNIT_SIDE * xp.exp(logits[..., 2:4].clip(-_MAX_LOG_SIDE, _MAX_LOG_SIDE))
    parts = [centres * strides, sides * strides]
    if oriented:
        parts.append(decode_angles(logits[..., BOX_COLUMNS:])[..., None])
    return xp.concat(parts, axis=-1)


def encode_angles(rboxes: Array) -> Array:
    """The (..., 4) angle vectors of normalized rboxes. The first fades as a box nears a square."""
    xp = array_namespace(rboxes)
    long, short, angle = columns(rboxes[..., 2:])
    oblong = ((1 - short / long) / _CLEARLY_OBLONG).clip(0, 1)
    double = [oblong * xp.cos(2 * angle), oblong * xp.sin(2 * angle)]
    return xp.stack([*double, xp.cos(4 * angle), xp.sin(4 * angle)], axis=-1)


def decode_angles(vectors: Array) -> Array:
    """The angle of the long side, from the first four of (..., columns) values."""
    xp = array_namespace(vectors)
    cos2, sin2, cos4, sin4 = columns(vectors[..., :ANGLE_COLUMNS])
    # Squared as a complex number, the first vector is another estimate of the second.
    angle = xp.atan2(sin4 + 2 * cos2 * sin2, cos4 + cos2**2 - sin2**2) / 4
    is_long_side = cos2 * xp.cos(2 * angle) + sin2 * xp.sin(2 * angle) >= 0
    return xp.where(is_long_side, angle, angle + math.pi / 2)
