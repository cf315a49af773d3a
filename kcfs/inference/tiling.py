"""Cutting an image into the overlapping tiles that a network sees."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kcfs.io.pixels import is_mostly_nodata, pad_to_stride
from kcfs.io.preprocessing import Scaling
from kcfs.io.scenes import Scene
from kcfs.structures.boxes import centres, clip, moved, sides, upright
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid
from kcfs.support.errors import InputError

TILE_SIDE = 1280  # in the network's pixels
OVERLAP = 192
MAX_ENLARGEMENT = 16
_MAX_TILE_SIDE = 2560  # where --imgsz asks for more than TILE_SIDE


@dataclass(frozen=True)
class TilingInfo:
    """How an image was scaled and why, and the number of tiles that it was cut into."""

    scale: float
    reason: str
    windows: int

    def __str__(self) -> str:
        windows = f"; {self.windows:,} windows" if self.windows > 1 else ""
        return f"scaled by {self.scale:.3g}, {self.reason}{windows}"


def plan_tiles(scene: Scene, scaling: Scaling, stride: int) -> tuple[Grid, TilingInfo]:
    """Chooses a scene's scale, and lays out the grid of its tiles."""
    side = max(TILE_SIDE, int(np.max(scaling.imgsz)))
    factors, reason = scaling.choose(scene.size, scene.gsd)
    if factors.max() > MAX_ENLARGEMENT and max(factors * scene.size) > side + 1:
        path = scene.file.path if scene.file else Path("array")
        cause = f"it would be enlarged {factors.max():,.0f} times, {reason}"
        raise InputError(path, f"{cause}. Give --scale to run it anyway.")
    scaled = scaling.scaled(scene.size, scene.gsd)
    grid = Grid(scene.size, scaled, min(side, _MAX_TILE_SIDE), OVERLAP, stride)
    return grid, TilingInfo(float(grid.scale[1]), reason, len(grid))


class Tile:
    """One window of a scene, scaled, and padded to a multiple of the stride."""

    def __init__(self, scene: Scene, grid: Grid, index: int, stride: int) -> None:
        self.window = grid.window(index)
        self.pixels, self._valid = scene.read_masked(self.window, grid.tile_size)
        self.padded, (self.left, self.top) = pad_to_stride(self.pixels, stride, centred=True)

    @property
    def is_blank(self) -> bool:
        """Whether the tile has one colour: nodata, or a border that was never declared as such."""
        pixels = self.pixels
        return not ((pixels[0] != pixels[0, 0]).any() or (pixels != pixels[0]).any())

    def checksum(self, grid: Grid) -> int:
        """A checksum of the tile's pixels and of the grid's layout."""
        return zlib.crc32(self.padded.data, zlib.crc32(repr((grid.columns, grid.rows)).encode()))

    def to_scene(self, instances: Instances) -> Instances:
        """Moves boxes into the scene's pixels, and drops those on padding or on nodata."""
        size = np.array(self.pixels.shape[1::-1])
        boxes = clip(moved(instances.boxes, shift=(-self.left, -self.top)), *size)
        kept = np.asarray((sides(boxes) > 0).all(axis=1))
        if self._valid is not None:
            x, y = centres(boxes).astype(int).clip(0, size - 1).T
            for row in np.flatnonzero(kept & ~self._valid[y, x]):
                left, top, right, bottom = upright(boxes[[row]])[0].clip(0).astype(int)
                kept[row] = not is_mostly_nodata(self._valid[top : bottom + 1, left : right + 1])
        scale = np.subtract(self.window[2:], self.window[:2]) / size
        return replace(instances, boxes=moved(boxes, scale, self.window[:2]))[kept]
