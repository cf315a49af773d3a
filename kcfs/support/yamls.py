"""Finding YAML files, and reading them as plain data within limits."""

from pathlib import Path
from typing import Any

import yaml

from kcfs.support.errors import UsageError, suggest
from kcfs.support.files import BUNDLED, MIB, read_text, write_text

MAX_BYTES = 1 * MIB
MAX_DEPTH = 32
MAX_VALUES = 200_000


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a YAML file that holds a mapping."""
    text = read_text(path, MAX_BYTES)
    try:
        _check_limits(text, path)
        content = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path}: not valid YAML: {error}.") from error
    if not isinstance(content, dict):
        raise UsageError(f"{path}: expected lines of the form 'key: value'.")
    return content


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    """Writes a mapping as a YAML file, with its keys in their own order."""
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _check_limits(text: str, path: Path) -> None:
    """Measures the document as it would be with its aliases expanded, without building it."""
    values = 0
    unclosed: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            anchored[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            anchored[anchor] = values - start
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unclosed) > MAX_DEPTH:
            raise UsageError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES:
            cause = f"over the limit of {MAX_VALUES:,} values, with aliases expanded."
            raise UsageError(f"{path}: {cause}")


def find_yaml(name: str | Path, folder: str, option: str, named_in: Path | None = None) -> Path:
    """Resolves a YAML's name: in the working directory, else among those bundled in `folder`.

    A name in a file is first looked for beside that file, and never means the file itself.
    """
    given = Path(name).expanduser()
    beside = [named_in.parent] if named_in else []
    for base in (*beside, Path(), Path(folder), BUNDLED, BUNDLED / folder):
        for path in (base / given, base / f"{given}.yaml"):
            if path.is_file() and path.resolve() != named_in:
                return path.resolve()
    bundled = (path.name for path in (BUNDLED / folder).glob("*.yaml"))
    raise UsageError(f"{option} {name}: not found. {suggest(given.name, bundled)}")
