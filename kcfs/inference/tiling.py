"""Running a network on windows of a scene."""

import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import cv2
import numpy as np

from kcfs.inference.backends.pytorch import Network
from kcfs.inference.merging import Found
from kcfs.inference.postprocess import Selection, select
from kcfs.io.pixels import GREY, is_mostly_nodata
from kcfs.io.scenes import Scene
from kcfs.structures.boxes import centres, clip, moved, sides, upright
from kcfs.structures.windows import Grid, Size, Window


class WindowView:
    """A window of a scene, scaled, and padded to a multiple of the stride."""

    def __init__(self, scene: Scene, window: Window, size: Size, stride: int) -> None:
        self.pixels, self._valid = scene.read_masked(window, size)
        self.window = window
        rows, columns = (-side % stride for side in self.pixels.shape[:2])
        self.top, self.left = rows // 2, columns // 2
        margins = (self.top, rows - self.top, self.left, columns - self.left)
        self.padded = np.asarray(
            cv2.copyMakeBorder(self.pixels, *margins, cv2.BORDER_CONSTANT, value=(GREY,) * 3),
            np.uint8,
        )

    def place(self, found: Found) -> Found:
        """Moves boxes into the scene's pixels, and drops those on padding or on nodata."""
        size = np.array(self.pixels.shape[1::-1])
        boxes = clip(moved(found.boxes, shift=(-self.left, -self.top)), *size)
        kept = np.asarray((sides(boxes) > 0).all(axis=1))
        if self._valid is not None:
            x, y = centres(boxes).astype(int).clip(0, size - 1).T
            for row in np.flatnonzero(kept & ~self._valid[y, x]):
                left, top, right, bottom = upright(boxes[[row]])[0].clip(0).astype(int)
                kept[row] = not is_mostly_nodata(self._valid[top : bottom + 1, left : right + 1])
        scale = np.subtract(self.window[2:], self.window[:2]) / size
        return found._replace(boxes=moved(boxes, scale, self.window[:2])).take(kept)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # so far, by stage

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


def detect_in(
    views: Sequence[WindowView], network: Network, selection: Selection, stopwatch: Stopwatch
) -> list[Found]:
    """The views have one shape."""
    with stopwatch.timing("inference"):
        candidates = network.predict(
            np.stack([view.padded for view in views]), selection.confidence
        )
    with stopwatch.timing("NMS"):
        return [
            view.place(select(one, selection)) for view, one in zip(views, candidates, strict=True)
        ]


@dataclass(frozen=True)
class WindowMemory:
    """What windows own, by their index in the grid."""

    keep: Callable[[int, int, Found], None]  # takes an index, a checksum, and what was found
    finished: dict[int, Found] = field(default_factory=dict)
    # From before the file changed, and so only for a window that still has this checksum.
    by_checksum: dict[tuple[int, int], Found] = field(default_factory=dict)


def checksum(view: WindowView, grid: Grid) -> int:
    """Of what the network sees, and of where all the windows lie."""
    return zlib.crc32(view.padded.data, zlib.crc32(repr((grid.columns, grid.rows)).encode()))
