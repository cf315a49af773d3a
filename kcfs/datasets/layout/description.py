"""What `--data` says: a dataset YAML, or just a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kcfs.datasets.classes import MAX_CLASSES, numbered_names, unique_names
from kcfs.datasets.formats import FORMAT_NAMES
from kcfs.datasets.imagery.images import is_image, is_layer
from kcfs.datasets.layout.download import Mirror, fetch
from kcfs.support.errors import InputError, UsageError, suggest
from kcfs.support.files import BUNDLED, MIB, fold, list_folder, read_text
from kcfs.support.yamls import find_yaml, read_yaml

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_KEYS = (*_SPLIT_KEYS, "path", "names", "nc", "format", "source", "mirror", "labels", "class_field")


@dataclass(frozen=True)
class Description:
    origin: Path
    root: Path
    names: list[str] | None = None
    format: str | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)  # folders, lists and COCO files
    layers: list[Path] = field(default_factory=list)
    class_field: str | None = None
    scene: Path | None = None  # if the dataset is this one image


def describe(data: str | Path, root: str | Path | None = None) -> Description:
    """`root` takes the place of a YAML's `path`."""
    given = Path(data).expanduser().resolve()
    if is_image(given) and not given.is_dir():
        if not given.is_file():
            raise UsageError(f"--data {data}: not found.")
        return Description(given, given.parent, scene=given)
    if not given.is_dir():
        return _from_yaml(find_yaml(data, "data", "--data"), root)
    yamls = [path for path in list_folder(given) if _is_dataset_yaml(path)]
    if len(yamls) > 1:
        listed = ", ".join(path.name for path in yamls)
        raise UsageError(f"{given}: it holds several dataset YAMLs ({listed}). Give one as --data.")
    if yamls:
        return _from_yaml(yamls[0], root, fallback=given)
    if root is not None:
        raise UsageError("--data-root says where a YAML's dataset lies, but --data is a folder.")
    return Description(given, given)


def class_names_in(data: str) -> list[str]:
    """A dataset YAML's class names, whether or not its dataset is present."""
    path = find_yaml(data, "data", "--data")
    return _class_names(read_yaml(path), path) or []


def _is_dataset_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and "names" in fold(read_text(path, MIB))


def _from_yaml(
    path: Path, given_root: str | Path | None, fallback: Path | None = None
) -> Description:
    content = {fold(str(key)): value for key, value in read_yaml(path).items()}
    entries = {
        split: [_as_path(entry) for entry in (value if isinstance(value, list) else [value])]
        for key, split in _SPLIT_KEYS.items()
        if (value := content.get(key))
    }
    if not entries and not content.keys() & {"path", "names"}:
        raise InputError(path, "a dataset YAML needs 'train' and 'val', or a 'path'.")
    # Exporters add keys of their own, so only a near miss of ours counts as a mistake.
    for key in content.keys() - set(_KEYS):
        if (hint := suggest(key, set(_KEYS) - content.keys(), closeness=0.8)).startswith("Did"):
            raise InputError(path, f"unknown key '{key}'. {hint}")
    label_format = content.get("format") and fold(str(content["format"]))
    if label_format and label_format not in FORMAT_NAMES:
        raise InputError(
            path, f"unknown format '{label_format}'. {suggest(label_format, FORMAT_NAMES)}"
        )
    names = _class_names(content, path)
    root = _find_root(content, entries, path, given_root, fallback)
    splits = {
        split: [found for entry in listed if (found := _locate(entry, root, path))]
        for split, listed in entries.items()
    }
    for split, listed in entries.items():
        # Exporters name a test split even when they wrote none.
        if len(splits[split]) < len(listed) and (split != "test" or splits[split]):
            missing = next(entry for entry in listed if not _locate(entry, root, path))
            raise InputError(path, f"'{split}' is {root / missing}, which does not exist.")
    layers = (
        content.get("labels")
        if isinstance(content.get("labels"), list)
        else [content.get("labels")]
    )
    return Description(
        path,
        root,
        names,
        label_format,
        {key: found for key, found in splits.items() if found},
        [root / _as_path(layer) for layer in layers or [] if is_layer(_as_path(layer))],
        str(content["class_field"]) if content.get("class_field") else None,
    )


def _find_root(
    content: dict[str, Any],
    entries: dict[str, list[Path]],
    yaml: Path,
    given: str | Path | None,
    fallback: Path | None,
) -> Path:
    stated = _as_path(content.get("path") or "")
    if given is not None:
        places = [Path(given).expanduser()]
    else:
        bases = (
            [BUNDLED, yaml.parent, Path()]
            if stated.parts and entries
            else [yaml.parent, BUNDLED, Path()]
        )
        places = [*([fallback] if fallback and entries else []), *(base / stated for base in bases)]
    folders = [place.resolve() for place in places if place.is_dir()]
    first = next(iter(entries.values()), [Path()])[0]
    for folder in folders:
        if _locate(first, folder, yaml):
            return folder
    if folders or fallback:
        return folders[0] if folders else yaml.parent
    if given is None and "mirror" in content:
        return fetch(Mirror.parse(content["mirror"], yaml)) / stated.name
    source = f" Get it from {content['source']}." if content.get("source") else ""
    raise UsageError(
        f"{yaml.name}: the dataset is not at {places[-1].resolve()}.{source} "
        "Put it there, or say where it is with --data-root."
    )


def _locate(entry: Path, root: Path, yaml: Path) -> Path | None:
    places = [root / entry]
    if entry.parts[:1] == ("..",):
        places.append(root.joinpath(*entry.parts[1:]))
    if entry.suffix.lower() == ".txt":
        places.append(yaml.parent / entry)
    # Not resolved: where `images` is a link, its labels are beside the link.
    return next((Path(os.path.normpath(place)) for place in places if place.exists()), None)


def _as_path(value: object) -> Path:
    return Path(str(value).replace("\\", "/")).expanduser()


def _class_names(content: dict[str, Any], path: Path) -> list[str] | None:
    names, count = content.get("names"), content.get("nc")
    if count is not None and not (isinstance(count, int) and 0 < count <= MAX_CLASSES):
        raise InputError(path, f"'nc' must be a whole number from 1 to {MAX_CLASSES:,}.")
    if names is None:
        return numbered_names(count) if count else None
    if isinstance(names, dict):
        by_id = {str(key): name for key, name in names.items()}
        if by_id.keys() != set(map(str, range(len(names)))):
            raise InputError(path, "the ids in 'names' must count from 0 without a gap.")
        names = [by_id[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not 0 < len(names) <= MAX_CLASSES:
        raise InputError(
            path, f"'names' must list 1 to {MAX_CLASSES:,} classes, such as [car, ship]."
        )
    if count not in (None, len(names)):
        raise InputError(path, f"'nc' is {count}, but 'names' lists {len(names)} classes.")
    if odd := [name for name in names if isinstance(name, bool | list | dict | None)]:
        raise InputError(path, f"YAML reads one of the 'names' as {odd[0]}. Put it in quotes.")
    return unique_names(names, path)
