"""Reading a study YAML. docs/studies.md describes the format."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from kcfs.detectors.variants import MODEL_KEYS
from kcfs.studies.options import MAX_SEEDS
from kcfs.support.errors import InputError
from kcfs.support.value_checks import require_known_keys, validated
from kcfs.support.yamls import find_yaml, read_yaml
from kcfs.training.recipe import recipe_keys

_TABLE_KEYS = ("data", "train", "val", "paper")
_STUDY_KEYS = ("title", "seeds", "common", "cumulative", "variants", "tables", *_TABLE_KEYS)
_VARIANT_KEYS = (*MODEL_KEYS, *recipe_keys())
_NOT_FOR_STUDIES = ("cfg", "data", "seed", "resume", "project", "name", "exist_ok", "predictions")


@dataclass(frozen=True)
class _Settings:
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS, strict=True)] = 3
    cumulative: bool = False


@dataclass(frozen=True)
class Variant:
    """One row of a study: a model, and its changes to the recipe."""

    name: str
    model: dict[str, Any]  # the content of a model YAML
    recipe: dict[str, Any]  # what it changes in the recipe


@dataclass(frozen=True)
class Table:
    """One table of a study: a dataset, with the options for training and scoring on it."""

    name: str
    data: str | None  # None for the demo scenes
    train: dict[str, Any]  # options of train.py
    val: dict[str, Any]  # and of val.py
    paper: dict[str, dict[str, float]]  # published figures, by row and column
    paper_data: str  # what those were measured on

    @property
    def paper_on_same_data(self) -> dict[str, dict[str, float]]:
        """The published figures if they were measured on this table's dataset, or else none."""
        return self.paper if self.paper_data == self.name else {}


@dataclass(frozen=True)
class Study:
    """The checked content of a study YAML."""

    path: Path
    title: str
    seeds: int
    cumulative: bool
    variants: list[Variant]  # the first is the baseline
    tables: list[Table]
    for_other_data: Table  # without any one dataset's options


def read_study(name: str | Path) -> Study:
    """Reads and checks a study YAML, given by its path or by the name of a bundled one."""
    path = find_yaml(name, "data/studies", "The study")
    content = _mapping(read_yaml(path), "the file", path, _STUDY_KEYS)
    settings = validated(_Settings, content, path)
    tables = _mapping(content.get("tables"), "'tables'", path) or {"": {}}
    first = next(iter(tables))
    return Study(
        path,
        str(content.get("title") or path.stem),
        settings.seeds,
        settings.cumulative,
        _variants(content, settings.cumulative, path),
        [_table(heading, entry, content, path) for heading, entry in tables.items()],
        _table(first, {"paper": (content | (tables[first] or {})).get("paper")}, content, path),
    )


def _variants(content: dict[str, Any], cumulative: bool, path: Path) -> list[Variant]:
    common = _mapping(content.get("common"), "'common'", path, _VARIANT_KEYS)
    variants = []
    for name, entry in _mapping(content.get("variants"), "'variants'", path).items():
        keys = common | _mapping(entry, f"the variant '{name}'", path, _VARIANT_KEYS)
        model = {key: value for key, value in keys.items() if key in MODEL_KEYS}
        if not model.keys() & {"base", "backbone"}:
            raise InputError(
                path, f"the variant '{name}' needs a model, such as 'base: kcfs.yaml'."
            )
        recipe = {key: value for key, value in keys.items() if key not in model}
        variants.append(Variant(name, model, recipe))
        common = keys if cumulative else common
    if not variants:
        raise InputError(path, "a study needs 'variants': a name and what it changes, for each.")
    return variants


def _table(name: str, entry: object, study: dict[str, Any], path: Path) -> Table:
    keys = _mapping(entry, f"the table '{name}'", path, _TABLE_KEYS)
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
    paper = _paper((study | keys).get("paper"), path)
    return Table(name, data and str(data), train, val, paper, name)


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
    """Checks that a YAML value is a mapping or absent and, if `keys` are given, has no others."""
    if not isinstance(value, dict | None):
        raise InputError(path, f"{what} must hold lines of the form 'key: value', not {value!r}.")
    require_known_keys((value or ()) if keys else (), keys, path, f" in {what}")
    return {str(key): one for key, one in (value or {}).items()}
