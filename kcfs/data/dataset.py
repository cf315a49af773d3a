"""A dataset: its classes, and its samples by split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from kcfs.data.problems import Problem
from kcfs.data.sample import Sample, has_objects
from kcfs.io.images import is_raster
from kcfs.io.pixels import Stretch
from kcfs.structures.boxes import areas, corners, upright
from kcfs.support.errors import UsageError

SPLITS = ("train", "val", "test")
_UPRIGHT_FILL = 0.9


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
