"""COCO JSON: one file for many images, with boxes as left, top, width and height."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kcfs.data.classes import class_name
from kcfs.data.formats.base import Annotation, Label, enclosing_box, rotated
from kcfs.data.formats.rows import class_id, number
from kcfs.data.problems import Problems
from kcfs.data.sample import CocoIds
from kcfs.support.errors import InputError
from kcfs.support.files import MIB, read_text

MAX_BYTES = 1024 * MIB
_SECTION = re.compile(rb'"(?:images|annotations)"\s*:\s*\[')
_SECTIONS = {"images", "annotations", "categories"}
_CATEGORY_KEYS = {"id", "name"}
_IMAGE_KEYS = {"id", "file_name", "width", "height"}
_OBJECT_KEYS = {"image_id", "category_id", "bbox", "segmentation", "iscrowd", "difficult"}
_CVAT_KEYS = {"attributes", "rotation"}
_USED_KEYS = _SECTIONS | _CATEGORY_KEYS | _IMAGE_KEYS | _OBJECT_KEYS | _CVAT_KEYS


def fits_coco(path: Path) -> bool:
    """Whether a file's first MiB has an "images" or "annotations" list."""
    with path.open("rb") as file:
        return bool(_SECTION.search(file.read(MIB).replace(b"\0", b"")))


def read_coco(path: Path, problems: Problems) -> tuple[list[str], list[tuple[str, Annotation]]]:
    """A COCO file's class names in the order of their ids, and each `file_name` with its labels."""
    content = _load(path)
    categories: dict[int, str] = {}
    images: dict[str, tuple[str, Annotation]] = {}
    ids: dict[str, int] = {}

    def add_category(entry: dict[str, Any]) -> None:
        key = class_id(str(entry["id"]))
        name = class_name(entry["name"])
        if categories.setdefault(key, name) != name:
            raise ValueError(f"id {key} is also that of '{categories[key]}'")
        ids[name] = key

    def add_image(entry: dict[str, Any]) -> None:
        if (key := _image_key(entry["id"])) in images:
            raise ValueError(f"id {key} is also that of {images[key][0]}")
        width, height = (number(str(entry.get(side) or 0)) for side in ("width", "height"))
        annotation = Annotation(path, stated_size=(width, height), coco=CocoIds(entry["id"], ids))
        images[key] = str(entry["file_name"]), annotation

    def add_object(entry: dict[str, Any]) -> None:
        image = _image_key(entry["image_id"])
        category = class_id(str(entry["category_id"]))
        if image not in images:
            raise ValueError(f"image_id {image} is not among the images")
        if category not in categories:
            raise ValueError(f"category_id {category} is not among the categories")
        difficult, crowd = (entry.get(flag) in (1, "1") for flag in ("difficult", "iscrowd"))
        name = categories[category]
        label = Label(None, name, _box(entry), difficult=difficult, crowd=crowd and not difficult)
        images[image][1].labels.append(_turned(label, entry))

    readers = {"categories": add_category, "images": add_image, "annotations": add_object}
    for section, add in readers.items():
        for index, entry in _entries(content, section, path):
            try:
                add(entry)
            except KeyError as error:
                problems.error(path, f"{section}[{index}] has no {error}.")
            except (TypeError, ValueError) as error:
                problems.error(path, f"{section}[{index}]: {error}.")
    return [categories[key] for key in sorted(categories)], list(images.values())


def _load(path: Path) -> Any:
    def slim(entry: dict[str, Any]) -> dict[str, Any]:
        # Outlines are most of a large file, and go as soon as their box is known.
        unused = "segmentation" if entry.get("bbox") and not _rotation(entry) else None
        return {key: entry[key] for key in entry if key in _USED_KEYS and key != unused}

    try:
        return json.loads(read_text(path, MAX_BYTES), object_hook=slim)
    except json.JSONDecodeError as error:
        raise InputError(path, f"not valid JSON: {error.msg}.", error.lineno) from error
    except (RecursionError, ValueError) as error:
        raise InputError(path, "nested too deeply, or a number is too long.") from error


def _entries(content: object, section: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    absent: object = [] if section == "annotations" else None  # as in test sets
    entries = content.get(section, absent) if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(path, f"a COCO file needs '{section}': a list of objects.")
    return enumerate(entries)


def _image_key(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _rotation(entry: dict[str, Any]) -> object:
    attributes = entry.get("attributes")
    return attributes.get("rotation") if isinstance(attributes, dict) else None


def _turned(label: Label, entry: dict[str, Any]) -> Label:
    """Applies CVAT's rotation. It writes a box as it was before, but outlines and masks after."""
    degrees = number(str(_rotation(entry) or 0))
    if not degrees % 360 or isinstance(entry.get("segmentation"), dict):
        return label
    outline = _outline(entry)
    # Converters write the box's own corners as an outline, which then cannot be a turned one.
    is_box = len({*outline[::2]}) == len({*outline[1::2]}) == 2
    if not outline or (is_box and degrees % 90):
        return rotated(label, degrees)
    return label._replace(box=enclosing_box(outline), quad=tuple(outline))


def _outline(entry: dict[str, Any]) -> list[float]:
    """The x, y pairs of all an object's polygons."""
    polygons = entry.get("segmentation")
    if not isinstance(polygons, list):
        return []
    values = [number(str(value)) for polygon in polygons for value in polygon]
    if len(values) % 2:
        raise ValueError("segmentation must hold x, y pairs")
    return values


def _box(entry: dict[str, Any]) -> tuple[float, float, float, float]:
    if not entry.get("bbox") and (outline := _outline(entry)):
        return enclosing_box(outline)
    if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
        raise ValueError("bbox must be [left, top, width, height]")
    left, top, width, height = (number(str(value)) for value in entry["bbox"])
    if min(width, height) < 0:
        raise ValueError("the width or height is negative")
    return left, top, left + width, top + height
