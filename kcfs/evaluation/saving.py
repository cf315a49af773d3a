"""Writing the detections that were scored, for other scorers."""

import json
import os
from collections import defaultdict
from pathlib import Path

from kcfs.data.formats.coco_writing import CocoNumbering
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.predictions import labels_folder
from kcfs.evaluation.scores import Evaluation
from kcfs.inference.detections import Detections
from kcfs.inference.writers.class_names import NAMES_FILE
from kcfs.inference.writers.files import write_labels, write_names
from kcfs.inference.writers.submission import task_rows, write_submission
from kcfs.structures.boxes import xyxy_to_xywh
from kcfs.structures.instances import Instances
from kcfs.support.errors import UsageError
from kcfs.support.files import write_text
from kcfs.support.run_files import RunFiles
from kcfs.support.runs import distinct_stems


def _by_file(evaluation: Evaluation) -> dict[Path, Detections]:
    """Each file's detections in its own frame, with those of its scored parts joined."""
    parts = defaultdict(list)
    for image in evaluation.images:
        origin = (image.sample.region or (0, 0))[:2]
        parts[image.sample.path].append(image.found.instances.moved(shift=origin))
    sizes = {image.sample.path: image.sample.file_size for image in evaluation.images}
    return {
        path: Detections(Instances.cat(own).sorted(), evaluation.names, sizes[path])
        for path, own in parts.items()
    }


def require_separate_labels(options: ValOptions) -> None:
    """To call before scoring: saved labels must not take the place of those that are scored."""
    if options.predictions and options.exist_ok and (options.save_txt or options.save_conf):
        given = labels_folder(Path(options.predictions)).resolve()
        wanted = Path(options.project, options.name, "labels").resolve()
        if given.is_relative_to(wanted):
            raise UsageError(
                f"--save-txt would overwrite --predictions in {wanted}. Choose another --name."
            )


def save_detections(folder: Path, evaluation: Evaluation, options: ValOptions) -> None:
    samples = [image.sample for image in evaluation.images]
    files = RunFiles(folder, "val")
    if options.save_txt or options.save_conf:
        by_file = _by_file(evaluation)
        base = os.path.commonpath([path.parent for path in by_file])
        names = distinct_stems([path.relative_to(base) for path in by_file])
        labels = {
            folder / "labels" / name.with_suffix(".txt"): found
            for name, found in zip(names, by_file.values(), strict=True)
            if len(found)
        }
        files.note([folder / "labels" / NAMES_FILE, *labels])
        write_names(folder / "labels", evaluation.names)
        for path, found in labels.items():
            write_labels(path, found, options.save_conf)
    if options.save_dota:
        rows = (
            row
            for path, found in _by_file(evaluation).items()
            for row in task_rows(path.stem, found)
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
        files.note([path := folder / f"{stem}_predictions.json"])
        write_text(path, json.dumps(results))
        write_text(
            folder / "ground_truth.json",
            json.dumps(ids.document([sample.id for sample in samples])),
        )
