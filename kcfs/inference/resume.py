"""Keeping a detection run's options in its folder, so that it can be resumed."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from kcfs.data.discovery.config import class_names_in
from kcfs.inference.journal import FOLDER, stamp
from kcfs.inference.options import DetectOptions
from kcfs.inference.writers.recognition import looks_like_output
from kcfs.support.errors import UsageError
from kcfs.support.files import walk, write_text
from kcfs.support.options import changes_on_resume
from kcfs.support.run_files import RunFiles
from kcfs.support.runs import latest_run, lock_run, make_run_folder

_FREE_ON_RESUME = ("device", "batch_size")
_SETTINGS = Path(FOLDER, "settings.json")
_COMPANIONS = {".shp": (".shx", ".prj"), ".xml": (".bin",)}  # that shapes or weights depend on


def start_run(options: DetectOptions, inputs: list[Path], locks: ExitStack) -> Path:
    """Makes the run folder, which stays locked until `locks` closes."""
    wanted = Path(options.project, options.name).resolve()
    if options.exist_ok and any(path.resolve().is_relative_to(wanted) for path in inputs):
        raise UsageError(
            f"The results would go to {wanted}, among the source images. Choose another --name."
        )
    folder = make_run_folder(options.project, options.name, options.exist_ok)
    locks.enter_context(lock_run(folder, "detect"))
    shutil.rmtree(folder / FOLDER, ignore_errors=True)
    RunFiles(folder, "detect").clear(options, looks_own=looks_like_output)
    settings = {"options": asdict(options), "from": str(Path.cwd()), "parts": _parts(options)}
    write_text(folder / _SETTINGS, json.dumps(settings))
    return folder


def find_unfinished(options: DetectOptions, locks: ExitStack) -> Path:
    """The run that `--resume` means, which stays locked until `locks` closes."""
    if options.resume == "latest":
        place = options.project
        folder = latest_run(options.project, options.name, _SETTINGS)
    else:
        place = str(options.resume)
        folder = Path(str(options.resume)).expanduser()
    if folder and (folder / _SETTINGS).is_file():
        locks.enter_context(lock_run(folder, "detect"))
    if not (folder and (folder / _SETTINGS).is_file()):  # it may have just finished
        raise UsageError(f"--resume: there is no unfinished run in {place}.")
    return folder


def restored_options(given: DetectOptions, folder: Path) -> DetectOptions:
    settings = json.loads((folder / _SETTINGS).read_bytes())
    saved = DetectOptions(**settings["options"])
    if Path(settings["from"]) != Path.cwd():
        raise UsageError(
            f"--resume: the paths of {folder} count from {settings['from']}. Resume it there."
        )
    if _has_changed(settings, saved):
        raise UsageError(
            f"--resume: the weights, --aoi or --data of {folder} have changed. Start a new run."
        )
    return replace(saved, **changes_on_resume(given, saved, _FREE_ON_RESUME, "start a new run"))


def _has_changed(settings: dict[str, Any], options: DetectOptions) -> bool:
    if "parts" in settings:
        return bool(settings["parts"] != _parts(options))
    named = [Path(path).expanduser() for path in (options.weights, options.aoi) if path]
    return bool(settings["stamps"] != list(map(stamp, named)))  # all that early runs kept


def _parts(options: DetectOptions) -> list[str]:
    """The stamps of the files that make up the model and the area, and any other class names."""
    named = [Path(path).expanduser() for path in (options.weights, options.aoi) if path]
    stamps = [stamp(file) for path in named for file in _files_of(path)]
    return stamps + (class_names_in(options.data) if options.data else [])


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return list(walk(path))
    if not path.exists():  # file.gpkg:layer
        path = path.with_name(path.name.partition(":")[0])
    suffixes = _COMPANIONS.get(path.suffix.lower(), ())
    beside = [path.with_suffix(case(one)) for one in suffixes for case in (str.lower, str.upper)]
    beside.append(path.with_name(f"{path.name}-wal"))  # a GeoPackage's edits while it is open
    return [path, *(file for file in beside if file.is_file() and file.stat().st_size)]
