"""Drawing augmented training views from a split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kcfs.data.ignore import has_ignored_ground, ignore_mask, or_blank
from kcfs.data.preprocessing import Scaling
from kcfs.data.sample import Sample
from kcfs.data.training_images import tiles, trim_to_labelled
from kcfs.data.transforms import (
    Augmentation,
    View,
    blend,
    paste,
    random_distortion,
    recolour,
    round_classes,
    translation,
    warp,
)
from kcfs.io.images import is_raster
from kcfs.io.scenes import Scene
from kcfs.structures.boxes import Boxes, Floats, Ints, corners, is_oriented, moved
from kcfs.structures.quads import from_rboxes, to_rboxes
from kcfs.structures.windows import Grid, Size
from kcfs.support.files import MIB

_WHOLE_BYTES, _PART_BYTES = 1024 * MIB, 192 * MIB
_FEWEST_IN_PART = 16
_TILE = 1024
_CENTRE_STEP = 8  # pixels between the places that a window on partly labelled ground may take


@dataclass(frozen=True)
class Batch:
    pixels: NDArray[np.uint8]  # (B, side, side, 3)
    images: Ints  # (N,) each object's position in the batch
    boxes: Boxes
    classes: Ints
    seed: int = 0
    ignored: NDArray[np.bool_] | None = None  # (B, side, side): not to be learned as background


@dataclass(frozen=True)
class _Pool:
    """The images that a stretch of views is drawn from."""

    images: Ints
    first_objects: Ints  # where each image's objects start in `chances`
    chances: Floats  # cumulative
    labelled: Floats  # each image's labelled share, cumulative

    def any_image(self, rng: Generator) -> int:
        return int(self.images[rng.integers(len(self.images))])

    def any_labelled_image(self, rng: Generator) -> int:
        """An image, with a chance in proportion to its labelled share."""
        return int(self.images[np.searchsorted(self.labelled, rng.random() * self.labelled[-1])])

    def any_object(self, rng: Generator) -> tuple[int, int]:
        """An image, and a row of its boxes."""
        chosen = np.searchsorted(self.chances, rng.random() * self.chances[-1])
        position = np.searchsorted(self.first_objects, chosen, side="right") - 1
        return int(self.images[position]), int(chosen - self.first_objects[position])


class ViewSampler:
    """A batch depends only on the seed and its number, so a resumed run sees the same ones.

    Views are square crops around objects or, where the recipe has no `crop`, whole images.
    Either way they show each image at the size that `scaling` gives it, and are drawn from the
    ground that was labelled.

    A split that is too large to keep decoded is cropped from one shuffled part after another,
    so that each image is decoded once per epoch and not once per crop.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        settings: Augmentation,
        scaling: Scaling,
        seed: int,
        keep_all: bool = False,
    ) -> None:
        self._arguments = (samples, settings, scaling, seed, keep_all)
        self.settings, self.seed, imgsz = settings, seed, int(np.max(scaling.imgsz))
        self.side = min(settings.crop, imgsz) or imgsz
        sized = [pair for sample in samples for pair in self._tiled(sample, scaling)]
        self.samples, self._sizes = [sample for sample, _ in sized], [size for _, size in sized]
        samples, pixels = self.samples, np.prod(self._sizes, axis=1)
        self._shares = np.array([sample.labelled_share for sample in samples])
        decoded_bytes = int(pixels @ [3 + has_ignored_ground(sample) for sample in samples])
        parts = 1 if decoded_bytes <= _WHOLE_BYTES else math.ceil(decoded_bytes / _PART_BYTES)
        parts = min(parts, math.ceil(len(samples) / _FEWEST_IN_PART))
        self._parts = parts if settings.crop else 1
        self._image = lru_cache(None if keep_all else math.ceil(len(samples) / parts))(self._load)
        self._order, self._pool = lru_cache(2)(self._shuffle), lru_cache(2)(self._gather)
        shapes = np.concatenate([one.shapes[~one.crowd] for one in samples])
        classes = np.concatenate([one.classes[~one.crowd] for one in samples])
        self._class_weights = np.maximum(np.bincount(classes), 1) ** -float(settings.balance)
        turning = settings.degrees and is_oriented(shapes)
        self._round = round_classes(shapes, classes) if turning else None
        # As many as have the pixels of one pass over the labelled ground.
        labelled_pixels = float(np.maximum(pixels, imgsz**2) @ self._shares)
        self.views_per_epoch = max(round(labelled_pixels / self.side**2), 1)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy for another process starts with empty caches."""
        return type(self), self._arguments

    def batch(self, number: int, size: int, share: slice = slice(None)) -> Batch:
        """`share` takes some of its views, for one of several ranks."""
        views = [self._view(number * size + offset) for offset in range(size)[share]]
        ignored = None
        if any(view.ignored is not None for view in views):
            ignored = np.stack([or_blank(one.ignored, (self.side,) * 2) > 0 for one in views])
        return Batch(
            pixels=np.stack([view.pixels for view in views]),
            images=np.repeat(np.arange(len(views)), [len(view.boxes) for view in views]),
            boxes=np.vstack([view.boxes for view in views]),
            classes=np.concatenate([view.classes for view in views]),
            seed=hash((self.seed, number, share.start or 0)),
            ignored=ignored,
        )

    def _view(self, number: int) -> View:
        rng = np.random.default_rng([self.seed, number])
        epoch, position = divmod(number, self.views_per_epoch)
        pool = self._pool(epoch, position * self._parts // self.views_per_epoch)
        view = self._compose(int(pool.images[position % len(pool.images)]), pool, rng)
        if rng.random() < self.settings.mixup:
            view = blend(view, self._compose(pool.any_image(rng), pool, rng), rng.beta(32, 32))
        return recolour(view, self.settings, rng)

    def _compose(self, index: int, pool: _Pool, rng: Generator) -> View:
        mosaic = rng.random() < self.settings.mosaic
        if self.settings.crop and mosaic:
            return self._crop_mosaic(pool, rng)
        if self.settings.crop:
            return self._crop(index, self.side, self.side, pool, rng)
        if mosaic:
            source = self._image_mosaic(index, pool, rng)
        else:
            source = self._image(self._by_labelled_share(index, pool, rng))
        centre = (0.5 + rng.uniform(-1, 1, 2) * self.settings.translate) * self.side
        matrix = (
            translation(centre)
            @ random_distortion(self.settings, rng)
            @ translation(-source.size / 2)
        )
        return self._warp(source, matrix, self.side, self.side)

    def _warp(self, source: View, matrix: Floats, width: int, height: int) -> View:
        settings = self.settings
        return warp(
            source, matrix, width, height, settings.min_visible, self._round, settings.ignore_cut
        )

    def _by_labelled_share(self, index: int, pool: _Pool, rng: Generator) -> int:
        """Image `index` or another, so that each is shown in proportion to its labelled share."""
        if self._shares[index] < 1 and rng.random() > self._shares[index]:
            return pool.any_labelled_image(rng)
        return index

    def _labelled_point(self, index: int, rng: Generator) -> Floats:
        """A random x and y on the labelled ground of image `index`."""
        source = self._image(index)
        if self._shares[index] < 1 and source.ignored is not None:
            places = np.argwhere(source.ignored[::_CENTRE_STEP, ::_CENTRE_STEP].T == 0)
            if len(places):
                return np.asarray((rng.choice(places) + rng.random(2)) * _CENTRE_STEP)
        return rng.random(2) * source.size

    def _crop(self, index: int, width: int, height: int, pool: _Pool, rng: Generator) -> View:
        """A window that holds an object anywhere in it, or else any window of image `index`."""
        distortion = random_distortion(self.settings, rng)
        back, half = np.linalg.inv(distortion[:2, :2]), np.array([width, height]) / 2
        if len(pool.chances) and rng.random() < self.settings.on_object:
            index, row = pool.any_object(rng)
            source = self._image(index)
            points = corners(source.boxes[[row]])[0]
            room = np.abs(half - np.ptp(points @ distortion[:2, :2].T, axis=0) / 2)
            centre = points.mean(axis=0) + back @ (rng.uniform(-1, 1, 2) * room)
        else:
            index = self._by_labelled_share(index, pool, rng)
            source = self._image(index)
            centre = self._labelled_point(index, rng)
        # Keep the window on the image or, if it is the larger, the image in the window.
        # A turned one may stick out by its corners, or it could never show the image's own.
        reach = np.abs(back) @ half * np.linalg.norm(back, axis=1) / np.abs(back).sum(axis=1)
        centre = centre.clip(
            np.minimum(reach, source.size - reach), np.maximum(reach, source.size - reach)
        )
        matrix = translation(half) @ distortion @ translation(-centre)
        return self._warp(source, matrix, width, height)

    def _crop_mosaic(self, pool: _Pool, rng: Generator) -> View:
        x, y = (rng.uniform(0.3, 0.7, 2) * self.side).astype(int).tolist()
        pieces = [
            (self._crop(pool.any_image(rng), width, height, pool, rng), left, top)
            for left, width in ((0, x), (x, self.side - x))
            for top, height in ((0, y), (y, self.side - y))
        ]
        return paste(pieces, self.side)

    def _image_mosaic(self, index: int, pool: _Pool, rng: Generator) -> View:
        """Four whole images that meet at a random point of a double-sized canvas."""
        junction = (rng.uniform(0.5, 1.5, 2) * self.side).round()
        indexes = rng.permutation([index, *(pool.any_image(rng) for _ in range(3))]).tolist()
        indexes = [self._by_labelled_share(one, pool, rng) for one in indexes]
        pieces = []
        for corner, view in zip(np.ndindex(2, 2), map(self._image, indexes), strict=True):
            x, y = junction - view.size * corner
            pieces.append((view, int(x), int(y)))
        return paste(pieces, 2 * self.side)

    def _tiled(self, sample: Sample, scaling: Scaling) -> list[tuple[Sample, Size]]:
        """A large scene as windows that are read on their own, each with its scaled size."""
        if not sample.labelled_share:
            return []
        sample, scaled = trim_to_labelled(sample, scaling.scaled(sample.size, sample.gsd))
        crop = self.settings.crop
        side = max(_TILE, 2 * self.side) if crop else self.side
        # Any window of a PNG or JPEG costs a whole decoding, so crops come from all of it at once.
        if max(scaled) <= 1.5 * side or (crop and not is_raster(sample.path)):
            return [(sample, scaled)]
        grid = Grid(sample.size, scaled, side, side // 5)
        cut = tiles(sample, grid, self.settings.min_visible, self.settings.ignore_cut)
        return [(tile, grid.view) for tile in cut]

    def _gather(self, epoch: int, part: int) -> _Pool:
        images = np.array_split(self._order(epoch), self._parts)[part]
        classes = [self.samples[index].classes[~self.samples[index].crowd] for index in images]
        return _Pool(
            images=images,
            first_objects=np.cumsum([0, *map(len, classes)]),
            chances=np.cumsum(self._class_weights[np.concatenate(classes)]),
            labelled=np.cumsum(self._shares[images]),
        )

    def _shuffle(self, epoch: int) -> Ints:
        return np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.samples))

    def _load(self, index: int) -> View:
        sample = self.samples[index]
        pixels = Scene(sample.file).read(size=self._sizes[index])
        if pixels.base is not None:  # a window must not keep its whole image alive
            pixels = pixels.copy()
        boxes = moved(sample.shapes[~sample.crowd], np.divide(pixels.shape[1::-1], sample.size))
        if is_oriented(boxes):
            boxes = from_rboxes(to_rboxes(boxes))
        ignored = ignore_mask(sample, self._sizes[index])
        return View(pixels, boxes, sample.classes[~sample.crowd], ignored)
