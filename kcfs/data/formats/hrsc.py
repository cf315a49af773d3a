"""HRSC2016 XML (Liu et al., 2017). As in published scores, every type is the one class `ship`."""

import math
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kcfs.data.formats.base import Annotation, FileFormat, Label, enclosing_box
from kcfs.data.formats.xml import (
    EMPTY,
    is_difficult,
    number_in,
    parse_objects,
    parse_xml,
    stated_size,
)
from kcfs.data.problems import Problems
from kcfs.structures.rboxes import rboxes_to_quads
from kcfs.support.errors import InputError

_ROOT = "hrsc_image"


def _read(path: Path, problems: Problems) -> Annotation:
    root = parse_xml(path)
    if root.tag != _ROOT and (root.tag != EMPTY or len(root)):
        raise InputError(path, f"expected HRSC2016's <HRSC_Image>, not <{root.tag}>.")
    size = stated_size(root, "img_sizewidth", "img_sizeheight")
    labels = parse_objects(root, "hrsc_object", _parse, path, problems)
    return Annotation(path, labels, stated_size=size)


def _parse(element: Element, line: int) -> Label:
    rbox = [number_in(element, f"mbox_{tag}") for tag in ("cx", "cy", "w", "h", "ang")]
    if abs(rbox[4]) > 2 * math.pi:
        raise ValueError(f"<mbox_ang> must be in radians, and {rbox[4]:g} looks like degrees")
    extremes = quad = rboxes_to_quads(np.array([rbox])).flatten().tolist()
    with suppress(ValueError):  # its upright box is tighter than the one around the corners
        extremes = [number_in(element, f"box_{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    return Label(line, "ship", enclosing_box(extremes), quad, is_difficult(element))


def _fits(path: Path) -> bool:
    try:
        return parse_xml(path).tag == _ROOT
    except InputError:
        return False


HRSC = FileFormat(".xml", _fits, _read, ("ship",))
