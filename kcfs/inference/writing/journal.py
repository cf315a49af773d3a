"""What a detection run has finished, written as it goes, so that `--resume` can carry on."""

import json
from collections import UserDict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kcfs.datasets.imagery.scenes import ImageFile
from kcfs.inference.predicting.seams import Found
from kcfs.support import ranks

FOLDER = ".unfinished"


class Journal:
    """Lines of JSON, in a file for each rank. An input that has changed since is done again."""

    def __init__(self, run: Path) -> None:
        self.folder = run / FOLDER
        self._results: dict[str, dict[str, Any]] = {}
        self._windows: dict[str, dict[int, Found]] = {}
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError):  # a line that a crash cut short
                        self._replay(json.loads(line))
        self._path = self.folder / f"{ranks.rank()}.jsonl"

    def result(self, path: Path) -> dict[str, Any] | None:
        return self._results.get(stamp(path))

    def finish(self, path: Path, result: dict[str, Any]) -> None:
        self._append({"file": stamp(path), "result": result})

    def windows(self, image: ImageFile) -> "_Windows":
        return _Windows(self, stamp(image.path))

    def _append(self, entry: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))

    def _replay(self, entry: dict[str, Any]) -> None:
        if "result" in entry:
            self._results[entry["file"]] = entry["result"]
            self._windows.pop(entry["file"], None)
        else:
            boxes, scores, classes = entry["found"]
            found = Found(np.array(boxes), np.array(scores), np.array(classes, np.int64))
            self._windows.setdefault(entry["file"], {})[entry["window"]] = found


class _Windows(UserDict[int, Found]):
    def __init__(self, journal: Journal, file: str) -> None:
        super().__init__()
        self._journal, self._file = journal, file
        self.data = journal._windows.pop(file, {})

    def __setitem__(self, index: int, found: Found) -> None:
        self._journal._append(
            {"file": self._file, "window": index, "found": [part.tolist() for part in found]}
        )
        self.data[index] = found


def stamp(path: Path) -> str:
    """Differs once a file has been changed."""
    with suppress(OSError):
        status = path.stat()
        return f"{path.absolute()} {status.st_size} {status.st_mtime_ns}"
    return str(path)
