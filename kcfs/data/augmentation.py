"""Making one augmented training crop: placing it, mosaics, mixup and colour."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kcfs.data.training_images import TrainingImages
from kcfs.data.transforms import (
    Augmentation,
    Crop,
    mixup,
    paste,
    random_distortion,
    random_hsv,
    translation,
    warp,
)
from kcfs.structures.arrays import Floats, Ints
from kcfs.structures.boxes import corners

_CENTRE_STEP = 8  # pixels between the points that a window on partly labelled ground may take


@dataclass(frozen=True)
class ImagePool:
    """The images that consecutive crops are drawn from, with their sampling weights."""

    images: Ints
    first_objects: Ints  # where each image's objects start in `object_weights`
    object_weights: Floats  # cumulative
    image_weights: Floats  # cumulative

    def any_image(self, rng: Generator) -> int:
        """The index of an image, drawn uniformly."""
        return int(self.images[rng.integers(len(self.images))])

    def any_weighted_image(self, rng: Generator) -> int:
        """The index of an image, drawn in proportion to its weight."""
        point = rng.random() * self.image_weights[-1]
        return int(self.images[np.searchsorted(self.image_weights, point)])

    def any_object(self, rng: Generator) -> tuple[int, int]:
        """An object drawn by its class's weight: the index of its image, and its row there."""
        chosen = np.searchsorted(self.object_weights, rng.random() * self.object_weights[-1])
        position = np.searchsorted(self.first_objects, chosen, side="right") - 1
        return int(self.images[position]), int(chosen - self.first_objects[position])


@dataclass(frozen=True)
class CropMaker:
    """Makes one augmented training crop, with all random choices drawn from `rng`.

    A crop is a square around an object or, where the recipe has no `crop`, a whole image. Either
    way it is drawn from the ground that was labelled.
    """

    images: TrainingImages
    pool: ImagePool
    settings: Augmentation
    side: int
    round_classes: Ints | None
    rng: Generator

    def make(self, index: int) -> Crop:
        """A square crop. It comes from image `index` unless it is placed on a random object."""
        crop = self._compose(index)
        if self.rng.random() < self.settings.mixup:
            other = self._compose(self.pool.any_image(self.rng))
            crop = mixup(crop, other, self.rng.beta(32, 32))
        return random_hsv(crop, self.settings, self.rng)

    def _compose(self, index: int) -> Crop:
        mosaic = self.rng.random() < self.settings.mosaic
        if self.settings.crop and mosaic:
            return self._crop_mosaic()
        if self.settings.crop:
            return self._crop(index, self.side, self.side)
        source = self._image_mosaic(index) if mosaic else self.images.load(self._by_weight(index))
        centre = (0.5 + self.rng.uniform(-1, 1, 2) * self.settings.translate) * self.side
        distortion = random_distortion(self.settings, self.rng)
        matrix = translation(centre) @ distortion @ translation(-source.size / 2)
        return self._warp(source, matrix, self.side, self.side)

    def _warp(self, source: Crop, matrix: Floats, width: int, height: int) -> Crop:
        min_visible = self.settings.min_visible
        ignore_cut = self.settings.ignore_cut
        return warp(source, matrix, width, height, min_visible, self.round_classes, ignore_cut)

    def _by_weight(self, index: int) -> int:
        """Image `index` or another, so that each is shown in proportion to its weight."""
        weight = self.images.weights[index]
        if weight < 1 and self.rng.random() > weight:
            return self.pool.any_weighted_image(self.rng)
        return index

    def _labelled_point(self, index: int) -> Floats:
        """A random x and y on the labelled ground of image `index`."""
        source = self.images.load(index)
        if self.images.labelled_shares[index] < 1 and source.ignored is not None:
            points = np.argwhere(source.ignored[::_CENTRE_STEP, ::_CENTRE_STEP].T == 0)
            if len(points):
                return np.asarray((self.rng.choice(points) + self.rng.random(2)) * _CENTRE_STEP)
        return self.rng.random(2) * source.size

    def _crop(self, index: int, width: int, height: int) -> Crop:
        """A crop that holds a random object anywhere in it, or else any part of image `index`."""
        distortion = random_distortion(self.settings, self.rng)
        inverse = np.linalg.inv(distortion[:2, :2])
        half = np.array([width, height]) / 2
        if self.pool.object_weights[-1:].any() and self.rng.random() < self.settings.on_object:
            index, row = self.pool.any_object(self.rng)
            source = self.images.load(index)
            points = corners(source.instances.boxes[[row]])[0]
            room = np.abs(half - np.ptp(points @ distortion[:2, :2].T, axis=0) / 2)
            centre = points.mean(axis=0) + inverse @ (self.rng.uniform(-1, 1, 2) * room)
        else:
            index = self._by_weight(index)
            source = self.images.load(index)
            centre = self._labelled_point(index)
        # Keep the window inside the image; if the window is larger, keep the image inside it.
        # A turned window's corners may stick out, or the image's corners would never be shown.
        reach = (
            np.abs(inverse) @ half * np.linalg.norm(inverse, axis=1) / np.abs(inverse).sum(axis=1)
        )
        far = source.size - reach
        centre = centre.clip(np.minimum(reach, far), np.maximum(reach, far))
        matrix = translation(half) @ distortion @ translation(-centre)
        return self._warp(source, matrix, width, height)

    def _crop_mosaic(self) -> Crop:
        x, y = (self.rng.uniform(0.3, 0.7, 2) * self.side).astype(int).tolist()
        pieces = [
            (self._crop(self.pool.any_image(self.rng), width, height), left, top)
            for left, width in ((0, x), (x, self.side - x))
            for top, height in ((0, y), (y, self.side - y))
        ]
        return paste(pieces, self.side)

    def _image_mosaic(self, index: int) -> Crop:
        """Four whole images that meet at a random point of a double-sized canvas."""
        junction = (self.rng.uniform(0.5, 1.5, 2) * self.side).round()
        chosen = [index, *(self.pool.any_image(self.rng) for _ in range(3))]
        indices = [self._by_weight(one) for one in self.rng.permutation(chosen).tolist()]
        pieces = []
        for corner, image in zip(np.ndindex(2, 2), map(self.images.load, indices), strict=True):
            x, y = junction - image.size * corner
            pieces.append((image, int(x), int(y)))
        return paste(pieces, 2 * self.side)
