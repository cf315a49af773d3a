"""XML files with one element to an object."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from kcfs.data.formats.base import MAX_LABEL_BYTES, Label
from kcfs.data.formats.rows import number
from kcfs.data.problems import Problems
from kcfs.support.errors import InputError
from kcfs.support.files import read_bytes

MAX_DEPTH = 32
EMPTY = "annotation"  # the root of an empty file
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def parse_objects(
    root: Element, tag: str, parse: Callable[[Element, int], Label], path: Path, problems: Problems
) -> list[Label]:
    """Parses each `tag` element with `parse`, whose ValueError becomes that line's problem."""
    labels = []
    for element in root.iter(tag):
        line = int(element.attrib["line"])
        try:
            labels.append(parse(element, line))
        except ValueError as error:
            problems.error(path, f"{error}.", line)
    return labels


def stated_size(root: Element, width: str, height: str) -> tuple[float, float] | None:
    """The image size in the `width` and `height` tags, or None unless both hold numbers."""
    try:
        return number_in(root, width), number_in(root, height)
    except ValueError:
        return None


def number_in(element: Element, tag: str) -> float:
    """The number in a child element, with a decimal point or comma. Raises ValueError if none."""
    if (text := element.findtext(tag)) is None:
        raise ValueError(f"the object has no <{tag}>")
    return number(text.strip().replace(",", "."))


def is_difficult(element: Element) -> bool:
    """Whether an object's <difficult> flag is set. A missing flag is false."""
    if (flag := element.findtext("difficult", "").strip()).lower() not in _FLAGS:
        raise ValueError(f"<difficult> must be 0 or 1, not {flag!r}")
    return _FLAGS[flag.lower()]


def parse_xml(path: Path) -> Element:
    """Parses a file into a tree with lower-case tags, and a `line` attribute on each element."""
    parser = expat.ParserCreate()
    builder = TreeBuilder()
    depth = 0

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

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = lambda *_: refuse("XML entities are not expanded. Write their text.")
    content = read_bytes(path, MAX_LABEL_BYTES)
    if not content.strip():
        return Element(EMPTY)
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        cause = f"not valid XML: {expat.ErrorString(error.code)}."
        raise InputError(path, cause, error.lineno) from error
    except (LookupError, ValueError) as error:
        raise InputError(path, f"{error}. Save it as UTF-8.") from error
    return builder.close()
