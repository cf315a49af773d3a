"""Pascal VOC XML, which RSOD uses too. Corners are taken as written."""

from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from kcfs.datasets.formats.base import (
    MAX_LABEL_BYTES,
    Annotation,
    FileFormat,
    Label,
    class_name,
    enclosing_box,
)
from kcfs.datasets.formats.rows import number
from kcfs.datasets.sample import Problems
from kcfs.support.errors import InputError
from kcfs.support.files import read_bytes

MAX_DEPTH = 32
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def _read(path: Path, problems: Problems) -> Annotation:
    root, annotation = _parse_xml(path), Annotation(path)
    if root.tag != "annotation":
        raise InputError(path, f"expected Pascal VOC's <annotation>, not <{root.tag}>.")
    with suppress(ValueError):  # the real size is used anyway
        annotation.stated_size = _number(root, "size/width"), _number(root, "size/height")
    for element in root.iter("object"):
        line = int(element.attrib["line"])
        try:
            annotation.labels.append(_parse_object(element, line))
        except ValueError as error:
            problems.error(path, f"{error}.", line)
    return annotation


def _parse_object(element: Element, line: int) -> Label:
    name, flag = (element.findtext(tag, "").strip() for tag in ("name", "difficult"))
    if not name:
        raise ValueError("the object has no <name>")
    if flag.lower() not in _FLAGS:
        raise ValueError(f"<difficult> must be 0 or 1, not {flag!r}")
    corners = [_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    return Label(line, class_name(name), enclosing_box(corners), difficult=_FLAGS[flag.lower()])


def _number(element: Element, tag: str) -> float:
    if (text := element.findtext(tag)) is None:
        raise ValueError(f"the object has no <{tag}>")
    return number(text.strip().replace(",", "."))


def _parse_xml(path: Path) -> Element:
    """A tree with lower-case tags, in which each element knows its line."""
    parser, builder, depth = expat.ParserCreate(), TreeBuilder(), 0

    def refuse(cause: str) -> NoReturn:
        raise InputError(path, cause, parser.CurrentLineNumber)

    def start(tag: str, _attributes: object) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            refuse(f"nested deeper than the limit of {MAX_DEPTH} levels.")
        builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = lambda *_: refuse("XML entities are not expanded. Write their text.")
    content = read_bytes(path, MAX_LABEL_BYTES)
    if not content.strip():
        return Element("annotation")
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        cause = f"not valid XML: {expat.ErrorString(error.code)}."
        raise InputError(path, cause, error.lineno) from error
    except (LookupError, ValueError) as error:
        raise InputError(path, f"{error}. Save it as UTF-8.") from error
    return builder.close()


def _fits(path: Path) -> bool:
    try:
        return _parse_xml(path).tag == "annotation"
    except InputError:
        return True  # reading the file will report it


VOC = FileFormat(".xml", _fits, _read)
