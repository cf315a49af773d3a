"""What was found in one image."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from kcfs.datasets.images import is_image, read_image, write_image
from kcfs.datasets.pixels import Pixels
from kcfs.geometry.boxes import Floats, Ints
from kcfs.support.errors import InputError
from kcfs.visuals.drawing import draw_boxes, thumbnail

_NOTEBOOK_SIDE = 1280


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """Objects from the highest score down. `names[classes[i]]` is the class of `boxes[i]`."""

    boxes: Floats  # (N, 4) xyxy, in the source's pixels
    scores: Floats
    classes: Ints
    names: Sequence[str]
    size: tuple[int, int]  # the image's width and height
    path: Path | None = None
    pixels: Pixels | None = None  # if absent, drawing reads `path` again

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Detections({self.path or 'array'}: {describe_counts(self.counts())})"

    def above(self, score: float) -> "Detections":
        return self.first(int((self.scores > score).sum()))

    def first(self, count: int | None) -> "Detections":
        return replace(
            self, boxes=self.boxes[:count], scores=self.scores[:count], classes=self.classes[:count]
        )

    def counts(self) -> dict[str, int]:
        """The number of objects of each class that was found."""
        return dict(Counter(self.names[index] for index in sorted(self.classes.tolist())))

    def captions(self, with_scores: bool = True) -> list[str]:
        return [
            self.names[index] + f" {score:.2f}" * with_scores
            for index, score in zip(self.classes, self.scores, strict=True)
        ]

    def image(self) -> Pixels:
        if self.pixels is not None:
            return self.pixels
        assert self.path is not None
        return read_image(self.path)

    def draw(
        self, thickness: int | None = None, labels: bool = True, scores: bool = True
    ) -> Pixels:
        """An RGB copy of the image, with the boxes."""
        captions = self.captions(scores) if labels else []
        return draw_boxes(self.image(), self.boxes, self.classes, captions, thickness)

    def save(self, path: str | Path) -> None:
        """Writes the picture from `draw`."""
        path = Path(path)
        if not is_image(path):
            raise InputError(path, "give the picture a suffix such as .jpg or .png.")
        if self.path and path.exists() and path.samefile(self.path):
            raise InputError(path, "this is the source image. Save the picture under another name.")
        write_image(path, self.draw())

    def _repr_png_(self) -> bytes:
        side, file = min(max(self.size), _NOTEBOOK_SIDE), io.BytesIO()
        picture = thumbnail(self.image(), self.boxes, self.classes, self.captions(), side)
        Image.fromarray(picture).save(file, "PNG")
        return file.getvalue()


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "nothing"
