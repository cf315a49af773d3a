"""Finding each image's label file, and the format that those files have."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from kcfs.data.discovery.split_names import parse_name
from kcfs.data.formats import FILE_FORMATS
from kcfs.data.problems import Problems
from kcfs.io.images import is_image
from kcfs.support.files import fold_name, list_folder

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_IMAGE_FOLDER = re.compile(r"images?|imgs?|jpegimages|allimages|positive image set")
_LABEL_FOLDER = re.compile(r"labels?|annotations?|xmls?|labeltxt.*|ground truth")
_BACKGROUND_FOLDER = re.compile(r"neg|negatives?|negative image set|backgrounds?")
_NOT_LABELS = re.compile(r"classes|trainval|readme.*|licen[cs]e.*")
_FILES_TRIED = 20


class LabelFiles:
    """The label files that lie beside some images, or in a folder parallel to theirs."""

    def __init__(self, images: Iterable[Path], root: Path) -> None:
        self._list = cache(list_folder)
        self._named_for_labels = cache(self._find_named_for_labels)
        self._label_children = cache(self._find_label_children)
        self._root = root
        self._images: dict[Path, list[Path]] = defaultdict(list)
        for image in images:
            self._images[image.parent].append(image)
        self._stems = {fold_name(one.stem) for listed in self._images.values() for one in listed}
        self._places = {folder: self._label_folders(folder) for folder in self._images}
        self.folders = list(dict.fromkeys(chain(*self._places.values())))
        self._formats = {
            (place, suffix): self._recognise(place, suffix)
            for place in self.folders
            for suffix in sorted({kind.suffix for kind in FILE_FORMATS.values()})
        }

    def formats(self) -> dict[str, Path]:
        """Each format that was recognised, with a folder that has it."""
        return {name: place for (place, _), name in self._formats.items() if name}

    def any_text(self) -> bool:
        """Whether any label folder has a .txt file that could hold labels."""
        return any(self._label_files(place, ".txt") for place in self.folders)

    def pair(self, label_format: str, problems: Problems) -> dict[Path, Path]:
        """Maps images to their label files. An image that has none is background."""
        suffix = FILE_FORMATS[label_format].suffix
        formats = {place: self._formats[place, suffix] for place in self.folders}
        usable = [place for place in self.folders if formats[place] in (label_format, None)]
        if recognised := {place for place in usable if formats[place]}:
            # Files of no known format beside ones that have it are other data, as in RSOD.
            for places in self._places.values():
                if recognised & set(places):
                    places[:] = [place for place in places if place in recognised]
        files = {place: _by_stem(self._label_files(place, suffix)) for place in usable}
        owners: dict[Path, list[Path]] = defaultdict(list)
        for folder, places in self._places.items():
            indexes = [files[place] for place in places if place in files]
            # Images outside the splits own their labels too, which are then no orphans.
            for image in filter(is_image, self._list(folder)):
                found = [file for by_stem in indexes for file in _named_as(image, by_stem)]
                apart = [file for file in found if file.parent != folder] or found
                if len(apart) > 1:
                    cause = f"both {apart[0]} and {apart[1]} label it. Move one away."
                    problems.error(image, cause)
                for file in apart[:1]:
                    owners[file].append(image)
        self._report_orphans(files, problems)
        for file, images in owners.items():
            if len(images) > 1:
                problems.error(file, f"it fits both {images[0]} and {images[1]}. Rename one image.")
        return {image: file for file, images in owners.items() for image in images}

    def unlabelled_folders(self, pairs: dict[Path, Path]) -> set[Path]:
        """Image folders that show no sign of having been labelled: previews, masks, test sets."""
        folders = self._images.keys() - {image.parent for image in pairs}
        return {one for one in folders if not _BACKGROUND_FOLDER.fullmatch(fold_name(one.name))}

    def _report_orphans(self, files: dict[Path, dict[str, list[Path]]], problems: Problems) -> None:
        stems: dict[Path, set[str]] = defaultdict(set)
        for folder, places in self._places.items():
            for place in places:
                stems[place] |= self._image_stems(folder)
        for place, by_stem in files.items():
            for stem, (file, *_) in by_stem.items():
                if place in stems and stem not in stems[place]:
                    problems.warn(file, "no image has this name, so its labels are not used.")

    def _image_stems(self, folder: Path) -> set[str]:
        return {fold_name(path.stem) for path in self._list(folder) if is_image(path)}

    def _label_folders(self, folder: Path) -> list[Path]:
        apart = list(self._beside_images(folder)) or self._beside_split(folder)
        return list(dict.fromkeys([folder, *apart]))

    def _beside_images(self, folder: Path) -> Iterator[Path]:
        """The label folders beside an ancestor of `folder` with a name such as images."""
        parts = folder.parts
        folded = map(fold_name, parts)
        depths = [depth for depth, part in enumerate(folded) if _IMAGE_FOLDER.fullmatch(part)]
        # Above the dataset's own folder only the last such name counts, as in YOLOv5.
        for depth in [depth for depth in depths if depth >= len(self._root.parts)] or depths[-1:]:
            rest = _without_image_folders(parts[depth + 1 :])
            for sibling in self._label_children(Path(*parts[:depth])):
                for base in (sibling, *self._label_children(sibling)):
                    if mirrored := self._descend(base, rest):
                        yield mirrored
                    elif depth >= len(self._root.parts) and self._is_flat(base):
                        yield base

    def _beside_split(self, folder: Path) -> list[Path]:
        """The label folders for a name like train_images: train_labels, labels/train or labels."""
        parts = folder.parts
        for depth in reversed(range(min(len(self._root.parts), len(parts) - 1), len(parts))):
            name = parse_name(parts[depth])
            if name.holds != "images" and not name.split:
                continue
            parent = Path(*parts[:depth])
            rest = _without_image_folders(parts[depth + 1 :])
            words = name.words or parse_name(parent.name).words
            twins = self._named_for_labels(parent).get(words, [])
            general = self._label_children(parent) if depth >= len(self._root.parts) else []
            for found in (
                [self._descend(twin, rest) for twin in twins],
                [self._descend(base, [parts[depth], *rest]) for base in general],
                [base for base in general if not name.subject and not rest and self._is_flat(base)],
            ):
                if any(found):
                    return list(filter(None, found))
        return []

    def _is_flat(self, folder: Path) -> bool:
        return not any(map(Path.is_dir, self._list(folder)[:_FILES_TRIED]))

    def _find_named_for_labels(self, folder: Path) -> dict[tuple[str, ...], list[Path]]:
        """The sub-folders with names such as train_labels, by their other words."""
        found = defaultdict(list)
        for path in self._list(folder):
            if (name := parse_name(path.name)).holds == "labels" and path.is_dir():
                found[name.words].append(path)
        return found

    def _find_label_children(self, folder: Path) -> list[Path]:
        named = (one for one in self._list(folder) if _LABEL_FOLDER.fullmatch(fold_name(one.name)))
        return [path for path in named if path.is_dir()]

    def _descend(self, folder: Path, parts: list[str]) -> Path | None:
        for part in parts:
            if not (folder / part).is_dir():
                part = self._mirror(folder, part)
            folder /= part
            if not folder.is_dir():
                return None
        return folder

    def _mirror(self, folder: Path, part: str) -> str:
        """The name in `folder` that is `part` in another letter case, or spelling of a split."""
        names = [path.name for path in self._list(folder)]
        alike = [name for name in names if fold_name(name) == fold_name(part)]
        if not alike and (parsed := parse_name(part)).split:
            folders = [name for name in names if (folder / name).is_dir()]
            alike = [name for name in folders if parse_name(name).words == parsed.words]
        return alike[0] if alike else part

    def _label_files(self, folder: Path, suffix: str) -> list[Path]:
        images = self._image_stems(folder)

        def is_label(path: Path) -> bool:
            if (stem := fold_name(path.stem)) in images or stem in self._stems:
                return True
            return not (_NOT_LABELS.fullmatch(stem) or (images and parse_name(path.stem).split))

        return [one for one in self._list(folder) if one.suffix.lower() == suffix and is_label(one)]

    def _recognise(self, folder: Path, suffix: str) -> str | None:
        formats = {name: format for name, format in FILE_FORMATS.items() if format.suffix == suffix}
        votes: Counter[str] = Counter()
        for path in self._label_files(folder, suffix):
            votes.update([name for name, format in formats.items() if format.fits(path)][:1])
            if votes.total() == _FILES_TRIED:
                break
        return votes.most_common(1)[0][0] if votes else None


def _without_image_folders(parts: Iterable[str]) -> list[str]:
    return [part for part in parts if not _IMAGE_FOLDER.fullmatch(fold_name(part))]


def _by_stem(files: list[Path]) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for file in files:
        index[fold_name(file.stem)].append(file)
    return index


def _named_as(image: Path, by_stem: dict[str, list[Path]]) -> list[Path]:
    found = by_stem.get(fold_name(image.stem), [])
    return [file for file in found if file.stem == image.stem] or found
