"""Reading detections that were saved earlier, as YOLO txt or DOTA's Task files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kcfs.datasets.classes import Classes
from kcfs.datasets.formats.base import enclosing_box
from kcfs.datasets.formats.rows import number, parse_rows
from kcfs.datasets.formats.yolo import parse_yolo_row
from kcfs.datasets.layout.pairing import NAME_FILES
from kcfs.datasets.problems import Problems, raise_errors
from kcfs.datasets.sample import Dataset, Sample
from kcfs.geometry.boxes import Floats, clip, corners, moved, upright
from kcfs.geometry.quads import untangled
from kcfs.inference.detections import Detections
from kcfs.support.errors import InputError, UsageError, sentence
from kcfs.support.files import fold, walk
from kcfs.support.progress import log

_TASK_FILE = re.compile(r"task[12]_(.+)", re.IGNORECASE)


class _Row(NamedTuple):
    score: float
    category: int
    box: Floats  # xyxy, or (4, 2) corners


class _Images:
    """Finds the sample that a file is named after, with or without its folders and suffix."""

    def __init__(self, scored: Sequence[Sample], dataset: Dataset) -> None:
        self._scored = {sample.id for sample in scored}
        self._by_name: dict[str, list[Sample]] = defaultdict(list)
        for sample in dataset.samples:
            for name in (sample.path.stem, sample.path.name):
                self._by_name[fold(name)].append(sample)

    def find(self, parts: Sequence[str]) -> Sample | None:
        """None for an image of another split."""
        found = self._by_name.get(fold(parts[-1]), [])
        if not found:
            raise ValueError(f"the dataset has no image named '{parts[-1]}'")
        folders = {fold(part) for part in parts[:-1]}
        shared = [len(folders & set(fold(sample.id).split("/")[:-1])) for sample in found]
        best = [sample for sample, count in zip(found, shared, strict=True) if count == max(shared)]
        scored = [sample for sample in best if sample.id in self._scored]
        if len(scored) > 1:
            raise ValueError(
                f"it fits both {scored[0].id} and {scored[1].id}: mirror the images' folders"
            )
        return scored[0] if scored else None


def read_predictions(
    folder: Path, samples: Sequence[Sample], dataset: Dataset, names: list[str]
) -> list[Detections]:
    """One `Detections` for each sample. An image that has no file has no detections."""
    files = (
        [
            path
            for path in walk(folder)
            if path.suffix.lower() == ".txt" and fold(path.name) not in NAME_FILES
        ]
        if folder.is_dir()
        else []
    )
    if not files:
        raise UsageError(f"--predictions {folder}: expected a folder of .txt files.")
    images, classes, problems = _Images(samples, dataset), Classes(names), Problems()
    rows: dict[str, list[_Row]] = defaultdict(list)
    owners: dict[str, Path] = {}
    for file in files:
        try:
            if task := _TASK_FILE.fullmatch(file.stem):
                for sample, row in _read_task(file, classes.index(task[1]), images, problems):
                    if sample:
                        rows[sample.id].append(row)
            elif sample := images.find(file.relative_to(folder).with_suffix("").parts):
                if owners.setdefault(sample.id, file) != file:
                    raise ValueError(f"{owners[sample.id]} is for {sample.id} too")
                rows[sample.id] += _read_yolo(file, sample, classes, problems)
        except InputError as error:
            problems.add(error)
        except ValueError as error:
            problems.error(file, sentence(error))
    raise_errors(problems.found)
    if not rows:
        raise UsageError(
            f"--predictions {folder}: none is for an image of this split. Choose another --task."
        )
    log.info("Read detections for %d of %d images", len(rows), len(samples))
    oriented = any(row.box.ndim == 2 for own in rows.values() for row in own)
    return [_as_detections(rows[sample.id], sample, names, oriented) for sample in samples]


def _read_yolo(file: Path, sample: Sample, classes: Classes, problems: Problems) -> list[_Row]:
    def parse(fields: list[str], line: int) -> _Row:
        if len(fields) not in (6, 10):
            raise ValueError("expected 'class cx cy w h score', as --save-txt --save-conf writes")
        label = parse_yolo_row(fields[:-1], line)
        box = moved(_box(label.quad or label.box), sample.size)
        return _Row(_score(fields[-1]), classes.index(label.category), box)

    return parse_rows(file, problems, parse)


def _read_task(
    file: Path, category: int, images: _Images, problems: Problems
) -> list[tuple[Sample | None, _Row]]:
    def parse(fields: list[str], _line: int) -> tuple[Sample | None, _Row]:
        if len(fields) not in (6, 10):
            raise ValueError("expected an image's name, a score, and two or four corners")
        box = _box([number(text) for text in fields[2:]])
        return images.find(fields[0].split("/")), _Row(_score(fields[1]), category, box)

    return parse_rows(file, problems, parse)


def _box(values: Sequence[float]) -> Floats:
    return np.reshape(values, (4, 2)) if len(values) == 8 else np.array(enclosing_box(values))


def _score(text: str) -> float:
    if not 0 <= (score := number(text)) <= 1:
        raise ValueError(f"the score {text} is not from 0 to 1")
    return score


def _as_detections(
    rows: list[_Row], sample: Sample, names: list[str], oriented: bool
) -> Detections:
    rows.sort(key=lambda row: -row.score)
    quads = np.reshape([corners(row.box[None]) for row in rows], (-1, 4, 2))
    return Detections(
        shapes=untangled(quads) if oriented else clip(upright(quads), *sample.size),
        scores=np.array([row.score for row in rows], np.float64),
        classes=np.array([row.category for row in rows], np.int64),
        names=names,
        size=(sample.width, sample.height),
        file=sample.file,
    )
