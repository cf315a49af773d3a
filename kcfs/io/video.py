"""Reading and writing video files."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from kcfs.io.pixels import Pixels
from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import atomic_path

VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ts", ".webm", ".wmv")
_USUAL_FPS = 30
_LOWEST_FPS = 0.002
_MAX_TICKS = 65_535  # in a second of MPEG-4
_CODEC = cv2.VideoWriter.fourcc(*"mp4v")


def is_video(path: Path) -> bool:
    """Whether a path has the suffix of a supported video format."""
    return path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    """Iterates over every `stride`-th frame of a video as RGB, starting with the first."""

    def __init__(self, path: Path, stride: int) -> None:
        self.path = path
        self._stride = stride
        self._capture = cv2.VideoCapture(str(path.absolute()))
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = (fps if 0 < fps < math.inf else _USUAL_FPS) / stride
        self._stated = max(round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.length = -(-self._stated // stride)
        self._read = 0

    def __iter__(self) -> Iterator[Pixels]:
        """Yields the frames, and raises if there are none. `damage` reports later losses."""
        while self._capture.grab():
            if self._read % self._stride == 0:
                decoded, frame = self._capture.retrieve()
                if not decoded:
                    break
                yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
            self._read += 1
        if not self._read:
            raise InputError(self.path, "this is not a video that can be decoded.")

    def damage(self) -> str | None:
        """After reading, a message if too many of the stated frames were missing, else None.

        Some are allowed to be missing, as some containers only estimate their number of frames.
        """
        if self._read >= 0.9 * self._stated - 2:
            return None
        return f"it is damaged: only {self._read:,} of {self._stated:,} frames could be read."


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[Pixels], None]]:
    """Gives a function that adds a frame to an MP4 file, which gets its name only when whole."""
    writer = cv2.VideoWriter()
    frames = 0

    def write(pixels: Pixels) -> None:
        nonlocal frames
        if not frames and not writer.open(
            str(partial.absolute()), _CODEC, _writable_fps(fps), pixels.shape[1::-1]
        ):
            raise UsageError(f"{path}: could not be written. --nosave leaves videos out.")
        frames += 1
        if writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)) is False:  # OpenCV 4 gives None
            raise _cut_short(path)

    with atomic_path(path, spare=True) as partial:
        try:
            yield write
        finally:
            writer.release()
        if _playable_frames(partial) != frames:  # closing reports no failure
            raise _cut_short(path)


def _writable_fps(fps: float) -> float:
    """The nearest rate that MPEG-4 has ticks for, as OpenCV counts them in powers of ten."""
    digits = next((count for count in (3, 2, 1) if round(fps * 10**count) <= _MAX_TICKS), 0)
    return min(max(round(fps, digits), _LOWEST_FPS), _MAX_TICKS)


def _playable_frames(path: Path) -> int:
    """Counts a video's frames by its packets, without decoding them."""
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    frames = sum(1 for _ in iter(capture.grab, False))
    capture.release()
    return frames


def _cut_short(path: Path) -> UsageError:
    advice = "Free some disk space, then use --resume."
    return UsageError(f"{path}: could not be written to its end. {advice}")
