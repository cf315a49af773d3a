"""Choosing the images of each training batch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kcfs.data.augmentation import CropMaker, ImagePool
from kcfs.data.ignore import or_blank
from kcfs.data.sample import Sample, Subset
from kcfs.data.training_images import TrainingImages
from kcfs.data.transforms import Augmentation, Crop, round_classes
from kcfs.io.preprocessing import Scaling
from kcfs.structures.arrays import Flags, Floats, Ints
from kcfs.structures.instances import Batch, Instances


class CropSampler:
    """Gives batches of augmented crops, in which each image has the size that `scaling` gives it.

    A batch depends only on the seed and its number, so a resumed run sees the same ones.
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
        self.settings = settings
        self.seed = seed
        imgsz = int(np.max(scaling.imgsz))
        self.side = min(settings.crop, imgsz) or imgsz
        self.images = TrainingImages(samples, scaling, settings, self.side, keep_all)
        self._parts = self.images.parts if settings.crop else 1
        self._order = lru_cache(2)(self._shuffle)
        self._pool = lru_cache(2)(self._gather)
        objects = Instances.cat([sample.objects for sample in self.images.samples])
        self._object_weights = _object_weights(self.images, settings)
        self._round = round_classes(objects) if settings.degrees and objects.oriented else None
        # As many as have the pixels of one pass over the labelled ground.
        pixels = np.maximum(np.prod(self.images.sizes, axis=1), imgsz**2)
        labelled_pixels = float(
            pixels @ (self.images.labelled_shares * (self.images.coarseness == 0))
        )
        self.crops_per_epoch = max(round(labelled_pixels / self.side**2), 1)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy for another process starts with empty caches."""
        return type(self), self._arguments

    def batch(self, number: int, size: int, share: slice = slice(None)) -> Batch:
        """Batch `number`, of `size` crops. `share` selects the crops of one of several ranks."""
        crops = [self._crop(number * size + offset) for offset in range(size)[share]]
        ignored = None
        if any(crop.ignored is not None for crop in crops):
            ignored = np.stack([or_blank(crop.ignored, (self.side,) * 2) > 0 for crop in crops])
        images = np.stack([crop.pixels for crop in crops])
        instances = Instances.batched([crop.instances for crop in crops])
        seed = hash((self.seed, number, share.start or 0))
        return Batch(images, instances, ignored, seed, _class_maps(crops))

    def _crop(self, number: int) -> Crop:
        rng = np.random.default_rng([self.seed, number])
        epoch, position = divmod(number, self.crops_per_epoch)
        part = position * self._parts // self.crops_per_epoch
        self.images.begin_part(number * self.images.parts // self.crops_per_epoch)
        pool = self._pool(epoch, part)
        maker = CropMaker(self.images, pool, self.settings, self.side, self._round, rng)
        return maker.make(int(pool.images[position % len(pool.images)]))

    def _gather(self, epoch: int, part: int) -> ImagePool:
        images = np.array_split(self._order(epoch), self._parts)[part]
        weights = [self._object_weights[index] for index in images]
        return ImagePool(
            images=images,
            first_objects=np.cumsum([0, *map(len, weights)]),
            object_weights=np.cumsum(np.concatenate(weights)),
            image_weights=np.cumsum(self.images.weights[images]),
        )

    def _shuffle(self, epoch: int) -> Ints:
        return np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.images.samples))


def _class_maps(crops: Sequence[Crop]) -> Flags | None:
    maps = [crop.labelled_classes for crop in crops]
    if all(one is None for one in maps):
        return None
    return np.stack(np.broadcast_arrays(*(True if one is None else one for one in maps)))


def _object_weights(images: TrainingImages, settings: Augmentation) -> list[Floats]:
    """How often a crop is placed on each object of each image: by set, class and image."""
    classes = [sample.objects.classes for sample in images.samples]
    slots = 1 + max(own.max(initial=0) for own in classes)
    counts: dict[Subset | None, Floats] = defaultdict(lambda: np.zeros(slots))
    weights = []
    for sample, own, in_pass in zip(images.samples, classes, images.in_pass, strict=True):
        weights.append(in_pass / np.bincount(own, in_pass)[own].clip(1) ** settings.variety)
        counts[sample.subset] += np.bincount(own, weights[-1], slots)
    for sample, own, weight in zip(images.samples, classes, weights, strict=True):
        weight /= counts[sample.subset][own].clip(1) ** settings.balance
    factors = images.set_factors(np.array([own.sum() for own in weights]))
    return [own * factor for own, factor in zip(weights, factors, strict=True)]
