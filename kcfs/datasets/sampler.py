"""Drawing augmented training views from a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kcfs.datasets.augment import (
    Augmentation,
    View,
    blend,
    paste,
    random_distortion,
    recolour,
    translation,
    warp,
)
from kcfs.datasets.images import read_image
from kcfs.datasets.pixels import resize_long_side
from kcfs.datasets.sample import Sample
from kcfs.geometry.boxes import Floats, Ints, centres, sides


@dataclass(frozen=True)
class Batch:
    pixels: NDArray[np.uint8]  # (B, side, side, 3)
    images: Ints  # (N,) each object's position in the batch
    boxes: Floats
    classes: Ints


class ViewSampler:
    """A batch depends only on the seed and its number, so a resumed run sees the same ones.

    Views are square crops around objects or, where the recipe has no `crop`, whole images.
    Either way they show each image at the scale that puts its long side at `imgsz`.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        settings: Augmentation,
        imgsz: int,
        seed: int,
        cache_bytes: int | None,
    ) -> None:
        self.samples, self.settings, self.imgsz, self.seed = samples, settings, imgsz, seed
        self.side = min(settings.crop, imgsz) or imgsz
        capacity = None if cache_bytes is None else cache_bytes // (3 * imgsz**2)
        self._image = lru_cache(capacity)(self._load)
        self._order = lru_cache(2)(self._shuffle)
        classes = np.concatenate([sample.classes[~sample.crowd] for sample in samples])
        self._first_object = np.cumsum([0] + [int((~sample.crowd).sum()) for sample in samples])
        self._chances = np.cumsum(np.bincount(classes)[classes] ** -float(settings.balance))

    @property
    def views_per_epoch(self) -> int:
        """As many as have the pixels of one pass over the images."""
        return round(len(self.samples) * (self.imgsz / self.side) ** 2)

    def batch(self, number: int, size: int) -> Batch:
        views = [self._view(number * size + offset) for offset in range(size)]
        return Batch(
            pixels=np.stack([view.pixels for view in views]),
            images=np.repeat(np.arange(size), [len(view.boxes) for view in views]),
            boxes=np.vstack([view.boxes for view in views]),
            classes=np.concatenate([view.classes for view in views]),
        )

    def _view(self, number: int) -> View:
        rng = np.random.default_rng([self.seed, number])
        epoch, position = divmod(number, len(self.samples))
        view = self._compose(int(self._order(epoch)[position]), rng)
        if rng.random() < self.settings.mixup:
            view = blend(view, self._compose(self._any_image(rng), rng), rng.beta(32, 32))
        return recolour(view, self.settings, rng)

    def _compose(self, index: int, rng: Generator) -> View:
        mosaic = rng.random() < self.settings.mosaic
        if self.settings.crop:
            return (
                self._crop_mosaic(rng) if mosaic else self._crop(index, self.side, self.side, rng)
            )
        source = self._image_mosaic(index, rng) if mosaic else self._image(index)
        centre = (0.5 + rng.uniform(-1, 1, 2) * self.settings.translate) * self.side
        matrix = (
            translation(centre)
            @ random_distortion(self.settings, rng)
            @ translation(-source.size / 2)
        )
        return warp(source, matrix, self.side, self.side, self.settings.min_visible)

    def _crop(self, index: int, width: int, height: int, rng: Generator) -> View:
        """A window that holds an object anywhere in it, or else any window of image `index`."""
        distortion = random_distortion(self.settings, rng)
        reach = np.abs(np.linalg.inv(distortion[:2, :2])) @ [width / 2, height / 2]
        if len(self._chances) and rng.random() < self.settings.on_object:
            chosen = np.searchsorted(self._chances, rng.random() * self._chances[-1])
            index = int(np.searchsorted(self._first_object, chosen, side="right")) - 1
            source = self._image(index)
            box = source.boxes[[chosen - self._first_object[index]]]
            centre = centres(box)[0] + rng.uniform(-1, 1, 2) * np.abs(reach - sides(box)[0] / 2)
        else:
            source = self._image(index)
            centre = rng.random(2) * source.size
        # Keep the window on the image or, if it is the larger, the image in the window.
        centre = centre.clip(
            np.minimum(reach, source.size - reach), np.maximum(reach, source.size - reach)
        )
        matrix = translation(np.array([width, height]) / 2) @ distortion @ translation(-centre)
        return warp(source, matrix, width, height, self.settings.min_visible)

    def _crop_mosaic(self, rng: Generator) -> View:
        x, y = (rng.uniform(0.3, 0.7, 2) * self.side).astype(int).tolist()
        pieces = [
            (self._crop(self._any_image(rng), width, height, rng), left, top)
            for left, width in ((0, x), (x, self.side - x))
            for top, height in ((0, y), (y, self.side - y))
        ]
        return paste(pieces, self.side)

    def _image_mosaic(self, index: int, rng: Generator) -> View:
        """Four whole images that meet at a random point of a double-sized canvas."""
        junction = (rng.uniform(0.5, 1.5, 2) * self.side).round()
        indexes = rng.permutation([index, *(self._any_image(rng) for _ in range(3))]).tolist()
        pieces = []
        for corner, view in zip(np.ndindex(2, 2), map(self._image, indexes), strict=True):
            x, y = junction - view.size * corner
            pieces.append((view, int(x), int(y)))
        return paste(pieces, 2 * self.side)

    def _any_image(self, rng: Generator) -> int:
        return int(rng.integers(len(self.samples)))

    def _shuffle(self, epoch: int) -> Ints:
        return np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.samples))

    def _load(self, index: int) -> View:
        sample = self.samples[index]
        pixels = resize_long_side(read_image(sample.path), self.imgsz)
        scale = np.tile(np.divide(pixels.shape[1::-1], (sample.width, sample.height)), 2)
        return View(pixels, sample.boxes[~sample.crowd] * scale, sample.classes[~sample.crowd])
