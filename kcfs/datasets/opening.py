"""Opening a dataset: recognise its format, read every label, and settle its splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kcfs.datasets.assembly import assemble
from kcfs.datasets.classes import Classes
from kcfs.datasets.demo import demo_dataset
from kcfs.datasets.formats import FORMAT_NAMES
from kcfs.datasets.formats.base import Annotation
from kcfs.datasets.imagery.scenes import ImageFile, Scene
from kcfs.datasets.layout.description import describe
from kcfs.datasets.layout.finding import find_labels
from kcfs.datasets.layout.listing import UNSPLIT, Tree
from kcfs.datasets.problems import PROBLEMS_SHOWN, Problems, raise_errors
from kcfs.datasets.sample import SPLITS, Dataset, Sample
from kcfs.datasets.splitting.regions import CUT, identity, split_by_area
from kcfs.datasets.splitting.splits import draw_splits, report_leaks
from kcfs.support.errors import InputError, UsageError, suggest
from kcfs.support.options import DataOptions
from kcfs.support.progress import log, progress

_FEW_SCENES = 10  # below this many, georeferenced scenes are split by area


def open_dataset(
    data: str | Path,
    root: str | Path | None = None,
    label_format: str | None = None,
    known_splits: Mapping[int, str] | None = None,
    *,
    labels: Sequence[str] | None = None,
    class_field: str | None = None,
    bands: Sequence[int] | None = None,
) -> Dataset:
    """Reads a dataset. What is wrong in single files is collected in its `problems`.

    `known_splits` maps image signatures to the split that an earlier run put them in.
    """
    if label_format not in (None, *FORMAT_NAMES):
        raise UsageError(f"--format {label_format}: unknown. {suggest(label_format, FORMAT_NAMES)}")
    description, problems = describe(data, root), Problems()
    layers = [Path(layer).expanduser().absolute() for layer in labels or []]
    description = replace(
        description,
        layers=layers or description.layers,
        class_field=class_field or description.class_field,
    )
    tree = Tree(description.root)
    labelled = find_labels(description, label_format or description.format, tree, problems)
    classes = Classes(description.names or labelled.names)
    read: list[Sample] = []
    images = list(dict.fromkeys(image for listed in labelled.splits.values() for image in listed))
    for image in progress(_without_mosaic_sources(images), "Reading labels", unit=" images"):
        try:
            annotation = labelled.annotate(image)
        except InputError as error:
            problems.add(error)
            annotation = Annotation(image)
        try:
            file = ImageFile(image, tuple(bands) if bands else None)
            read.append(assemble(file, tree.name(image), annotation, classes, problems))
        except InputError as error:
            problems.add(error)
    names, samples = classes.settle(read)
    by_path = {sample.path: sample for sample in samples}
    splits = {
        split: [by_path[image] for image in listed if image in by_path]
        for split, listed in labelled.splits.items()
        if listed
    }
    made = _complete(splits, known_splits or {})
    splits = {split: splits[split] for split in SPLITS if split in splits}
    report_leaks(splits, problems)
    if any(sample.footprint is not None for sample in samples):
        from kcfs.datasets.splitting.overlaps import separate_ground  # shapely is slow to import

        separate_ground(splits, made, problems)
    problems.found.sort(key=lambda problem: not problem.error)
    return Dataset(
        description.origin,
        description.root,
        labelled.format,
        names,
        splits,
        made,
        problems.found,
        samples if made else [],
    )


def open_as_given(
    options: DataOptions, known_splits: Mapping[int, str] | None = None, oriented: bool = False
) -> Dataset:
    return open_dataset(
        options.data or demo_dataset(oriented),
        options.data_root,
        options.format,
        known_splits,
        labels=options.labels,
        class_field=options.class_field,
        bands=options.bands,
    )


def open_for_use(
    options: DataOptions, known_splits: Mapping[int, str] | None = None, oriented: bool = False
) -> Dataset:
    """Opens `--data`, or else the demo scenes. Errors are raised, and warnings logged.

    Its boxes are upright, unless `oriented` ones are wanted and its labels have corners.
    """
    if not options.data and options.data_root:
        raise UsageError("--data-root needs --data: the YAML of the dataset that lies there.")
    if not options.data:
        log.info("No --data was given, so this uses generated demo scenes.")
    dataset = open_as_given(options, known_splits, oriented)
    raise_errors(dataset.problems)
    for problem in dataset.problems[:PROBLEMS_SHOWN]:
        log.warning("%s", problem)
    if len(dataset.problems) > PROBLEMS_SHOWN:
        log.warning("`kcfs dataset` lists all %d warnings.", len(dataset.problems))
    return dataset.with_boxes(oriented and dataset.has_corners)


def _complete(splits: dict[str, list[Sample]], known: Mapping[int, str]) -> tuple[str, ...]:
    """Draws the splits that a dataset lacks from its other images, and names them."""
    if UNSPLIT in splits:
        splits["train"] = splits.get("train", []) + splits.pop(UNSPLIT)
    if "val" in splits or "train" not in splits:
        return ()
    scenes = splits["train"]
    if _are_few_scenes(scenes) or (
        known and any(known.get(identity(one)) == CUT for one in scenes)
    ):
        splits["train"], splits["val"] = map(
            list, zip(*(split_by_area(scene, known) for scene in scenes), strict=True)
        )
        return SPLITS[:2]
    made = SPLITS[:2] if "test" in splits else SPLITS
    splits.update(draw_splits(splits["train"], made, known))
    return made


def _are_few_scenes(samples: list[Sample]) -> bool:
    if len({sample.signature for sample in samples}) != len(samples) or len(samples) >= _FEW_SCENES:
        return False
    mapped = len(samples) == 1 or all(sample.gsd for sample in samples)
    return mapped and any(len(sample.boxes) > 1 for sample in samples)


def _without_mosaic_sources(images: list[Path]) -> list[Path]:
    """A VRT stands for the rasters that it is made of."""
    mosaics = (Scene(ImageFile(image)) for image in images if image.suffix.lower() == ".vrt")
    sources = {source.resolve() for mosaic in mosaics for source in mosaic.sources}
    return [image for image in images if image.resolve() not in sources] if sources else images
