"""Array types, and the helpers with which one function serves NumPy and PyTorch alike.

Code that takes an `Array` calls `xp = array_namespace(array)` for its functions, and so never
imports torch.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, to_device
from numpy.typing import NDArray

Array = Any  # a NumPy array or a torch tensor
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def to_numpy(array: Array) -> NDArray[Any]:
    """Converts an array or a tensor on any device to a NumPy array."""
    return np.asarray(to_device(array, "cpu"))


def take(array: Array, rows: Array) -> Array:
    """Selects rows by a vector of indices, faster than `array[rows]` in both libraries."""
    return array.take(rows, 0) if isinstance(array, np.ndarray) else array.index_select(0, rows)


def nonzero_rows(mask: Array) -> Array:
    """The indices at which a boolean vector is true."""
    return array_namespace(mask).nonzero(mask)[0]


def columns(array: Array) -> list[Array]:
    """The slices along the last axis, as in `x, y = columns(points)`."""
    return [array[..., column] for column in range(array.shape[-1])]


def sigmoid(logits: Array) -> Array:
    """The logistic function, in 32 bits."""
    if not isinstance(logits, np.ndarray):
        return logits.float().sigmoid()
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits, dtype=np.float32))
