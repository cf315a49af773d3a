"""What every label format becomes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.imagery.images import is_raster
from kcfs.datasets.imagery.pixels import Stretch
from kcfs.datasets.imagery.scenes import ImageFile, Scene
from kcfs.datasets.problems import Problem
from kcfs.geometry.boxes import Boxes, Floats, Ints, areas, corners, upright
from kcfs.geometry.windows import Size, Window
from kcfs.support.errors import UsageError

if TYPE_CHECKING:
    from shapely import Geometry

SPLITS = ("train", "val", "test")
_UPRIGHT_FILL = 0.9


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


@dataclass(frozen=True)
class Dataset:
    origin: Path  # its YAML, or else its folder
    root: Path
    format: str
    names: list[str]
    splits: dict[str, list[Sample]]
    problems: list[Problem]
    made_splits: tuple[str, ...] = ()  # those drawn here, because the dataset has no val split
    uncut: list[Sample] = field(default_factory=list)  # splitting may cut images, or drop some
    # Whole rasters, of which the splits have only the window around the labelled ground.
    partly_labelled: list[Sample] = field(default_factory=list)
    aoi: str | None = None  # None if the labelled ground was inferred

    @property
    def samples(self) -> list[Sample]:
        """Every image, once."""
        return self.uncut or list(
            {sample.id: sample for split in self.splits.values() for sample in split}.values()
        )

    @property
    def files(self) -> list[Sample]:
        """Every image, once and whole."""
        whole = {sample.path: sample for sample in self.partly_labelled}
        return [whole.get(sample.path, sample) for sample in self.samples]

    @property
    def left_out(self) -> list[Sample]:
        """The images that are in no split, as they would have joined two."""
        used = {sample.path for samples in self.splits.values() for sample in samples}
        return [sample for sample in self.uncut if sample.path not in used]

    @property
    def has_corners(self) -> bool:
        return any(one.quads is not None and len(one.quads) for one in self.samples)

    @property
    def has_angles(self) -> bool:
        """Whether any label is turned by more than a change of CRS would turn it."""
        return any(
            (areas(one.quads) < _UPRIGHT_FILL * areas(upright(one.quads))).any()
            for one in self.samples
            if one.quads is not None
        )

    def with_boxes(self, oriented: bool) -> "Dataset":
        """Makes the `shapes` of all samples of one kind."""
        return self.changed(
            lambda one: replace(one, quads=corners(one.shapes) if oriented else None)
        )

    def labelled(self, split: str) -> list[Sample]:
        """The samples of a split, which must have objects."""
        if not self.splits.get(split):
            present = ", ".join(name for name, samples in self.splits.items() if samples)
            cause = "too few images to make a" if self.made_splits else "no"
            raise UsageError(f"{self.origin}: {cause} {split} split. There is only: {present}.")
        if not has_objects(self.splits[split]):
            raise UsageError(
                f"{self.origin}: no {split} image has a label that counts. Check that each "
                f"label file is named after its image, such as {self.splits[split][0].path}."
            )
        return self.splits[split]

    def with_one_class(self) -> "Dataset":
        merged = self.changed(lambda one: replace(one, classes=np.zeros_like(one.classes)))
        return replace(merged, names=self.names if len(self.names) == 1 else ["item"])

    def with_bands(
        self, of_rasters: Sequence[int] | None, of_pictures: Sequence[int] | None
    ) -> "Dataset":
        """Pictures are JPEGs, PNGs and the like, whose colours are known."""

        def choose(sample: Sample) -> Sample:
            bands = of_rasters if is_raster(sample.path) else of_pictures
            return replace(sample, bands=tuple(bands) if bands else None)

        return self.changed(choose) if of_rasters or of_pictures else self

    def with_stretch(self, stretch: Stretch | None) -> "Dataset":
        return self.changed(lambda one: replace(one, stretch=stretch)) if stretch else self

    def changed(self, change: Callable[[Sample], Sample]) -> "Dataset":
        """With `change` applied to each of its samples."""
        once = cache(change)
        return replace(
            self,
            splits={split: list(map(once, samples)) for split, samples in self.splits.items()},
            uncut=list(map(once, self.uncut)),
            partly_labelled=list(map(once, self.partly_labelled)),
        )


def has_objects(samples: Iterable[Sample]) -> bool:
    """Whether any has a label that counts in a score."""
    return not all((sample.difficult | sample.crowd).all() for sample in samples)


def count_objects(samples: Iterable[Sample], names: Sequence[str]) -> dict[str, int]:
    counts = Counter(
        index for sample in samples for index in sample.classes[: -sample.offcuts or None].tolist()
    )
    return {name: counts[index] for index, name in enumerate(names)}
