"""Which images `--source` means, and what their outputs are called."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from kcfs.datasets.images import IMAGE_SUFFIXES, is_image
from kcfs.support.errors import UsageError
from kcfs.support.files import distinct_stems, walk


def find_images(source: str | os.PathLike[str]) -> list[Path]:
    """The images of a file, a folder tree or a glob."""
    path = Path(source).expanduser()
    pattern = glob.escape(str(path)) if path.exists() else str(path)
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    if not matches:
        raise UsageError(f"--source {source}: no such file or folder, and no file matches it.")
    files = (file for match in matches for file in (walk(match) if match.is_dir() else [match]))
    if images := list(dict.fromkeys(filter(is_image, files))):
        return images
    raise UsageError(
        f"--source {source}: no images. These are read: {' '.join(sorted(IMAGE_SUFFIXES))}."
    )


def output_names(images: Sequence[Path], source: str | os.PathLike[str]) -> list[Path]:
    """Relative paths that mirror the source's folders, and whose stems never clash."""
    base = Path(source).expanduser()
    while not base.is_dir():
        base = base.parent
    names = [
        Path(*(part for part in image.relative_to(base).parts if part != "..")) for image in images
    ]
    return distinct_stems(names)
