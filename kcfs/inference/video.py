"""Reading and writing video files."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from kcfs.datasets.imagery.pixels import Pixels
from kcfs.support.errors import InputError, UsageError

VIDEO_SUFFIXES = frozenset(
    {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ts", ".webm", ".wmv"}
)
_USUAL_FPS = 30


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    """Every `stride`-th frame, starting with the first."""

    def __init__(self, path: Path, stride: int) -> None:
        self.path, self._stride = path, stride
        self._capture = cv2.VideoCapture(str(path.absolute()))
        self.fps = (self._capture.get(cv2.CAP_PROP_FPS) or _USUAL_FPS) / stride
        self._stated = max(round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.length, self._read = -(-self._stated // stride), 0

    def __iter__(self) -> Iterator[Pixels]:
        while self._capture.grab():
            self._read += 1
            if (self._read - 1) % self._stride == 0:
                decoded, frame = self._capture.retrieve()
                if not decoded:
                    return
                yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)

    def require_whole(self) -> None:
        """To call after reading. Some containers only estimate their number of frames."""
        if not self._read:
            raise InputError(self.path, "this is not a video that can be decoded.")
        if self._read < 0.9 * self._stated - 2:
            raise InputError(
                self.path,
                f"it is damaged: only {self._read:,} of {self._stated:,} frames could be read.",
            )


class VideoWriter:
    """An MP4 file that takes its size from the first frame."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._writer: cv2.VideoWriter | None = None

    def write(self, pixels: Pixels) -> None:
        if not self._writer:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = cv2.VideoWriter(
                str(self._path.absolute()),
                cv2.VideoWriter.fourcc(*"mp4v"),
                self._fps,
                pixels.shape[1::-1],
            )
            if not self._writer.isOpened():
                raise UsageError(f"{self._path}: could not be written. --nosave leaves videos out.")
        self._writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
