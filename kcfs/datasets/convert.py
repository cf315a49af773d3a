"""Writing a dataset in the YOLO, YOLO-OBB or COCO format."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from kcfs.datasets.formats.coco_writing import CocoNumbering
from kcfs.datasets.formats.yolo import yolo_rows
from kcfs.datasets.imagery.images import write_image
from kcfs.datasets.imagery.scenes import Scene
from kcfs.datasets.sample import Dataset, Sample
from kcfs.geometry.boxes import clip
from kcfs.support.files import building_folder, write_text
from kcfs.support.progress import log, progress
from kcfs.support.runs import distinct_stems
from kcfs.support.yamls import write_yaml


def convert(dataset: Dataset, target: str, folder: Path) -> None:
    """Copies the images to a new `folder`, with their labels, splits and a `data.yaml`."""
    dataset, label_format = dataset.with_boxes(target == "yolo-obb"), target.removesuffix("-obb")
    splits = {split: samples for split, samples in dataset.splits.items() if samples}
    with building_folder(folder) as partial:
        for split, samples in splits.items():
            names = _file_names(samples)
            (partial / "images" / split).mkdir(parents=True)
            for sample, name in zip(progress(samples, f"Copying {split}"), names, strict=True):
                if _is_copied(sample):
                    shutil.copyfile(sample.path, partial / "images" / split / name)
                else:
                    write_image(partial / "images" / split / name, Scene(sample.file).read())
            WRITERS[target](partial, split, samples, names, dataset.names)
        content = {split: f"images/{split}" for split in splits}
        write_yaml(
            partial / "data.yaml", {**content, "format": label_format, "names": dataset.names}
        )
    if any(one.gsd and not _is_copied(one) for samples in splits.values() for one in samples):
        log.warning("The rasters were written as 8-bit PNGs, which have no georeference.")
    if label_format == "yolo" and (
        flagged := sum(int((one.difficult | one.crowd).sum()) for one in dataset.samples)
    ):
        log.warning(
            "YOLO labels cannot mark difficult or crowd objects, so %d are now ordinary. COCO can.",
            flagged,
        )


def _is_copied(sample: Sample) -> bool:
    """Else the file is not the image: it holds more, or only points to others."""
    return not (sample.region or sample.bands or sample.path.suffix.lower() == ".vrt")


def _file_names(samples: Sequence[Sample]) -> list[Path]:
    """Names for one flat folder: the images' own or, where those clash, with their folders'."""
    own = [
        sample.path if _is_copied(sample) else sample.path.with_suffix(".png") for sample in samples
    ]
    names = [Path(path.name) for path in own]
    if distinct_stems(names) != names:
        names = [Path(f"{path.parent.name}_{path.name}") for path in own]
    return distinct_stems(names)


def _write_yolo(
    folder: Path, split: str, samples: Sequence[Sample], files: list[Path], _names: list[str]
) -> None:
    (folder / "labels" / split).mkdir(parents=True)
    for sample, file in zip(samples, files, strict=True):
        # Other trainers refuse an image with a corner outside it.
        shapes = clip(sample.shapes, *sample.size).reshape(-1, 2).clip(0, sample.size)
        rows = yolo_rows(
            shapes.reshape(sample.shapes.shape), sample.classes, sample.size, digits=12
        )
        rows = rows[: -sample.offcuts or None]
        (folder / "labels" / split / file.with_suffix(".txt")).write_text(
            "".join(f"{row}\n" for row in rows), encoding="utf-8"
        )


def _write_coco(
    folder: Path, split: str, samples: Sequence[Sample], files: list[Path], names: list[str]
) -> None:
    document = CocoNumbering(samples, names).document(list(map(str, files)))
    write_text(folder / "annotations" / f"instances_{split}.json", json.dumps(document))


WRITERS: dict[str, Callable[[Path, str, Sequence[Sample], list[Path], list[str]], None]] = {
    "yolo": _write_yolo,
    "yolo-obb": _write_yolo,
    "coco": _write_coco,
}
