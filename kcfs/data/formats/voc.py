"""Pascal VOC XML, which RSOD uses too. Corners are taken as written."""

from pathlib import Path
from xml.etree.ElementTree import Element

from kcfs.data.classes import class_name
from kcfs.data.formats.base import Annotation, FileFormat, Label, enclosing_box, rotated
from kcfs.data.formats.xml import is_difficult, number_in, parse_objects, parse_xml, stated_size
from kcfs.data.problems import Problems
from kcfs.support.errors import InputError


def _read(path: Path, problems: Problems) -> Annotation:
    if (root := parse_xml(path)).tag != "annotation":
        raise InputError(path, f"expected Pascal VOC's <annotation>, not <{root.tag}>.")
    labels = parse_objects(root, "object", _parse, path, problems)
    return Annotation(path, labels, stated_size=stated_size(root, "size/width", "size/height"))


def _parse(element: Element, line: int) -> Label:
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("the object has no <name>")
    corners = [number_in(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    label = Label(line, class_name(name), enclosing_box(corners), difficult=is_difficult(element))
    return rotated(label, _rotation(element))


def _rotation(element: Element) -> float:
    for attribute in element.iterfind("attributes/attribute"):
        if attribute.findtext("name", "").strip() == "rotation":
            return number_in(attribute, "value")
    return 0


def _fits(path: Path) -> bool:
    try:
        return parse_xml(path).tag == "annotation"
    except InputError:
        return True  # reading the file will report it


VOC = FileFormat(".xml", _fits, _read)
