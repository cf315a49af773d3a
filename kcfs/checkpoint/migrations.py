"""Bringing the content of older checkpoints, and of exports' metadata, up to today's format.

A new field, option or recipe key gets the value under which the old file behaves as it did.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _from_format_1(content: Content) -> Content:
    options = content["options"]
    return content | {
        "pixel_rule": content["pixel_rule"] | {"picture_bands": None},
        # An export of a YOLOv5 checkpoint has no options and no recipe.
        "options": options and options | {"aoi": "touched", "class_map": None},
        "recipe": content["recipe"] and content["recipe"] | {"ignore_cut": False},
        "trained": {"aoi": "touched"},
    }


# The first takes format 1 to format 2, and so on.
_MIGRATIONS: tuple[Callable[[Content], Content], ...] = (_from_format_1,)
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate(content: Content, version: int) -> Content:
    """The content of a file of format `version`, as today's format would hold it."""
    for migration in _MIGRATIONS[version - 1 :]:
        content = migration(content)
    return content
