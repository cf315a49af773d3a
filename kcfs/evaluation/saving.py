"""Writing the detections that were scored, for other scorers."""

import json
import os
from dataclasses import replace
from pathlib import Path

from kcfs.datasets.formats.coco_writing import CocoNumbering
from kcfs.datasets.imagery.scenes import ImageFile, Scene
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.scores import Evaluation
from kcfs.geometry.boxes import moved, xyxy_to_xywh
from kcfs.inference.detections import Detections
from kcfs.inference.writing.submission import task_rows, write_submission
from kcfs.inference.writing.writers import write_labels
from kcfs.support.files import write_text
from kcfs.support.runs import distinct_stems


def _in_whole_file(found: Detections) -> Detections:
    if not (found.file and found.file.region):
        return found
    size = Scene(ImageFile(found.file.path)).size
    return replace(found, shapes=moved(found.shapes, shift=found.file.region[:2]), size=size)


def save_detections(folder: Path, evaluation: Evaluation, options: ValOptions) -> None:
    samples = [image.sample for image in evaluation.images]
    if options.save_txt or options.save_conf:
        base = os.path.commonpath([sample.path.parent for sample in samples])
        names = distinct_stems([sample.path.relative_to(base) for sample in samples])
        for name, image in zip(names, evaluation.images, strict=True):
            write_labels(
                folder / "labels" / name.with_suffix(".txt"),
                _in_whole_file(image.found),
                options.save_conf,
            )
    if options.save_dota:
        rows = (
            row
            for image in evaluation.images
            for row in task_rows(image.sample.path.stem, _in_whole_file(image.found))
        )
        write_submission(folder, rows, evaluation.names, evaluation.oriented)
    if options.save_json:
        ids = CocoNumbering(samples, evaluation.names)
        results = [
            {
                "image_id": image_id,
                "category_id": ids.categories[index],
                "bbox": box,
                "score": score,
            }
            for image_id, found in zip(
                ids.images, (image.found for image in evaluation.images), strict=True
            )
            for box, score, index in zip(
                xyxy_to_xywh(found.boxes).tolist(),
                found.scores.tolist(),
                found.classes,
                strict=True,
            )
        ]
        stem = Path(options.weights or "saved").stem
        write_text(folder / f"{stem}_predictions.json", json.dumps(results))
        write_text(
            folder / "ground_truth.json",
            json.dumps(ids.document([sample.id for sample in samples])),
        )
