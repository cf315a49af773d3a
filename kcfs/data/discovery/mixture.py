"""Reading a YAML that lists several datasets, to be trained on or scored together."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from kcfs.data.classes import name_key
from kcfs.data.discovery.config import (
    as_path,
    class_map_of,
    class_names_of,
    find_dataset_yaml,
    read_keys,
)
from kcfs.support.errors import InputError, UsageError, suggest
from kcfs.support.files import BUNDLED, fold_name
from kcfs.support.value_checks import require_known_keys, validated

MAX_SETS = 100
_KEYS = ("sets", "names", "nc", "path", "metres")
_Positive = Annotated[float, Field(gt=0, le=1e6)]


@dataclass(frozen=True, kw_only=True)
class SetConfig:
    """One dataset's entry under `sets`. docs/mixtures.md explains each key."""

    data: str
    data_root: str | None = None
    share: _Positive = 1.0
    class_map: dict[str, str] = field(default_factory=dict)
    labelled: list[str | int] | None = None
    difficult_have_angles: bool = True
    validate: bool = True


@dataclass(frozen=True)
class MixtureConfig:
    """Several datasets by name, with the classes that they share."""

    origin: Path
    root: Path
    names: list[str]
    sets: dict[str, SetConfig]
    metres: dict[str, tuple[float, float]]  # the least and the greatest length of a class's objects

    def class_index(self, name: object, where: str) -> int:
        """The index of one of `names`. `where` says in an error who asked for another."""
        keys = list(map(name_key, self.names))
        if (key := name_key(str(name))) not in keys:
            hint = suggest(name, self.names)
            raise InputError(self.origin, f"'{name}' {where} is not among the names. {hint}")
        return keys.index(key)


@dataclass(frozen=True)
class _Metres:
    metres: dict[str | int, tuple[_Positive, _Positive]]


def is_mixture(data: str | None) -> bool:
    """Whether `--data` names a YAML that lists several datasets."""
    path = find_dataset_yaml(data) if data else None
    return path is not None and "sets" in read_keys(path)


def read_mixture(data: str, root: str | None) -> MixtureConfig:
    """Reads the YAML that `data` names. `root` overrides its `path`, where the sets lie."""
    path = find_dataset_yaml(data)
    assert path
    content = read_keys(path)
    require_known_keys(content, _KEYS, path)
    entries = content["sets"]
    if not isinstance(entries, dict) or not 1 <= len(entries) <= MAX_SETS:
        raise InputError(path, f"'sets' must name 1 to {MAX_SETS} datasets: {{one: {{data: …}}}}.")
    if not (names := class_names_of(content, path)):
        raise InputError(path, "it needs 'names', the classes that its sets are mapped to.")
    base = BUNDLED if path.parent == BUNDLED / "data" else path.parent
    folder = (as_path(root) if root else base / as_path(content.get("path") or "")).resolve()
    if not folder.is_dir():
        raise UsageError(
            f"{path.name}: its sets are not in {folder}. Put them there, or give --data-root."
        )
    sets = {str(name): _read_set(name, entry, folder, path) for name, entry in entries.items()}
    metres = validated(_Metres, {"metres": content.get("metres") or {}}, path).metres
    if wrong := [name for name, (least, greatest) in metres.items() if least >= greatest]:
        raise InputError(path, f"'metres' of {wrong[0]} must give the least length first.")
    return MixtureConfig(path, folder, names, sets, {str(name): metres[name] for name in metres})


def _read_set(name: object, entry: Any, folder: Path, path: Path) -> SetConfig:
    pairs = entry.items() if isinstance(entry, dict) else [("data", entry)]
    values = {fold_name(str(key)).strip(): value for key, value in pairs if value is not None}
    require_known_keys(values, [one.name for one in fields(SetConfig)], path, f" in set {name}")
    written = as_path(values.get("data") or name)
    places = [place for place in (folder / written, path.parent / written) if place.exists()]
    # Failing those, a YAML may be a bundled one.
    absent = written if written.suffix.lower() == ".yaml" else folder / written
    values["data"] = str(places[0] if places else absent)
    if is_mixture(values["data"]):
        raise InputError(path, f"set {name} lists sets itself. List those here instead.")
    if values.get("data_root"):
        values["data_root"] = str(folder / as_path(values["data_root"]))
    values["class_map"] = class_map_of(values.get("class_map"), path)
    return validated(SetConfig, values, path)
