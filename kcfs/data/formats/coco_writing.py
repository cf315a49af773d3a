"""Writing COCO JSON."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from kcfs.data.sample import Sample
from kcfs.structures.boxes import xyxy_to_xywh


class CocoNumbering:
    """COCO ids for samples and classes. A dataset that came as COCO keeps its own."""

    def __init__(self, samples: Sequence[Sample], names: Sequence[str]) -> None:
        self.samples = samples
        self.names = names
        own = next((sample.coco.categories for sample in samples if sample.coco), {})
        unused = count(max(own.values(), default=-1) + 1)
        self.categories = [own[name] if name in own else next(unused) for name in names]
        stems = [sample.path.stem for sample in samples]
        choices: list[Sequence[int | str]] = [
            [sample.coco.image for sample in samples if sample.coco],
            [int(stem) for stem in stems] if all(map(str.isdecimal, stems)) else stems,
            range(1, len(samples) + 1),
        ]
        self.images = next(ids for ids in choices if len(set(ids)) == len(samples))

    def document(self, file_names: Sequence[str]) -> dict[str, Any]:
        """The labels as a COCO file. Difficult objects become crowds, so that scorers skip them."""
        annotations: list[dict[str, Any]] = []
        for image_id, sample in zip(self.images, self.samples, strict=True):
            labels = sample.instances
            for row, box in enumerate(xyxy_to_xywh(labels.xyxy).tolist()):
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": self.categories[labels.classes[row]],
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": int(labels.crowd[row] or labels.difficult[row]),
                }
                if labels.difficult[row]:
                    annotation["difficult"] = 1
                annotations.append(annotation)
        images = [
            {"id": image_id, "file_name": name, "width": sample.width, "height": sample.height}
            for image_id, name, sample in zip(self.images, file_names, self.samples, strict=True)
        ]
        classes = zip(self.categories, self.names, strict=True)
        categories = [{"id": key, "name": name} for key, name in classes]
        return {"info": {}, "images": images, "categories": categories, "annotations": annotations}
