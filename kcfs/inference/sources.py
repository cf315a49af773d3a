"""Which images `--source` means, and what their outputs are called."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from kcfs.datasets.images import IMAGE_SUFFIXES
from kcfs.inference.video import VIDEO_SUFFIXES
from kcfs.support.errors import UsageError
from kcfs.support.files import distinct_stems, walk


def find_inputs(source: str | os.PathLike[str], videos: bool = False) -> list[Path]:
    """The images, and perhaps the videos, of a file, a folder tree or a glob."""
    path = Path(source).expanduser()
    pattern = glob.escape(str(path)) if path.exists() else str(path)
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    if not matches:
        raise UsageError(f"--source {source}: no such file or folder, and no file matches it.")
    files = (file for match in matches for file in (walk(match) if match.is_dir() else [match]))
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
    if images := list(dict.fromkeys(file for file in files if file.suffix.lower() in suffixes)):
        return images
    raise UsageError(f"--source {source}: no images. These are read: {' '.join(sorted(suffixes))}.")


def output_names(images: Sequence[Path], source: str | os.PathLike[str]) -> list[Path]:
    """Relative paths that mirror the source's folders, and whose stems never clash."""
    base = Path(source).expanduser()
    while not base.is_dir():
        base = base.parent
    names = [
        Path(*(part for part in image.relative_to(base).parts if part != "..")) for image in images
    ]
    return distinct_stems(names)
