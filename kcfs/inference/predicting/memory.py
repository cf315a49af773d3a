"""The windows of a scene that an earlier attempt has finished."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from kcfs.geometry.windows import Grid
from kcfs.inference.predicting.seams import Found
from kcfs.inference.predicting.views import WindowView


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
