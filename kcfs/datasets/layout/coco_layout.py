"""Finding a dataset's COCO files, and the images that they name."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from kcfs.datasets.formats.base import Annotation
from kcfs.datasets.formats.coco import fits_coco, read_coco
from kcfs.datasets.layout.listing import UNSPLIT, Tree, split_named
from kcfs.datasets.problems import Problems
from kcfs.support.errors import InputError
from kcfs.support.files import fold


def find_coco_files(tree: Tree) -> dict[str, list[Path]]:
    """The COCO files below a folder, by the split that their name or folder gives."""
    files = [path for path in tree.files if path.suffix.lower() == ".json" and fits_coco(path)]
    # COCO itself, and CVAT, put captions and key points beside the boxes.
    files = [path for path in files if fold(path.name).startswith("instances")] or files
    by_split = defaultdict(list)
    for path in files:
        named = next(filter(None, map(split_named, re.split(r"[\W_]", path.stem))), None)
        by_split[named or tree.split_of(path) or UNSPLIT].append(path)
    return dict(by_split)


def read_coco_files(
    files: dict[str, list[Path]], tree: Tree, problems: Problems
) -> tuple[dict[str, dict[Path, Annotation]], list[str]]:
    """Each split's annotations by image, and the class names."""
    splits: dict[str, dict[Path, Annotation]] = {split: {} for split in files}
    names: list[str] = []
    for split, file in ((name, path) for name, listed in files.items() for path in listed):
        try:
            content = read_coco(file, problems)
        except InputError as error:
            problems.add(error)
            continue
        names += content.names
        for file_name, annotation in content.images:
            found = _candidates(PurePosixPath(file_name.replace("\\", "/")), file, split, tree)
            if not found:
                problems.error(file, f"there is no image '{file_name}' in {tree.root}.")
            elif len(found) > 1:
                problems.error(file, f"'{file_name}' fits both {found[0]} and {found[1]}.")
            elif (earlier := splits[split].setdefault(found[0], annotation)) is not annotation:
                problems.error(file, f"{found[0]} is already labelled in {earlier.file}.")
    return splits, list(dict.fromkeys(names))


def _candidates(reference: PurePosixPath, file: Path, split: str, tree: Tree) -> list[Path]:
    # Exporters write paths from their own servers, so the name alone may have to do.
    found = tree.matching(reference) or tree.named(reference)
    exact = {Path(os.path.normpath(base / reference)) for base in (file.parent, tree.root)}
    for preferred in (
        lambda path: path in exact,
        lambda path: tree.split_of(path) == split,
        lambda path: path.is_relative_to(file.parent),
        lambda path: path.name == reference.name,
    ):
        if len(found) > 1:
            found = list(filter(preferred, found)) or found
    return found
