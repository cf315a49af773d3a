"""Running a model over files, and writing what was asked for."""

import csv
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from kcfs.datasets.description import class_names_in
from kcfs.datasets.images import write_image
from kcfs.inference.detections import Detections, describe_counts
from kcfs.inference.model import Model, require_weights
from kcfs.inference.options import DetectOptions
from kcfs.inference.sources import find_images, output_names
from kcfs.inference.writers import CSV_HEADER, csv_rows, write_crops, write_labels
from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import make_run_folder
from kcfs.support.progress import log


@dataclass
class DetectResult:
    folder: Path
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[InputError] = field(default_factory=list)


def detect(options: DetectOptions) -> DetectResult:
    if options.source is None:
        raise UsageError("Give --source: an image, a folder or a glob.")
    if options.imgsz and len(options.imgsz) > 2:
        raise UsageError("--imgsz takes one value, or a height and a width.")
    images = find_images(options.source)
    names = output_names(images, options.source)
    model = Model(require_weights(options.weights), options.device, options.imgsz, options.noamp)
    if options.data:
        model.rename(class_names_in(options.data), options.data)
    selection = model.selection(options)
    _refuse_to_overwrite(images, options)
    result = DetectResult(make_run_folder(options.project, options.name, options.exist_ok))
    log.info(
        "Detecting with %s on %s, above a score of %.3g",
        options.weights,
        model.predictor.device,
        selection.confidence,
    )

    keep_pixels = options.save_crop or not options.nosave
    stream = model.predictor.stream(images, selection, options.batch_size, keep_pixels)
    with ExitStack() as files:
        table = None
        if options.save_csv:  # with the mark by which Excel knows UTF-8
            path = result.folder / "predictions.csv"
            table = csv.writer(
                files.enter_context(
                    path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")
                )
            )
            table.writerow(CSV_HEADER)
        for number, (name, found) in enumerate(zip(names, stream, strict=True), start=1):
            if isinstance(found, InputError):
                result.skipped.append(found)
                continue
            _write(result.folder, name, found, options)
            if table and found.path:
                table.writerows(csv_rows(name.with_name(found.path.name).as_posix(), found))
            result.counts.update(found.counts())
            log.info(
                "%d/%d %s: %s", number, len(images), found.path, describe_counts(found.counts())
            )
    log.info("Found %s.", describe_counts(dict(result.counts.most_common())))
    log.info(model.predictor.describe_speed())
    log.info("Results are in %s", result.folder)
    return result


def _write(folder: Path, name: Path, found: Detections, options: DetectOptions) -> None:
    if not options.nosave:
        write_image(
            folder / name,
            found.draw(options.line_thickness, not options.hide_labels, not options.hide_conf),
        )
    if options.save_txt or options.save_conf:
        write_labels(folder / "labels" / name.with_suffix(".txt"), found, options.save_conf)
    if options.save_crop:
        write_crops(folder / "crops", name, found)


def _refuse_to_overwrite(images: list[Path], options: DetectOptions) -> None:
    folder = Path(options.project, options.name).resolve()
    if options.exist_ok and any(image.resolve().is_relative_to(folder) for image in images):
        raise UsageError(
            f"The results would go to {folder}, among the source images. Choose another --name."
        )
