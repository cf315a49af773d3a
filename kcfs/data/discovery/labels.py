"""Finding a dataset's labels, and recognising their format."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from kcfs.data.classes import unique_names
from kcfs.data.discovery.coco import find_coco_files, read_coco_files
from kcfs.data.discovery.config import DatasetConfig
from kcfs.data.discovery.listing import UNSPLIT, FileTree, SplitPaths, found_splits, stated_splits
from kcfs.data.discovery.pairing import NAME_FILES, LabelFiles
from kcfs.data.formats import FILE_FORMATS
from kcfs.data.formats.base import Annotation, Annotations
from kcfs.data.problems import Problems
from kcfs.io.images import RASTER_SUFFIXES, is_layer, is_raster
from kcfs.io.scenes import ImageFile, Scene
from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import MIB, fold_name, list_folder, read_text

_UNLABELLED = "no label file covers {count:,} of its images, so they are left out."


@dataclass(frozen=True)
class FoundLabels:
    """A dataset's label format, class names and images by split, and a reader of labels."""

    format: str
    names: list[str] | None
    splits: SplitPaths
    annotate: Callable[[Path], Annotation]
    drawn: Collection[Path] = ()  # the rasters that a layer's features lie on
    bare: Collection[Path] = ()  # those beside them without any, which may or may not be labelled


def find_labels(
    config: DatasetConfig, chosen: str | None, tree: FileTree, problems: Problems
) -> FoundLabels:
    """Finds a dataset's images and labels, in the `chosen` format or else the one recognised."""
    config = replace(config, format=chosen)
    entries = [entry for listed in config.splits.values() for entry in listed]
    if entries and all(entry.suffix.lower() == ".json" for entry in entries):
        return _from_coco(config.splits, {}, tree, problems)
    stated = stated_splits(config, tree, problems)
    images = [image for listed in stated.values() for image in listed] if stated else tree.images
    if config.scene:
        images = [config.scene]
    if not images:
        cause = f" {problems.found[0]}" if problems.found else ""
        raise UsageError(f"{config.origin}: no images were found in {tree.root}.{cause}")
    files = LabelFiles(images, tree.root)
    fitting = files.formats()
    drawn = _read_layers(config, images, tree, problems)
    coco_files = find_coco_files(tree) if chosen in (None, "coco") and not config.scene else {}
    if drawn and coco_files and not config.layers:
        raise UsageError(
            f"{config.origin}: it has labels as coco and as gis. "
            "Choose with --format coco or --format gis."
        )
    if config.scene:  # no list in its folder may assign a single image to a split
        stated = {UNSPLIT: images}
    own_files = drawn and any(files.pair(name, Problems()).keys() & set(images) for name in fitting)
    if chosen == "gis" or config.layers or (drawn and not own_files):
        return _from_layers(drawn, images, stated, tree, problems)
    if chosen is None and config.splits and "yolo" in fitting:
        chosen = "yolo"  # as YOLOv5 would read this YAML
    if coco_files and chosen in (None, "coco"):
        fitting["coco"] = next(iter(coco_files.values()))[0]
    chosen = _settle_format(chosen, fitting, files, config)
    if chosen == "coco":
        return _from_coco(coco_files, stated, tree, problems)
    return _from_files(chosen, files, drawn, images, stated, config, tree, problems)


def _from_files(
    label_format: str,
    files: LabelFiles,
    drawn: Annotations,
    images: list[Path],
    stated: SplitPaths,
    config: DatasetConfig,
    tree: FileTree,
    problems: Problems,
) -> FoundLabels:
    """Labels from one file per image. GIS layers label the rasters that have no such file."""
    reader = FILE_FORMATS[label_format]
    pairs = files.pair(label_format, problems)
    if image := min(drawn.keys() & pairs.keys(), default=None):
        raise UsageError(
            f"{image}: both {pairs[image].name} and {drawn[image].file.name} label it. "
            f"Choose with --format {label_format} or --format gis."
        )
    if not stated:
        unlabelled = files.unlabelled_folders(pairs) - {image.parent for image in drawn}
        problems.warn_per_folder((one for one in images if one.parent in unlabelled), _UNLABELLED)
        usable = [image for image in images if image.parent not in unlabelled]
        stated = found_splits(usable, tree, problems)
    names = list(reader.names) or None
    if label_format == "yolo" and not config.names:
        names = _names_from_files([tree.root, *files.folders])

    def annotate(image: Path) -> Annotation:
        if image in pairs:
            return reader.read(pairs[image], problems)
        return drawn.get(image, Annotation(image))

    formats = f"{label_format} and gis" if drawn else label_format
    return FoundLabels(formats, names, stated, annotate, drawn.keys())


def _read_layers(
    config: DatasetConfig, images: list[Path], tree: FileTree, problems: Problems
) -> Annotations:
    """The labels from the layers that were named or, failing that, found beside the rasters."""
    layers = config.layers
    may_search = not layers and config.format in (None, "gis")
    if may_search and any(image.suffix.lower() in RASTER_SUFFIXES for image in images):
        layers = list(filter(is_layer, list_folder(tree.root) if config.scene else tree.files))
    if not layers:
        return {}
    from kcfs.data.formats.gis import read_layers  # GDAL is slow to import

    return read_layers(layers, images, config.class_field, bool(config.layers), problems)


def _from_layers(
    drawn: Annotations, images: list[Path], stated: SplitPaths, tree: FileTree, problems: Problems
) -> FoundLabels:
    if not drawn:
        raise UsageError(
            f"No layer in {tree.root} lies on a georeferenced image. Name one with --labels."
        )
    bare = set() if stated else {one for one in images if one not in drawn and _is_mapped(one)}
    usable = [image for image in images if image in drawn or image in bare]
    if not stated:
        left_out = [one for one in images if one not in drawn and one not in bare]
        problems.warn_per_folder(left_out, _UNLABELLED)
    splits = stated or found_splits(usable, tree, problems)
    return FoundLabels(
        "gis", None, splits, lambda image: drawn.get(image, Annotation(image)), drawn.keys(), bare
    )


def _is_mapped(image: Path) -> bool:
    return is_raster(image) and Scene(ImageFile(image)).georeference is not None


def _settle_format(
    chosen: str | None, fitting: dict[str, Path], files: LabelFiles, config: DatasetConfig
) -> str:
    if chosen and chosen not in fitting and (fitting or chosen == "coco"):
        raise UsageError(f"{config.origin}: no {chosen} labels were found in {config.root}.")
    if chosen:
        return chosen
    if len(fitting) > 1:
        found = " and ".join(f"{name} ({place})" for name, place in fitting.items())
        choices = " or ".join(f"--format {name}" for name in fitting)
        raise UsageError(f"{config.origin}: it has labels as {found}. Choose with {choices}.")
    if not fitting and not files.any_text():
        raise UsageError(
            f"{config.origin}: no labels were found in {config.root}. They belong "
            "beside the images, in a folder such as labels/ or Annotations/ beside images/, "
            "or in a COCO file. For a raster, name its layer with --labels."
        )
    return next(iter(fitting), "yolo")  # the YOLO reader then says what is wrong with the text


def _from_coco(
    files: SplitPaths, stated: SplitPaths, tree: FileTree, problems: Problems
) -> FoundLabels:
    by_split, names = read_coco_files(files, tree, problems)
    annotations: Annotations = {}
    # A file of all the images often lies beside the files that split them.
    if "train" in by_split and "val" in by_split:
        by_split.pop(UNSPLIT, None)
    for found in by_split.values():
        annotations.update(found)
    images = [image for listed in stated.values() for image in listed] if stated else tree.images
    problems.warn_per_folder((image for image in images if image not in annotations), _UNLABELLED)
    if stated or set(by_split) == {UNSPLIT}:
        listed = stated or found_splits(list(annotations), tree, problems)
        splits = {split: [one for one in listed[split] if one in annotations] for split in listed}
    else:
        splits = {split: list(found) for split, found in by_split.items()}
    return FoundLabels("coco", names, splits, annotations.__getitem__)


def _names_from_files(folders: list[Path]) -> list[str] | None:
    found: dict[tuple[str, ...], Path] = {}
    for folder in dict.fromkeys(folders):
        for path in list_folder(folder):
            if fold_name(path.name) in NAME_FILES:
                lines = (line.strip() for line in read_text(path, MIB).split("\n"))
                found[tuple(unique_names(list(filter(None, lines)), path))] = path
    if len(found) > 1:
        first, second, *_ = found.values()
        raise InputError(first, f"its classes differ from those in {second}. Make them the same.")
    return list(next(iter(found), ())) or None
