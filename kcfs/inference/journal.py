"""What a detection run has finished, written as it goes, so that `--resume` can carry on."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kcfs.io.scenes import ImageFile, Scene
from kcfs.io.video import is_video
from kcfs.structures.instances import Instances
from kcfs.support import distributed
from kcfs.support.errors import InputError
from kcfs.support.files import append_records, read_records

FOLDER = ".unfinished"

_Version = tuple[str, str]  # the stamp of a file, and a digest of those of its sources
_TileEntry = tuple[_Version, int, int | None, Instances]  # with a tile's index and checksum


@dataclass(frozen=True)
class TileLog:
    """The detections of one scene's finished tiles, by their index in the grid."""

    keep: Callable[[int, int, Instances], None]  # records a tile's index, checksum and objects
    finished: dict[int, Instances] = field(default_factory=dict)
    # From before the file changed, and so only for a tile that still has this checksum.
    by_checksum: dict[tuple[int, int | None], Instances] = field(default_factory=dict)

    def part(self, start: int, count: int) -> "TileLog":
        """The log of `count` tiles from `start` on, numbered from 0: those of one pass."""
        own = range(start, start + count)
        return TileLog(
            lambda index, *entry: self.keep(start + index, *entry),
            {index - start: found for index, found in self.finished.items() if index in own},
            {(i - start, crc): found for (i, crc), found in self.by_checksum.items() if i in own},
        )


class Journal:
    """The record of a run's finished inputs and tiles: lines of JSON, in a file for each rank.

    An input that has changed since it was recorded is done again.
    """

    def __init__(self, run: Path) -> None:
        self.folder = run / FOLDER
        self._results: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        self._tiles: dict[str, list[_TileEntry]] = defaultdict(list)
        self._opened: dict[Path, _Version] = {}
        for path in sorted(self.folder.glob("*.jsonl")):
            for entry in read_records(path):
                self._replay(entry)
        self._begun = set(self._tiles)
        self._path = self.folder / f"{distributed.rank()}.jsonl"

    def was_begun(self, path: Path) -> bool:
        """Whether an earlier attempt finished some of a scene's tiles, but not the scene."""
        return str(path.absolute()) in self._begun

    def result(self, image: ImageFile) -> dict[str, Any] | None:
        """The recorded summary of an input, or None if it is unfinished or has changed since."""
        if not (results := self._results.get(stamp(image.path))):
            return None
        try:
            return results.get(_digest([] if is_video(image.path) else Scene(image).sources))
        except InputError:
            return None

    def begin(self, path: Path, sources: Iterable[Path] = ()) -> TileLog:
        """Notes an input's version, and returns the log of its tiles.

        Call it before the input is read, so that a change in the meantime is noticed too. `sources`
        are the other files that the input is made of.
        """
        version = self._opened[path] = (stamp(path), _digest(sources))

        def keep(index: int, checksum: int, objects: Instances) -> None:
            columns = (objects.boxes, objects.scores, objects.classes, objects.tight_xyxy)
            parts = [column.tolist() for column in columns if column is not None]
            self._append(version, {"window": index, "checksum": checksum, "found": parts})

        log = TileLog(keep)
        for logged, index, checksum, objects in self._tiles.pop(str(path.absolute()), ()):
            if logged == version:
                log.finished[index] = objects
            elif checksum is not None:
                log.by_checksum[index, checksum] = objects
        return log

    def finish(self, path: Path, result: dict[str, Any]) -> None:
        """Records that an input is finished, with its summary."""
        self._append(self._opened.pop(path), {"result": result})

    def _append(self, version: _Version, entry: dict[str, Any]) -> None:
        append_records(self._path, [{"file": version[0], "sources": version[1], **entry}])

    def _replay(self, entry: dict[str, Any]) -> None:
        version = (entry["file"], entry.get("sources", ""))
        path = entry["file"].rsplit(" ", 2)[0]
        if "result" in entry:
            self._results[version[0]][version[1]] = entry["result"]
            self._tiles.pop(path, None)
        else:
            boxes, scores, classes, *tight = map(np.array, entry["found"])
            objects = Instances(boxes, classes.astype(np.int64), scores)
            objects = replace(objects, tight_xyxy=tight[0]) if tight else objects
            self._tiles[path].append((version, entry["window"], entry.get("checksum"), objects))


def stamp(path: Path) -> str:
    """A file's path, size and modification time, as text that changes when the file does."""
    with suppress(OSError):
        status = path.stat()
        return f"{path.absolute()} {status.st_size} {status.st_mtime_ns}"
    return str(path)


def _digest(sources: Iterable[Path]) -> str:
    stamps = sorted(map(stamp, sources))
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16] if stamps else ""
