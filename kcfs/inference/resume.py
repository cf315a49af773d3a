"""Keeping a detection run's options in its folder, so that it can be resumed."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from kcfs.inference.options import DetectOptions
from kcfs.inference.writing.journal import FOLDER, stamp
from kcfs.support.errors import UsageError
from kcfs.support.files import write_text
from kcfs.support.options import changes_on_resume
from kcfs.support.runs import latest_run, make_run_folder

_FREE_ON_RESUME = ("device", "batch_size")
_SETTINGS = Path(FOLDER, "settings.json")


def start_run(options: DetectOptions, inputs: list[Path]) -> Path:
    wanted = Path(options.project, options.name).resolve()
    if options.exist_ok and any(path.resolve().is_relative_to(wanted) for path in inputs):
        raise UsageError(
            f"The results would go to {wanted}, among the source images. Choose another --name."
        )
    folder = make_run_folder(options.project, options.name, options.exist_ok)
    shutil.rmtree(folder / FOLDER, ignore_errors=True)
    settings = {"options": asdict(options), "from": str(Path.cwd()), "stamps": _stamps(options)}
    write_text(folder / _SETTINGS, json.dumps(settings))
    return folder


def find_unfinished(options: DetectOptions) -> Path:
    if options.resume == "latest":
        place, folder = options.project, latest_run(options.project, options.name, _SETTINGS)
    else:
        place, folder = str(options.resume), Path(str(options.resume)).expanduser()
    if not (folder and (folder / _SETTINGS).is_file()):
        raise UsageError(f"--resume: there is no unfinished run in {place}.")
    return folder


def restored_options(given: DetectOptions, folder: Path) -> DetectOptions:
    settings = json.loads((folder / _SETTINGS).read_bytes())
    saved = DetectOptions(**settings["options"])
    if Path(settings["from"]) != Path.cwd():
        raise UsageError(
            f"--resume: the paths of {folder} count from {settings['from']}. Resume it there."
        )
    if settings["stamps"] != _stamps(saved):
        raise UsageError(
            f"--resume: the weights or --aoi of {folder} have changed. Start a new run."
        )
    return replace(saved, **changes_on_resume(given, saved, _FREE_ON_RESUME, "start a new run"))


def _stamps(options: DetectOptions) -> list[str]:
    return [stamp(Path(path).expanduser()) for path in (options.weights, options.aoi) if path]
