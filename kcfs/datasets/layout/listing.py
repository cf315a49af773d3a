"""Which images a dataset has, and in which splits."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from kcfs.datasets.imagery.images import is_image
from kcfs.datasets.layout.description import Description
from kcfs.datasets.problems import Problems
from kcfs.support.files import MIB, fold, read_text, walk

UNSPLIT = "all"
MAX_LIST_BYTES = 256 * MIB
_SPLIT_NAME = re.compile(r"(?:obj_)?(train|val|test)(?:ing|id|idation)?(?:\d{4}|_data|_?set)?")


def split_named(name: str) -> str | None:
    """The split that a folder or a list file of this name holds."""
    match = _SPLIT_NAME.fullmatch(fold(name))
    return match[1] if match else None


class Tree:
    """The files below a dataset's folder, listed only if they are needed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.root))

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if is_image(path)]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            index[fold(path.name)].append(path)
            index[fold(path.stem)].append(path)
        return index

    def name(self, path: Path) -> str:
        """An image's id."""
        inside = path.parts[: len(self.root.parts)] == self.root.parts
        return "/".join(path.parts[len(self.root.parts) :]) if inside else path.as_posix()

    def named(self, reference: PurePosixPath) -> list[Path]:
        """The images with a reference's file name or stem, in any folder."""
        return self._by_name.get(fold(reference.name), [])

    def matching(self, reference: PurePosixPath) -> list[Path]:
        """Those of `named` whose folders agree with the reference's as far as both are known."""
        wanted = fold(reference.as_posix()).split("/")[-2::-1]
        return [
            path
            for path in self.named(reference)
            if all(map(str.__eq__, wanted, fold(self.name(path)).split("/")[-2::-1]))
        ]

    def split_of(self, path: Path) -> str | None:
        return next(filter(None, map(split_named, self.name(path).split("/")[:-1])), None)


def stated_splits(
    description: Description, tree: Tree, problems: Problems
) -> dict[str, list[Path]]:
    """The images of the folders and list files that a YAML names."""
    return {
        split: list(
            dict.fromkeys(image for entry in entries for image in _expand(entry, tree, problems))
        )
        for split, entries in description.splits.items()
    }


def found_splits(images: list[Path], tree: Tree, problems: Problems) -> dict[str, list[Path]]:
    """Splits a folder's images as its list files say, or else as its sub-folders' names do."""
    splits: dict[str, list[Path]] = defaultdict(list)
    known = set(images)
    for split, file in _list_files(tree).items():
        splits[split] = _read_list(file, tree, problems, known)
    if not splits:
        for image in images:
            splits[tree.split_of(image) or UNSPLIT].append(image)
        splits.pop(UNSPLIT, None)
    placed = {image for listed in splits.values() for image in listed}
    if rest := [image for image in images if image not in placed]:
        if not splits.keys() - {"train"}:
            return {UNSPLIT: images}
        if "train" not in splits:
            return {"train": rest, **splits}
        problems.warn(rest[0], f"in no split, so left out ({len(rest):,} such images).")
    return dict(splits)


def _list_files(tree: Tree) -> dict[str, Path]:
    lists = {
        split_named(path.stem) or fold(path.stem): path
        for path in tree.files
        if path.suffix.lower() == ".txt"
        and (split_named(path.stem) or fold(path.stem) == "trainval")
        and (path.parent == tree.root or fold(path.parent.name) in ("main", "imagesets"))
        and not tree.named(PurePosixPath(path.stem))  # else it is that image's label file
    }
    if (both := lists.pop("trainval", None)) and "val" not in lists:
        lists["train"] = both
    return lists


def _expand(entry: Path, tree: Tree, problems: Problems) -> list[Path]:
    if entry.is_dir():
        return [path for path in walk(entry) if is_image(path)]
    return [entry] if is_image(entry) else _read_list(entry, tree, problems)


def _read_list(
    file: Path, tree: Tree, problems: Problems, among: set[Path] | None = None
) -> list[Path]:
    images: dict[Path, None] = {}
    for line, raw in enumerate(read_text(file, MAX_LIST_BYTES).split("\n"), start=1):
        text = raw.strip().strip('"').replace("\\", "/")
        if not text or text.startswith("#"):
            continue
        bases = [file.parent, tree.root] if text.startswith("./") else [tree.root, file.parent]
        places = (Path(os.path.normpath(base / text)) for base in bases)
        exact = next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113
        found = [exact] if exact else tree.matching(PurePosixPath(text))
        if len(found) > 1 and among is not None:
            found = [path for path in found if path in among] or found
        # HRSC2016 holds each image once more, in Train/ or Test/.
        found = [path for path in found if "FullDataSet" in path.parts] or found
        if len(found) == 1:
            images[found[0]] = None
        elif found:
            problems.error(file, f"'{text}' fits both {found[0]} and {found[1]}.", line)
        else:
            problems.error(file, f"there is no image '{text}' in {tree.root}.", line)
    return list(images)
