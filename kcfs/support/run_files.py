"""Which files of a run folder a command wrote, so that `--exist-ok` removes those and no others.

Outputs with fixed names are known by them. The rest are listed, as they are written, in a hidden
file for each command, which also says what had one of the fixed names before the run.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kcfs.support.files import RUN_MARK, append_records, read_records, usual_name, walk, write_text
from kcfs.support.options import Options
from kcfs.support.progress import log
from kcfs.support.runs import make_run_folder

_REPORT = (
    r"opt\.yaml|metrics\.json|review\.html|(PR|F1|P|R)_curve\.png|confusion_matrix\.png"
    r"|aoi\.jpg|val_batch\d+_(labels|pred)\.jpg"
)
_FIXED_NAMES = {
    "train": rf"{_REPORT}|hyp\.yaml|results\.(csv|png)|labels\.jpg|train_batch\d+\.jpg"
    r"|weights/(best|last|epoch\d+)\.pt|splits/(train|val|test)\.txt|events\.out\.tfevents\..+",
    "val": rf"{_REPORT}|ground_truth\.json|Task[12]\.zip",
    "detect": r"predictions\.csv|Task[12]\.zip",
    "dataset": r"(labels|samples|aoi)\.jpg",
    "anchors": r"anchors\.(yaml|png)",
}
_FIXED_FOLDERS = ("", "weights", "splits")
# A folder from before there were lists has an empty RUN_MARK, and is known by what it holds.
_OLD_SIGNS = {
    "train": ("weights/last.pt", "splits/train.txt"),
    "val": ("opt.yaml",),
    "dataset": ("samples.jpg", "yolo", "yolo-obb", "coco"),
    "anchors": ("anchors.yaml",),
    "detect": (RUN_MARK,),
}
_OLD_LABELS = re.compile(r"labels/.+\.txt|[^/]+_predictions\.json")
_NOT_INPUTS = ("project", "name", "resume")


class RunFiles:
    """The outputs of one command in one run folder."""

    def __init__(self, folder: Path, command: str) -> None:
        self.folder = folder
        self._command = command
        self._list = folder / f".kcfs-{command}.jsonl"
        self._aside = folder / f".previous-{command}"

    def note(self, paths: Iterable[Path], source: str = "") -> None:
        """Records files that are about to be written. `source` is the input that they are for."""
        append_records(self._list, [{"file": self._name(path), "of": source} for path in paths])

    def clear(
        self,
        options: Options,
        *,
        set_aside: bool = False,
        is_output: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        """Begins a run: removes the last one's outputs, but none that `options` name as inputs.

        `set_aside` only moves them, until `discard_aside`. In a folder without lists, label
        files and those that `is_output` accepts are moved for good, as they may be a user's.
        """
        records = list(read_records(self._list))
        before = next((record["before"] for record in records if "before" in record), None)
        unlisted = before is None and self._old_command() == self._command
        listed = self._present(record["file"] for record in records if "file" in record)
        fixed = self._fixed()
        if before is None:  # with no record, only an old run of this command owns the fixed names
            before = {} if unlisted else fixed
        changed = {self.folder / name for name, size in fixed.items() if before.get(name) != size}
        own = listed | changed
        is_input = self._input_test(options)
        moved = self._remove([path for path in own if not is_input(path)], set_aside)
        if unlisted and self._command in ("val", "detect"):
            likely = [path for path in walk(self.folder) if self._is_label(path) or is_output(path)]
            moved += self._remove([path for path in likely if not is_input(path)], True)
        if moved:
            until = ", until this one has finished" if set_aside else ""
            log.info("The earlier run's files are in %s%s.", self._aside, until)
        others = {name: size for name, size in fixed.items() if self.folder / name not in own}
        write_text(self._list, json.dumps({"before": others}))
        self.note(path for path in listed if path.exists())

    def clear_sources(self, finished: Collection[str]) -> None:
        """Removes what was written for inputs that are to be done again, or are gone."""
        noted = {row["file"]: row["of"] for row in read_records(self._list) if "file" in row}
        stale = (name for name, source in noted.items() if source and source not in finished)
        self._remove(self._present(stale), False)

    def discard_aside(self) -> None:
        """Deletes the earlier run's files that `clear` has set aside."""
        shutil.rmtree(self._aside, ignore_errors=True)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _is_label(self, path: Path) -> bool:
        return bool(_OLD_LABELS.fullmatch(self._name(path)))

    def _files_in(self, folders: Iterable[Path]) -> list[Path]:
        return [path for folder in set(folders) for path in folder.glob("*") if path.is_file()]

    def _present(self, names: Iterable[str]) -> set[Path]:
        """The files with these names, and those that were written in their place."""
        inside = (name for name in map(Path, names) if not name.anchor and ".." not in name.parts)
        paths = {self.folder / name for name in inside}
        files = self._files_in(path.parent for path in paths)
        return {path for path in files if path in paths or usual_name(path) in paths}

    def _fixed(self) -> dict[str, int]:
        """The size of each file that has one of the command's fixed names, by relative path."""
        pattern = _FIXED_NAMES[self._command]
        files = self._files_in(self.folder / name for name in _FIXED_FOLDERS)
        fixed = (path for path in files if re.fullmatch(pattern, self._name(usual_name(path))))
        return {self._name(path): path.stat().st_size for path in fixed}

    def _old_command(self) -> str | None:
        """The command that wrote a folder from before outputs were listed, else None."""
        if (self.folder / RUN_MARK).stat().st_size:
            return None
        for command, signs in _OLD_SIGNS.items():
            if any((self.folder / sign).exists() for sign in signs):
                return command
        return None

    def _input_test(self, options: Options) -> Callable[[Path], bool]:
        """Builds a test of whether a path is, or lies in, an input that the options name.

        The run folder itself, as an input, stands for the detections in its `labels` folder.
        """
        folder = self.folder.resolve()
        inputs = {path for path in _paths_in(asdict(options)) if path.is_relative_to(folder)}
        if folder in inputs:
            inputs = inputs - {folder} | {folder / "labels"}
        return lambda path: any(map(path.resolve().is_relative_to, inputs))

    def _remove(self, paths: Collection[Path], set_aside: bool) -> int:
        """Deletes files or sets them aside, and returns how many were set aside."""
        moved = 0
        for path in paths:
            try:
                if set_aside:
                    place = self._aside / self._name(path)
                    place.parent.mkdir(parents=True, exist_ok=True)
                    path.replace(place)
                    moved += 1
                else:
                    path.unlink()
            except PermissionError:
                log.warning("%s is from an earlier run, but in use, so it stays.", path)
        folders = {parent for path in paths for parent in Path(self._name(path)).parents[:-1]}
        for name in sorted(folders, reverse=True):
            with suppress(OSError):  # it holds other files
                (self.folder / name).rmdir()
        return moved


def _paths_in(options: dict[str, Any]) -> Iterable[Path]:
    """Yields each text option as a path, both with and without the layer of `file.gpkg:layer`."""
    for key, value in options.items():
        for text in value if isinstance(value, list) else [value]:
            if text and isinstance(text, str) and key not in _NOT_INPUTS:
                path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111, which fails on ~x
                yield path
                yield path.parent / path.name.partition(":")[0]


def start_run_folder(options: Any, command: str) -> Path:
    """Makes the run folder that `options` name, without the outputs of an earlier run there."""
    folder = make_run_folder(options.project, options.name, options.exist_ok)
    RunFiles(folder, command).clear(options)
    return folder
