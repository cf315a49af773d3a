"""Giving the peer all eight flips, and scoring either side's upright boxes with pycocotools."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def add_transposes(dataset: Path) -> None:
    """Adds a transpose of each training image, so that the peer's two flips make all eight."""
    for path in sorted((dataset / "images/train").iterdir()):
        turned = path.with_stem(f"{path.stem}-transposed")
        Image.open(path).transpose(Image.Transpose.TRANSPOSE).save(turned, quality=95)
        rows = read_rows(dataset / "labels/train" / f"{path.stem}.txt", 5)
        np.savetxt(
            dataset / "labels/train" / f"{turned.stem}.txt", rows[:, [0, 2, 1, 4, 3]], "%.7g"
        )


def read_rows(path: Path, columns: int) -> Any:
    """The (N, columns) numbers of a label file. A missing file has no rows."""
    return np.array(path.read_text().split() if path.exists() else [], float).reshape(-1, columns)


def score(dataset: Path, predictions: Path) -> dict[str, float]:
    """Scores either side's YOLO label files for val with pycocotools."""
    images = sorted((dataset / "images/val").iterdir())
    labels = []  # type: ignore[var-annotated]
    found = []  # type: ignore[var-annotated]
    for number, path in enumerate(images):
        size = np.tile(Image.open(path).size, 2)
        for folder, columns, objects in (
            (dataset / "labels/val", 5, labels),
            (predictions, 6, found),
        ):
            for row in read_rows(folder / f"{path.stem}.txt", columns):
                x, y, width, height = row[1:5] * size
                objects.append(
                    {
                        "id": len(objects) + 1,
                        "image_id": number,
                        "category_id": int(row[0]),
                        "bbox": [x - width / 2, y - height / 2, width, height],
                        "area": width * height,
                        "iscrowd": 0,
                        "score": row[-1],
                    }
                )
    if not found:
        return {"map50": 0.0, "map50_95": 0.0}
    truth = COCO()
    truth.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": index} for index in {label["category_id"] for label in labels}],
        "annotations": labels,
    }
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(found), "bbox")
        scoring.params.maxDets = [len(found)]
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"][..., 0, 0]  # of objects of all sizes
    return {"map50": float(precision[0].mean()), "map50_95": float(precision.mean())}
