"""Opening a dataset: recognise its format, read every label, and settle its splits."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kcfs.datasets.assembly import Classes, assemble
from kcfs.datasets.coco_layout import find_coco_files, read_coco_files
from kcfs.datasets.demo import demo_dataset
from kcfs.datasets.description import Description, describe, unique_names
from kcfs.datasets.formats import FILE_FORMATS, FORMAT_NAMES
from kcfs.datasets.formats.base import Annotation
from kcfs.datasets.listing import UNSPLIT, Tree, found_splits, stated_splits
from kcfs.datasets.pairing import NAME_FILES, LabelFiles
from kcfs.datasets.sample import PROBLEMS_SHOWN, SPLITS, Dataset, Problems, Sample, raise_errors
from kcfs.datasets.splits import draw_splits, report_leaks
from kcfs.support.errors import InputError, UsageError, suggest
from kcfs.support.files import MIB, fold, list_folder, read_text
from kcfs.support.options import DataOptions
from kcfs.support.progress import log, progress


@dataclass(frozen=True)
class _Labelled:
    format: str
    names: list[str] | None
    splits: dict[str, list[Path]]
    annotate: Callable[[Path], Annotation]


def open_dataset(
    data: str | Path,
    root: str | Path | None = None,
    label_format: str | None = None,
    known_splits: Mapping[int, str] | None = None,
) -> Dataset:
    """Reads a dataset. What is wrong in single files is collected in its `problems`.

    `known_splits` maps image signatures to the split that an earlier run put them in.
    """
    if label_format not in (None, *FORMAT_NAMES):
        raise UsageError(f"--format {label_format}: unknown. {suggest(label_format, FORMAT_NAMES)}")
    description, problems = describe(data, root), Problems()
    tree = Tree(description.root)
    labelled = _find_labels(description, label_format or description.format, tree, problems)
    classes = Classes(description.names or labelled.names)
    read: list[Sample] = []
    images = list(dict.fromkeys(image for listed in labelled.splits.values() for image in listed))
    for image in progress(images, "Reading labels", unit=" images"):
        try:
            annotation = labelled.annotate(image)
        except InputError as error:
            problems.add(error)
            annotation = Annotation(image)
        try:
            read.append(assemble(image, tree.name(image), annotation, classes, problems))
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
    problems.found.sort(key=lambda problem: not problem.error)
    return Dataset(
        description.origin, description.root, labelled.format, names, splits, made, problems.found
    )


def open_for_use(options: DataOptions, known_splits: Mapping[int, str] | None = None) -> Dataset:
    """Opens `--data`, or else the demo scenes. Errors are raised, and warnings logged."""
    if not options.data and options.data_root:
        raise UsageError("--data-root needs --data: the YAML of the dataset that lies there.")
    if not options.data:
        log.info("No --data was given, so this uses generated demo scenes.")
    dataset = open_dataset(
        options.data or demo_dataset(), options.data_root, options.format, known_splits
    )
    raise_errors(dataset.problems)
    for problem in dataset.problems[:PROBLEMS_SHOWN]:
        log.warning("%s", problem)
    if len(dataset.problems) > PROBLEMS_SHOWN:
        log.warning("`kcfs dataset` lists all %d warnings.", len(dataset.problems))
    return dataset


def _complete(splits: dict[str, list[Sample]], known: Mapping[int, str]) -> tuple[str, ...]:
    """Draws the splits that a dataset lacks from its other images, and names them."""
    if UNSPLIT in splits:
        splits["train"] = splits.get("train", []) + splits.pop(UNSPLIT)
    if "val" in splits or "train" not in splits:
        return ()
    made = SPLITS[:2] if "test" in splits else SPLITS
    splits.update(draw_splits(splits["train"], made, known))
    return made


def _find_labels(
    description: Description, wanted: str | None, tree: Tree, problems: Problems
) -> _Labelled:
    entries = [entry for listed in description.splits.values() for entry in listed]
    if entries and all(entry.suffix.lower() == ".json" for entry in entries):
        return _from_coco(description.splits, {}, tree, problems)
    stated = stated_splits(description, tree, problems)
    images = [image for listed in stated.values() for image in listed] if stated else tree.images
    if not images:
        cause = f" {problems.found[0]}" if problems.found else ""
        raise UsageError(f"{description.origin}: no images were found in {tree.root}.{cause}")
    files = LabelFiles(images, tree.root)
    fitting = files.formats()
    if wanted is None and stated and "yolo" in fitting:
        wanted = "yolo"  # as YOLOv5 would read this YAML
    coco_files = find_coco_files(tree) if wanted in (None, "coco") else {}
    if coco_files:
        fitting["coco"] = next(iter(coco_files.values()))[0]
    if wanted is None:
        wanted = _only_format(fitting, files, description)
    elif wanted not in fitting and (fitting or wanted == "coco"):
        raise UsageError(f"{description.origin}: no {wanted} labels were found in {tree.root}.")
    if wanted == "coco":
        return _from_coco(coco_files, stated, tree, problems)

    reader, pairs = FILE_FORMATS[wanted], files.pair(wanted, problems)
    if not stated:
        unlabelled = files.unlabelled_folders(pairs)
        _report_left_out([image for image in images if image.parent in unlabelled], problems)
        stated = found_splits(
            [image for image in images if image.parent not in unlabelled], tree, problems
        )
    names = list(reader.names) or None
    if wanted == "yolo" and not description.names:
        names = _names_from_files([tree.root, *files.folders])
    return _Labelled(
        wanted,
        names,
        stated,
        lambda image: reader.read(pairs[image], problems) if image in pairs else Annotation(image),
    )


def _only_format(fitting: dict[str, Path], files: LabelFiles, description: Description) -> str:
    if len(fitting) > 1:
        found = " and ".join(f"{name} ({place})" for name, place in fitting.items())
        choices = " or ".join(f"--format {name}" for name in fitting)
        raise UsageError(f"{description.origin}: it has labels as {found}. Choose with {choices}.")
    if not fitting and not files.any_text():
        raise UsageError(
            f"{description.origin}: no labels were found in {description.root}. They belong "
            "beside the images, in a folder such as labels/ or Annotations/ beside images/, "
            "or in a COCO file."
        )
    return next(iter(fitting), "yolo")  # whose reader then says what is wrong with the text


def _from_coco(
    files: dict[str, list[Path]], stated: dict[str, list[Path]], tree: Tree, problems: Problems
) -> _Labelled:
    by_split, names = read_coco_files(files, tree, problems)
    annotations: dict[Path, Annotation] = {}
    # A file of all the images often lies beside the files that split them.
    if "train" in by_split and "val" in by_split:
        by_split.pop(UNSPLIT, None)
    for found in by_split.values():
        annotations.update(found)
    images = [image for listed in stated.values() for image in listed] if stated else tree.images
    _report_left_out([image for image in images if image not in annotations], problems)
    if stated:
        splits = {
            split: [image for image in listed if image in annotations]
            for split, listed in stated.items()
        }
    elif set(by_split) == {UNSPLIT}:
        splits = found_splits(list(annotations), tree, problems)
    else:
        splits = {split: list(found) for split, found in by_split.items()}
    return _Labelled("coco", names, splits, annotations.__getitem__)


def _report_left_out(images: list[Path], problems: Problems) -> None:
    for folder, count in Counter(image.parent for image in images).items():
        problems.warn(
            folder, f"no label file covers {count:,} of its images, so they are left out."
        )


def _names_from_files(folders: list[Path]) -> list[str] | None:
    found: dict[tuple[str, ...], Path] = {}
    for folder in dict.fromkeys(folders):
        for path in list_folder(folder):
            if fold(path.name) in NAME_FILES:
                lines = (line.strip() for line in read_text(path, MIB).split("\n"))
                found[tuple(unique_names(list(filter(None, lines)), path))] = path
    if len(found) > 1:
        first, second, *_ = found.values()
        raise InputError(first, f"its classes differ from those in {second}. Make them the same.")
    return list(next(iter(found), ())) or None
