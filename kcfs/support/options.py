"""Options as dataclasses, from which the command line and the Python API both work."""

import math
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from types import UnionType
from typing import Any, Self, get_args, get_origin

from kcfs.support.errors import UsageError, suggest

MIN_IMGSZ, MAX_IMGSZ = 64, 16_384
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_FINDING_THE_RUN = ("resume", "project", "name", "exist_ok")


@dataclass(frozen=True)
class Rule:
    help: str
    aliases: tuple[str, ...]
    low: float
    high: float
    choices: Collection[str]
    bare: str | None  # the value when the flag is given without one


def option(
    default: Any,
    help: str,
    *aliases: str,
    low: float = -math.inf,
    high: float = math.inf,
    choices: Collection[str] = (),
    bare: str | None = None,
) -> Any:
    """A field with its help text, its other spellings, and the values that it takes.

    One whose default is `MISSING` is a command's positional argument.
    """
    return field(default=default, metadata={"rule": Rule(help, aliases, low, high, choices, bare)})


def imgsz_option(help: str) -> Any:
    return option(None, help, "--img", "--img-size", low=MIN_IMGSZ, high=MAX_IMGSZ)


def data_root_option() -> Any:
    return option(None, "where the YAML's dataset lies, in place of its path")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for entry in fields(self):
            rule, value = entry.metadata["rule"], getattr(self, entry.name)
            for one in value if isinstance(value, list | tuple) else [value]:
                _check(flag(entry.name), one, rule)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Takes options as Python callers give them: by any spelling, and None for the default."""
        entries = {
            spelling.lstrip("-").replace("-", "_"): entry
            for entry in fields(cls)
            for spelling in (entry.name, *entry.metadata["rule"].aliases)
        }
        values = {}
        for key, value in keywords.items():
            if key not in entries:
                raise UsageError(f"Unknown option '{key}'. {suggest(key, entries)}")
            if value is not None or entries[key].default is MISSING:
                values[entries[key].name] = _typed(entries[key], _plain(value))
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class FolderOptions(Options):
    name: str = option("exp", "the run folder's name; a taken one gets a number")
    exist_ok: bool = option(False, "write into the run folder even if it exists")


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    device: str = option("", "cpu, mps or a GPU's number (default: CUDA if there is one)")
    noamp: bool = option(False, "compute in 32 bits throughout")


@dataclass(frozen=True, kw_only=True)
class SceneOptions(Options):
    bands: list[int] | None = option(
        None,
        "the bands to take as red, green and blue, or one as grey, from 1",
        low=1,
        high=65_535,
    )
    gsd: float | None = option(
        None, "metres per pixel of images that have no georeference", low=1e-4, high=1e5
    )
    scale: float | None = option(None, "resize every image by this factor", low=1e-3, high=16)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bands is not None and len(self.bands) not in (1, 3):
            raise UsageError("--bands takes three bands, such as 3 2 1, or one.")


@dataclass(frozen=True, kw_only=True)
class DataOptions(SceneOptions):
    data: str | None = option(None, "a dataset YAML, a dataset's folder, or one scene")
    data_root: str | None = data_root_option()
    format: str | None = option(None, "the label format, if the folder has several")
    labels: list[str] | None = option(
        None, "GeoPackage, shapefile or GeoJSON labels (default: those beside the rasters)"
    )
    class_field: str | None = option(
        None, "their field that names the class (default: class or label)"
    )
    aoi: str | None = option(
        None, "a layer of the ground that was labelled, or all (default: judged from the labels)"
    )
    class_map: list[str] | None = option(
        None, "rename, merge or drop the dataset's classes, as in plane=airplane boat=ship tree="
    )

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """`class_map` may also be a mapping, in which None drops a class."""
        if isinstance(mapping := keywords.get("class_map"), Mapping):
            pairs = [f"{old}={'' if new is None else new}" for old, new in mapping.items()]
            keywords = keywords | {"class_map": pairs}
        return super().from_keywords(keywords)


def changes_on_resume(
    given: Options, saved: Options, free: Collection[str], instead: str
) -> dict[str, Any]:
    """The options that were given anew. Only those in `free` may be."""
    changes = {}
    for entry in fields(given):
        value = getattr(given, entry.name)
        if entry.name in _FINDING_THE_RUN or value in (entry.default, getattr(saved, entry.name)):
            continue
        if entry.name not in free:
            raise UsageError(
                f"{flag(entry.name)} cannot change on --resume. Leave it out, or {instead}."
            )
        changes[entry.name] = value
    return changes


def _plain(value: Any) -> Any:
    """Options go into checkpoints, which hold neither paths nor NumPy numbers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _typed(entry: Field[Any], value: Any) -> Any:
    """A keyword's value in its option's type, as argparse gives it for the command line."""
    kind = get_args(entry.type)[0] if isinstance(entry.type, UnionType) else entry.type
    if isinstance(value, bool) and (bare := entry.metadata["rule"].bare):
        return bare if value else entry.default
    if get_origin(kind) is list:
        listed = value if isinstance(value, list) else [value]
        return [_typed_item(entry.name, one, get_args(kind)[0]) for one in listed]
    return _typed_item(entry.name, value, kind)


def _typed_item(name: str, value: Any, kind: Any) -> Any:
    if type(value) is int:
        # A class's number is its index, whereas the same digits as text may be its name.
        if kind in (int, float) or name == "classes":
            return value
        if kind is str or value in (0, 1):
            return kind(value)
    elif isinstance(value, kind) and kind is not int:
        return value
    raise UsageError(f"{flag(name)} {value!r}: it must be {_TYPE_NAMES[kind]}.")


def _check(name: str, value: object, rule: Rule) -> None:
    if isinstance(value, str) and rule.choices and value not in rule.choices:
        raise UsageError(f"{name} {value}: unknown. {suggest(value, rule.choices)}")
    if isinstance(value, int | float) and not (
        abs(value) <= sys.float_info.max and rule.low <= value <= rule.high
    ):
        limits = (
            f"from {rule.low:g} to {rule.high:g}"
            if rule.high < math.inf
            else f"at least {rule.low:g}"
        )
        raise UsageError(f"{name} {value}: it must be {limits}.")
