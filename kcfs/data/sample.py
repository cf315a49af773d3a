"""What every label format becomes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kcfs.io.pixels import Stretch
from kcfs.io.scenes import ImageFile, Scene
from kcfs.structures.boxes import Boxes, Floats, Ints
from kcfs.structures.windows import Size, Window

if TYPE_CHECKING:
    from shapely import Geometry


@dataclass(frozen=True, slots=True)
class CocoIds:
    """The ids that a COCO file gave to an image and, by name, to its categories."""

    image: int | str
    categories: Mapping[str, int]


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """The ground that an image shows. Images can overlap only within one frame."""

    frame: int  # stands for the Earth, for the scene that a tile was cut from, or for a file
    corners: Floats  # (4, 2) in that frame, clockwise from the first pixel


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """An image and its objects, in its own pixels after any EXIF rotation."""

    id: str  # the path below the dataset's folder, as stems repeat
    path: Path
    width: int
    height: int
    signature: int  # equal for files with the same bytes
    boxes: Floats  # (N, 4) xyxy, inside the image
    classes: Ints
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]
    quads: Floats | None = None  # (N, 4, 2), if the format has corners
    coco: CocoIds | None = None
    gsd: tuple[float, float] | None = None  # metres across and down a pixel
    footprint: Floats | None = None  # its file's (4, 2) corners in WGS84
    bands: tuple[int, ...] | None = None
    stretch: Stretch | None = None
    region: Window | None = None  # if it is only this part of its file
    offcuts: int = 0  # its last rows are slivers of objects that another part counts
    labelled: "Geometry | None" = None  # the ground that was labelled, if that is not all of it
    fingerprint: NDArray[np.uint8] | None = None  # by which copies of the image are known
    place: Place | None = None

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def file_size(self) -> Size:
        """The size of the whole image that it may be a part of."""
        return Scene(ImageFile(self.path, self.bands)).size if self.region else self.size

    @property
    def shapes(self) -> Boxes:
        """The corners where it has them, or else the upright boxes."""
        return self.boxes if self.quads is None else self.quads

    @property
    def labelled_share(self) -> float:
        return 1.0 if self.labelled is None else self.labelled.area / (self.width * self.height)

    @property
    def file(self) -> ImageFile:
        return ImageFile(self.path, self.bands, self.region, self.stretch)

    def select(self, rows: NDArray[Any]) -> "Sample":
        """With only these objects, by index or by mask."""
        is_offcut = np.arange(len(self.boxes)) >= len(self.boxes) - self.offcuts
        return replace(
            self,
            boxes=self.boxes[rows],
            classes=self.classes[rows],
            difficult=self.difficult[rows],
            crowd=self.crowd[rows],
            quads=None if self.quads is None else self.quads[rows],
            offcuts=int(is_offcut[rows].sum()),
        )


def has_objects(samples: Iterable[Sample]) -> bool:
    """Whether any has a label that counts in a score."""
    return not all((sample.difficult | sample.crowd).all() for sample in samples)


def count_objects(samples: Iterable[Sample], names: Sequence[str]) -> dict[str, int]:
    counts = Counter(
        index for sample in samples for index in sample.classes[: -sample.offcuts or None].tolist()
    )
    return {name: counts[index] for index, name in enumerate(names)}
