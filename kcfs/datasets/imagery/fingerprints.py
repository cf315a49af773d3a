"""Fingerprints, by which copies of an image are known."""

import cv2
import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.imagery.scenes import ImageFile, Scene
from kcfs.geometry.boxes import Ints

_SIDE = 35
_PLACES = 3 ** np.arange(5)
FINGERPRINT_BYTES = _SIDE**2 // len(_PLACES)


def fingerprint(file: ImageFile) -> NDArray[np.uint8] | None:
    """The image's fingerprint, or None if there is nothing to know it by."""
    scene = Scene(file)
    if scene.georeference and max(scene.size) > 5000:
        return None
    grey = cv2.cvtColor(scene.overview(280), cv2.COLOR_RGB2GRAY).astype(np.float32)
    cells = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = cells - cv2.GaussianBlur(cells, (0, 0), 1.5)
    signs = np.sign(detail) * (np.abs(detail) > 0.5)
    if np.count_nonzero(signs) < 50:
        return None
    return np.asarray((signs + 1).reshape(-1, len(_PLACES)) @ _PLACES, np.uint8)


def find_copies(
    prints: NDArray[np.uint8], others: NDArray[np.uint8] | None = None
) -> tuple[Ints, Ints]:
    """Pairs of rows that are copies: within `prints`, or from `prints` to `others`."""
    ours = _unit_maps(prints)
    theirs = ours if others is None else _unit_maps(others)
    best = np.zeros((len(ours), len(theirs)))
    for turns in range(4):
        turned = np.rot90(ours, turns, (1, 2))
        for view in (turned, turned[:, ::-1]):
            best = np.maximum(best, np.tensordot(view, theirs, ((1, 2), (1, 2))))
    rows, columns = np.nonzero((np.triu(best, 1) if others is None else best) > 0.75)
    return rows, columns


def _unit_maps(prints: NDArray[np.uint8]) -> NDArray[np.float32]:
    maps = (prints[..., None] // _PLACES % 3 - 1).reshape(-1, _SIDE, _SIDE).astype(np.float32)
    return np.asarray(maps / np.linalg.norm(maps, axis=(1, 2), keepdims=True), np.float32)
