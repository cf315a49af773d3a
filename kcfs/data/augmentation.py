"""Making one augmented training crop: placing it, mosaics, mixup and colour."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import Generator

from kcfs.data.degradations import degrade
from kcfs.data.training_images import FAR_TOO_LONG, TrainingImages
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
from kcfs.io.preprocessing import PASS_MARGIN, PASS_STEP
from kcfs.structures.arrays import Floats, Ints
from kcfs.structures.boxes import corners, lengths

_CENTRE_STEP = 8  # pixels between the points that a window on partly labelled ground may take
_ENLARGED = 0.2  # the share of the finest pass's crops that `any_scale` enlarges further
_MAX_ZOOM = 4
_SPECK = 5  # pixels along an object that is too small to tell from the ground
_SMALLEST_PIECE = 80  # pixels across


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
        return degrade(random_hsv(crop, self.settings, self.rng), self.settings, self.rng)

    def _compose(self, index: int) -> Crop:
        mosaic = self.rng.random() < self.settings.mosaic
        if self.settings.crop:
            return self._patchwork(index, mosaic)
        source = self._image_mosaic(index) if mosaic else self.images.load(self._by_weight(index))
        centre = (0.5 + self.rng.uniform(-1, 1, 2) * self.settings.translate) * self.side
        distortion = self._sparing(source, random_distortion(self.settings, self.rng))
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

    def _sparing(self, source: Crop, distortion: Floats) -> Floats:
        """The distortion or, as a turn voids labels without an angle, often one without a turn."""
        no_angle = source.instances.no_angle
        if no_angle is None or not no_angle.any() or self.rng.random() > 0.5 + 0.5 * no_angle.all():
            return distortion
        unturned = replace(self.settings, degrees=0, shear=0, perspective=0)
        return random_distortion(unturned, self.rng)

    def _any_zoom(self, index: int, length: float) -> float:
        """A zoom that spans the gap between two passes, and keeps this length in its own."""
        zoom = PASS_STEP ** self.rng.uniform(-0.5, 0.5)
        if not self.images.coarseness[index] and self.rng.random() < _ENLARGED:
            zoom = math.exp(self.rng.uniform(math.log(PASS_STEP) / 2, math.log(_MAX_ZOOM)))
        return min(zoom, self.images.longest[index] * PASS_MARGIN / max(length, 1))

    def _crop(self, index: int, width: int, height: int) -> Crop:
        """A crop that holds a random object anywhere in it, or else any part of image `index`.

        With `any_scale` it is no larger than its image.
        """
        distortion = random_distortion(self.settings, self.rng)
        rows: list[int] = []
        if self.pool.object_weights[-1:].any() and self.rng.random() < self.settings.on_object:
            index, *rows = self.pool.any_object(self.rng)
        else:
            index = self._by_weight(index)
        source = self.images.load(index)
        boxes = source.instances.boxes[rows]
        distortion = self._sparing(source, distortion)
        linear = distortion[:2, :2]
        if self.settings.any_scale:
            linear *= self._any_zoom(index, lengths(boxes).max(initial=0))
            extent = np.linalg.norm(linear * source.size, axis=1).clip(_SMALLEST_PIECE)
            width, height = np.minimum([width, height], extent).astype(int).tolist()
        source = self._learnable(index, source, math.sqrt(abs(np.linalg.det(linear))))
        inverse = np.linalg.inv(linear)
        half = np.array([width, height]) / 2
        if rows:
            points = corners(boxes)[0]
            room = np.abs(half - np.ptp(points @ linear.T, axis=0) / 2)
            centre = points.mean(axis=0) + inverse @ (self.rng.uniform(-1, 1, 2) * room)
        else:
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

    def _learnable(self, index: int, source: Crop, zoom: float) -> Crop:
        """An image without the labels that a zoom makes specks, or far too long for its pass."""
        own = lengths(source.instances.boxes) * zoom
        shortest = _SPECK * self.settings.any_scale
        kept = (own >= shortest) & (own < self.images.longest[index] * FAR_TOO_LONG)
        return replace(source, instances=source.instances[kept])

    def _patchwork(self, index: int, mosaic: bool) -> Crop:
        """One crop or a mosaic of four. If one falls short of its place, others fill the rest."""
        places = [(0, 0, self.side, self.side)]
        if mosaic:
            x, y = (self.rng.uniform(0.3, 0.7, 2) * self.side).astype(int).tolist()
            spans = product(((0, x), (x, self.side - x)), ((0, y), (y, self.side - y)))
            places = [(left, top, width, height) for (left, width), (top, height) in spans]
        pieces: list[tuple[Crop, int, int]] = []
        while places:
            left, top, width, height = places.pop(0)
            index = self.pool.any_image(self.rng) if mosaic or pieces else index
            piece = self._crop(index, width, height)
            pieces.append((piece, left, top))
            down, across = piece.pixels.shape[:2]
            rest = (
                (left + across, top, width - across, down),
                (left, top + down, width, height - down),
            )
            places += [place for place in rest if min(place[2:]) >= _SMALLEST_PIECE]
        return piece if across == down == self.side else paste(pieces, self.side)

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
