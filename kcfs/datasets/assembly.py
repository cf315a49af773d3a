"""Checking an image's labels against the image, in the same way for every format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, cycle
from operator import mul

import numpy as np

from kcfs.datasets.description import MAX_CLASSES
from kcfs.datasets.formats.base import Annotation, Label
from kcfs.datasets.images import signature
from kcfs.datasets.sample import Problems, Sample
from kcfs.datasets.scenes import ImageFile, Scene
from kcfs.geometry.boxes import Floats, clip, corners
from kcfs.geometry.quads import rectangle_around, untangled
from kcfs.support.errors import sentence, suggest
from kcfs.support.files import fold

_SLACK = 2.0  # pixels by which labelling tools overshoot an edge


class Classes:
    """Turns labels' classes into indexes. Without given names, it collects them."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self._given = names is not None
        self._names = list(names or [])
        self._exact = {name: index for index, name in enumerate(self._names)}
        self._loose = {name_key(name): index for index, name in enumerate(self._names)}
        self._spellings: dict[int, Counter[str]] = defaultdict(Counter)

    def index(self, category: int | str) -> int:
        if isinstance(category, int):
            limit = len(self._names) if self._given else MAX_CLASSES
            if not 0 <= category < limit:
                raise ValueError(f"class {category} is out of range: ids run from 0 to {limit - 1}")
            self._names += [f"class{index}" for index in range(len(self._names), category + 1)]
            return category
        found = self._exact.get(category)
        if found is None:
            if self._given and name_key(category) not in self._loose:
                raise ValueError(
                    f"'{category}' is not among the names. {suggest(category, self._names)}"
                )
            found = self._exact[category] = self._loose.setdefault(
                name_key(category), len(self._names)
            )
            if found == len(self._names):
                self._names.append(category)
        if not self._given:
            self._spellings[found][category] += 1
        return found

    def settle(self, samples: Iterable[Sample]) -> tuple[list[str], list[Sample]]:
        """Collected names are sorted, in their commonest spelling, and the samples renumbered."""
        if not self._spellings:
            return self._names, list(samples)
        found = [self._spellings[index].most_common(1)[0][0] for index in range(len(self._names))]
        order = sorted(range(len(found)), key=lambda index: name_key(found[index]))
        renumbered = np.argsort(order)
        return [found[index] for index in order], [
            replace(sample, classes=renumbered[sample.classes]) for sample in samples
        ]


def name_key(name: str) -> str:
    """Equal for spellings such as 'Storage Tank' and 'storage-tank'."""
    return " ".join(fold(name).replace("-", " ").replace("_", " ").split())


def assemble(
    file: ImageFile, name: str, annotation: Annotation, classes: Classes, problems: Problems
) -> Sample:
    """Clips the boxes to the image, and reports each label that cannot stand."""
    image, scene = file.path, Scene(file)
    scene.require_whole()
    size = scene.size
    stated = annotation.stated_size
    other_size = stated if stated and min(stated) > 0 and stated != size else None
    # A COCO file has no useful lines, so there the image says where to look.
    where = f"{name}: " if annotation.coco else ""
    kept: dict[tuple[object, ...], Label] = {}
    for written in annotation.labels:
        label = _in_pixels(written, *size) if annotation.relative else written
        try:
            label = label._replace(category=classes.index(label.category))
            _require_in_image(label, size, other_size)
        except ValueError as error:
            problems.error(annotation.file, where + sentence(error), label.line)
            continue
        left, top, right, bottom = label.box
        key = (label.category, *label.box, *(label.quad or ()))
        if min(right, size[0]) <= max(left, 0) or min(bottom, size[1]) <= max(top, 0):
            problems.warn(
                annotation.file, f"{where}the box has no area, so it is left out.", label.line
            )
        elif key in kept:
            problems.warn(
                annotation.file, f"{where}this repeats a label, which counts once.", label.line
            )
        else:
            kept[key] = label
            if _overshoot(label, size) > _SLACK:
                problems.warn(
                    annotation.file, f"{where}the box is clipped to the image.", label.line
                )
    labels = list(kept.values())
    return Sample(
        id=name,
        path=image,
        width=size[0],
        height=size[1],
        signature=signature(image),
        boxes=clip(np.array([label.box for label in labels], np.float64).reshape(-1, 4), *size),
        classes=np.array([label.category for label in labels], np.int64),
        difficult=np.array([label.difficult for label in labels], bool),
        crowd=np.array([label.crowd for label in labels], bool),
        quads=_corners(labels) if any(label.quad for label in labels) else None,
        coco=annotation.coco,
        gsd=scene.gsd,
        footprint=scene.georeference.footprint if scene.georeference else None,
        bands=file.bands,
    )


def _corners(labels: list[Label]) -> Floats:
    points = (np.reshape(label.quad or corners(np.array([label.box])), (-1, 2)) for label in labels)
    quads = [own if len(own) == 4 else rectangle_around(own) for own in points]
    return untangled(np.array(quads, np.float64))


def _in_pixels(label: Label, width: int, height: int) -> Label:
    def scaled(shares: Sequence[float]) -> list[float]:
        return list(map(mul, shares, cycle((width, height))))

    return label._replace(box=scaled(label.box), quad=label.quad and scaled(label.quad))


def _overshoot(label: Label, size: tuple[int, int]) -> float:
    left, top, right, bottom = label.box
    return max(-left, -top, right - size[0], bottom - size[1])


def _require_in_image(
    label: Label, size: tuple[int, int], stated: tuple[float, float] | None
) -> None:
    left, top, right, bottom = label.box
    width, height = size
    if stated and max(right - width, bottom - height) > _SLACK:
        raise ValueError(
            f"the box does not fit the image, which is {width}×{height}; the labels were made "
            f"for {stated[0]:g}×{stated[1]:g}. Was the image resized or turned since?"
        )
    if max(left - width, top - height, -right, -bottom) > _SLACK:
        raise ValueError(f"the box lies wholly outside the {width}×{height} image.")
    if label.quad and len(label.quad) == 8 and _is_flat(label.quad):
        raise ValueError("the corners lie on one line, so the box has no area.")


def _is_flat(quad: Sequence[float]) -> bool:
    offsets = [(x - quad[0], y - quad[1]) for x, y in zip(quad[2::2], quad[3::2], strict=True)]
    return all(abs(x1 * y2 - x2 * y1) < 1e-6 for (x1, y1), (x2, y2) in combinations(offsets, 2))
