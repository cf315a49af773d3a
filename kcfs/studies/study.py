"""What a study YAML says. docs/studies.md describes the format."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from kcfs.detectors.variants import MODEL_KEYS
from kcfs.studies.options import MAX_SEEDS
from kcfs.support.errors import InputError, suggest
from kcfs.support.yamls import find_yaml, read_yaml
from kcfs.training.recipe import Recipe, checked_setting

_TABLE_KEYS = ("data", "train", "val", "paper")
_STUDY_KEYS = ("title", "seeds", "common", "cumulative", "variants", "tables", *_TABLE_KEYS)
_VARIANT_KEYS = (*MODEL_KEYS, *(entry.name for entry in fields(Recipe)))
_NOT_FOR_STUDIES = ("cfg", "data", "seed", "resume", "project", "name", "exist_ok", "predictions")


@dataclass(frozen=True)
class Variant:
    name: str
    model: dict[str, Any]  # the content of a model YAML
    recipe: dict[str, Any]  # what it changes in the recipe


@dataclass(frozen=True)
class Table:
    """The variants on one dataset, under one way of scoring."""

    name: str
    data: str | None  # None for the demo scenes
    train: dict[str, Any]  # options of train.py
    val: dict[str, Any]  # and of val.py
    paper: dict[str, dict[str, float]]  # published figures, by row and column
    paper_data: str  # what those were measured on

    @property
    def paper_on_same_data(self) -> dict[str, dict[str, float]]:
        return self.paper if self.paper_data == self.name else {}


@dataclass(frozen=True)
class Study:
    path: Path
    title: str
    seeds: int
    cumulative: bool
    variants: list[Variant]  # the first is the baseline
    tables: list[Table]
    for_other_data: Table  # without any one dataset's options


def read_study(name: str | Path) -> Study:
    path = find_yaml(name, "data/studies", "The study")
    content = _mapping(read_yaml(path), "the file", path, _STUDY_KEYS)
    seeds, cumulative = content.get("seeds", 3), content.get("cumulative", False)
    if type(seeds) is not int or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(path, f"'seeds' must be a count from 1 to {MAX_SEEDS}, not {seeds!r}.")
    if not isinstance(cumulative, bool):
        raise InputError(path, f"'cumulative' must be true or false, not {cumulative!r}.")
    tables = _mapping(content.get("tables"), "'tables'", path) or {"": {}}
    first = next(iter(tables))
    return Study(
        path,
        str(content.get("title") or path.stem),
        seeds,
        cumulative,
        _variants(content, cumulative, path),
        [_table(heading, own, content, path) for heading, own in tables.items()],
        _table(first, {"paper": (content | (tables[first] or {})).get("paper")}, content, path),
    )


def _variants(content: dict[str, Any], cumulative: bool, path: Path) -> list[Variant]:
    common, variants = _mapping(content.get("common"), "'common'", path, _VARIANT_KEYS), []
    for name, own in _mapping(content.get("variants"), "'variants'", path).items():
        keys = common | _mapping(own, f"the variant '{name}'", path, _VARIANT_KEYS)
        model = {key: value for key, value in keys.items() if key in MODEL_KEYS}
        if not model.keys() & {"base", "backbone"}:
            raise InputError(
                path, f"the variant '{name}' needs a model, such as 'base: kcfs.yaml'."
            )
        recipe = {key: checked_setting(key, keys[key], path) for key in keys if key not in model}
        variants.append(Variant(name, model, recipe))
        common = keys if cumulative else common
    if not variants:
        raise InputError(path, "a study needs 'variants': a name and what it changes, for each.")
    return variants


def _table(name: str, own: object, study: dict[str, Any], path: Path) -> Table:
    keys = _mapping(own, f"the table '{name}'", path, _TABLE_KEYS)
    train, val = (
        _mapping(study.get(part), f"'{part}'", path) | _mapping(keys.get(part), f"'{part}'", path)
        for part in ("train", "val")
    )
    for key in _NOT_FOR_STUDIES:
        if key in train | val:
            raise InputError(
                path, f"'{key}' cannot be under 'train' or 'val', as the study sets it."
            )
    data = (study | keys).get("data")
    name = name or str(data or "demo scenes")
    if data and (beside := path.parent / str(data)).exists() and beside != path:
        data = beside
    return Table(
        name, data and str(data), train, val, _paper((study | keys).get("paper"), path), name
    )


def _paper(given: object, path: Path) -> dict[str, dict[str, float]]:
    rows = _mapping(given, "'paper'", path)
    columns = rows.pop("columns", None)
    for name, figures in rows.items():
        if not (
            isinstance(columns, list)
            and isinstance(figures, list)
            and len(figures) == len(columns)
            and all(isinstance(figure, int | float | None) for figure in figures)
        ):
            raise InputError(path, f"under 'paper', '{name}' needs a number for each of 'columns'.")
    return {
        name: {str(key): one for key, one in zip(columns, figures, strict=True) if one is not None}
        for name, figures in rows.items()
    }


def _mapping(value: object, what: str, path: Path, keys: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(path, f"{what} must hold lines of the form 'key: value', not {value!r}.")
    for key in value or ():
        if keys and key not in keys:
            raise InputError(path, f"unknown key '{key}' in {what}. {suggest(key, keys)}")
    return {str(key): one for key, one in (value or {}).items()}
