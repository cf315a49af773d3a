"""Bringing the content of older checkpoints, and of exports' metadata, up to today's format.

A new field, option or recipe key gets the value under which the old file behaves as it did.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _from_format_1(content: Content) -> Content:
    # An export has lists in place of tensors. One of a YOLOv5 checkpoint has no options or recipe.
    splits = {name: list(map(int, values)) for name, values in content.pop("splits").items()}
    if training := content["training"]:
        training["step"] = training.pop("learner") | {"overflowed": False}
        training["best"] = training.pop("standing")
        for optimizer in training["step"]["optimizers"]:
            for group in optimizer["param_groups"]:
                group["lr_scale"] = group.pop("pace")
    options = content["options"]
    recipe = content["recipe"]
    return content | {
        "pixel_rule": content["pixel_rule"] | {"picture_bands": None},
        "options": options and options | {"aoi": "touched", "class_map": None},
        "recipe": recipe and recipe | {"ignore_cut": False, "longest": 0.0},
        "history": {"splits": splits, "aoi": "touched"},
    }


def _from_format_2(content: Content) -> Content:
    options = content["options"]
    recipe = content["recipe"]
    unchanged = dict.fromkeys(("variety", "sensor", "haze", "blur", "noise", "jpeg"), 0.0)
    return content | {
        "options": options and options | {"boxes": None},
        "recipe": recipe and recipe | unchanged | {"any_scale": False, "unlabelled_score": 1.0},
    }


# The first takes format 1 to format 2, and so on.
_MIGRATIONS: tuple[Callable[[Content], Content], ...] = (_from_format_1, _from_format_2)
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate(content: Content, version: int) -> Content:
    """Converts the content of a file of format `version` to the current format."""
    for migration in _MIGRATIONS[version - 1 :]:
        content = migration(content)
    return content
